"""The TFLite backend, on LiteRT or else on tflite-runtime."""

import ctypes
import importlib
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._format.errors import InputError
from .._format.tensor import Tensor
from .base import Backend, buffer_for, refusing
from .model_file import with_outputs

_STDERR = 2
_stderr_lock = threading.Lock()


def open_interpreter(
    path: Path,
    model: bytes,
    input: Tensor,
    batch: int,
    *,
    threads: int = 1,
    delegates: Sequence[object] = (),
    optimise: bool = True,
) -> Any:
    """An interpreter for `model` that has run once, on zeros of the input's size."""
    runtime = _import_runtime(path)
    resolvers = runtime.OpResolverType
    loaded = [_load_delegate(runtime, item) if isinstance(item, str | Path) else item for item in delegates]
    with _quiet_stderr():
        interpreter = runtime.Interpreter(
            model_content=model,
            num_threads=threads,
            experimental_delegates=loaded,
            experimental_op_resolver_type=resolvers.AUTO if optimise else resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        declared = interpreter.get_input_details()[0]["shape"].tolist()
        shape = [batch, *input.shape][: len(declared)]  # A grey input may have no channel axis.
        if shape != declared:
            interpreter.resize_tensor_input(input.slot, shape, strict=True)
        interpreter.allocate_tensors()
    interpreter.set_tensor(input.slot, np.zeros(shape, input.dtype))
    interpreter.invoke()
    return interpreter


def _import_runtime(path: Path) -> Any:
    try:
        return importlib.import_module("ai_edge_litert.interpreter")
    except ImportError:
        pass
    try:
        runtime = importlib.import_module("tflite_runtime.interpreter")
    except ImportError as error:
        raise InputError(f"{path} needs LiteRT; run: pip install ai-edge-litert") from error
    if not np.__version__.startswith("1."):
        raise InputError("tflite-runtime does not work with NumPy 2; install 'numpy<2', or ai-edge-litert")
    return runtime


def _load_delegate(runtime: Any, library: str | Path) -> object:
    try:
        ctypes.CDLL(str(library))  # Where this fails inside `load_delegate`, a destructor prints a traceback.
        return runtime.load_delegate(str(library))
    except (OSError, ValueError, AttributeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"cannot load the delegate {library}: {cause}; give the path of its library") from error


@contextmanager
def _quiet_stderr() -> Iterator[None]:
    """The runtime announces XNNPACK from C, and has no setting against that."""
    with _stderr_lock, Path(os.devnull).open("wb") as nowhere:
        saved = os.dup(_STDERR)
        try:
            os.dup2(nowhere.fileno(), _STDERR)
            yield
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)


class TfliteBackend(Backend):
    """Copies in and out, because the interpreter may move its arena, and refuses to run while it is viewed."""

    def __init__(
        self,
        path: Path,
        model: bytes,
        input: Tensor,
        batch: int,
        tensors: Sequence[Tensor],
        threads: int,
        delegates: Sequence[object],
    ) -> None:
        distinct = {tensor.slot: tensor for tensor in tensors}
        with refusing(path, "TFLite"):
            model = with_outputs(model, "tflite", tensors)
            interpreter = open_interpreter(path, model, input, batch, threads=threads, delegates=delegates)
            self._frames = buffer_for(input, batch, interpreter.get_tensor(input.slot))
            buffers = {slot: buffer_for(item, batch, interpreter.get_tensor(slot)) for slot, item in distinct.items()}
        self._frames.fill(0)
        self._interpreter = interpreter
        self._view_input = interpreter.tensor(input.slot)
        self._copies = [(buffer, interpreter.tensor(slot)) for slot, buffer in buffers.items()]
        self.input = self._frames[0].reshape(input.shape)
        self.tensors = [buffers[tensor.slot].reshape(-1)[: tensor.size] for tensor in tensors]

    def run(self) -> None:
        self._view_input()[...] = self._frames
        self._interpreter.invoke()
        for buffer, view in self._copies:
            buffer[...] = view()

    def close(self) -> None:
        self._copies = []
        self._interpreter = self._view_input = None
