"""A model, its preprocessing and its monitor, wired together through fixed buffers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ._backend.loader import Provider, open_backend
from ._backend.model_file import model_digest, model_format
from ._format.contents import Contents
from ._format.errors import InputError
from ._format.probe import probe_image
from ._kernel.linear import NATIVE_TYPES
from ._kernel.plan import Plan, buffer_for
from ._kernel.rule import BAD_INPUT, FAULT
from ._verdict import Verdict, unjudged


def require_same_model(path: Path, contents: Contents) -> None:
    model = contents.model
    digest = model_digest(path, model.external if model_format(path) == model.format else ())
    if digest != model.digest:
        raise InputError(
            f"{path} is not the model that the monitor was fitted on (SHA-256 {digest.hex()[:12]}, not "
            f"{model.digest.hex()[:12]}): use that very file, or export a monitor for this one"
        )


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
        threads: int = 1,
        providers: Sequence[Provider] | None = None,
        delegates: Sequence[object] | None = None,
    ) -> None:
        require_same_model(path, contents)
        model, tensors = contents.model, [contents.model.output, *contents.tensors]
        input = model.preprocessing.input
        self.backend = open_backend(
            path, input, model.batch, tensors, threads=threads, providers=providers, delegates=delegates
        )
        self.fill = model.preprocessing.filler(self.backend.input, frames_are_bgr)
        self._knowledge = contents.knowledge
        self._conversions: list[tuple[NDArray[Any], NDArray[Any]]] = []
        buffers = list(self.backend.tensors)
        for index, tensor in enumerate(tensors):
            if tensor.dtype not in NATIVE_TYPES:
                buffers[index] = buffer_for(tensor)
                self._conversions.append((buffers[index], self.backend.tensors[index]))
        plan = Plan(contents, buffers[1:], buffers[0])
        self._judge, self._record = plan.judge, plan.record.tobytes
        self(probe_image(*input.extent[1:]))  # so that the first frame is as quick as the rest

    def check(self) -> Verdict:
        for converted, raw in self._conversions:
            converted[...] = raw
        self._judge()
        return Verdict(self._record(), self._knowledge)

    def __call__(self, crop: Any) -> Verdict:
        try:
            if problem := self.fill(crop):
                return unjudged(BAD_INPUT, self._knowledge, problem)
            self.backend.run()
            return self.check()
        except Exception as error:
            cause = " ".join(str(error).split())
            return unjudged(
                FAULT, self._knowledge, f"the model or the monitor failed ({type(error).__name__}: {cause})"
            )
