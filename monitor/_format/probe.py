"""Generated inputs, whose right outputs a monitor file records: they test the kernel, and the model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernel.plan import Plan, buffer_for
from .._kernel.rule import BAD_INPUT
from .._verdict import HEAD
from .contents import Contents, Floats, SelfTest
from .tensor import Tensor

SKETCH = 32  # numbers that stand for a tap
_TOLERANCE = 2e-3


def noise(seed: int, count: int) -> NDArray[np.uint8]:
    """Bytes that depend on the seed and the index alone, so that C can make them one at a time."""
    mixed = (np.arange(count, dtype=np.uint32) + np.uint32(seed * 65537 % 2**32)) * np.uint32(2654435761)
    return np.asarray((mixed ^ mixed >> np.uint32(15)) * np.uint32(2246822519) >> np.uint32(24), np.uint8)


def probe_image(height: int, width: int) -> NDArray[np.uint8]:
    """Coloured rings on a slope. Smooth, so that a model of lower precision answers alike."""
    y, x = np.arange(height)[:, None] * 256 // height, np.arange(width)[None, :] * 256 // width
    rings = ((y - 120) ** 2 + (x - 136) ** 2) // 24
    return np.stack([abs((rings * pace + y + x // 2) % 510 - 255) for pace in (1, 2, 3)], axis=2).astype(np.uint8)


def sketch(tensors: Sequence[Tensor], raw: Sequence[NDArray[Any]]) -> Floats:
    """The logits, then for each tap SKETCH sums with random signs, which change if its values or their order do."""
    logits, *taps = (tensor.decode(values.ravel()) for tensor, values in zip(tensors, raw, strict=True))
    sums = []
    for values in taps:
        dice = noise(0, len(values))
        sums.append(np.bincount(dice % SKETCH, np.where(dice < 128, values, -values), SKETCH))
    return np.concatenate([logits, *sums], dtype=np.float32)


def run_self_tests(contents: Contents, seeds: Sequence[int]) -> tuple[SelfTest, ...]:
    """Tensor t gets the noise of `seed + t`: as it is for uint8, less 128 for int8, else max(noise - 96, 0) / 32."""
    buffers = [buffer_for(tensor) for tensor in contents.tensors]
    plan, results = Plan(contents, buffers), []
    for seed in seeds:
        for index, buffer in enumerate(buffers):
            levels = noise(seed + index, len(buffer)).astype(np.int16)
            kind = buffer.dtype.kind
            buffer[:] = levels if kind == "u" else levels - 128 if kind == "i" else np.maximum(levels - 96, 0) / 32
        plan.judge()
        reason, _, predicted, _, score, distance = HEAD.unpack_from(plan.record)
        results.append(SelfTest(seed, predicted, *((score, distance) if reason < BAD_INPUT else (0.0, 0.0))))
    return tuple(results)


def passes_self_tests(contents: Contents) -> bool:
    results = run_self_tests(contents, [test.seed for test in contents.self_tests])
    return all(
        got.predicted == due.predicted
        and math.isclose(got.score, due.score, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
        and math.isclose(got.distance, due.distance, abs_tol=_TOLERANCE)
        for got, due in zip(results, contents.self_tests, strict=True)
    )
