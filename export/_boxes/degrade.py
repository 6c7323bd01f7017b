"""What weather, dirt and faults do to a camera's whole frame, from hardly anything to a total loss.

Each kind takes an RGB image, a strength from 0 to 1 and a generator. Lengths are shares of the image's longer side.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageDraw, ImageFilter

Picture = Image.Image
_LEVELS = np.linspace(0, 1, 256)[:, None]
_COARSE = 96  # pixels along each side of a mask, before it is enlarged
_Y, _X = np.mgrid[0:1:96j, 0:1:96j]


def _enlarged(values: NDArray[Any], size: tuple[int, int]) -> Picture:
    """`values` run from 0 to 1."""
    return Image.fromarray((255 * values.clip(0, 1)).astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)


def _clouds(rng: Generator, cells: float) -> NDArray[Any]:
    """Smooth noise with a deviation of about 1, whose patches are a `cells`th of the side wide."""
    coarse = Image.fromarray(rng.standard_normal((round(cells) + 1,) * 2, np.float32))
    return np.asarray(coarse.resize((_COARSE, _COARSE), Image.Resampling.BICUBIC))


def _patches(image: Picture, share: float, rng: Generator, cells: float) -> Picture:
    """A mask over this share of the image, with hard or soft edges. With few cells, it is one side or corner."""
    field = _clouds(rng, cells) + rng.uniform(0, 0.4) * _clouds(rng, 3 * cells)
    edge = np.quantile(field, 1 - share) if share < 1 else -np.inf
    return _enlarged(0.5 + (field - edge) * np.exp(rng.uniform(0.5, 3.5)), image.size)


def _paint(image: Picture, colour: NDArray[Any], rng: Generator) -> Picture:
    """An uneven coat of a colour."""
    shade = 1 + rng.uniform(0, 0.25) * _clouds(rng, np.exp(rng.uniform(0, 4)))
    return _enlarged(shade[..., None] * colour, image.size)


def _levels(image: Picture, curve: NDArray[Any]) -> Picture:
    return image.point((255 * np.broadcast_to(curve, (256, 3)).T.clip(0, 1)).round().astype(int).ravel().tolist())


def _grain(image: Picture, deviation: float, rng: Generator) -> Picture:
    """Grey or coloured, and fine or as coarse as a camera's filter leaves it."""
    width, height = np.ceil(np.array(image.size) / rng.choice([1, 1, 1.5, 2.5])).astype(int)
    noise = rng.standard_normal((height, width, 3) if rng.random() < 0.6 else (height, width), np.float32)
    return ImageChops.add(image, _enlarged(0.502 + noise * float(deviation), image.size).convert("RGB"), offset=-128)


def _tint(rng: Generator, spread: float) -> NDArray[Any]:
    return np.exp(rng.normal(0, rng.uniform(0, spread), 3))


def _blur(image: Picture, strength: float, rng: Generator) -> Picture:
    radius = 0.001 * 30**strength * max(image.size)
    return image.filter(ImageFilter.GaussianBlur(radius) if rng.random() < 0.7 else ImageFilter.BoxBlur(1.5 * radius))


def _smear(image: Picture, strength: float, rng: Generator) -> Picture:
    film = Image.blend(
        _blur(image, rng.uniform(0.4, 1.1), rng), _paint(image, _tint(rng, 0.1) / 2, rng), rng.random() / 3
    )
    return Image.composite(film, image, _patches(image, 0.15 + strength, rng, rng.uniform(1, 5)))


def _motion(image: Picture, strength: float, rng: Generator) -> Picture:
    angle, step = rng.uniform(0, np.pi), 0.004 * 25**strength * max(image.size)
    while (step := step / 2) > 0.5:
        shift = step * np.array([np.cos(angle), np.sin(angle)]) / 2
        ahead, behind = (ImageChops.offset(image, *(way * shift).round().astype(int).tolist()) for way in (1, -1))
        image = Image.blend(ahead, behind, 0.5)
    return image


