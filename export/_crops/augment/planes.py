"""Resampling and filters on an image's three planes of floats. On a small crop, SciPy's take several times as long."""

from collections.abc import Callable

import numpy as np

from ....monitor._format.contents import Pixels
from .degrade import Field, as_pixels


def as_planes(image: Pixels) -> Field:
    return np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)


def from_planes(planes: Field) -> Pixels:
    return np.stack(list(as_pixels(planes)), axis=2)


def sampled(planes: Field, y: Field, x: Field) -> Field:
    """The bilinear value at each place, given from -1 to 1. Outside, the edge repeats."""
    _, height, width = planes.shape
    y, x = (np.minimum(np.maximum(at * (n / 2) + (n - 1) / 2, 0), n - 1) for at, n in ((y, height), (x, width)))
    row, column = np.floor(y), np.floor(x)
    # On the last row or column, the next one has no weight.
    neighbours = np.add.outer((0, 1, width, width + 1), row.astype(np.intp) * width + column.astype(np.intp))
    values = planes.reshape(3, -1).take(neighbours, axis=1, mode="clip")
    across = values[:, ::2] + (values[:, 1::2] - values[:, ::2]) * (x - column)
    return np.asarray(across[:, 0] + (across[:, 1] - across[:, 0]) * (y - row))


def filtered(planes: Field, radius: int, join: Callable[[Field, Field], Field]) -> Field:
    """Joins the values within `radius` rows and columns of each pixel. Outside, the edge repeats."""
    _, height, width = planes.shape
    rows, columns = (np.arange(-radius, n + radius) for n in (height, width))
    values = planes.take(rows, axis=1, mode="clip").take(columns, axis=2, mode="clip").ravel()
    # On the flat array each step is one long run. What wraps round falls into the margin.
    for stride in (len(columns), 1):
        total, end = values.copy(), len(values) - 2 * radius * stride
        for shift in range(stride, (2 * radius + 1) * stride, stride):
            total[:end] = join(total[:end], values[shift : shift + end])
        values = total
    return np.ascontiguousarray(values.reshape(3, len(rows), -1)[:, :height, :width])
