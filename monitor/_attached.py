"""`attach` and `attach_detector`: plausi runs the model, and watches it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ._backend.loader import Provider
from ._boxes.task import BoxTask
from ._boxes.verdict import BoxVerdict
from ._crops.task import CropTask
from ._format.contents import Pixels
from ._format.preprocessing import Function
from ._image.frame import Frame, cut, why_no_frame
from ._image.prepare import Unreadable
from ._log import Log
from ._monitor import Monitor, as_monitor
from ._pipeline import Box, Front, Pipeline, as_list, is_bgr, one_each
from ._session import Session
from ._task import Decoder, Task
from ._tracking.following import Trackers, require_trackers
from ._tracking.rule import rule_named
from ._verdict import FrameResult, Verdict

_FRAME_AREAS = 2  # an array that holds the box at its place, and is this many times as large, is not the box's crop


class Attached(Front, ABC):
    """A model with its monitor. Threads may share it; their frames take turns."""

    _TASK: ClassVar[type[Task[Any]]]

    def __init__(
        self,
        model: str | os.PathLike[str],
        monitor: str | os.PathLike[str] | Monitor,
        *,
        channels: str = "rgb",
        log: str | os.PathLike[str] | Log | None = None,
        track_rule: str = "steady",
        live: bool = True,
        tracker: Trackers | None = None,
        **runtime: Any,
    ) -> None:
        """Private: use `attach` or `attach_detector`. `runtime` holds further keywords of a `Session`."""
        self._bgr, loaded = is_bgr(channels), as_monitor(monitor, checks=False)
        contents = loaded._task_as(self._TASK).contents
        rule_named(track_rule)  # refused before the model is loaded, which can take minutes
        require_trackers(tracker)
        self._session = Session(Path(model), contents, frames_are_bgr=self._bgr, batches=True, **runtime)
        self._pipeline = Pipeline(loaded, self._bgr, log, track_rule, Path(model), live, trackers=tracker)

    @abstractmethod
    def _judge_images(
        self, images: Sequence[Any], tracks: Sequence[Any], boxes: Sequence[Any], *context: Any
    ) -> FrameResult[Any]:
        """Judges what one camera saw at one moment, for a caller that serves both kinds of model.

        `context` is the stamp, the camera, the frame and the origin, as a `Capture` has them.
        """

    def _condition(self, camera: Hashable) -> tuple[str, str | None]:
        return self._pipeline.condition(camera)

    def _release(self) -> None:
        self._session.close()


class Classifier(Attached):
    """A classifier with its monitor. Threads may share it; their frames take turns."""

    _TASK = CropTask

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
        time in seconds. `box` is the crop's x, y, width and height in the frame, for the log. A whole frame is
        rejected here: `frame` cuts boxes.
        """
        if box is not None:
            crop = self._unless_uncut(crop, box)
        verdict: Verdict = self._pipeline.process(self._session.judge, (crop,), (track,), (box,), stamp, camera)[0]
        return verdict

    def batch(
        self,
        crops: Iterable[Pixels],
        *,
        tracks: Iterable[Hashable] | None = None,
        stamp: float | None = None,
        camera: str | None = None,
        boxes: Iterable[Box | None] | None = None,
    ) -> FrameResult[Verdict]:
        """One verdict for each crop of a frame, in order. The model runs on many of them at once, if it can.

        An empty batch tells `health` that the camera is alive.
        """
        crops = list(crops)
        places = one_each(len(crops), "boxes", boxes)
        if boxes is not None:
            crops = list(map(self._unless_uncut, crops, places))
        return self._pipeline.process(self._session.judge, crops, as_list(tracks), places, stamp, camera)

    def frame(
        self,
        image: Pixels | Frame,
        boxes: Iterable[Box],
        *,
        tracks: Iterable[Hashable] | None = None,
        stamp: float | None = None,
        camera: str | None = None,
    ) -> FrameResult[Verdict]:
        """Cuts each box (x, y, width, height) from a camera's whole picture, and gives one verdict for each.

        A box is clipped to the picture. One that holds no pixel is rejected.
        """
        boxes = boxes.tolist() if type(boxes) is np.ndarray and boxes.ndim == 2 else list(boxes)

        def judge(crops: Sequence[Any]) -> FrameResult[Verdict]:
            result = self._session.judge(crops)
            result.problem = why_no_frame(image)
            return result

        return self._pipeline.process(judge, cut(image, boxes, self._bgr), as_list(tracks), boxes, stamp, camera, image)

    def _judge_images(
        self, images: Sequence[Any], tracks: Sequence[Any], boxes: Sequence[Any], *context: Any
    ) -> FrameResult[Verdict]:
        return self._pipeline.process(self._session.judge, images, tracks, boxes, *context)

    def _unless_uncut(self, crop: Any, box: Any) -> Any:
        """Gives the crop, or a reason to reject it if it looks like the frame around its box.

        To cut it instead would be wrong for an enlarged crop from the frame's top left corner, which looks the same.
        """
        try:
            x, y, width, height = box
            if x + width / 2 >= crop.shape[1] or y + height / 2 >= crop.shape[0]:  # as for nearly every true crop
                return crop
            size, input_size = crop.shape[:2], self._session.task.contents.model.preprocessing.input.extent[1:]
            if not 1 < width * height <= size[0] * size[1] / _FRAME_AREAS or size == input_size:
                return crop
            return Unreadable(
                f"the {size[1]} x {size[0]} array is not the crop of its {float(width):g} x {float(height):g} box: "
                "give the crop as it was cut, or let classifier.frame(image, boxes) cut it"
            )
        except Exception:  # whatever the two are
            return crop


