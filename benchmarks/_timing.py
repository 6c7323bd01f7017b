"""What the comparisons of single checks share."""

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

Frames = Sequence[tuple[Any, ...]]
_ROUNDS, _TURN = 31, 0.004  # seconds


def let_blas_run_freely() -> None:
    """Starts the script again on one thread, and without settings that would hold NumPy back."""
    wanted = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")} | {"OMP_NUM_THREADS": "1"}
    if wanted != os.environ:
        os.execve(sys.executable, [sys.executable, *sys.argv], wanted)


def plain_numpy(weights: NDArray[Any], prototypes: NDArray[Any], offsets: Sequence[int]) -> Callable[..., object]:
    """The paper's check in five lines, with all that can be worked out beforehand."""
    groups, lengths = list(map(slice, offsets, offsets[1:])), np.linalg.norm(prototypes, axis=1)
    classes = {tuple(row[group].argmax() for group in groups) for row in prototypes}

    def check(logits: NDArray[Any], features: NDArray[Any]) -> object:
        predicted = logits.argmax()
        reading = weights @ features
        distance = 1 - reading @ prototypes[predicted] / (np.linalg.norm(reading) * lengths[predicted])
        seen = tuple(reading[group].argmax() for group in groups)
        return distance <= 0.1, seen in classes

    return check


def microseconds(lanes: Mapping[str, tuple[Callable[..., object], Frames]]) -> dict[str, float]:
    """The median cost of a call. The lanes take short turns, so that a slow spell of the machine hits them alike."""

    def turn(call: Callable[..., object], frames: Frames) -> float:
        call(*frames[-1])
        start = time.perf_counter()
        for frame in frames:
            call(*frame)
        return (time.perf_counter() - start) / len(frames)

    sized = {}
    for name, (call, frames) in lanes.items():
        count = max(1, round(_TURN / min(turn(call, frames[:2]) for _ in range(2))))
        sized[name] = call, (list(frames) * (count // len(frames) + 1))[:count]
    rounds = [{name: turn(*lane) for name, lane in sized.items()} for _ in range(_ROUNDS)]
    return {name: 1e6 * median(row[name] for row in rounds) for name in lanes}
