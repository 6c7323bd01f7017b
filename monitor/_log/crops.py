"""Which verdicts the log samples, with their crops, and how many verdicts each sample stands for. Does no I/O."""

import math
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._image.frame import is_picture
from .._image.placement import Surroundings

# The kinds of verdict. All but the first are accepted: a track's first, one near the threshold, and any other.
REJECTED, FIRST, NEAR, RANDOM = "rejected", "first", "near", "random"
UNSAMPLED = "unsampled"  # a box of a class that the monitor does not judge
_RATES = {REJECTED: 20, FIRST: 5, NEAR: 2, RANDOM: 2}  # crops a second
_BOX_RATES = {REJECTED: 0.75, FIRST: 0.15, NEAR: 0.15, RANDOM: 0.15}  # a detector's, in seconds of the drive

ACCEPT_PERIOD = 19  # in verdicts. A prime, so that no one place in each frame's batch is always the one sampled
MAX_CROP_PIXELS = 512 * 512
_SIDE = 128  # a larger crop counts as several, and one past the limit is reduced to this
_BURST, _BOX_BURST = 10, 300  # seconds of allowance that may be saved up
_FOR_NEW_TRACKS = 30  # seconds of a detector's allowance that other rejections leave alone, once there are tracks
_TRACK_PAUSE = 0.2  # seconds, so that one stubborn object does not use up the others' share
_MAX_TRACKS = 1024


class Crop(NamedTuple):
    pixels: NDArray[np.uint8]
    """H x W x 3, or H x W for grey."""
    whole: bool
    """False where only every so many rows and columns were kept."""
    box: list[float] | None = None
    """Where a detector's box lies among the pixels, which show its surroundings too."""


def near_from(score: str, threshold: float) -> float:
    """The lowest accepted score that is near the threshold."""
    if score == "fused":  # a logarithm, so this too is a factor
        return threshold - 1
    return 0.8 * threshold if threshold > 0 else math.inf


class CropSampler:
    """Takes the verdicts that it is offered; within a rate for each kind, if `limited`. Runs on the frame's thread."""

    def __init__(self, limited: bool) -> None:
        self._limited = limited
        # A token bucket for each kind, which a large crop may overdraw. Before this time it takes none of the kind.
        self.due = dict.fromkeys(_RATES, -math.inf)
        self._last: dict[tuple[str, Hashable, Hashable], float] = {}

    def takes(self, kind: str, camera: Hashable, track: Hashable, now: float, sequence: int = 0) -> bool:
        """`now` is in seconds."""
        return now >= self.due[kind] and now >= self._last.get((kind, camera, track), -math.inf) + _TRACK_PAUSE

    def took(self, kind: str, camera: Hashable, track: Hashable, now: float, crop: Crop | None) -> None:
        if not self._limited:
            return
        self._spend(kind, now, crop)
        if len(self._last) >= _MAX_TRACKS:
            self._last.clear()
        if track is not None and kind in (REJECTED, NEAR):
            self._last[kind, camera, track] = now

    def _spend(self, kind: str, now: float, crop: Crop | None) -> None:
        crops = max(1, math.prod(crop.pixels.shape[:2]) / _SIDE**2) if crop else 1
        self.due[kind] = max(self.due[kind], now - _BURST) + crops / _RATES[kind]


class BoxSampler(CropSampler):
    """A detector has too many boxes to keep them all, from files too. A stored crop has a limit in bytes."""

    def takes(self, kind: str, camera: Hashable, track: Hashable, now: float, sequence: int = 0) -> bool:
        """Once half the allowance is gone, it skips about. Else it would only ever get to each frame's first box.

        A rejected track goes first until it has a crop, since that box has passed the tracker and may reach a planner.
        """
        if kind == REJECTED and track is not None and (kind, camera, track) not in self._last:
            return now >= self.due[kind]
        if kind == REJECTED and self._last and now < self.due[kind] + _FOR_NEW_TRACKS:
            return False
        is_its_turn = self.due[kind] < now - _BOX_BURST / 2 or not sequence % ACCEPT_PERIOD
        return is_its_turn and super().takes(kind, camera, track, now)

    def _spend(self, kind: str, now: float, crop: Crop | None) -> None:
        self.due[kind] = max(self.due[kind], now - _BOX_BURST) + 1 / _BOX_RATES[kind]


class Weights:
    """A sample stands for itself and for the verdicts of its kind that were passed over since the last one.

    Counting holds whatever the rate limits did. The kinds that pause between a track's samples count each track apart.
    """

    def __init__(self) -> None:
        self._passed = Counter[Hashable]()

    def add(self, kind: str, camera: Hashable, track: Hashable, sampled: bool) -> int | None:
        key = (kind, camera, track) if kind in (REJECTED, NEAR) else kind
        if sampled:
            return 1 if kind == FIRST else 1 + self._passed.pop(key, 0)
        self._passed[key] = self._passed.pop(key, 0) + 1  # which moves it to the end
        if len(self._passed) > _MAX_TRACKS:
            del self._passed[next(iter(self._passed))]
        return None


def copy_of(crop: Any) -> Crop | None:
    """None for what is no image."""
    try:
        if isinstance(crop, Surroundings):
            pixels, box = crop.cut()
            return (kept := copy_of(pixels)) and kept._replace(box=box)
        if not is_picture(crop) or crop.dtype != np.uint8 or not crop.size:
            return None
        if crop.shape[2:] == (1,):
            crop = crop[..., 0]
        if crop.shape[0] * crop.shape[1] <= MAX_CROP_PIXELS:
            return Crop(np.array(crop), True)
        step = math.ceil(max(crop.shape[:2]) / _SIDE)
        return Crop(np.array(crop[::step, ::step]), False)
    except Exception:  # a subclass may raise anything
        return None
