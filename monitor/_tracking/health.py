"""Health, and what it is judged by: the share of rejections, repeated pictures and the model's failures."""

import bisect
import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._format.contents import Calibration
from .._verdict import FrameResult

TRACK = 30  # frames: the most that one track weighs, and the length of a run of frames without a track
WINDOW = 20 * TRACK
SILENCE = 2.0  # seconds
FROZEN = 30  # frames
RECOVERY = 30  # frames of one camera, after which a fault is over
EMPTY_ROAD = 10.0  # seconds with nothing to judge, after which old rejections no longer warn
MOST_SIGNATURES = 4096  # that calls with one stamp add to a frame, since a caller's stamp may never move
STATES = ("fault", "silent", "blind", "implausible", "frozen", "misused", "unverified", "ok")  # the first wins
_FALSE_ALARM = 1e-5  # for one window of independent tracks that are like those of calibration
# Calibration data that the classifier was trained on, or that has no tracks, shows less spread than a road does.
_LEAST_DEVIATION = 0.1
USUAL_STEP = 1 / 30  # seconds that a frame counts for where it has no time, as frames from files may not
_LONGEST_FRAME = 0.1  # seconds for which calls with one stamp are one frame, since a caller's stamp may never move


@dataclass(frozen=True, slots=True)
class Health:
    """The condition of the model and the cameras at one moment. True if it is `ok`."""

    state: str
    """The first that applies: `fault`, `silent`, `blind`, `implausible`, `frozen`, `misused`, `unverified`, `ok`."""
    reject_rate: float | None
    """Over the recent tracks of the worst camera. None before the first verdict."""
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
    """Gives the amount by which a full window's reject rate may exceed the calibrated one.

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
        self._expected = expected
        self._warn, self._clear = tolerance * WINDOW, tolerance * WINDOW / 2
        self.start_afresh()
        self.is_unused = True

    def start_afresh(self) -> None:
        self.implausible, self._empty_seconds = False, 0.0
        self._tracks: dict[object, list[int]] = {}  # the oldest first: frames, rejections, weighted rejections
        self._weight = self._rejections = self._untracked = 0

    @property
    def reject_rate(self) -> float | None:
        weight = self._weight
        return min(self._rejections / weight, 1.0) if weight else None

    def add_empty(self, seconds: float) -> None:
        """Takes a frame with nothing to judge. Only a warning grows old: objects that are rare must still add up."""
        if self.implausible:
            self._empty_seconds += max(seconds, USUAL_STEP)
            if self._empty_seconds > EMPTY_ROAD - USUAL_STEP / 2:
                self.start_afresh()

    def add(self, track: object, rejected: bool) -> None:
        """`track` is any object that stands for the track, but not an int; or None."""
        if track is None:
            track = self._untracked // TRACK
            self._untracked += 1
        counts = self._tracks.get(track)
        if counts is None:
            counts = self._tracks[track] = [0, 0, 0]
            self.is_unused = False
        frames = counts[0] = counts[0] + 1
        if frames <= TRACK:
            self._weight += 1
        if rejected:
            self._empty_seconds = 0.0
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


class Repeats:
    """Counts the frames in a row that show nothing new, by the signatures of their verdicts and their pixels."""

    def __init__(self) -> None:
        self.count = 0
        self._stamp: float | None = None
        # Of the last two frames. A frame that comes in one call stays a list, which is quicker to make than a set.
        self._before: Collection[bytes] = ()
        self._current: Collection[bytes] = ()
        self._was_empty = False

    def add(self, signatures: list[bytes], stamp: float | None) -> None:
        """Calls with one stamp make one frame, until a signature comes again: a stuck driver repeats the stamp too."""
        if not signatures:
            if self._was_empty:  # the boxes are gone, so the picture has changed
                self.count = 0
            self._was_empty = True
            return
        self._was_empty = False
        if stamp is not None and stamp == self._stamp:
            self._current = current = self._current if isinstance(self._current, set) else set(self._current)
            if len(current) < MOST_SIGNATURES and current.isdisjoint(signatures):
                current.update(signatures)
                if self.count and not set(signatures).issubset(self._before):
                    self.count = 0
                return
        self._stamp, self._before, self._current = stamp, self._current, signatures
        repeated = signatures[0] in self._before and set(signatures).issubset(self._before)
        self.count = self.count + 1 if repeated else 0


class Fault:
    """The model's latest failure. It is over once one camera has had RECOVERY frames since."""

    def __init__(self, problem: str, camera: Hashable, stamp: float | None, now: float) -> None:
        self.problem, self._model_worked = problem, False
        self._frames = {camera: (0, stamp, now)}  # how many; then the latest one's stamp, and when its first call came

    def is_over_after(self, result: FrameResult[Any], ran: bool, camera: Hashable, now: float) -> bool:
        """Takes a call in which the model did not fail. Only one that shows the model to work can end the fault.

        `ran` says that the model runs on every frame. A classifier does not run on a frame with no crops, so such a
        frame counts only once the model has worked again.
        """
        if (ran and not result.problem) or any(verdict._judged for verdict in result):
            self._model_worked = True
        elif result or result.problem or not self._model_worked:
            return False
        count, stamp, began = self._frames.get(camera, (0, None, now))
        if stamp is not None and stamp == result.stamp and now - began < _LONGEST_FRAME:
            return False
        self._frames[camera] = count + 1, result.stamp, now
        return count + 1 >= RECOVERY
