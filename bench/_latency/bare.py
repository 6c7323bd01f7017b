"""What a user runs without plausi: their preprocessing, the unpatched model, and an argmax or the box decoding."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...monitor._backend.base import fed_shape
from ...monitor._backend.loader import Provider
from ...monitor._backend.onnx import open_session
from ...monitor._backend.tflite import open_interpreter
from ...monitor._boxes.contents import DetectorContents
from ...monitor._boxes.decoding import box_finder
from ...monitor._format.contents import Contents, Floats, Model
from ...monitor._format.tensor import Tensor
from ...monitor._image.placement import in_frame, view_of
from .bare_input import Crop, preparer


class _Bare(NamedTuple):
    run: Callable[[NDArray[Any]], Any]
    """From `batch` inputs to a list of outputs."""
    batch: int
    gives_wanted: bool
    """False where the wanted tensor is hidden, as behind a TopK or one sigmoid. `run` then gives all outputs."""


def _open(
    path: Path,
    model: Model,
    wanted: Sequence[Tensor],
    batch: int,
    threads: int = 1,
    providers: Sequence[Provider] | None = None,
    delegates: Sequence[object] | None = None,
) -> _Bare:
    """The runtime is set up as `attach` does it."""
    input, data = model.preprocessing.input, path.read_bytes()
    if model.format == "onnx":
        session = open_session(path, data, threads=threads, providers=providers or ())
        shape = fed_shape(input, batch, session.get_inputs()[0].shape)
        own, names = [output.name for output in session.get_outputs()], [tensor.name for tensor in wanted]
        names = names if (found := set(names) <= set(own)) else own
        return _Bare(
            lambda x: session.run(names, {input.name: x if len(shape) == 4 else x.reshape(shape)}), batch, found
        )

    interpreter = open_interpreter(path, data, input, batch, threads=threads, delegates=delegates or ())
    shape = interpreter.get_tensor(input.slot).shape
    own, slots = [output["index"] for output in interpreter.get_output_details()], [tensor.slot for tensor in wanted]
    slots = slots if (found := set(slots) <= set(own)) else own

    def run(inputs: NDArray[Any]) -> Any:
        interpreter.set_tensor(input.slot, inputs if len(shape) == 4 else inputs.reshape(shape))
        interpreter.invoke()
        return list(map(interpreter.get_tensor, slots))

    return _Bare(run, batch, found)


def _open_widest(path: Path, model: Model, crops: int, runtime: dict[str, Any]) -> _Bare:
    """For all the crops in one run, if the model allows that."""
    if model.batch == 1 < crops:
        input = model.preprocessing.input
        try:
            bare = _open(path, model, [model.output], crops, **runtime)
            if len(bare.run(np.zeros((crops, *input.shape), input.dtype))[0]) == crops:
                return bare
        except Exception:  # the batch axis is not free, which each runtime says in its own way
            pass
    return _open(path, model, [model.output], model.batch, **runtime)


def _padded(inputs: NDArray[Any], batch: int) -> NDArray[Any]:
    padded = np.zeros((batch, *inputs.shape[1:]), inputs.dtype)
    padded[: len(inputs)] = inputs
    return padded


def bare_classifier(path: Path, contents: Contents, crops: int, **runtime: Any) -> Callable[[Sequence[Crop]], Any]:
    """A function from a frame of so many crops to the index of each one's highest score.

    A model that has no such scores among its outputs has decided already, and its first output is given as it is.
    """
    model = contents.model
    prepare, (run, batch, has_scores) = preparer(model.preprocessing), _open_widest(path, model, crops, runtime)
    decided = model.output.single or not has_scores

    def classify(frame: Sequence[Crop]) -> Any:
        inputs = prepare(frame)
        output = run(inputs if len(frame) == batch else _padded(inputs, batch))[0]
        if decided:
            return output.reshape(batch, -1)
        return [output.argmax()] if batch == 1 else output.reshape(batch, -1).argmax(axis=1)

    if crops == batch:
        return classify
    return lambda frame: [top for at in range(0, crops, batch) for top in classify(frame[at : at + batch])][:crops]


def bare_detector(path: Path, contents: DetectorContents, **runtime: Any) -> Callable[[Sequence[Crop]], Floats]:
    """A function from a list of one frame to its boxes. Both sides decode with the same code."""
    model, preprocessing = contents.model, contents.model.preprocessing
    run, batch, _ = _open(path, model, [output.tensor for output in contents.decoding.outputs], model.batch, **runtime)
    find = box_finder(contents.decoding, *preprocessing.input.extent[1:], contents.knowledge.ids, contents.label_of)
    prepare = preparer(preprocessing)

    def detect(frame: Sequence[Crop]) -> Floats:
        inputs = prepare(frame)
        outputs = run(inputs if batch == 1 else _padded(inputs, batch))
        rows = find([values.reshape(batch, -1)[0] for values in outputs])
        return in_frame(rows, view_of(preprocessing, *frame[0].shape[:2]))

    return detect
