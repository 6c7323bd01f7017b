"""Which crops the log keeps. A step function with no I/O, which runs on the frame's own thread."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._verdict import Verdict

ACCEPT_PERIOD = 19  # in verdicts. A prime, so that no one place in each frame's batch is always the one sampled
MAX_CROP_PIXELS = 512 * 512
_SIDE = 128  # a larger crop counts as several, and one past the limit is reduced to this
_BURST = 10  # seconds of allowance that may be saved up
_TRACK_PAUSE = 0.2  # seconds, so that one stubborn sign does not use up the others' share
_MAX_TRACKS = 1024


class Crop(NamedTuple):
    pixels: NDArray[np.uint8]
    whole: bool
    """False where only every so many rows and columns were kept."""


class _Allowance:
    """A token bucket, which a large crop may overdraw."""

    def __init__(self, rate: float) -> None:
        """`rate` is in crops a second."""
        self._rate, self.renewed = rate, -math.inf

    def spend(self, crop: Crop, now: float) -> None:
        crops = max(1, crop.pixels.size / (3 * _SIDE**2))
        self.renewed = max(self.renewed, now - _BURST) + crops / self._rate


class CropSampler:
    """Keeps the crops of rejections and of the accepts that it is offered; within a rate for each, if `limited`."""

    def __init__(self, limited: bool) -> None:
        self._limited = limited
        self._rejections, self._accepts = _Allowance(20), _Allowance(2)
        self._last: dict[tuple[Hashable, Hashable], float] = {}

    @property
    def rejection_due(self) -> float:
        """Until this time it keeps no rejection's crop, so none need be offered."""
        return max(self._rejections.renewed, 0)

    def sample(self, crop: Any, verdict: Verdict, camera: Hashable, track: Hashable, now: float) -> Crop | None:
        """A copy of the crop, if it is to be kept. `now` is in seconds."""
        allowance, track = (self._accepts, None) if verdict else (self._rejections, track)
        if not self._limited:
            return _copy_of(crop)
        if now < allowance.renewed or now < self._last.get((camera, track), -math.inf) + _TRACK_PAUSE:
            return None
        if kept := _copy_of(crop):
            allowance.spend(kept, now)
            if len(self._last) >= _MAX_TRACKS:
                self._last.clear()
            if track is not None:
                self._last[camera, track] = now
        return kept


def _copy_of(crop: Any) -> Crop | None:
    """None for what is no image."""
    try:
        if not isinstance(crop, np.ndarray) or crop.dtype != np.uint8 or crop.shape[2:] != (3,) or not crop.size:
            return None
        if crop.size <= 3 * MAX_CROP_PIXELS:
            return Crop(np.array(crop), True)
        step = math.ceil(max(crop.shape[:2]) / _SIDE)
        return Crop(np.array(crop[::step, ::step]), False)
    except Exception:  # a subclass may raise anything
        return None
