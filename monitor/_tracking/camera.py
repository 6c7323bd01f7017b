"""What is remembered of one camera: its tracks, its reject rate, and whether its picture still changes."""

from collections.abc import Hashable

from .health import FROZEN, Window
from .tracker import Tracker


class Repeats:
    """Counts the frames in a row that show nothing new.

    It compares the verdicts' records, which are equal where the crops are. That costs far less than comparing pixels,
    and works where plausi is given none.
    """

    def __init__(self) -> None:
        self.count = 0
        self._stamp: float | None = None
        self._before: set[bytes] = set()
        self._current: set[bytes] = set()
        self._was_empty = False

    def add(self, records: list[bytes], stamp: float | None) -> None:
        """Calls with one stamp make one frame, until a record comes again: a stuck driver repeats the stamp too."""
        if not records:
            if self._was_empty:  # the boxes are gone, so the picture has changed
                self.count = 0
            self._was_empty = True
            return
        self._was_empty = False
        if stamp is None or stamp != self._stamp or not self._current.isdisjoint(records):
            self._stamp, self._before, self._current = stamp, self._current, set(records)
            self.count = self.count + 1 if self._before >= self._current else 0
        else:
            self._current.update(records)
            if not self._before.issuperset(records):
                self.count = 0


class Camera:
    def __init__(self, name: Hashable, tracker: Tracker, window: Window) -> None:
        self.name, self.tracker, self.window, self.repeats = name, tracker, window, Repeats()
        self.heard = 0.0  # when its input last came, on the machine's clock
        self.heard_in_drive = 0.0  # the same, in seconds of the drive, which the stamps of all cameras move on

    def findings(self, silence: float | None, expected: float) -> list[tuple[str, str]]:
        """Each state that applies, with its explanation. `silence` is in seconds, and None if there is none."""
        found = []
        if silence is not None:
            found.append(("silent", f"no input for {silence:.0f} s"))
        if self.window.implausible:
            found.append(("implausible", f"{self.rates(expected)}: check the lens, the channel order and the detector"))
        if (count := self.repeats.count) >= FROZEN:
            found.append(("frozen", f"the same picture, or none that can be judged, for {count} frames"))
        found += [("misused", text) for text in self.tracker._misuse.recent]
        return found

    def rates(self, expected: float) -> str:
        return f"{self.window.reject_rate or 0:.0%} of recent crops are rejected, against {expected:.0%} in calibration"

    def named(self, text: str) -> str:
        return text if self.name is None else f"camera {self.name}: {text}"
