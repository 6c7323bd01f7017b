"""What a user runs without plausi: Pillow and NumPy, then the unpatched model, then an argmax."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...monitor._backend.loader import Provider
from ...monitor._backend.onnx import open_session
from ...monitor._backend.tflite import open_interpreter
from ...monitor._format.contents import Model
from ...monitor._image.prepare import Preprocessing

Crop = NDArray[np.uint8]

# OpenCV is not in the plain install, so Pillow's bilinear stands in for its linear resize.
_FILTERS = {"nearest": Image.Resampling.NEAREST, "cubic": Image.Resampling.BICUBIC}


def preparer(preprocessing: Preprocessing) -> Callable[[Crop], NDArray[Any]]:
    """From a crop to one frame of the model's input. A step that would change nothing is left out, to be fair."""
    input = preprocessing.input
    channels, height, width = input.extent
    resample = _FILTERS.get(preprocessing.resize, Image.Resampling.BILINEAR)
    planar, divisor = input.layout == "chw", np.float32(preprocessing.divisor)
    mean, deviation = (
        np.array(values[:channels], np.float32).reshape((-1, 1, 1) if planar else -1)
        for values in (preprocessing.mean, preprocessing.deviation)
    )
    takes_levels = input.dtype == "uint8" and bool((preprocessing.table() == np.arange(256)).all())
    shifts, stretches = bool(mean.any()), bool((deviation != 1).any())

    def prepare(crop: NDArray[Any]) -> NDArray[Any]:
        if crop.shape[:2] != (height, width):
            crop = np.asarray(Image.fromarray(crop).resize((width, height), resample))
        if channels == 1:
            crop = np.asarray(Image.fromarray(crop).convert("L"))[..., None]
        elif preprocessing.bgr:
            crop = crop[..., ::-1]
        if planar:
            crop = crop.transpose(2, 0, 1)
        if takes_levels:
            return np.ascontiguousarray(crop)
        values = crop.astype(np.float32, order="C")
        if divisor != 1:
            values /= divisor
        if shifts:
            values -= mean
        if stretches:
            values /= deviation
        return values if input.dtype == "float32" else input.encode(values)

    return prepare


def open_bare(
    path: Path,
    model: Model,
    threads: int = 1,
    providers: Sequence[Provider] | None = None,
    delegates: Sequence[object] | None = None,
) -> Callable[[Crop], int]:
    """A function from a crop to the index of the highest output. The runtime is set up as `attach` does it."""
    input, prepare = model.preprocessing.input, preparer(model.preprocessing)

    def padded(crop: Crop) -> NDArray[Any]:
        if model.batch == 1:
            return prepare(crop)
        batch = np.zeros((model.batch, *input.shape), input.dtype)
        batch[0] = prepare(crop)
        return batch

    if model.format == "onnx":
        session = open_session(path, path.read_bytes(), threads=threads, providers=providers or ())
        shape, outputs = (model.batch, *input.shape)[: len(session.get_inputs()[0].shape)], [model.output.name]
        return lambda crop: int(session.run(outputs, {input.name: padded(crop).reshape(shape)})[0][0].argmax())

    interpreter = open_interpreter(
        path, path.read_bytes(), input, model.batch, threads=threads, delegates=delegates or ()
    )
    shape = interpreter.get_tensor(input.slot).shape

    def classify(crop: Crop) -> int:
        interpreter.set_tensor(input.slot, padded(crop).reshape(shape))
        interpreter.invoke()
        return int(interpreter.get_tensor(model.output.slot)[0].argmax())

    return classify
