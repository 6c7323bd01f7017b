"""Stand-ins for subjects of no known class, cut together from the user's own images.

A classifier is most sure, and wrong, on a subject that shares its outline and colours with a known class.
So most kinds keep an image's surround and change what is in the middle.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from ....monitor._format.contents import Pixels
from ..._examples import Sample
from .degrade import Plane, as_pixels, grid
from .style import as_planes, from_planes, restyled, sampled

RESHAPED, NEW_MIDDLE, OTHERWISE = range(3)  # what was done to a sample, in place of its fold

_UPRIGHT = 0.75  # share of the polygons that fill the box, as a sign or a screen does
_MIDDLES, _RECOLOURED, _RESTYLED = 0.6, 0.3, 0.5


def _middle(image: Pixels, rng: Generator) -> Plane:
    """A soft mask: 1 in the middle, 0 in the surround."""
    y, x = grid(image)
    radius = np.hypot(y - rng.uniform(0, 0.15), x)
    return np.asarray(np.clip((rng.uniform(0.38, 0.6) - radius) * 10, 0, 1))


def _resized(image: Pixels, like: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(image).resize((like.shape[1], like.shape[0]), Image.Resampling.BILINEAR))


def _turned(image: Pixels, rng: Generator) -> Pixels:
    return _resized(np.rot90(image[:, :: rng.choice([-1, 1])], int(rng.integers(1, 4))), image)


def _grafted(image: Pixels, other: Pixels, rng: Generator) -> Pixels:
    """The middle of another image, turned and lit to match."""
    mask, graft = _middle(image, rng), _resized(_turned(other, rng), image)
    gain = ((image * mask).sum() + 1) / ((graft * mask).sum() + 1)
    return as_pixels(image * (1 - mask) + graft * gain * mask)


def _scribbled(image: Pixels, other: Pixels, rng: Generator) -> Pixels:
    """The middle wiped, and a few strokes drawn on it in its own two tones."""
    mask = _middle(image, rng)
    inside = image[mask[..., 0] >= mask.max()]
    tones = inside[np.argsort(inside.sum(axis=1), kind="stable")]
    dark, middling, light = (tones[int(share * len(tones))] for share in (0.05, 0.5, 0.9))
    paper, ink = (light, dark) if middling.sum() > (int(dark.sum()) + int(light.sum())) / 2 else (dark, light)
    canvas = Image.new("L", (64, 64))
    for _ in range(rng.integers(1, 4)):
        points = rng.integers(20, 47, 2 * rng.integers(2, 4)).tolist()
        ImageDraw.Draw(canvas).line(points, fill=255, width=int(rng.integers(3, 8)))
    strokes = _resized(np.asarray(canvas), image)[..., None] / 255
    return as_pixels(image * (1 - mask) + (paper * (1 - strokes) + ink * strokes) * mask)


def _recoloured(image: Pixels, other: Pixels, rng: Generator) -> Pixels:
    """Turned, with the channels exchanged, and half of the time as a negative."""
    changed = _turned(image, rng)[..., [(2, 1, 0), (1, 2, 0), (2, 0, 1)][rng.integers(3)]]
    return np.ascontiguousarray(changed.max() - (changed - changed.min()) if rng.random() < 0.5 else changed)


def _fragment(image: Pixels, other: Pixels, rng: Generator) -> Pixels:
    """An enlarged corner: mostly background."""
    height, width = (max(1, round(side * rng.uniform(0.15, 0.5))) for side in image.shape[:2])
    return _resized(_turned(image, rng)[:height, :width], image)


KINDS: dict[str, Callable[[Pixels, Pixels, Generator], Pixels]] = {
    "grafted": _grafted,
    "scribbled": _scribbled,
    "recoloured": _recoloured,
    "fragment": _fragment,
}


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
    """Outliers from which a fit can learn what another shape looks like, since `reshape` changes only the outline.

    With it and without, they get a new middle or new colours equally often, and are resampled. Each keeps its
    original's label. Every class is drawn equally often.
    """
    rng, labels = np.random.default_rng(5 + reshape), np.array([sample.label for sample in originals])
    chances = 1 / np.bincount(labels)[labels]
    for index in rng.choice(len(originals), count, p=chances / chances.sum()):
        (image, label, _), other = originals[index], originals[int(rng.integers(len(originals)))].image
        new_middle, recolour = rng.random(2) < (_MIDDLES, _RECOLOURED)
        if new_middle:
            image = KINDS[("grafted", "scribbled")[rng.integers(2)]](image, other, rng)
        image = _resampled(image[..., rng.permutation(3)] if recolour else image, reshape, rng)
        kind = RESHAPED if reshape else NEW_MIDDLE if new_middle and not recolour else OTHERWISE
        yield Sample(restyled(image, rng) if rng.random() < _RESTYLED else image, label, kind)
