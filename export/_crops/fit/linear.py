"""Making and quantising the linear maps of a monitor."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ....monitor._format.contents import Linear


def linear(weights: NDArray[Any], bias: ArrayLike = 0) -> Linear:
    ones = np.ones(weights.shape[1], np.float32)
    return Linear(np.ascontiguousarray(weights, np.float32), ones, ones * np.asarray(bias, np.float32))


def as_int8(exact: Linear, mean_input: NDArray[Any] | None = None) -> Linear:
    """With one scale for each output. The bias makes up for the rounding at `mean_input`."""
    scale = np.abs(exact.weights).max(axis=0, initial=0) / np.float32(127)
    weights = np.rint(exact.weights / np.where(scale > 0, scale, 1)).astype(np.int8)
    lost = 0 if mean_input is None else mean_input @ (exact.weights - weights * scale)
    return Linear(weights, scale, (exact.bias + lost).astype(np.float32))
