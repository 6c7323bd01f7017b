"""The preprocessing that a user writes without plausi, with Pillow, OpenCV and NumPy.

A step that would change nothing is left out, and the scaling is done for all crops at once, to be fair.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...monitor._backend.base import import_runtime
from ...monitor._format.contents import Pixels
from ...monitor._format.preprocessing import Function, Preprocessing
from ...monitor._format.tensor import Tensor

Prepare = Callable[[Sequence[Pixels]], NDArray[Any]]

_FILTERS = {"nearest": Image.Resampling.NEAREST, "cubic": Image.Resampling.BICUBIC}
_OPENCV_LUMA = np.array([19596, 38470, 7470], np.uint32)


def _opencv(preprocessing: Preprocessing) -> Any:
    """OpenCV, where the preprocessing is modelled on it. It is not in the plain install, so this may be None."""
    return import_runtime("cv2") if preprocessing.resize == "linear" or preprocessing.equalise else None


def library_of(preprocessing: Preprocessing) -> str:
    """What resizes on the bare side."""
    if preprocessing.function:
        return "your function"
    return "OpenCV" if preprocessing.resize == "linear" and _opencv(preprocessing) else "Pillow"


def _equalised(crop: Pixels) -> Pixels:
    """What OpenCV's cvtColor and equalizeHist make of a crop."""
    grey = (crop @ _OPENCV_LUMA + 2**15) >> 16
    ranks = np.bincount(grey.ravel()).cumsum()
    ranks -= ranks[grey.min()]
    if not ranks[-1]:
        return np.asarray(grey, np.uint8)
    levels = np.rint(ranks.clip(0).astype(np.float32) * (np.float32(255) / np.float32(ranks[-1])))
    return np.asarray(levels.astype(np.uint8)[grey])


def _fitter(preprocessing: Preprocessing) -> Callable[[Pixels], Pixels]:
    """From a crop to the pixels that the model sees, as height x width x channels."""
    (channels, height, width), geometry = preprocessing.input.extent, preprocessing.geometry
    cv2, resample = _opencv(preprocessing), _FILTERS.get(preprocessing.resize, Image.Resampling.BILINEAR)
    by_opencv, fit = library_of(preprocessing) == "OpenCV", geometry.fit

    def resized(crop: Pixels, rows: int, columns: int) -> Any:
        if crop.shape[:2] == (rows, columns):
            return crop
        if by_opencv:
            return cv2.resize(crop, (columns, rows))
        return np.asarray(Image.fromarray(crop).resize((columns, rows), resample))

    def placed(crop: Pixels) -> Any:
        if fit == "crop" and geometry.cut_first:
            return resized(crop[preprocessing.middle(*crop.shape[:2])], height, width)
        rows, columns, top, left = preprocessing.placement(*crop.shape[:2])
        if fit == "crop":
            return resized(crop, rows, columns)[-top : height - top, -left : width - left]
        padded = np.full((height, width, 3), geometry.pad_value, np.uint8)
        padded[top : top + rows, left : left + columns] = resized(crop, rows, columns)
        return padded

    def grey(crop: Pixels) -> Any:
        if not preprocessing.equalise:
            return np.asarray(Image.fromarray(crop).convert("L"))
        return cv2.equalizeHist(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)) if cv2 else _equalised(crop)

    def fitted(crop: Pixels) -> Any:
        if fit != "stretch":
            crop = placed(crop)
        elif crop.shape[:2] != (height, width):
            crop = resized(crop, height, width)
        return grey(crop)[..., None] if channels == 1 else crop

    return fitted


def _through_function(function: Function, input: Tensor) -> Prepare:
    def prepare(crops: Sequence[Pixels]) -> NDArray[Any]:
        values = np.asarray(function(crops[0]) if len(crops) == 1 else [function(crop) for crop in crops])
        if values.dtype != input.dtype:
            values = input.encode(values) if values.dtype.kind == "f" else values.astype(input.dtype)
        return np.ascontiguousarray(values).reshape(len(crops), *input.shape)

    return prepare


def preparer(preprocessing: Preprocessing) -> Prepare:
    """From crops to their inputs, along a leading batch axis."""
    input = preprocessing.input
    if preprocessing.function:
        return _through_function(preprocessing.function, input)
    fitted, channels = _fitter(preprocessing), input.extent[0]
    planar, divisor = input.layout == "chw", np.float32(preprocessing.divisor)
    mean, deviation = (
        np.array(values[:channels], np.float32).reshape((-1, 1, 1) if planar else -1)
        for values in (preprocessing.mean, preprocessing.deviation)
    )
    takes_levels = input.dtype == "uint8" and bool((preprocessing.table() == np.arange(256)).all())
    reverses, divides = preprocessing.bgr and channels == 3, bool(divisor != 1)
    shifts, stretches = bool(mean.any()), bool((deviation != 1).any())

    def prepare(crops: Sequence[Pixels]) -> NDArray[Any]:
        pixels = fitted(crops[0])[None] if len(crops) == 1 else np.array([fitted(crop) for crop in crops])
        if reverses:
            pixels = pixels[..., ::-1]
        if planar:
            pixels = pixels.transpose(0, 3, 1, 2)
        if takes_levels:
            return np.ascontiguousarray(pixels)
        values = pixels.astype(np.float32, order="C")
        if divides:
            values /= divisor
        if shifts:
            values -= mean
        if stretches:
            values /= deviation
        return values if input.dtype == "float32" else input.encode(values)

    return prepare