def _fog(image: Picture, strength: float, rng: Generator) -> Picture:
    """It is thickest at the horizon and above it, where things are far away."""
    depth = 1 - rng.uniform(0, 0.8) * ((_Y - rng.uniform(0.4, 0.7)) * 2.5).clip(0, 1)
    density = 4 * strength**1.3 * depth * np.exp(rng.uniform(0, 0.3) * _clouds(rng, rng.uniform(1, 6)))
    air = Image.new("RGB", image.size, tuple((rng.uniform(110, 245) * _tint(rng, 0.1)).astype(int).tolist()))
    image = _blur(image, 0.4 * rng.random(), rng) if rng.random() < 0.4 else image
    return Image.composite(air, image, _enlarged(1 - np.exp(-density), image.size))


def _darkness(image: Picture, strength: float, rng: Generator) -> Picture:
    gamma = 1 + strength * rng.choice([0, rng.uniform(0, 3)])
    dark = _levels(image, _LEVELS**gamma * 0.015 ** (strength / gamma) * _tint(rng, 0.2) + rng.random() ** 3 / 12)
    return _grain(dark, rng.uniform(0, 0.04), rng) if rng.random() < 0.7 else dark


def _noise(image: Picture, strength: float, rng: Generator) -> Picture:
    if rng.random() < 0.75:
        return _grain(image, 0.02 * 20**strength, rng)
    dead = _enlarged(rng.random(image.size[::-1], np.float32) < 0.01 * 40**strength, image.size)
    return Image.composite(_grain(image, 5, rng), image, dead)


def _mud(image: Picture, strength: float, rng: Generator) -> Picture:
    coat = _paint(image, np.array([1, 0.78, 0.55]) * rng.uniform(0.08, 0.6) * _tint(rng, 0.15), rng)
    coat = Image.blend(coat, _blur(image, 0.8, rng), rng.uniform(0, 0.3))
    return Image.composite(coat, image, _patches(image, 0.1 + 0.9 * strength, rng, np.exp(rng.uniform(1, 3))))


def _cover(image: Picture, strength: float, rng: Generator) -> Picture:
    """A hand, a leaf, snow or tape."""
    coat = _paint(image, rng.uniform(0.1, 1) ** 2 * _tint(rng, 0.6), rng)
    coat = _grain(coat, rng.uniform(0, 0.03), rng) if rng.random() < 0.5 else coat
    return Image.composite(coat, image, _patches(image, 0.15 + 1.1 * strength, rng, rng.uniform(1, 2)))


def _drops(image: Picture, strength: float, rng: Generator) -> Picture:
    """Each shows another part of the scene, out of focus."""
    mask, size = Image.new("L", image.size), np.exp(rng.uniform(-4.3, -2.3))
    for _ in range(round((0.1 + 2 * strength**2) / (np.pi * size**2))):
        centre, radii = rng.random(2), size * rng.uniform(0.5, 1.4) * rng.uniform(0.8, 1.2, 2)
        ImageDraw.Draw(mask).ellipse((np.r_[centre - radii, centre + radii] * (image.size * 2)).tolist(), 255)
    seen = ImageChops.offset(_blur(image, rng.uniform(0.4, 0.9), rng), *rng.integers(-20, 20, 2).tolist())
    seen = seen.transpose(Image.Transpose.ROTATE_180) if rng.random() < 0.3 else seen
    return Image.composite(_levels(seen, _LEVELS + rng.uniform(0, 0.1)), image, _blur(mask, rng.uniform(0, 0.5), rng))


def _snow(image: Picture, strength: float, rng: Generator) -> Picture:
    """Flakes, or the streaks of rain."""
    width, height = np.ceil(np.array(image.size) / rng.uniform(1, 5) / (1, rng.choice([1, 4, 10]))).astype(int)
    flakes = _enlarged(rng.random((height, width)) < 0.02 * 25**strength, image.size).rotate(rng.uniform(-20, 20))
    return Image.composite(Image.new("RGB", image.size, (int(rng.uniform(170, 255)),) * 3), image, flakes)


