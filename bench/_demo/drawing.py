"""Draw German traffic signs as a camera's crop would show them."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from ...monitor._format.errors import InputError

_SPEED_LIMITS = {30: 1, 50: 2, 60: 3, 70: 4, 80: 5}

#: The signs that GTSRB has, with their classes there.
KNOWN: dict[str, int] = {
    **{f"speed limit {speed}": label for speed, label in _SPEED_LIMITS.items()},
    "priority road": 12,
    "yield": 13,
    "stop": 14,
    "no vehicles": 15,
    "no entry": 17,
    "danger": 18,
    "end of all limits": 32,
    "ahead only": 35,
    "keep right": 38,
}
#: Real signs that GTSRB lacks.
UNKNOWN: tuple[str, ...] = ("speed limit 40", "no stopping", "parking", "no U-turn")

# Paint as a camera records it, duller than the standard's colours.
_RED = (185, 52, 48)
_BLUE = (38, 78, 175)
_YELLOW = (240, 165, 50)
_WHITE = (235, 235, 235)
_BLACK = (40, 38, 40)
_STEEL = (115, 115, 118)
_SURROUNDINGS = ((70, 80, 55), (85, 75, 65), (60, 62, 68), (140, 155, 180))

_FACE = 200  # pixels across a face; the painters below use these coordinates
_MIDDLE = _FACE // 2
_SUPERSAMPLING = 2  # Pillow's affine transform does not antialias

# Centre lines of road numerals. The font's 3, 5 and 6 are more closed, and classifiers read an 8.
_NUMERALS = {
    "0": [[(17, 0), (5, 4), (0, 16), (0, 52), (5, 64), (17, 68), (29, 64), (34, 52), (34, 16),
           (29, 4), (17, 0), (5, 4)]],
    "3": [[(0, 12), (6, 3), (17, 0), (28, 4), (33, 16), (28, 28), (12, 33)],
          [(12, 33), (28, 37), (34, 50), (29, 64), (17, 68), (5, 65), (-1, 55)]],
    "4": [[(21, -4), (0, 53), (42, 53)], [(29, 32), (29, 72)]],
    "5": [[(36, 0), (3, 0), (2, 32), (17, 25), (29, 29), (34, 40), (34, 53), (29, 64), (17, 68),
           (6, 65), (0, 56)]],
    "6": [[(25, -4), (3, 38), (0, 51), (5, 64), (17, 68), (29, 64), (34, 50), (29, 36), (17, 31),
           (3, 38)]],
    "7": [[(0, 14), (0, 0), (35, 0), (10, 72)]],
    "8": [[(17, 32), (5, 27), (1, 16), (5, 4), (17, 0), (29, 4), (33, 16), (29, 27), (17, 32),
           (4, 38), (0, 50), (4, 63), (17, 68), (30, 63), (34, 50), (30, 38), (17, 32)]],
}  # fmt: skip


def draw_sign(name: str, rng: np.random.Generator, size: int = 48) -> NDArray[np.uint8]:
    """Return a `size` x `size` RGB crop of a sign in `KNOWN` or `UNKNOWN`.

    Generators in the same state give the same scene at any size, which makes a track.
    """
    if name not in _PAINTERS:
        raise InputError(f"Cannot draw {name!r}: choose from {', '.join(_PAINTERS)}.")
    scene = _surroundings(rng, size * _SUPERSAMPLING)
    # GTSRB leaves a tenth of the sign, and at least five pixels, on each side.
    face = _pose(_face(name), rng, scene.width, fill=np.clip(1 - 10 / size, 0.65, 0.83))
    scene.paste(face, mask=face)
    lens = ImageFilter.GaussianBlur(rng.uniform(0.3, 0.6))
    light = rng.uniform(0.5, 1.0) * rng.uniform(0.96, 1.04, 3)
    pixels = np.asarray(scene.reduce(_SUPERSAMPLING).filter(lens)) * light
    return np.asarray(rng.normal(pixels, 1.5).clip(0, 255), np.uint8)


def _surroundings(rng: np.random.Generator, size: int) -> Image.Image:
    """Blotches of foliage, wall or sky, behind a pole."""
    blotches = rng.choice(_SURROUNDINGS) * rng.uniform(0.7, 1.3, (7, 7, 1))
    scene = Image.fromarray(blotches.astype(np.uint8))
    scene = scene.resize((size, size), Image.Resampling.BICUBIC)
    ImageDraw.Draw(scene).rectangle((0.46 * size, 0.5 * size, 0.54 * size, size), _STEEL)
    return scene


def _pose(face: Image.Image, rng: np.random.Generator, size: int, fill: float) -> Image.Image:
    """The face slightly turned and off centre, spanning `fill` of a clear square."""
    to_face = (np.eye(2) + rng.uniform(-0.04, 0.04, (2, 2))) * _FACE / (fill * size)
    centre = size * rng.uniform(0.48, 0.52, 2)
    affine = np.column_stack([to_face, _MIDDLE - to_face @ centre]).ravel().tolist()
    return face.transform((size, size), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)


@cache
def _face(name: str) -> Image.Image:
    face = Image.new("RGBA", (_FACE, _FACE))
    _PAINTERS[name](ImageDraw.Draw(face))
    return face


def _disc(pen: ImageDraw.ImageDraw, radius: int, colour: tuple[int, int, int]) -> None:
    pen.ellipse((_MIDDLE - radius, _MIDDLE - radius, _MIDDLE + radius, _MIDDLE + radius), colour)


def _write(pen: ImageDraw.ImageDraw, text: str, width: int, height: int, colour: tuple[int, int, int]) -> None:
    """Stretch bold text over a centred box, since road lettering is narrower than the font."""
    ink = Image.new("L", (2 * _FACE, _FACE))
    font = ImageFont.load_default(100)
    ImageDraw.Draw(ink).text((20, 20), text, 255, font, stroke_width=2)
    corner = (_MIDDLE - width // 2, _MIDDLE - height // 2)
    pen.bitmap(corner, ink.crop(ink.getbbox()).resize((width, height)), colour)


def _red_ring(pen: ImageDraw.ImageDraw) -> None:
    _disc(pen, 99, _WHITE)
    _disc(pen, 97, _RED)
    _disc(pen, 72, _WHITE)


def _speed_limit(pen: ImageDraw.ImageDraw, speed: int) -> None:
    _red_ring(pen)
    for left, digit in zip((54, 112), str(speed), strict=True):
        for stroke in _NUMERALS[digit]:
            points = [(left + x, 66 + y) for x, y in stroke]
            pen.line(points, _BLACK, 11, joint="curve")


def _priority_road(pen: ImageDraw.ImageDraw) -> None:
    for radius, colour in ((100, _STEEL), (96, _WHITE), (60, _STEEL), (57, _YELLOW)):
        pen.regular_polygon((_MIDDLE, _MIDDLE, radius), 4, 45, colour)


def _yield(pen: ImageDraw.ImageDraw) -> None:
    pen.polygon([(0, 8), (200, 8), (100, 198)], _WHITE)
    pen.polygon([(4, 11), (196, 11), (100, 192)], _RED)
    pen.polygon([(35, 30), (165, 30), (100, 152)], _WHITE)


def _danger(pen: ImageDraw.ImageDraw) -> None:
    pen.polygon([(0, 192), (200, 192), (100, 2)], _WHITE)
    pen.polygon([(4, 189), (196, 189), (100, 8)], _RED)
    pen.polygon([(35, 170), (165, 170), (100, 48)], _WHITE)
    pen.polygon([(91, 80), (109, 80), (105, 138), (95, 138)], _BLACK)
    pen.ellipse((92, 146, 108, 162), _BLACK)


def _stop(pen: ImageDraw.ImageDraw) -> None:
    pen.regular_polygon((_MIDDLE, _MIDDLE, 107), 8, fill=_WHITE)
    pen.regular_polygon((_MIDDLE, _MIDDLE, 101), 8, fill=_RED)
    _write(pen, "STOP", 160, 68, _WHITE)


def _no_entry(pen: ImageDraw.ImageDraw) -> None:
    _disc(pen, 99, _WHITE)
    _disc(pen, 97, _RED)
    pen.rectangle((16, 83, 184, 117), _WHITE)


def _end_of_all_limits(pen: ImageDraw.ImageDraw) -> None:
    _disc(pen, 99, _BLACK)
    _disc(pen, 95, _WHITE)
    for shift in (-12, -6, 0, 6, 12):
        pen.line((33 + shift, 167 + shift, 167 + shift, 33 + shift), _BLACK, 5)


def _blue_arrow(pen: ImageDraw.ImageDraw, clockwise_degrees: int) -> None:
    _disc(pen, 99, _WHITE)
    _disc(pen, 96, _BLUE)
    right_half = np.array([-82j, 36 - 40j, 36 - 12j, 12 - 36j, 12 + 80j])
    outline = np.concatenate([right_half, -right_half[::-1].conj()])
    turned = outline * np.exp(1j * np.radians(clockwise_degrees))
    pen.polygon([(_MIDDLE + point.real, _MIDDLE + point.imag) for point in turned], _WHITE)


def _no_stopping(pen: ImageDraw.ImageDraw) -> None:
    _red_ring(pen)
    _disc(pen, 74, _BLUE)
    pen.line((42, 42, 158, 158), _RED, 18)
    pen.line((42, 158, 158, 42), _RED, 18)


def _parking(pen: ImageDraw.ImageDraw) -> None:
    pen.rounded_rectangle((0, 0, 199, 199), 14, _BLUE, _WHITE, 5)
    _write(pen, "P", 100, 140, _WHITE)


def _no_u_turn(pen: ImageDraw.ImageDraw) -> None:
    _red_ring(pen)
    pen.arc((66, 48, 136, 118), 180, 360, _BLACK, 15)
    pen.rectangle((122, 83, 136, 148), _BLACK)
    pen.rectangle((66, 83, 80, 120), _BLACK)
    pen.polygon([(53, 118), (93, 118), (73, 152)], _BLACK)
    pen.line((42, 42, 158, 158), _RED, 15)


_PAINTERS: dict[str, Callable[[ImageDraw.ImageDraw], None]] = {
    **{f"speed limit {n}": partial(_speed_limit, speed=n) for n in (*_SPEED_LIMITS, 40)},
    "priority road": _priority_road,
    "yield": _yield,
    "stop": _stop,
    "no vehicles": _red_ring,
    "no entry": _no_entry,
    "danger": _danger,
    "end of all limits": _end_of_all_limits,
    "ahead only": partial(_blue_arrow, clockwise_degrees=0),
    "keep right": partial(_blue_arrow, clockwise_degrees=135),
    "no stopping": _no_stopping,
    "parking": _parking,
    "no U-turn": _no_u_turn,
}
