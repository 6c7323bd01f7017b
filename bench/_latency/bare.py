"""The unpatched model in its runtime, as a user runs it without plausi."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...monitor._backend.loader import Provider
from ...monitor._backend.onnx import blank_feed, open_session
from ...monitor._backend.tflite import open_interpreter, read_output
from ...monitor._format.contents import Model
from ...monitor._format.tensor import Tensor


class Bare(NamedTuple):
    run: Callable[[NDArray[Any]], Any]
    """From `batch` inputs to a list of outputs."""
    batch: int
    gives_wanted: bool
    """False where the wanted tensor is hidden, as behind a TopK or one sigmoid. `run` then gives all outputs."""
    feed: dict[Any, NDArray[Any]]
    """Values for all the model's inputs, by name or by slot."""


def open_bare(
    path: Path,
    model: Model,
    wanted: Sequence[Tensor],
    batch: int,
    threads: int = 1,
    providers: Sequence[Provider] | None = None,
    delegates: Sequence[object] | None = None,
) -> Bare:
    """The runtime is set up as `attach` does it."""
    input, data = model.preprocessing.input, path.read_bytes()
    if model.format == "onnx":
        session = open_session(path, data, threads=threads, providers=providers or ())
        feed = blank_feed(path, session, input, batch)
        shape = feed[input.name].shape
        own, names = [output.name for output in session.get_outputs()], [tensor.name for tensor in wanted]
        names = names if (found := set(names) <= set(own)) else own

        def run_session(inputs: NDArray[Any]) -> Any:
            return session.run(names, {**feed, input.name: inputs if len(shape) == 4 else inputs.reshape(shape)})

        return Bare(run_session, batch, found, feed)

    interpreter = open_interpreter(path, data, input, batch, threads=threads, delegates=delegates or ())
    shape = interpreter.get_tensor(input.slot).shape
    own, slots = [output["index"] for output in interpreter.get_output_details()], [tensor.slot for tensor in wanted]
    slots = slots if (found := set(slots) <= set(own)) else own

    def run(inputs: NDArray[Any]) -> Any:
        interpreter.set_tensor(input.slot, inputs if len(shape) == 4 else inputs.reshape(shape))
        interpreter.invoke()
        return [read_output(interpreter, slot) for slot in slots]

    inputs = {item["index"]: np.zeros(item["shape"], item["dtype"]) for item in interpreter.get_input_details()}
    return Bare(run, batch, found, {slot: interpreter.get_tensor(slot) if x.size else x for slot, x in inputs.items()})


def padded(inputs: NDArray[Any], batch: int) -> NDArray[Any]:
    padded = np.zeros((batch, *inputs.shape[1:]), inputs.dtype)
    padded[: len(inputs)] = inputs
    return padded
