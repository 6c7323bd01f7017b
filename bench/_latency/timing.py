"""The timing loops and the figures of their samples. They know no model: a lane is any function of a frame."""

import math
import random
import time
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...data._messages import progress

Lane = Callable[[Any], object]

WARM_UP = 2  # untimed frames at the start of a turn
PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p99.9": 0.999}
_RISK = 0.05
_BINS = 12


class Clock(NamedTuple):
    now: Callable[[], int] = time.perf_counter_ns
    sleep: Callable[[float], None] = time.sleep
    """Takes seconds."""


def timer_cost(clock: Clock) -> int:
    """What reading the clock adds to each sample, in nanoseconds. No figure has it taken off."""
    now = clock.now
    return sorted(-now() + now() for _ in range(1001))[500]


def turns(names: Sequence[str], count: int, turn: int, task: str) -> Iterator[tuple[str, int, int]]:
    """Each lane's name with the first frame and the length of its next turn, until each has had `count` frames.

    The order changes from round to round, so that no lane always inherits the caches or the heat of the same other.
    """
    order, dice = list(names), random.Random(0)
    for first in progress(range(0, count, turn), task, "round"):
        dice.shuffle(order)
        for name in order:
            yield name, first, min(turn, count - first)


def frames_from(frames: Sequence[Any], first: int) -> Iterator[Any]:
    """Goes round and round."""
    while True:
        yield frames[first % len(frames)]
        first += 1


def interleave(lanes: Mapping[str, Lane], frames: Sequence[Any], count: int, clock: Clock) -> dict[str, Sequence[int]]:
    """Times `count` frames in each lane, back to back.

    Two sessions evict each other's weights from the caches, which a deployed one never suffers. So the lanes do not
    alternate frame by frame: they take short turns, and each turn starts with untimed frames.
    """
    samples, now = {name: array("q") for name in lanes}, clock.now
    for name, first, length in turns(list(lanes), count, min(max(count // 100, 4), 20), "back to back"):
        lane, coming = lanes[name], frames_from(frames, first - WARM_UP)
        for frame in islice(coming, WARM_UP):
            lane(frame)
        for frame in islice(coming, length):
            start = now()
            lane(frame)
            samples[name].append(now() - start)
    return dict(samples)


def stream(lane: Lane, frames: Iterator[Any], rate: float | None, clock: Clock) -> Iterator[tuple[int, int]]:
    """Yields how long after each frame was due it started, and how long after it was due it was done.

    At a `rate`, frames fall due on a fixed schedule, as a camera's do. A stall then shows in every frame that waited
    behind it. With no rate, a frame is due when the lane is free.
    """
    now, origin = clock.now, clock.now()
    for number, frame in enumerate(frames, 1):
        due = start = now()
        if rate:
            due = origin + round(number * 1e9 / rate)
            while start < due:
                clock.sleep((due - start) / 1e9)
                start = now()
        lane(frame)
        yield start - due, now() - due


def fewest_samples(share: float) -> int:
    """Counts the samples that give a 95% chance that at least one lies above the true percentile."""
    return math.ceil(math.log(_RISK) / math.log(share))


def summarise(samples: Sequence[int]) -> dict[str, Any]:
    """Each percentile is a sample, the one of the nearest rank. It is None where there are too few."""
    ordered = np.sort(samples)
    summary: dict[str, Any] = {"count": len(ordered)}
    for name, share in PERCENTILES.items():
        rank = math.ceil(round(share * len(ordered), 6))
        summary[name] = int(ordered[rank - 1]) / 1000 if len(ordered) >= fewest_samples(share) else None
    return summary | {"max": int(ordered[-1]) / 1000 if len(ordered) else None}


def ratios(over: dict[str, Any], under: dict[str, Any]) -> dict[str, float | None]:
    return {name: over[name] / under[name] if over[name] and under[name] else None for name in PERCENTILES}


def histogram(samples: Sequence[int]) -> dict[str, list[Any]]:
    """Bins that widen by a constant factor, so that the bulk and a lone stall both show."""
    values = np.maximum(samples, 1) / 1000
    edges = np.geomspace(values.min(), max(values.max(), 1.01 * values.min()), _BINS + 1)
    return {"edges": edges.tolist(), "counts": np.histogram(values, edges)[0].tolist()}


class Timings(NamedTuple):
    result: dict[str, Any]
    """As `--json` prints it."""
    back_to_back: dict[str, Sequence[int]]
    paced: dict[str, Sequence[int]]
