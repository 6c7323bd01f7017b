"""The TFLite backend, on LiteRT or else on tflite-runtime."""

import ctypes
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.errors import InputError
from .._format.tensor import Tensor
from .base import Backend, buffers_for, fed_shape, import_runtime, refusing
from .held import held_input
from .model_file import with_outputs

_STDERR = 2
# With only these operators, every shape follows from the input's shape, so no run moves a tensor.
_FIXED_SHAPES = frozenset(
    """ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DELEGATE DEPTHWISE_CONV_2D DEQUANTIZE FULLY_CONNECTED HARD_SWISH
    LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN MUL PAD QUANTIZE RELU RELU6 RESHAPE RESIZE_NEAREST_NEIGHBOR SOFTMAX
    STRIDED_SLICE SUB TRANSPOSE""".split()  # noqa: SIM905
)
_own_process = ContextVar("plausi owns stderr", default=False)


def open_interpreter(
    path: Path,
    model: bytes,
    input: Tensor,
    batch: int,
    *,
    threads: int = 1,
    delegates: Sequence[object] = (),
    optimise: bool = True,
    given: Mapping[int, NDArray[Any]] | None = None,
) -> Any:
    """An interpreter for `model` that has run once, on zeros of the input's size.

    Its other inputs are `given` by slot, or else held. They keep their values from run to run.
    """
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
        if loaded and "DELEGATE" not in _operators(interpreter):
            raise InputError(
                f"no delegate takes a node of {path}, so the model would run on the CPU: "
                "check that the delegate supports the model's operators and types, or leave it out"
            )
        feed = dict(given or {})
        for details in interpreter.get_input_details():
            slot, declared, dtype = details["index"], details["shape_signature"].tolist(), np.dtype(details["dtype"])
            if slot == input.slot:
                feed[slot] = np.zeros(fed_shape(input, batch, declared), input.dtype)
            elif slot not in feed:
                feed[slot] = held_input(path, input, batch, details["name"], declared, dtype.name)
            if list(feed[slot].shape) != details["shape"].tolist():
                interpreter.resize_tensor_input(slot, feed[slot].shape, strict=slot == input.slot)
        interpreter.allocate_tensors()
    for slot, values in feed.items():
        if values.size:
            interpreter.set_tensor(slot, values)
    interpreter.invoke()
    return interpreter


def read_output(interpreter: Any, slot: int) -> NDArray[Any]:
    """A copy of an output. The runtime may refuse to read one that is empty."""
    try:
        return np.asarray(interpreter.get_tensor(slot))
    except ValueError:
        for output in interpreter.get_output_details():
            if output["index"] == slot and 0 in output["shape"]:
                return np.empty(output["shape"], output["dtype"])
        raise


def _operators(interpreter: Any) -> set[str]:
    """The names of its nodes, with DELEGATE once one has taken any. XNNPACK takes none until tensors are allocated."""
    graph = interpreter._interpreter  # no public call lists the nodes
    return {graph.NodeName(index) for index in range(graph.NumNodes())}


def _in_place(interpreter: Any, slot: int) -> NDArray[Any]:
    """The tensor's own memory. The interpreter refuses to run while one of its own views is alive."""
    view = interpreter.tensor(slot)()
    memory = (ctypes.c_char * view.nbytes).from_address(view.ctypes.data)
    memory.owner = interpreter
    return np.frombuffer(memory, view.dtype)


def _import_runtime(path: Path) -> Any:
    if runtime := import_runtime("ai_edge_litert.interpreter"):
        return runtime
    if not (runtime := import_runtime("tflite_runtime.interpreter")):
        raise InputError(f"{path} needs LiteRT; run: pip install ai-edge-litert")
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
def without_banner() -> Iterator[None]:
    """Hides the line with which the runtime announces XNNPACK. Only a command, which owns its process, may do so."""
    token = _own_process.set(True)
    try:
        yield
    finally:
        _own_process.reset(token)


@contextmanager
def _quiet_stderr() -> Iterator[None]:
    """The runtime writes from C, and has no setting against that. A host program's stderr is never touched."""
    if not _own_process.get():
        yield
        return
    with Path(os.devnull).open("wb") as nowhere:
        saved = os.dup(_STDERR)
        try:
            os.dup2(nowhere.fileno(), _STDERR)
            yield
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)


class TfliteBackend(Backend):
    """Its arrays are the interpreter's own memory where that cannot move. Otherwise each run copies in and out.

    A free batch axis stays at 1. Another size makes the interpreter allocate again and a delegate compile again, and
    on a CPU a batch is no quicker.
    """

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
            samples = {slot: read_output(interpreter, slot) for slot in (input.slot, *distinct)}
            inputs = buffers_for(input, batch, samples[input.slot], batch)[0]
            buffers = {slot: buffers_for(tensor, batch, samples[slot], batch) for slot, tensor in distinct.items()}
        inputs.fill(0)
        self._interpreter = interpreter
        self._varying = [(at, tensor.slot) for at, tensor in enumerate(tensors) if tensor.varies]
        self._copies: list[tuple[NDArray[Any], Callable[[], NDArray[Any]]]] = []
        self._view_input: Callable[[], NDArray[Any]] | None = None
        # A second input could hold a size, and a delegate may keep tensors in memory of its own.
        stays = _operators(interpreter) <= _FIXED_SHAPES and len(interpreter.get_input_details()) == 1
        if stays and not delegates and not any(tensor.single or tensor.varies for tensor in tensors):
            inputs = _in_place(interpreter, input.slot)
            for slot, tensor in distinct.items():
                values = _in_place(interpreter, slot)
                buffers[slot] = values.reshape(batch, -1), values[: tensor.size]
        else:
            self._fed, self._view_input = inputs.reshape(samples[input.slot].shape), interpreter.tensor(input.slot)
            fixed = [slot for slot, tensor in distinct.items() if not tensor.varies]
            self._copies = [(buffers[s][0].reshape(samples[s].shape), interpreter.tensor(s)) for s in fixed]
        self.inputs, self.batches = inputs.reshape(batch, *input.shape), [buffers[tensor.slot][0] for tensor in tensors]
        self.input, self.tensors = self.inputs[0], [buffers[tensor.slot][1] for tensor in tensors]

    def run(self, count: int = 1) -> None:
        if self._view_input is None:
            self._interpreter.invoke()
            return
        self._view_input()[...] = self._fed
        self._interpreter.invoke()
        for buffer, view in self._copies:
            buffer[...] = view()
        for at, slot in self._varying:
            self.tensors[at] = read_output(self._interpreter, slot).ravel()

    def close(self) -> None:
        """Arrays that lie in the interpreter keep it alive, so they become copies."""
        self.inputs, self.input = self.inputs.copy(), self.input.copy()
        self.batches, self.tensors = list(map(np.copy, self.batches)), list(map(np.copy, self.tensors))
        self._copies = []
        self._interpreter = self._view_input = None
