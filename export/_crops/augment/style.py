"""The same class as another maker would draw it, or another camera see it.

Early layers notice every such change. Without such images among the correct examples, the fusion would take each
for a sign of error.
"""

import math

import numpy as np
from numpy.random import Generator

from ....monitor._format.contents import Pixels
from .degrade import Field, grid
from .planes import as_planes, filtered, from_planes, sampled


def _reshaped(planes: Field, rng: Generator) -> Field:
    """Other proportions: the middle swells or shrinks, everything bends a little, and the box sits differently."""
    y, x = (axis[..., 0] for axis in grid(planes[0]))
    swell = np.exp(rng.uniform(-0.3, 0.3) * np.exp(-3 * (x**2 + y**2)) + rng.uniform(-0.12, 0.12))
    places = []
    for own, other in (y, x), (x, y):
        (fy, fx), phase = rng.uniform(-4, 4, 2).tolist(), rng.uniform(0, 2 * np.pi)
        stretch, shear, shift, bend = (rng.uniform(-1, 1, 4) * (0.1, 0.1, 0.07, 0.06)).tolist()
        places.append(own * (1 + stretch) * swell + (shear * other + shift) + bend * np.sin(fy * y + (fx * x + phase)))
    return sampled(planes, *places)


def _restroked(planes: Field, rng: Generator) -> Field:
    """Bolder or thinner strokes, and sharper edges."""
    radius = max(1, planes.shape[1] // 32)
    extreme = filtered(planes, radius, (np.minimum, np.maximum)[rng.integers(2)])
    stroked = planes + (extreme - planes) * rng.uniform(0, 0.6)
    blurred = filtered(stroked, radius, np.add) / (2 * radius + 1) ** 2
    return np.asarray(stroked + (stroked - blurred) * rng.uniform(0, 2))


def _toned(planes: Field, rng: Generator) -> Field:
    """Other paint, and another camera's curve."""
    paint, white = np.eye(3) * math.exp(rng.uniform(-0.4, 0.6)) + rng.uniform(-0.2, 0.2, (3, 3)), planes.max() + 1.0
    mixing = 1 / 3 + (np.eye(3) - 1 / 3) @ paint  # the paint changes only what differs from grey
    painted = (mixing.T / white).astype(np.float32) @ planes.reshape(3, -1)
    curved = np.maximum(painted, 1e-9) ** math.exp(rng.uniform(-0.4, 0.4))
    balance, kept = np.exp(rng.uniform(-0.1, 0.1, (3, 1))), rng.random()
    return np.asarray(curved * (balance * white**kept * 255 ** (1 - kept)).astype(np.float32)).reshape(planes.shape)


def restyled(image: Pixels, rng: Generator) -> Pixels:
    return from_planes(_toned(_restroked(_reshaped(as_planes(image), rng), rng), rng))
