"""A model, its preprocessing and its monitor, wired together through fixed buffers."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._backend.base import Backend, refusing
from ._backend.loader import Provider, open_backend
from ._backend.model_file import ModelFile, is_sealed, read_model, read_weights, unsealed
from ._backend.neighbours import why_not_together
from ._crops.plan import Plan, buffer_for
from ._format.codes import BAD_INPUT, FAULT
from ._format.contents import Contents, Model
from ._format.errors import InputError
from ._format.preprocessing import Function, Preprocessing
from ._format.probe import differing_tensor, probe_image
from ._format.tensor import Tensor
from ._image.frame import warm_up
from ._image.function import bound
from ._image.prepare import fillers, prepared, probe_input
from ._jit.linear import NATIVE_TYPES
from ._verdict import Verdict, unjudged

MOST_CROPS = 16  # in one run of a model whose batch axis is free; on a CPU, more are no quicker
_MOST_VALUES = 8 * 3 * 224 * 224  # in the inputs of one run, because the runtime's memory grows with them
_allocate = object.__new__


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
            f"{model.digest.hex()[:12]}): use that very file, or export a monitor for this one"
        )
    return file


def require_same_model(path: Path, contents: Contents) -> None:
    checked_model(path, contents.model)


def with_function(contents: Contents, function: Function | None) -> Contents:
    """`contents`, preprocessed by the user's function if one is given. Raises InputError if it is wrong or lacking."""
    return replace(contents, model=contents.model._replace(preprocessing=bound(contents.model.preprocessing, function)))


def require_same_probe(
    path: Path, backend: Backend, preprocessing: Preprocessing, differing: Callable[[], Tensor | None]
) -> None:
    """Runs the probe image. If `differing` then names a tensor, closes the backend and raises InputError."""
    backend.input[...] = probe_input(preprocessing)
    with refusing(path, "the runtime"):
        backend.run()
    if tensor := differing():
        backend.close()
        raise InputError(
            f"here {path} computes another {tensor.name!r} for the probe image than it did at the export: check "
            "the provider or delegate, its precision and its cache"
        )


def _trial_inputs(preprocessing: Preprocessing) -> list[NDArray[Any]]:
    """A dull input and a vivid one."""
    rings = probe_image(*preprocessing.input.extent[1:])
    images = rings // 4 + 64, (rings[::-1] > 127) * 255
    return [prepared(preprocessing.plain(), image.astype(np.uint8)) for image in images]


def _checks(contents: Contents, backend: Backend, rows: int) -> list[Callable[[], Verdict]]:
    """For each row of the batch, a function that judges what the latest run left there."""
    tensors, knowledge = [contents.model.output, *contents.tensors], contents.knowledge
    # The kernel reads a copy of a tensor of another type, and of a single logit, which it needs behind a 0.
    copies = {i: buffer_for(t) for i, t in enumerate(tensors) if t.dtype not in NATIVE_TYPES or t.single}
    for index, copy in copies.items():
        copy[0] = tensors[index].zero_point

    def buffers(row: int) -> tuple[list[NDArray[Any]], NDArray[Any]]:
        output, *others = (copies.get(index, values[row]) for index, values in enumerate(backend.batches))
        return others, output

    plan = Plan(contents, *buffers(0))
    record = plan.record.tobytes

    def checker(row: int) -> Callable[[], Verdict]:
        judge = plan.judge_of(*buffers(row))
        conversions = [(copy[int(tensors[i].single) :], backend.batches[i][row]) for i, copy in copies.items()]

        def check() -> Verdict:
            for converted, raw in conversions:
                converted[...] = raw
            judge()
            verdict = _allocate(Verdict)  # quicker than its constructor
            verdict._record, verdict._knowledge, verdict._problem = record(), knowledge, ""
            return verdict

        return check

    return [checker(row) for row in range(rows)]


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def failure(error: Exception) -> str:
    """The problem of a verdict whose reason is `fault`."""
    return f"the model or the monitor failed ({_cause(error)})"


class Session:
    """Called with a crop, it gives a verdict. One thread at a time.

    The three stages, `fill`, `backend.run` and `check`, are public so that the benchmark can time each.
    """

    def __init__(
        self,
        path: Path,
        contents: Contents,
        *,
        frames_are_bgr: bool = False,
        preprocess: Function | None = None,
        batches: bool = False,
        threads: int = 1,
        providers: Sequence[Provider] | None = None,
        delegates: Sequence[object] | None = None,
    ) -> None:
        """With `batches`, `batch` gives the model several crops in one run, where that changes no verdict."""
        model, tensors = contents.model, [contents.model.output, *contents.tensors]
        file, preprocessing = checked_model(path, model), bound(model.preprocessing, preprocess)
        most = min(max(_MOST_VALUES // preprocessing.input.size, 1), MOST_CROPS) if batches else 1
        self.backend = backend = open_backend(
            file,
            preprocessing.input,
            model.batch,
            tensors,
            most=most,
            threads=threads,
            providers=providers,
            delegates=delegates,
        )
        require_same_probe(path, backend, preprocessing, lambda: differing_tensor(contents, backend.tensors[1:]))

        self.rows = len(backend.inputs) if batches else 1
        if self.rows > 1 and (reason := why_not_together(backend, tensors, *_trial_inputs(preprocessing))):
            logging.getLogger("plausi").warning("%s runs on one crop at a time, because %s", path, reason)
            self.rows = 1
        self._fills = fillers(preprocessing, list(backend.inputs[: self.rows]), frames_are_bgr)
        self._checks = _checks(contents, backend, self.rows)
        self.fill, self.check = self._fills[0], self._checks[0]
        self._knowledge, self._warned = contents.knowledge, False
        # So that the first crop is as quick as the rest.
        self.check()
        warm_up()

    def one(self, crop: Any) -> Verdict:
        try:
            if problem := self.fill(crop):
                return unjudged(BAD_INPUT, self._knowledge, problem)
            self.backend.run()
            return self.check()
        except Exception as error:
            return unjudged(FAULT, self._knowledge, failure(error))

    __call__ = one  # which Python reaches more slowly

    def batch(self, crops: Sequence[Any]) -> list[Verdict]:
        rows = self.rows
        if rows == 1 or len(crops) < 2:
            return list(map(self.one, crops))
        if len(crops) > rows:
            return [verdict for at in range(0, len(crops), rows) for verdict in self.batch(crops[at : at + rows])]
        try:
            # The row of a bad crop keeps what it held, which its neighbours do not notice.
            problems = [fill(crop) for fill, crop in zip(self._fills, crops)]  # noqa: B905  # there may be more rows
            if not all(problems):
                self.backend.run(len(crops))
            return [
                unjudged(BAD_INPUT, self._knowledge, problem) if problem else check()
                for problem, check in zip(problems, self._checks)  # noqa: B905
            ]
        except Exception as error:  # which may be one crop's fault, and must not become its neighbours'
            if not self._warned:
                self._warned = True
                logging.getLogger("plausi").warning(
                    "a batch failed (%s), so each of its crops runs alone", _cause(error)
                )
            return list(map(self.one, crops))
