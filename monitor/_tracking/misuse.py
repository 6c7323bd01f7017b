"""Calls that plausi cannot follow as they are meant: each kind is a Python warning once, and shows in health."""

import sys
import warnings
from types import FrameType

REPEATED_ID = (
    "a track id repeats within one frame, so those crops are not tracked: "
    "give each object its own id, and each frame its own stamp"
)
STAMPS = (
    "tracks are forgotten from each frame to the next, so none can be confirmed: "
    "give stamps in seconds, not in milliseconds or nanoseconds"
)
UNTRACKED_ID = "the track id -1 is taken to mean that an object is not tracked: give None to say so"

_LASTS = 30  # calls


def warn_caller(text: str) -> None:
    """A warning that points at the first line outside plausi."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("plausi."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, RuntimeWarning, stacklevel=level)


class Misuse:
    def __init__(self) -> None:
        self.calls = 0
        self._warned: set[str] = set()
        self._latest: dict[str, int] = {}

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warn_caller(text)

    def report(self, text: str) -> None:
        self._latest[text] = self.calls
        self.warn(text)

    @property
    def recent(self) -> list[str]:
        """Safe beside another thread's `report`."""
        return [text for text, call in self._latest.copy().items() if self.calls - call < _LASTS]
