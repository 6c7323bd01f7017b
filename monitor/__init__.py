"""The runtime monitor: accepts or rejects each prediction of an image classifier, with a reason."""

from ._classifier import Classifier, attach
from ._errors import InputError
from ._health import Health
from ._log import Log
from ._monitor import Monitor
from ._track_rule import TrackVerdict
from ._tracker import Tracker
from ._verdict import Verdict

__all__ = ["Classifier", "Health", "InputError", "Log", "Monitor", "TrackVerdict", "Tracker", "Verdict", "attach"]
