"""The timing loops. They know nothing of models: a lane is any function of a frame."""

import random
import time
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ...data._messages import progress

Lane = Callable[[Any], object]

WARM_UP = 2  # untimed frames at the start of a turn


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
    """For each frame, how long after it was due it started, and how long after it was due it was done.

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
