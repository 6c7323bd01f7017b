"""What the log counts as one frame, the drive's own clock, and which frames keep their picture. Does no I/O."""

import math
import random
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._format.contents import Pixels
from .._image.frame import Frame, is_picture, size_of
from .._tracking.health import USUAL_STEP
from .._tracking.watch import MOST_CAMERAS
from .._verdict import FrameResult, Origin, Verdict
from .crops import RANDOM

HEALTH, DOUBTFUL = "health", "doubtful"
_EVERY = {HEALTH: 30, DOUBTFUL: 12, RANDOM: 30}  # seconds of the drive for each picture, of all cameras together
_BURST = 300  # seconds of allowance that may be saved up
_DOUBT_PAUSE = 1.0  # seconds between one camera's doubtful pictures, which would otherwise all look alike
_RANDOM_PAUSE = 2.0  # seconds on average, while the allowance lasts
# Recorded frames with no stamp are each another scene, and a detector's marks count only in a picture. So many keep
# theirs outside the allowance, and then ever fewer, up to three times as many in all.
_STILLS = 200

_LONGEST_STEP = 10.0  # between stamps. A longer one means another unit, or a clock that was set
_MOST_LAG = 1.0  # seconds by which a camera's clock may trail the drive's, since frames come in bursts
_SAME_STAMP = 0.004  # seconds, since a caller may read a clock for each crop. No camera is that fast
_UNSTAMPED_NS, _STAMPED_NS = 10**8, 10**9  # the longest that single crops go on joining a frame


class Picture(NamedTuple):
    kind: str
    """Why it is kept."""
    image: Pixels | Frame
    size: int
    """In bytes."""
    boxes: Sequence[tuple[Verdict, list[float] | None]]


class FrameEntry(NamedTuple):
    """One frame on its way to the disk."""

    frame: int
    wall_ns: int
    monotonic_ns: int
    elapsed: float
    origin: Origin | None
    number: int
    camera: Hashable
    stamp: float | None
    size: tuple[int, int]
    visibility: float | None
    familiarity: float | None
    health: str
    explanation: str | None
    problem: str | None
    latency_ns: int
    picture: Picture | None = None
    overlooked: Sequence[tuple[Verdict, Any, str | None]] = ()
    """Each with its box and that box's space, the likeliest first."""


class _Camera:
    def __init__(self, latest: FrameEntry) -> None:
        self.latest, self.clock, self.last_doubt = latest, latest.elapsed, -math.inf


class Frames:
    """Follows the frames of every camera. Runs on the frame's thread."""

    def __init__(self, live: bool, of_boxes: bool = False) -> None:
        self._live, self._chance = live, random.Random(0)
        self._keeps_stills, self._stills = of_boxes and not live, 0
        self._cameras: dict[Hashable, _Camera] = {}
        self._due = dict.fromkeys(_EVERY, -math.inf)  # a token bucket for each kind
        self._offered: str | None = None
        self.elapsed = 0.0
        """Seconds of the drive. Every camera moves them on, so cameras that run side by side count once."""

    def joined_by(self, result: FrameResult[Any], now: int) -> int | None:
        """The frame that a single crop belongs to, or None if it begins one. `now` is in nanoseconds."""
        if (camera := self._cameras.get(result.camera)) is None or result._origin is not None:
            return None
        latest, stamp = camera.latest, result.stamp
        if stamp is None or latest.stamp is None:
            joins = stamp is latest.stamp and now - latest.monotonic_ns < _UNSTAMPED_NS
        else:
            joins = abs(stamp - latest.stamp) < _SAME_STAMP and now - latest.monotonic_ns < _STAMPED_NS
        return latest.frame if joins else None

    def _step(self, latest: FrameEntry, stamp: float | None, now: int) -> float:
        if stamp is not None and latest.stamp is not None and 0 < stamp - latest.stamp <= _LONGEST_STEP:
            return stamp - latest.stamp
        return (now - latest.monotonic_ns) / 1e9 if self._live else USUAL_STEP

    def begin(
        self,
        index: int,
        result: FrameResult[Any],
        image: Any,
        condition: tuple[str, str | None],
        latency_ns: int,
        wall_ns: int,
        now: int,
    ) -> FrameEntry:
        camera, origin, (state, explanation) = self._cameras.get(result.camera), result._origin, condition
        before, number, chance = "ok", 0, 1.0  # so that the first frame of each source is offered as a picture
        if camera:
            latest = camera.latest
            step = self._step(latest, result.stamp, now)
            camera.clock = max(camera.clock + step, self.elapsed - _MOST_LAG)
            self.elapsed = max(self.elapsed, camera.clock)
            if (origin and origin.source) == (latest.origin and latest.origin.source):
                before, number, chance = latest.health, latest.number + 1, step / _RANDOM_PAUSE
        changed = state != before
        self._offered = HEALTH if changed else RANDOM if self._chance.random() < chance else None
        entry = FrameEntry(
            *(index, wall_ns, now, self.elapsed, origin, origin.number if origin else number),
            *(result.camera, result.stamp, size_of(image), result.visibility, result.familiarity),
            *(state, explanation if changed else None, result.problem, latency_ns),
        )
        if camera:
            camera.latest = entry
        else:
            if len(self._cameras) >= MOST_CAMERAS:
                del self._cameras[next(iter(self._cameras))]
            self._cameras[result.camera] = _Camera(entry)
        return entry

    def picture_kind(self, result: FrameResult[Any], near: float) -> str | None:
        """Why to keep the picture of the frame that has just begun, if at all. It uses up the allowance.

        A box is doubtful if it is rejected, or if its score is at least `near`.
        """
        now, kind, camera = self.elapsed, self._offered, self._cameras[result.camera]
        if self._keeps_stills and result.stamp is None:
            self._stills += 1
            if self._chance.random() < (_STILLS / self._stills) ** 1.5:
                return HEALTH if kind == HEALTH else RANDOM
        if kind is None or now < self._due[kind]:
            if now < self._due[DOUBTFUL] or now < camera.last_doubt + _DOUBT_PAUSE:
                return None
            if all(verdict and (verdict.score is None or verdict.score < near) for verdict in result):
                return None
            kind, camera.last_doubt = DOUBTFUL, now
        self._due[kind] = max(self._due[kind], now - _BURST) + _EVERY[kind]
        return kind


def copy_of_frame(image: Any) -> tuple[Pixels | Frame, int] | None:
    """A copy with its size in bytes, or None for what is no picture. Converting and reducing are left to the writer."""
    try:
        if isinstance(image, Frame):
            return image._copy(), image._data.size
        if not is_picture(image) or image.dtype != np.uint8 or not image.size:
            return None
        # A view that reverses channels, or leaves one out, is 30 times slower to copy than the bytes that it lies in.
        turned = tuple(slice(None, None, -1 if step < 0 else 1) for step in image.strides)
        view = np.asarray(image)[turned]
        span = 1 + sum((side - 1) * step for side, step in zip(view.shape, view.strides, strict=True))
        if span > 2 * image.size:
            return np.array(image), image.size
        return as_strided(as_strided(view, (span,), (1,)).copy(), view.shape, view.strides)[turned], span
    except Exception:  # a subclass may raise anything
        return None
