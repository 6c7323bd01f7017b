"""Health: is the share of rejections still what calibration led us to expect?"""

import bisect
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from .._format.contents import Calibration

TRACK = 30  # frames: the most that one track weighs, and the length of a run of frames without a track
WINDOW = 20 * TRACK
SILENCE = 2.0  # seconds
FROZEN = 30  # frames
STATES = ("fault", "silent", "implausible", "frozen", "misused", "ok")  # the first that applies is the state
_FALSE_ALARM = 1e-5  # for one window of independent tracks that are like those of calibration
# Calibration data that the classifier was trained on, or that has no tracks, shows less spread than a road does.
_LEAST_DEVIATION = 0.1


@dataclass(frozen=True, slots=True)
class Health:
    """The condition of the model and the cameras at one moment. True if it is `ok`."""

    state: str
    """The first that applies of `fault`, `silent`, `implausible`, `frozen`, `misused` and `ok`. More may be added."""
    reject_rate: float | None
    """Over the recent tracks of the worst camera. None before the first frame."""
    dropped: int
    """Records that the log has lost."""
    _explanation: str
    cameras: Mapping[Hashable, str] = field(default_factory=dict, hash=False)
    """The state of each camera that is in trouble."""

    def __bool__(self) -> bool:
        return self.state == "ok"

    def explain(self) -> str:
        """Everything that is wrong, as one line for a person."""
        return self._explanation


def tolerance(calibration: Calibration) -> float:
    """By how much a full window's reject rate may exceed the calibrated one.

    This is Hoeffding's bound for a known variance (1963, theorem 3). A normal approximation would raise false alarms,
    since most tracks have no rejection and a few have nothing else.
    """
    room = 1 - calibration.reject_rate
    variance = max(calibration.track_deviation, _LEAST_DEVIATION) ** 2
    usual = variance / (variance + room**2)

    def too_rare(excess: float) -> bool:
        seen = usual + (1 - usual) * excess / room
        divergence = seen * math.log(seen / usual) + (1 - seen) * math.log((1 - seen) / (1 - usual))
        return WINDOW / TRACK * divergence > -math.log(_FALSE_ALARM)

    # Where chance could explain any rate, a window that is nearly all rejections still deserves a warning.
    steps = [room * step / 1000 for step in range(900)] if room > 1e-6 else [0.0]
    return steps[bisect.bisect_left(steps, True, hi=len(steps) - 1, key=too_rare)]


class Window:
    """One camera's latest tracks. Each counts with its own reject rate, and weighs at most TRACK frames."""

    def __init__(self, expected: float, tolerance: float) -> None:
        self.implausible = False
        self._expected = expected
        self._warn, self._clear = tolerance * WINDOW, tolerance * WINDOW / 2
        self._tracks: dict[object, list[int]] = {}  # the oldest first: frames, rejections, weighted rejections
        self._weight = self._rejections = self._untracked = 0

    @property
    def reject_rate(self) -> float | None:
        weight = self._weight
        return min(self._rejections / weight, 1.0) if weight else None

    def add(self, track: object, rejected: bool) -> None:
        """`track` is any object that stands for the track, but not an int; or None."""
        if track is None:
            track = self._untracked // TRACK
            self._untracked += 1
        counts = self._tracks.get(track)
        if counts is None:
            counts = self._tracks[track] = [0, 0, 0]
        frames = counts[0] = counts[0] + 1
        if frames <= TRACK:
            self._weight += 1
        if rejected or counts[1]:
            weighted = counts[1] = counts[1] + rejected
            if frames > TRACK:
                weighted = round(weighted * TRACK / frames)
            self._rejections += weighted - counts[2]
            counts[2] = weighted
        elif self._weight <= WINDOW and not self.implausible:  # most crops, which can only lower the excess
            return
        if self._weight > WINDOW:
            frames, _, weighted = self._tracks.pop(next(iter(self._tracks)))
            self._weight -= min(frames, TRACK)
            self._rejections -= weighted
        excess = self._rejections - self._expected * self._weight
        self.implausible = excess > (self._clear if self.implausible else self._warn)
