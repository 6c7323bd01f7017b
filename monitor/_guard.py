"""`Guard`: verdicts, tracks, health and the log, for a model that the caller runs."""

import logging
import os
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._boxes.decoding_check import require_same_boxes
from ._boxes.forms import BoxForm, form_named
from ._boxes.task import BoxTask
from ._boxes.trial import Trial
from ._boxes.verdict import BoxVerdict
from ._format.contents import Pixels
from ._format.errors import InputError
from ._image.frame import Frame, size_of
from ._image.function import probe_crops, require_same_inputs
from ._log import Log
from ._monitor import Monitor, as_monitor
from ._pipeline import Box, Front, Pipeline, as_list, is_bgr, one_each
from ._task import Decoder
from ._tracking.tracker import as_id
from ._tracking.watch import MOST_CAMERAS, of_camera
from ._verdict import FrameResult, Verdict

_UNVERIFIED = "plausi cannot tell whether your preprocessing and model are the monitor's: call verify() at start-up"
_NO_PROBABILITY = "this monitor has no probability, so none of the candidates can be overlooked: export it again"


class Guard(Front):
    """Watches a model that runs in any runtime. Threads may share it; their frames take turns."""

    def __init__(
        self,
        monitor: str | os.PathLike[str] | Monitor,
        *,
        channels: str = "rgb",
        log: str | os.PathLike[str] | Log | None = None,
        track_rule: str = "steady",
    ) -> None:
        """Loads a monitor. Raises InputError if it cannot be trusted.

        `channels` is the order in your crops: "rgb", or "bgr" as OpenCV has it. `log` is a folder for the safety log,
        or a `Log`. `track_rule` is "steady", or "changing" for objects that change state, such as traffic lights.
        """
        self._bgr, self._monitor = is_bgr(channels), as_monitor(monitor)
        self._verified = self._decoding_verified = False
        self._warnings: set[str] = set()
        self._trials: dict[Hashable, Trial] = {}  # by camera
        self._pipeline = Pipeline(self._monitor, self._bgr, log, track_rule, known=self._findings_of)

    @property
    def outputs(self) -> list[str]:
        """The names of the tensors that a call takes, in order: the logits, then each tap. For `boxes`, the taps."""
        return [tensor.name for tensor in self._monitor._contents.tensors]

    def verify(
        self,
        preprocess: Callable[[Pixels], ArrayLike],
        run: Callable[[NDArray[Any]], Iterable[ArrayLike]],
        *,
        decode: Decoder | None = None,
        frame: Pixels | Frame | None = None,
        box_format: str = "xywh",
        box_space: str = "input",
        normalised: bool = False,
    ) -> None:
        """Raises InputError unless your pipeline is the one that the monitor was fitted on. Call it at start-up.

        `preprocess` makes the model's input from one crop. `run` takes an input with its batch axis, and returns
        the tensors that `outputs` names. A detector's `decode` takes the model's own outputs, and returns boxes,
        confidences and classes. The other keywords say what they say to `boxes`; of `frame` only the size counts.
        """
        self._verified = self._decoding_verified = False
        preprocessing = self._monitor._contents.model.preprocessing
        crops = [np.ascontiguousarray(crop[..., ::-1] if self._bgr else crop) for crop in probe_crops(preprocessing)]
        require_same_inputs(preprocessing, [np.array(preprocess(crop)) for crop in crops])  # it may reuse one buffer
        tensors = list(run(self._monitor.probe()))
        if len(tensors) != len(self.outputs):
            raise InputError(f"your model gives {len(tensors)} tensors: fetch these, in order: {self.outputs}")
        self._monitor.verify(*tensors)
        if decode is not None:
            task, form = self._monitor._task_as(BoxTask), form_named(box_format, box_space, normalised)
            if form.box_space == "frame" and not all(size_of(frame)):
                raise InputError("box_space='frame' needs the frame's size: give frame=, with any frame of the camera")
            require_same_boxes(task.contents, decode, form, task.view(frame))
        self._verified, self._decoding_verified = True, decode is not None

    def __call__(
        self,
        logits: ArrayLike,
        *features: ArrayLike,
        crop: Pixels | None = None,
        track: Hashable = None,
        stamp: float | None = None,
        camera: str | None = None,
        box: Box | None = None,
    ) -> Verdict:
        """Judges one crop from the model's tensors, with or without a batch axis of 1. No value makes it raise.

        `crop` is what the preprocessing was given, for the log. `track` names the object among those of `camera`, and
        gives the verdict its `track`. `stamp` is the frame's time in seconds. `box` is x, y, width and height.
        """
        self._warn_if_unverified()

        def judge(_: object) -> FrameResult[Verdict]:
            return FrameResult([self._monitor._crop_task.judge(crop, logits, *features)])

        return self._pipeline.process(judge, (crop,), (track,), (box,), stamp, camera)[0]

    def batch(
        self,
        logits: ArrayLike = (),
        *features: ArrayLike,
        crops: Iterable[Pixels] | None = None,
        tracks: Iterable[Hashable] | None = None,
        stamp: float | None = None,
        camera: str | None = None,
        boxes: Iterable[Box | None] | None = None,
    ) -> FrameResult[Verdict]:
        """One verdict for each crop of a frame, from tensors with a leading batch axis.

        Without tensors, or with empty ones, it tells `health` that the camera is alive.
        """
        arrays = [np.asarray(tensor) for tensor in (logits, *features)]
        if len({array.shape[:1] for array in arrays}) != 1 or not arrays[0].ndim:
            shapes = ", ".join(str(array.shape) for array in arrays)
            raise ValueError(f"the tensors have the shapes {shapes}: give each a first axis with one row for each crop")
        pixels, places = one_each(len(arrays[0]), "images", crops), one_each(len(arrays[0]), "boxes", boxes)
        self._warn_if_unverified()

        def judge(_: object) -> FrameResult[Verdict]:
            return FrameResult(map(self._monitor._crop_task.judge, pixels, *arrays) if pixels else ())

        return self._pipeline.process(judge, pixels, as_list(tracks), places, stamp, camera)

    def boxes(
        self,
        boxes: ArrayLike,
        confidences: ArrayLike,
        classes: ArrayLike,
        *feature_maps: ArrayLike,
        candidates: tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
        frame: Pixels | Frame | None = None,
        tracks: Iterable[Hashable] | None = None,
        stamp: float | None = None,
        camera: str | None = None,
        box_format: str = "xywh",
        box_space: str = "input",
        normalised: bool = False,
    ) -> FrameResult[BoxVerdict]:
        """One verdict for each box that a detector found in one frame, in order. No value makes it raise.

        `box_format` is "xywh", "xyxy", "cxcywh" or "yxyx". `box_space` is "input" for the model's input, or "frame".
        The numbers are pixels of that space, or run from 0 to 1 if `normalised`. A class is the model's own index.
        `frame` is what the preprocessing was given, for the log and for health. The space "frame" needs it.
        `candidates` are the boxes, confidences and classes from before the threshold, for the result's `overlooked`.
        """
        task, form = self._monitor._task_as(BoxTask), form_named(box_format, box_space, normalised)
        self._warn_if_unverified()
        if candidates is not None and not task.contents.rule.has_probability:
            self._warn_once(_NO_PROBABILITY)

        def judge(_: object) -> FrameResult[BoxVerdict]:
            trial = self._open_trial(as_id(camera), form)
            return task.judge(frame, (boxes, confidences, classes), feature_maps, form, trial, candidates)

        return self._pipeline.process(judge, (frame,), as_list(tracks), (), stamp, camera, frame)

    def _open_trial(self, camera: Hashable, form: BoxForm) -> Trial | None:
        """The trial of a camera's boxes, unless it is over."""
        trial = self._trials.get(camera)
        if (trial.form != form) if trial else len(self._trials) < MOST_CAMERAS:
            trial = self._trials[camera] = Trial(form)
        return None if trial is None or trial.is_over else trial

    def _findings(self) -> list[tuple[str, str]]:
        found = [] if self._verified else [("unverified", _UNVERIFIED)]
        for camera, trial in self._trials.copy().items():
            if finding := trial.finding(self._decoding_verified):
                found.append((finding[0], of_camera(camera, finding[1])))
        return found

    def _findings_of(self, camera: Hashable) -> list[tuple[str, str]]:
        found, trial = [] if self._verified else [("unverified", _UNVERIFIED)], self._trials.get(camera)
        return [*found, finding] if trial and (finding := trial.finding(self._decoding_verified)) else found

    def _warn_if_unverified(self) -> None:
        if not self._verified:
            self._warn_once(_UNVERIFIED)

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            logging.getLogger("plausi").warning(text)
