"""Generated inputs, whose right outputs a monitor file records: they test the kernel, and the model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .codes import SKETCH
from .contents import Contents, Floats
from .tensor import Tensor

# Of a tensor's length. Another precision stays well inside it; other weights or another layout do not.
_TOLERANCE = 0.15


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


def sketch(tensors: Sequence[Tensor], raw: Sequence[NDArray[Any]]) -> Floats:
    """The logits, then each tap's signed sums, which change if its values or their order do."""
    logits, *taps = (tensor.decode(values.ravel()) for tensor, values in zip(tensors, raw, strict=True))
    return np.concatenate([logits, *map(signed_sums, taps)], dtype=np.float32)


def differing_tensor(contents: Contents, raw: Sequence[NDArray[Any]]) -> Tensor | None:
    """The first of `contents.tensors` whose `raw` values are not what the monitor's model makes of the probe."""
    cuts = contents.logits.size + SKETCH * np.arange(len(raw) - 1)
    with np.errstate(all="ignore"):
        found, recorded = (
            np.nan_to_num(sums).astype(float) for sums in (sketch(contents.tensors, raw), contents.probe)
        )
    for tensor, got, due in zip(contents.tensors, np.split(found, cuts), np.split(recorded, cuts), strict=True):
        # One logit may lie near 0 by chance, and then has no length to measure by.
        if not np.linalg.norm(got - due) <= _TOLERANCE * max(float(np.linalg.norm(due)), tensor.single):
            return tensor
    return None
