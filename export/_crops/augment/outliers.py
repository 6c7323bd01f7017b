"""Stand-ins for subjects of no known class, cut together from the user's own images.

A classifier is most sure, and wrong, on a subject that shares its outline and colours with a known class.
So most kinds keep an image's surround and change what is in the middle.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from ....monitor._format.contents import Pixels
from .degrade import Plane, as_pixels, grid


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
