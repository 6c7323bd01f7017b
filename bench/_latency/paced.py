"""The runs that imitate a live node: paced like a camera, and the soak."""

from array import array
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ...data._messages import progress
from ...monitor._attached import Attached
from ...monitor._format.contents import Pixels
from .board import conditions
from .rig import Rig
from .timing import WARM_UP, Clock, Lane, frames_from, stream, summarise, turns

TimedFrames = Sequence[list[Pixels]]

_TURN_SECONDS = 3
_SETTLE_SECONDS = 0.3  # for a new log's writer to begin its file
_WINDOWS = 10
_LONGEST_WINDOW_SECONDS = 60


class Paced(NamedTuple):
    done: dict[str, Sequence[int]]
    """For each lane, from each frame's due time to its last verdict."""
    late: dict[str, Sequence[int]]
    """From the due time to the start."""
    dropped: int


def _warm(lane: Lane, frames: TimedFrames) -> Lane:
    for frame in islice(frames_from(frames, -WARM_UP), WARM_UP):
        lane(frame)
    return lane


def pace(rig: Rig, logs: Mapping[str, str | None], frames: TimedFrames, count: int, rate: float, clock: Clock) -> Paced:
    """`logs` has each lane's folder, or None. One lane runs on one unbroken schedule. Several take turns.

    Each turn attaches anew, so that no log's writer lives on into the turn of a lane without one.
    """
    done, late = ({name: array("q") for name in logs} for _ in range(2))
    turn, dropped = count if len(logs) == 1 else max(round(_TURN_SECONDS * rate), 1), 0
    for name, first, length in turns(list(logs), count, turn, "paced"):
        with rig.open(logs[name]) as attached:
            clock.sleep(_SETTLE_SECONDS)
            coming = islice(frames_from(frames, first), length)
            for started, ended in stream(_warm(rig.live(attached), frames), coming, rate, clock):
                late[name].append(started)
                done[name].append(ended)
        dropped += attached.health.dropped
    return Paced(dict(done), dict(late), dropped)


def count_misses(samples: Sequence[int], budget_ms: float | None) -> int | None:
    return None if budget_ms is None else sum(sample > budget_ms * 1e6 for sample in samples)


def soak(
    rig: Rig,
    attached: Attached,
    frames: TimedFrames,
    seconds: float,
    rate: float | None,
    budget_ms: float | None,
    clock: Clock,
) -> list[dict[str, Any]]:
    """One row for each window of time. Only rows are kept, so the soak's own memory hides no leak and fakes none.

    The schedule starts again in each window, so that reading the sensors delays no frame.
    """
    windows = max(_WINDOWS, round(seconds / _LONGEST_WINDOW_SECONDS))
    lane, coming, rows, origin = _warm(rig.live(attached), frames), frames_from(frames, 0), [], clock.now()
    for window in progress(range(1, windows + 1), "soaking", "window"):
        samples, end = array("q"), origin + window * seconds * 1e9 / windows
        for _, ended in stream(lane, coming, rate, clock):
            samples.append(ended)
            if clock.now() >= end:
                break
        row = {
            "seconds": (clock.now() - origin) / 1e9,
            **summarise(samples),
            "misses": count_misses(samples, budget_ms),
        }
        del samples
        rows.append(row | conditions())
    return rows
