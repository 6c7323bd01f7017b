"""A model, its preprocessing and its monitor, wired together through fixed buffers."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ._backend.base import Backend, refusing
from ._backend.loader import open_backend
from ._backend.model_file import ModelFile, is_sealed, read_model, read_weights, unsealed
from ._backend.neighbours import why_not_together
from ._file import task_of
from ._format.codes import BAD_INPUT, FAULT
from ._format.contents import Model, MonitorFile
from ._format.errors import InputError
from ._format.preprocessing import Function, Preprocessing
from ._format.probe import differing_tensor, probe_image
from ._image.frame import warm_up
from ._image.prepare import prepared, probe_input
from ._task import Decoder
from ._verdict import FrameResult, Problem

MOST_CROPS = 16  # in one run of a model whose batch axis is free; on a CPU, more are no quicker
_MOST_VALUES = 8 * 3 * 224 * 224  # in the inputs of one run, because the runtime's memory grows with them


def checked_model(path: Path, model: Model) -> ModelFile:
    """The bytes of the monitor's own model, or of what `plausi tap` made of it. Raises InputError for any other."""
    file = read_model(path)
    if tapped := unsealed(file.data, model.digest):
        return file._replace(data=tapped)
    if file.format == model.format and not is_sealed(file.data):
        file = file._replace(weights=read_weights(path, model.external))
    if (digest := file.digest()) != model.digest:
        raise InputError(
            f"{path} is not the model that the monitor was fitted on (SHA-256 {digest.hex()[:12]}, not "
            f"{model.digest.hex()[:12]}): use that very file, or export a monitor for this one, "
            "as with `plausi export --like MONITOR`"
        )
    return file


def trial_inputs(preprocessing: Preprocessing) -> list[NDArray[Any]]:
    """A dull input and a vivid one."""
    rings = probe_image(*preprocessing.input.extent[1:])
    images = rings // 4 + 64, (rings[::-1] > 127) * 255
    return [prepared(preprocessing.plain(), image.astype(np.uint8)) for image in images]


def run_probe(path: Path, backend: Backend, preprocessing: Preprocessing) -> None:
    """Leaves the model's tensors for the probe image in the backend."""
    backend.input[...] = probe_input(preprocessing)
    with refusing(path, "the runtime"):
        backend.run()


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _closed(_: Sequence[Any]) -> NoReturn:
    raise ValueError("the model is closed")


class Session:
    """Runs a classifier on crops or a detector on frames, and judges what it gives. One thread at a time.

    The three stages, `fill`, `backend.run` and `check`, are public so that the benchmark can time each.
    """

    def __init__(
        self,
        path: Path,
        contents: MonitorFile[Any],
        *,
        frames_are_bgr: bool = False,
        preprocess: Function | None = None,
        decode: Decoder | None = None,
        batches: bool = False,
        **runtime: Any,
    ) -> None:
        """`runtime` holds the threads, providers and delegates of `open_backend`.

        With `batches`, `judge` gives the model several crops in one run, where that changes no verdict.
        """
        file = checked_model(path, contents.model)
        self.task = task = task_of(task_of(contents).with_functions(preprocess, decode))
        preprocessing, tensors = task.contents.model.preprocessing, [*task.outputs, *contents.tensors]
        batches = batches and not task.whole_frames
        most = min(max(_MOST_VALUES // preprocessing.input.size, 1), MOST_CROPS) if batches else 1
        self.backend = backend = open_backend(
            file, preprocessing.input, contents.model.batch, tensors, most=most, **runtime
        )
        run_probe(path, backend, preprocessing)
        if tensor := differing_tensor(contents, backend.tensors[len(task.outputs) :]):
            backend.close()
            raise InputError(
                f"here {path} computes another {tensor.name!r} for the probe image than it did at the export: check "
                "the provider or delegate, its precision and its cache, or export with this version of the runtime"
            )
        self.rows = len(backend.inputs) if batches else 1
        if self.rows > 1 and (reason := why_not_together(backend, tensors, *trial_inputs(preprocessing))):
            logging.getLogger("plausi").warning("%s runs on one crop at a time, because %s", path, reason)
            self.rows = 1
        self.fill, self.check = task.filler(backend.inputs[: self.rows], frames_are_bgr), task.judge_for(backend)
        self._warned = False
        # So that the first image is as quick as the rest.
        with refusing(path, "the decoding"):
            self.check([probe_image(*preprocessing.input.extent[1:])])
        warm_up()

    def judge(self, images: Sequence[Any]) -> FrameResult[Any]:
        """Judges a classifier's crops in order, or a detector's one frame. No image makes it raise."""
        if not 0 < (count := len(images)) <= self.rows:
            return self._in_parts(images, self.rows)
        try:
            if problems := self.fill(images):
                return self._around(problems, images)
            if count == 1:
                self.backend.run()
            else:
                self.backend.run(count)
            return self.check(images)
        except Exception as error:
            if count == 1:
                return self.task.rejection(FAULT, Problem(f"the model or the monitor failed ({_cause(error)})", True))
            if not self._warned:  # It may be one crop's fault, and must not become its neighbours'.
                self._warned = True
                logging.getLogger("plausi").warning(
                    "a batch failed (%s), so each of its crops runs alone", _cause(error)
                )
            return self._in_parts(images, 1)

    def close(self) -> None:
        """Frees the model. `fill` and `check` may hold its memory too."""
        self.backend.close()
        self.fill = self.check = _closed

    def _in_parts(self, images: Sequence[Any], size: int) -> FrameResult[Any]:
        result: FrameResult[Any] = FrameResult()
        for at in range(0, len(images), size):
            result += self.judge(images[at : at + size])
        return result

    def _around(self, problems: Mapping[int, str], images: Sequence[Any]) -> FrameResult[Any]:
        """Rejects the images that have a problem. Their rows keep what they held, which the others do not notice."""
        rejections = {row: self.task.rejection(BAD_INPUT, Problem(text)) for row, text in problems.items()}
        if len(images) == 1:
            return rejections[0]
        if len(problems) < len(images):
            self.backend.run(len(images))
        result = self.check(images)
        for row, (rejection,) in rejections.items():
            result[row] = rejection
        return result
