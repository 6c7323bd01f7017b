"""The same class as another maker would draw it, or another camera see it.

Early layers notice every such change. Without variants among the correct examples, the fusion would take each
for a sign of error.
"""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from .degrade import Field, Pixels, as_pixels, grid


def _reshaped(image: Field, rng: Generator) -> Field:
    """Other proportions: the middle swells or shrinks, everything bends a little, and the box sits differently."""
    height, width = image.shape[:2]
    y, x = (axis[..., 0] for axis in grid(image))
    swell = np.exp(rng.uniform(-0.3, 0.3) * np.exp(-3 * (x**2 + y**2)) + rng.uniform(-0.12, 0.12))
    places = []
    for own, other, side in (y, x, height), (x, y, width):
        (fy, fx), phase = rng.uniform(-4, 4, 2), rng.uniform(0, 2 * np.pi)
        stretch, shear, shift, bend = rng.uniform(-1, 1, 4) * (0.1, 0.1, 0.07, 0.06)
        place = own * swell * (1 + stretch) + shear * other + shift + bend * np.sin(fy * y + fx * x + phase)
        places.append(((place + 1) * side - 1) / 2)
    return np.stack([ndimage.map_coordinates(image[..., c], places, order=1, mode="nearest") for c in range(3)], axis=2)


def _restroked(image: Field, rng: Generator) -> Field:
    """Bolder or thinner strokes, and sharper edges."""
    reach = 2 * max(1, len(image) // 32) + 1
    extreme = (ndimage.minimum_filter, ndimage.maximum_filter)[rng.integers(2)](image, (reach, reach, 1))
    stroked = image + (extreme - image) * rng.uniform(0, 0.6)
    return np.asarray(stroked + (stroked - ndimage.uniform_filter(stroked, (reach, reach, 1))) * rng.uniform(0, 2))


def _toned(image: Field, rng: Generator) -> Field:
    """Other paint, and another camera's curve."""
    grey = image.mean(axis=2, keepdims=True)
    painted = grey + (image - grey) @ (np.eye(3) * np.exp(rng.uniform(-0.4, 0.6)) + rng.uniform(-0.2, 0.2, (3, 3)))
    curved = (np.maximum(painted, 0) / (image.max() + 1)) ** np.exp(rng.uniform(-0.4, 0.4))
    balanced, kept = curved * np.exp(rng.uniform(-0.1, 0.1, 3)), rng.random()
    return np.asarray(balanced * (image.max() + 1) ** kept * 255 ** (1 - kept))


def variant(image: Pixels, rng: Generator) -> Pixels:
    return as_pixels(_toned(_restroked(_reshaped(image.astype(np.float32), rng), rng), rng))
