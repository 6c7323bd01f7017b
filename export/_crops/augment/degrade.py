"""What a camera does to an image on a bad day. The subject keeps its class.

Each kind takes an RGB image, a severity from 0 to 1 and a generator. Lengths are shares of the image's side,
so a kind looks the same at every resolution.
"""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from ....monitor._format.contents import Pixels

Plane = NDArray[np.floating]


def as_pixels(values: Plane) -> Pixels:
    return np.asarray((values + 0.5).clip(0, 255), np.uint8)


@lru_cache(256)
def _axis(side: int) -> Plane:
    places = (np.arange(side, dtype=np.float32) * 2 + 1) / side - 1
    places.flags.writeable = False
    return places


def grid(image: Pixels | Plane) -> tuple[Plane, Plane]:
    """Each pixel's y and x from -1 to 1, shaped to broadcast against the image."""
    return _axis(image.shape[0])[:, None, None], _axis(image.shape[1])[None, :, None]


def _picked(image: Pixels, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Pixels:
    """Outside the image, its edge repeats."""
    return image.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def _shifted(image: Pixels, down: float, right: float) -> Pixels:
    height, width = image.shape[:2]
    return _picked(image, np.arange(height) - round(down * height), np.arange(width) - round(right * width))


def _across(image: Pixels, rng: Generator) -> Plane:
    """The signed distance from a random line that passes near the centre."""
    y, x = grid(image)
    angle = rng.uniform(0, 2 * np.pi)
    return x * float(np.cos(angle)) + y * float(np.sin(angle)) - rng.uniform(-0.5, 0.5)


def _noise(image: Pixels, severity: float, rng: Generator) -> Pixels:
    return as_pixels(image + rng.standard_normal(image.shape, np.float32) * (severity * (4 + 0.7 * image.std())))


def _blur(image: Pixels, severity: float, rng: Generator) -> Pixels:
    return np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(0.06 * severity * len(image))))


def _motion(image: Pixels, severity: float, rng: Generator) -> Pixels:
    angle = rng.uniform(0, np.pi)
    path = np.linspace(-0.12, 0.12, 7) * severity
    return as_pixels(np.mean([_shifted(image, t * np.sin(angle), t * np.cos(angle)) for t in path], axis=0))


def _fog(image: Pixels, severity: float, rng: Generator) -> Pixels:
    density = np.clip(0.85 * severity + 0.06 * _across(image, rng), 0, 0.95)
    return as_pixels(image * (1 - density) + rng.uniform(120, 240) * density)


def _darkness(image: Pixels, severity: float, rng: Generator) -> Pixels:
    return as_pixels(image * 0.12**severity + rng.standard_normal(image.shape, np.float32) * severity)


def _overexposure(image: Pixels, severity: float, rng: Generator) -> Pixels:
    return as_pixels(image * (1 + severity * 320 / (image.mean() + 20)))


def _glare(image: Pixels, severity: float, rng: Generator) -> Pixels:
    y, x = grid(image)
    squared = (y - rng.uniform(-0.6, 0.6)) ** 2 + (x - rng.uniform(-0.6, 0.6)) ** 2
    return as_pixels(image + 300 * severity * np.exp(-squared / rng.uniform(0.05, 0.5)))


def _shadow(image: Pixels, severity: float, rng: Generator) -> Pixels:
    stripes = np.sin(_across(image, rng) * rng.uniform(1, 9) + rng.uniform(0, 2 * np.pi))
    return as_pixels(image * (1 - 0.85 * severity * np.clip(0.5 + 3 * stripes, 0, 1)))


def _fringes(image: Pixels, severity: float, rng: Generator) -> Pixels:
    down, right = rng.uniform(-0.12, 0.12, 2) * severity
    red, blue = _shifted(image, down, right)[..., 0], _shifted(image, -down, -right)[..., 2]
    return np.stack([red, image[..., 1], blue], axis=2)


def _cast(image: Pixels, severity: float, rng: Generator) -> Pixels:
    faded = image + (image.mean(axis=2, keepdims=True) - image) * (severity * rng.uniform(-0.8, 0.8))
    return as_pixels(faded * np.exp(rng.uniform(-0.35, 0.35, 3) * severity))


def _occlusion(image: Pixels, severity: float, rng: Generator) -> Pixels:
    y, x = grid(image)
    if rng.random() < 0.4:  # a pole or a branch
        covered = np.abs(_across(image, rng)) < 0.22 * severity
    else:  # a sticker or a leaf
        tall, wide = rng.uniform(0.2, 0.55, 2) * severity
        covered = (np.abs(y - rng.uniform(-0.6, 0.6)) < tall) & (np.abs(x - rng.uniform(-0.6, 0.6)) < wide)
    colour = rng.uniform(0, image.max()) * rng.uniform(0.7, 1.2, 3)
    return np.where(covered, as_pixels(colour), image)


def _low_resolution(image: Pixels, severity: float, rng: Generator) -> Pixels:
    height, width = image.shape[:2]
    small = [max(1, round(side * 0.27**severity)) for side in (width, height)]
    coarse = Image.fromarray(image).resize((small[0], small[1]), Image.Resampling.BOX)
    return np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR))


def _jpeg(image: Pixels, severity: float, rng: Generator) -> Pixels:
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "JPEG", quality=round(70 * 0.12**severity))
    return np.asarray(Image.open(encoded))


def _framing(image: Pixels, severity: float, rng: Generator) -> Pixels:
    """A detector's box that is off centre, too tight or too loose, around a tilted subject."""
    height, width = image.shape[:2]
    angle, zoom, stretch, shear, down, right = rng.uniform(-1, 1, 6) * severity * (0.4, 0.3, 0.2, 0.2, 0.17, 0.17)
    linear = np.array([[np.cos(angle), shear - np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear *= np.exp([zoom + stretch, zoom - stretch])
    size = np.array([width, height])
    offset = size * (1 + np.array([right, down])) - linear @ size / 2
    padded = Image.fromarray(_picked(image, *(np.arange(-(n // 2), n + n // 2) for n in (height, width))))
    affine = tuple(np.column_stack([linear, offset]).flat)
    return np.asarray(padded.transform((width, height), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR))


KINDS: dict[str, Callable[[Pixels, float, Generator], Pixels]] = {
    "noise": _noise,
    "blur": _blur,
    "motion": _motion,
    "fog": _fog,
    "darkness": _darkness,
    "overexposure": _overexposure,
    "glare": _glare,
    "shadow": _shadow,
    "fringes": _fringes,
    "cast": _cast,
    "occlusion": _occlusion,
    "low-resolution": _low_resolution,
    "jpeg": _jpeg,
    "framing": _framing,
}


def degrade(image: Pixels, kind: str, rng: Generator) -> Pixels:
    """One kind, at a random severity."""
    return KINDS[kind](image, rng.uniform(0.3, 1), rng)
