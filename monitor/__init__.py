"""The runtime monitor: accepts or rejects each prediction of an image classifier or a detector, with a reason."""

from ._attached import Classifier, Detector, attach, attach_detector
from ._boxes.verdict import BoxVerdict
from ._format.errors import InputError
from ._guard import Guard
from ._image.frame import Frame
from ._log import Log
from ._monitor import Monitor, Tap
from ._tracking.health import Health
from ._tracking.tracker import Tracker
from ._verdict import FrameResult, TrackerInput, TrackVerdict, Verdict

__all__ = [
    "BoxVerdict",
    "Classifier",
    "Detector",
    "Frame",
    "FrameResult",
    "Guard",
    "Health",
    "InputError",
    "Log",
    "Monitor",
    "Tap",
    "TrackVerdict",
    "Tracker",
    "TrackerInput",
    "Verdict",
    "attach",
    "attach_detector",
]
