"""The runtime monitor: accepts or rejects each prediction of an image classifier, with a reason."""

from ._classifier import Classifier, attach
from ._format.errors import InputError
from ._log.writer import Log
from ._monitor import Monitor
from ._tracking.health import Health
from ._tracking.rule import TrackVerdict
from ._tracking.tracker import Tracker
from ._verdict import Verdict

__all__ = ["Classifier", "Health", "InputError", "Log", "Monitor", "TrackVerdict", "Tracker", "Verdict", "attach"]
