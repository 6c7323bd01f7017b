"""The runtime monitor: accepts or rejects each prediction of an image classifier or a detector, with a reason."""

from ._classifier import Classifier, attach
from ._detector import Detector, attach_detector
from ._format.errors import InputError
from ._guard import Guard
from ._image.frame import Frame
from ._log.writer import Log
from ._monitor import Monitor
from ._tracking.health import Health
from ._tracking.tracker import Tracker
from ._verdict import TrackVerdict, Verdict

__all__ = [
    "Classifier",
    "Detector",
    "Frame",
    "Guard",
    "Health",
    "InputError",
    "Log",
    "Monitor",
    "TrackVerdict",
    "Tracker",
    "Verdict",
    "attach",
    "attach_detector",
]
