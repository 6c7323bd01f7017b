"""The same class as another maker would draw it, or another camera see it.

Early layers notice every such change. Without such images among the correct examples, the fusion would take each
for a sign of error.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ....monitor._format.contents import Pixels
from .degrade import Plane, as_pixels, grid


def as_planes(image: Pixels) -> Plane:
    """Three planes of floats, for the filters below. On a small crop, SciPy's take several times as long."""
    return np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)


def from_planes(planes: Plane) -> Pixels:
    return np.stack(list(as_pixels(planes)), axis=2)


def sampled(planes: Plane, y: Plane, x: Plane) -> Plane:
    """The bilinear value at each place, given from -1 to 1. Outside, the edge repeats."""
    _, height, width = planes.shape
    y, x = (np.minimum(np.maximum(at * (n / 2) + (n - 1) / 2, 0), n - 1) for at, n in ((y, height), (x, width)))
    row, column = np.floor(y), np.floor(x)
    # On the last row or column, the next one has no weight.
    neighbours = np.add.outer((0, 1, width, width + 1), row.astype(np.intp) * width + column.astype(np.intp))
    values = planes.reshape(3, -1).take(neighbours, axis=1, mode="clip")
    across = values[:, ::2] + (values[:, 1::2] - values[:, ::2]) * (x - column)
    return np.asarray(across[:, 0] + (across[:, 1] - across[:, 0]) * (y - row))


def filtered(planes: Plane, radius: int, join: Callable[[Plane, Plane], Plane]) -> Plane:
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


def _reshaped(planes: Plane, rng: Generator) -> Plane:
    """Other proportions: the middle swells or shrinks, everything bends a little, and the box sits differently."""
    y, x = (axis[..., 0] for axis in grid(planes[0]))
    swell = np.exp(rng.uniform(-0.3, 0.3) * np.exp(-3 * (x**2 + y**2)) + rng.uniform(-0.12, 0.12))
    places = []
    for own, other in (y, x), (x, y):
        (fy, fx), phase = rng.uniform(-4, 4, 2).tolist(), rng.uniform(0, 2 * np.pi)
        stretch, shear, shift, bend = (rng.uniform(-1, 1, 4) * (0.1, 0.1, 0.07, 0.06)).tolist()
        places.append(own * (1 + stretch) * swell + (shear * other + shift) + bend * np.sin(fy * y + (fx * x + phase)))
    return sampled(planes, *places)


def _restroked(planes: Plane, rng: Generator) -> Plane:
    """Bolder or thinner strokes, and sharper edges."""
    radius = max(1, planes.shape[1] // 32)
    extreme = filtered(planes, radius, (np.minimum, np.maximum)[rng.integers(2)])
    stroked = planes + (extreme - planes) * rng.uniform(0, 0.6)
    blurred = filtered(stroked, radius, np.add) / (2 * radius + 1) ** 2
    return np.asarray(stroked + (stroked - blurred) * rng.uniform(0, 2))


def _toned(planes: Plane, rng: Generator) -> Plane:
    """Other paint, and another camera's curve."""
    paint, white = np.eye(3) * math.exp(rng.uniform(-0.4, 0.6)) + rng.uniform(-0.2, 0.2, (3, 3)), planes.max() + 1.0
    mixing = 1 / 3 + (np.eye(3) - 1 / 3) @ paint  # the paint changes only what differs from grey
    painted = (mixing.T / white).astype(np.float32) @ planes.reshape(3, -1)
    curved = np.maximum(painted, 1e-9) ** math.exp(rng.uniform(-0.4, 0.4))
    balance, kept = np.exp(rng.uniform(-0.1, 0.1, (3, 1))), rng.random()
    return np.asarray(curved * (balance * white**kept * 255 ** (1 - kept)).astype(np.float32)).reshape(planes.shape)


def restyled(image: Pixels, rng: Generator) -> Pixels:
    return from_planes(_toned(_restroked(_reshaped(as_planes(image), rng), rng), rng))
