"""The runs that imitate a live node: paced like a camera, and the soak."""

import time
from array import array
from collections.abc import Callable, Mapping, Sequence
from itertools import count as count_up
from itertools import islice
from typing import Any, NamedTuple

from ...data._messages import progress
from ...monitor import Classifier
from .bare import Crop
from .board import conditions
from .statistics import summarise
from .timing import WARM_UP, Clock, Lane, frames_from, stream, turns

Frames = Sequence[list[Crop]]

_TRACK_FRAMES = 10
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


def _live(classifier: Classifier, frames: Frames) -> Lane:
    """A warm lane whose crops carry a track, a stamp, a camera and a box."""
    numbers = count_up()

    def lane(frame: list[Crop]) -> object:
        first = next(numbers) // _TRACK_FRAMES * len(frame)
        tracks, boxes = range(first, first + len(frame)), [(0, 0, crop.shape[1], crop.shape[0]) for crop in frame]
        return classifier.batch(frame, tracks=tracks, stamp=time.monotonic(), camera="bench", boxes=boxes)

    for frame in islice(frames_from(frames, -WARM_UP), WARM_UP):
        lane(frame)
    return lane


def pace(
    openers: Mapping[str, Callable[[], Classifier]], frames: Frames, count: int, rate: float, clock: Clock
) -> Paced:
    """One lane runs on one unbroken schedule. Several take turns of a few seconds.

    Each turn has a classifier of its own, so that no log's writer lives on into the turn of a lane without one.
    """
    done, late = ({name: array("q") for name in openers} for _ in range(2))
    turn, dropped = count if len(openers) == 1 else max(round(_TURN_SECONDS * rate), 1), 0
    for name, first, length in turns(list(openers), count, turn, "paced"):
        with openers[name]() as classifier:
            clock.sleep(_SETTLE_SECONDS)
            coming = islice(frames_from(frames, first), length)
            for started, ended in stream(_live(classifier, frames), coming, rate, clock):
                late[name].append(started)
                done[name].append(ended)
        dropped += classifier.health.dropped
    return Paced(dict(done), dict(late), dropped)


def count_misses(samples: Sequence[int], budget_ms: float | None) -> int | None:
    return None if budget_ms is None else sum(sample > budget_ms * 1e6 for sample in samples)


def soak(
    classifier: Classifier, frames: Frames, seconds: float, rate: float | None, budget_ms: float | None, clock: Clock
) -> list[dict[str, Any]]:
    """One row for each window of time. Only rows are kept, so the soak's own memory hides no leak and fakes none.

    The schedule starts again in each window, so that reading the sensors delays no frame.
    """
    windows = max(_WINDOWS, round(seconds / _LONGEST_WINDOW_SECONDS))
    lane, coming, rows, origin = _live(classifier, frames), frames_from(frames, 0), [], clock.now()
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
