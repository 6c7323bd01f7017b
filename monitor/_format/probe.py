"""Generated inputs, whose right outputs a monitor file records: they test the kernel, and the model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .codes import SKETCH
from .contents import Floats, MonitorFile
from .tensor import Tensor

# Shares of a tensor's length. Where a model rounds its activations to 8 bits, kernels that round in different ways
# lie up to 0.2 apart. Other weights, another layout or another tensor lie 0.3 to 2 away.
_TOLERANCE, _TOLERANCE_8_BIT = 0.15, 0.25
_LARGEST = np.finfo(np.float32).max
SELF_TEST_TOLERANCE = 2e-3


def noise(seed: int, count: int) -> NDArray[np.uint8]:
    """Bytes that depend on the seed and the index alone, so that C can make them one at a time."""
    mixed = (np.arange(count, dtype=np.uint32) + np.uint32(seed * 65537 % 2**32)) * np.uint32(2654435761)
    return np.asarray((mixed ^ mixed >> np.uint32(15)) * np.uint32(2246822519) >> np.uint32(24), np.uint8)


def probe_image(height: int, width: int) -> NDArray[np.uint8]:
    """Coloured rings on a slope. Smooth, so that a model of lower precision answers alike."""
    y, x = np.arange(height)[:, None] * 256 // height, np.arange(width)[None, :] * 256 // width
    rings = ((y - 120) ** 2 + (x - 136) ** 2) // 24
    return np.stack([abs((rings * pace + y + x // 2) % 510 - 255) for pace in (1, 2, 3)], axis=2).astype(np.uint8)


def signed_sums(values: Floats) -> NDArray[Any]:
    """SKETCH sums with random signs. Two arrays' sums lie about as far apart as the arrays do."""
    dice = noise(0, len(values))
    return np.bincount(dice % SKETCH, np.where(dice < 128, values, -values), SKETCH)


def generated(seed: int, count: int, dtype: DTypeLike) -> NDArray[Any]:
    """A self-test's tensor: the noise as it is for uint8, less 128 for int8, and else max(noise - 96, 0) / 32."""
    levels = noise(seed, count).astype(np.int16)
    if dtype in ("uint8", "int8"):
        return (levels if dtype == "uint8" else levels - 128).astype(dtype)
    return np.asarray(np.maximum(levels - 96, 0) / 32, np.float32)


def _sketches(tensors: Sequence[Tensor], arrays: Sequence[NDArray[Any]], first_tap: int) -> list[Floats]:
    parts = []
    for index, (tensor, values) in enumerate(zip(tensors, arrays, strict=True)):
        with np.errstate(all="ignore"):
            real = (values.astype(np.float32) if values.dtype.kind == "f" else tensor.decode(values)).ravel()
            sums = real if index < first_tap else signed_sums(real).astype(np.float32)
        parts.append(np.clip(sums, -_LARGEST, _LARGEST))
    return parts


def sketch(tensors: Sequence[Tensor], arrays: Sequence[NDArray[Any]], first_tap: int) -> Floats:
    """The class scores whole, then each tap's signed sums, which change if its values or their order do."""
    return np.nan_to_num(np.concatenate(_sketches(tensors, arrays, first_tap)))


def _tolerance(contents: MonitorFile[Any]) -> float:
    """A TFLite model with 8-bit weights may round its activations too, although all its tensors are floats."""
    has_8_bits = any(tensor.dtype in ("int8", "uint8") for tensor in contents.tensors)
    return _TOLERANCE_8_BIT if has_8_bits or contents.model.format == "tflite" else _TOLERANCE


def differing_tensor(contents: MonitorFile[Any], arrays: Sequence[NDArray[Any]]) -> Tensor | None:
    """The first of `contents.tensors` whose values are not what the monitor's model makes of the probe."""
    found, tolerance = _sketches(contents.tensors, arrays, contents.rule.first_tap), _tolerance(contents)
    recorded = np.split(contents.probe.astype(float), np.cumsum([len(part) for part in found[:-1]], dtype=int))
    for tensor, got, due in zip(contents.tensors, found, recorded, strict=True):
        # One logit may lie near 0 by chance, and then has no length to measure by.
        length = max(float(np.linalg.norm(due)), 1.0 if tensor.single else 0.0)
        errors = np.where(np.isnan(got) & (due == 0), 0, got - due)  # a file records NaN as 0
        if not np.linalg.norm(errors) <= tolerance * length:
            return tensor
    return None
