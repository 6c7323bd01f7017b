"""`attach`: plausi runs the model, and a guard watches it."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._attached import Attached
from ._backend.loader import Provider
from ._guard import Box, Guard, Pixels, attached_guard, is_bgr, one_each
from ._image.frame import Frame, cut, glance
from ._log.writer import Log
from ._monitor import Monitor, as_monitor
from ._session import Session
from ._tracking.misuse import warn_caller
from ._tracking.rule import rule_named
from ._verdict import Verdict

Preprocess = Callable[[Pixels], ArrayLike]
_FRAME_AREAS = 3  # an array that holds the box at its place, and is this many times as large, is not the box's crop


class Classifier(Attached):
    """A model with its monitor. Threads may share it; their frames take turns."""

    def __init__(self, session: Session, guard: Guard) -> None:
        """Private: use `attach`."""
        super().__init__(session.backend, guard)
        self._session = session
        self._input_size = self._monitor._contents.model.preprocessing.input.extent[1:]
        self._warned_of_frame = False

    def __call__(
        self,
        crop: Pixels,
        *,
        track: Hashable = None,
        stamp: float | None = None,
        camera: str | None = None,
        box: Box | None = None,
    ) -> Verdict:
        """Classifies and judges one H x W x 3 or grey crop of any size. No crop makes it raise.

        `track` names the object among those of `camera`, and gives the verdict its `track`. `stamp` is the frame's
        time in seconds. `box` is the crop's x, y, width and height in the frame, for the log: `frame` cuts boxes.
        """
        if box is not None:
            self._warn_if_frame(crop, box)
        guard = self._guard
        with guard._lock:
            if guard._closed:
                raise ValueError("the classifier is closed")
            start = 0 if guard._log is None else perf_counter_ns()
            verdict = self._session.one(crop)
            guard._observe_one(verdict, crop, track, box, stamp, camera, start)
            return verdict

    def batch(
        self,
        crops: Iterable[Pixels],
        *,
        tracks: Iterable[Hashable] | None = None,
        stamp: float | None = None,
        camera: str | None = None,
        boxes: Iterable[Box | None] | None = None,
    ) -> list[Verdict]:
        """One verdict for each crop of a frame, in order. The model runs on many of them at once, if it can.

        An empty batch tells `health` that the camera is alive.
        """
        crops = list(crops)
        places = one_each(len(crops), "boxes", boxes)
        if boxes is not None:
            for crop, box in zip(crops, places, strict=True):
                self._warn_if_frame(crop, box)
        return self._judge(crops, tracks, places, stamp, camera, None)

    def frame(
        self,
        image: Pixels | Frame,
        boxes: Iterable[Box],
        *,
        tracks: Iterable[Hashable] | None = None,
        stamp: float | None = None,
        camera: str | None = None,
    ) -> list[Verdict]:
        """Cuts each box (x, y, width, height) from a camera's whole picture, and gives one verdict for each.

        A box is clipped to the picture. One that holds no pixel is rejected.
        """
        boxes = boxes.tolist() if type(boxes) is np.ndarray and boxes.ndim == 2 else list(boxes)
        return self._judge(cut(image, boxes, self._guard._bgr), tracks, boxes, stamp, camera, glance(image))

    def _judge(
        self,
        crops: Sequence[Any],
        tracks: Iterable[Hashable] | None,
        boxes: Sequence[Box | None],
        stamp: float | None,
        camera: str | None,
        sample: bytes | None,
    ) -> list[Verdict]:
        guard, ids = self._guard, one_each(len(crops), "tracks", tracks)
        with guard._lock:
            if guard._closed:
                raise ValueError("the classifier is closed")
            start = perf_counter_ns()
            verdicts = self._session.batch(crops)
            guard._observe(verdicts, crops, ids, boxes, stamp, camera, start, sample)
            return verdicts

    def _warn_if_frame(self, crop: Any, box: Any) -> None:
        try:
            x, y, width, height = box
            if x + width / 2 >= crop.shape[1] or y + height / 2 >= crop.shape[0]:  # as for nearly every true crop
                return
            size = crop.shape[:2]
            whole = 1 < width * height <= size[0] * size[1] / _FRAME_AREAS and size != self._input_size
        except Exception:  # whatever the two are
            return
        if whole and not self._warned_of_frame:
            self._warned_of_frame = True
            warn_caller(
                f"the whole {size[1]} x {size[0]} array is judged, not its {float(width):g} x {float(height):g} box: "
                "give the crop, or let classifier.frame(image, boxes) cut it"
            )


def attach(
    model: str | os.PathLike[str],
    monitor: str | os.PathLike[str] | Monitor,
    *,
    channels: str = "rgb",
    threads: int = 1,
    log: str | os.PathLike[str] | Log | None = None,
    providers: Sequence[Provider] | None = None,
    delegates: Sequence[object] | None = None,
    preprocess: Preprocess | None = None,
    track_rule: str = "steady",
) -> Classifier:
    """Loads an ONNX or TFLite model with its monitor. Raises InputError if either cannot be trusted.

    `channels` is the order in your crops, whatever the model wants: "rgb", or "bgr" as OpenCV has it.
    `log` is a folder for the safety log, or a `Log`. `providers` are onnxruntime's and `delegates` are TFLite's.
    `preprocess` is your own function from an RGB crop to the model's input.
    `track_rule` is "steady", or "changing" for objects that change state, such as traffic lights.
    """
    runtime = {"preprocess": preprocess, "threads": threads, "providers": providers, "delegates": delegates}
    return _open(Path(model), monitor, channels, log, track_rule, True, runtime)


def attach_recorded(
    model: Path,
    monitor: Path | Monitor,
    *,
    threads: int,
    log: Path | None,
    track_rule: str = "steady",
    preprocess: Preprocess | None = None,
) -> Classifier:
    """For frames from files: the log may slow them down, and no result depends on how fast they are read."""
    return _open(model, monitor, "rgb", log, track_rule, False, {"preprocess": preprocess, "threads": threads})


def _open(
    model: Path,
    monitor: str | os.PathLike[str] | Monitor,
    channels: str,
    log: str | os.PathLike[str] | Log | None,
    track_rule: str,
    live: bool,
    runtime: dict[str, Any],
) -> Classifier:
    bgr, loaded = is_bgr(channels), as_monitor(monitor, checks=False)
    rule_named(track_rule)  # refused before the model is loaded, which can take minutes
    session = Session(model, loaded._contents, frames_are_bgr=bgr, batches=True, **runtime)
    return Classifier(session, attached_guard(loaded, model, channels, log, track_rule, live))