class Detector(Attached):
    """A detector with its monitor. Threads may share it; their frames take turns."""

    _TASK = BoxTask

    def __call__(
        self, frame: Pixels | Frame, *, stamp: float | None = None, camera: str | None = None
    ) -> FrameResult[BoxVerdict]:
        """A verdict for every box that the model finds, the most confident first. No frame makes it raise.

        A frame that cannot be judged gets one rejection whose `box` is None. `stamp` is the frame's time in seconds.
        """
        return self._pipeline.process(self._session.judge, (frame,), None, (), stamp, camera, frame)

    def _judge_images(
        self, images: Sequence[Any], tracks: Sequence[Any], boxes: Sequence[Any], *context: Any
    ) -> FrameResult[BoxVerdict]:
        (frame,), (stamp, camera, _, origin) = images, context
        return self._pipeline.process(self._session.judge, images, None, (), stamp, camera, frame, origin)


def attach(
    model: str | os.PathLike[str],
    monitor: str | os.PathLike[str] | Monitor,
    *,
    channels: str = "rgb",
    threads: int = 1,
    log: str | os.PathLike[str] | Log | None = None,
    providers: Sequence[Provider] | None = None,
    delegates: Sequence[object] | None = None,
    preprocess: Function | None = None,
    track_rule: str = "steady",
) -> Classifier:
    """Loads an ONNX or TFLite model with its monitor. Raises InputError if either cannot be trusted.

    `channels` is the order in your crops, whatever the model wants: "rgb", or "bgr" as OpenCV has it.
    `log` is a folder for the safety log, or a `Log`. `providers` are onnxruntime's and `delegates` are TFLite's.
    `preprocess` is your own function from an RGB crop to the model's input.
    `track_rule` is "steady", or "changing" for objects that change state, such as traffic lights.
    """
    runtime: dict[str, Any] = {"threads": threads, "providers": providers, "delegates": delegates}
    return Classifier(
        model, monitor, channels=channels, log=log, track_rule=track_rule, preprocess=preprocess, **runtime
    )


def attach_detector(
    model: str | os.PathLike[str],
    monitor: str | os.PathLike[str] | Monitor,
    *,
    channels: str = "rgb",
    threads: int = 1,
    log: str | os.PathLike[str] | Log | None = None,
    providers: Sequence[Provider] | None = None,
    delegates: Sequence[object] | None = None,
    preprocess: Function | None = None,
    decode: Decoder | None = None,
    tracker: Trackers | None = None,
) -> Detector:
    """Loads an ONNX or TFLite detector with its monitor. Raises InputError if either cannot be trusted.

    The keywords are those of `attach`. `decode` is your own decoding function, if the export was given one.
    `tracker` gives the boxes their tracks. It is a tracker of the package `trackers`, or a function from a
    `TrackerInput` to an id for each box. It serves one camera: for several, give a mapping from their names.
    """
    runtime: dict[str, Any] = {"threads": threads, "providers": providers, "delegates": delegates, "decode": decode}
    return Detector(model, monitor, channels=channels, log=log, preprocess=preprocess, tracker=tracker, **runtime)


def attach_any(model: Path, monitor: Monitor, **options: Any) -> Attached:
    """Loads the kind of model that the monitor is for. `options` are the keywords of `Attached`."""
    fronts: dict[type, type[Attached]] = {CropTask: Classifier, BoxTask: Detector}
    return fronts[type(monitor._task)](model, monitor, **options)
