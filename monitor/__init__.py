"""The runtime monitor: accepts or rejects each prediction of an image classifier, with a reason."""

from ._classifier import Classifier, attach
from ._errors import InputError
from ._monitor import Monitor
from ._verdict import Verdict

__all__ = ["Classifier", "InputError", "Monitor", "Verdict", "attach"]
