"""Which crops the log keeps. A step function with no I/O, which runs on the frame's own thread."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ACCEPT_PERIOD = 19  # a prime, so that no one place in each frame's batch is always the one sampled
MAX_CROP_PIXELS = 512 * 512
_REDUCED_SIDE = 128  # a strided copy is slow, and the frame waits for it
_TRACK_PAUSE = 0.2  # seconds, so that one stubborn sign does not use up the others' share
_MAX_TRACKS = 1024


class Crop(NamedTuple):
    pixels: NDArray[np.uint8]
    whole: bool
    """False where only every so many rows and columns were kept."""


class _Bucket:
    def __init__(self, rate: float, burst: float) -> None:
        """`rate` is in crops a second."""
        self._interval, self._slack, self._due = 1 / rate, (burst - 1) / rate, -math.inf

    def take(self, now: float) -> bool:
        if now < self._due - self._slack:
            return False
        self._due = max(self._due, now) + self._interval
        return True


class CropSampler:
    """Keeps rejections and a sample of accepts; within a rate for each, if `limited`."""

    def __init__(self, limited: bool) -> None:
        self._limited = limited
        self._rejections, self._accepts = _Bucket(rate=20, burst=200), _Bucket(rate=2, burst=20)
        self._accepted = 0
        self._last: dict[tuple[str | None, str], float] = {}

    def wants(self, accepted: bool, camera: str | None, track: str | None, now: float) -> bool:
        if accepted:
            sampled = self._accepted % ACCEPT_PERIOD == 0
            self._accepted += 1
            return sampled and (not self._limited or self._accepts.take(now))
        if not self._limited:
            return True
        if track is None:
            return self._rejections.take(now)
        if now < self._last.get((camera, track), -math.inf) + _TRACK_PAUSE or not self._rejections.take(now):
            return False
        if len(self._last) >= _MAX_TRACKS:
            self._last.clear()
        self._last[camera, track] = now
        return True


def copy_of(crop: Any) -> Crop | None:
    """None for what is no image."""
    try:
        if not isinstance(crop, np.ndarray) or crop.dtype != np.uint8 or crop.shape[2:] != (3,) or not crop.size:
            return None
        if crop.size <= 3 * MAX_CROP_PIXELS:
            return Crop(np.array(crop), True)
        step = math.ceil(max(crop.shape[:2]) / _REDUCED_SIDE)
        return Crop(np.array(crop[::step, ::step]), False)
    except Exception:  # a subclass may raise anything
        return None
