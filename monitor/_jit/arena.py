"""Arrays of which a kernel has only the addresses."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._format.contents import Linear
from .linear import LANES, applier

_CACHE_LINE = 64


def aligned(count: int, dtype: DTypeLike, lead: int = 0) -> NDArray[Any]:
    """`lead` zeros, then `count` more that start on a cache line. Behind them is room for the kernel's last lanes."""
    size = np.dtype(dtype).itemsize
    block = np.zeros((lead + count + LANES) * size + _CACHE_LINE, np.uint8)
    start = -(block.ctypes.data + lead * size) % _CACHE_LINE
    return block[start : start + (lead + count) * size].view(dtype)


class Arena:
    """Keeps the arrays alive. Its methods return addresses."""

    def __init__(self) -> None:
        self._kept: list[object] = []

    def _keep(self, array: NDArray[Any]) -> int:
        self._kept.append(array)
        return int(array.ctypes.data)

    def _place(self, values: ArrayLike, dtype: DTypeLike) -> int:
        flat = np.array(values, dtype).ravel()
        copy = aligned(len(flat), dtype)
        copy[:] = flat
        return self._keep(copy)

    def _linear(self, linear: Linear) -> dict[str, int]:
        """The fields of a LINEAR."""
        inputs, outputs = linear.weights.shape
        return {
            "apply": applier(linear.weights.dtype.name, outputs),
            "weights": self._place(linear.weights, linear.weights.dtype),
            "inputs": inputs,
            "outputs": outputs,
            "scale": self._place(linear.scale, np.float32),
            "bias": self._place(linear.bias, np.float32),
        }