def _glare(image: Picture, strength: float, rng: Generator) -> Picture:
    if rng.random() < 0.4:
        return _levels(image, _LEVELS * 12**strength + rng.uniform(0, 0.7) * strength)
    squared = (_Y - rng.uniform(0.2, 0.7)) ** 2 + (_X - rng.uniform(0.1, 0.9)) ** 2
    sun = rng.uniform(0.8, 2.5) * np.exp(-squared / (0.01 * 60**strength))[..., None] * _tint(rng, 0.1)
    return (ImageChops.add if rng.random() < 0.5 else ImageChops.screen)(image, _enlarged(sun, image.size))


def _compression(image: Picture, strength: float, rng: Generator) -> Picture:
    if rng.random() < 0.2:
        return image.reduce(round(2 * 6**strength)).resize(image.size, Image.Resampling.NEAREST)
    encoded = io.BytesIO()
    image.reduce(int(rng.choice([1, 1, 1, 2]))).save(encoded, "JPEG", quality=round(25 ** (1 - strength)))
    return Image.open(encoded).resize(image.size, Image.Resampling.BILINEAR)


def _swap(image: Picture, strength: float, rng: Generator) -> Picture:
    return Image.merge("RGB", image.split()[::-1])


def _garble(image: Picture, strength: float, rng: Generator) -> Picture:
    """A wrong stride, rows that slip, or levels that wrap around."""
    pixels, fault = np.asarray(image), rng.integers(3)
    if fault == 2:
        return _levels(image, (_LEVELS * (1 + 3 * strength) * _tint(rng, 0.3) + rng.random()) % 1)
    rows = np.arange(len(pixels))
    slips = rows * 4 * strength if fault else rng.normal(0, 0.04 * strength * image.width, len(rows))[rows // 3]
    return Image.fromarray(np.stack([np.roll(row, int(slip), 0) for row, slip in zip(pixels, slips, strict=True)]))


# Each kind, with the cause that health may name for it.
KINDS: dict[str, tuple[Callable[[Picture, float, Generator], Picture], str | None]] = {
    "blur": (_blur, "blur"),
    "smear": (_smear, "blur"),
    "motion": (_motion, "blur"),
    "drops": (_drops, "blur"),
    "fog": (_fog, "fog"),
    "darkness": (_darkness, "dark"),
    "mud": (_mud, "blocked"),
    "cover": (_cover, "blocked"),
    "swap": (_swap, "swapped"),
    "noise": (_noise, None),
    "snow": (_snow, None),
    "glare": (_glare, None),
    "compression": (_compression, None),
    "garble": (_garble, None),
}

PATCHY = ("smear", "drops", "mud", "cover", "glare")  # the kinds that spare a part of the frame


def other_camera(image: Picture, rng: Generator) -> Picture:
    """Shows the same clear scene through another lens and sensor."""
    size = np.array(image.size)
    part = size * rng.uniform(0.6, 1) * (1, rng.choice([1, rng.uniform(0.6, 1)]))
    corner, shape = rng.random(2) * (size - part), part * (1, rng.uniform(0.65, 1.1))
    shape = np.maximum(shape / shape.max() * size.max(), 1).round().astype(int)
    image = image.resize(tuple(shape.tolist()), Image.Resampling.BILINEAR, tuple(np.r_[corner, corner + part].tolist()))
    image = Image.blend(image.convert("L").convert("RGB"), image, rng.choice([0, *rng.uniform(0.4, 1.4, 9)]))
    image = _levels(image, _LEVELS ** np.exp(rng.uniform(-0.4, 0.4)) * _tint(rng, 0.1) * rng.uniform(0.7, 1.2))
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else image
