"""Pairs of outliers that differ in their outline alone, so that a fit can learn what another shape looks like.

Both get a new middle or new colours equally often, and both are resampled. Only the outline tells them apart.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from ....monitor._format.contents import Pixels
from ..._examples import Sample
from . import outliers
from .degrade import grid
from .style import as_planes, from_planes, restyled, sampled

RESHAPED, NEW_MIDDLE, OTHERWISE = range(3)  # what was done to a sample, in place of its fold

_UPRIGHT = 0.75  # share of the polygons that fill the box, as a sign or a screen does
_MIDDLES, _RECOLOURED, _RESTYLED = 0.6, 0.3, 0.5


def _resampled(image: Pixels, reshape: bool, rng: Generator) -> Pixels:
    """Zooms an image. `reshape` pulls its outer part to the corners of a polygon: a circle becomes a square."""
    y, x = (axis[..., 0] for axis in np.broadcast_arrays(*grid(image)))
    pull = np.exp(rng.uniform(-0.15, 0.1))
    if reshape:
        sides, turn = (
            (4, rng.uniform(-0.1, 0.1)) if rng.random() < _UPRIGHT else (rng.integers(3, 6), rng.uniform(0, 7))
        )
        to_side = (np.arctan2(y, x) - turn + np.pi / sides) % (2 * np.pi / sides) - np.pi / sides
        pull *= 1 + (np.cos(to_side) - 1) * np.minimum(np.hypot(y, x) / rng.uniform(0.3, 0.8), 1)
    return from_planes(sampled(as_planes(image), (y * pull).astype(np.float32), (x * pull).astype(np.float32)))


def altered(originals: Sequence[Sample], count: int, reshape: bool) -> Iterator[Sample]:
    """Each keeps its original's label. Every class is drawn equally often."""
    rng, labels = np.random.default_rng(5 + reshape), np.array([sample.label for sample in originals])
    chances = 1 / np.bincount(labels)[labels]
    for index in rng.choice(len(originals), count, p=chances / chances.sum()):
        (image, label, _), other = originals[index], originals[int(rng.integers(len(originals)))].image
        new_middle, recolour = rng.random(2) < (_MIDDLES, _RECOLOURED)
        if new_middle:
            image = outliers.KINDS[("grafted", "scribbled")[rng.integers(2)]](image, other, rng)
        image = _resampled(image[..., rng.permutation(3)] if recolour else image, reshape, rng)
        kind = RESHAPED if reshape else NEW_MIDDLE if new_middle and not recolour else OTHERWISE
        yield Sample(restyled(image, rng) if rng.random() < _RESTYLED else image, label, kind)
