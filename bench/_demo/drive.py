"""The demo's drive: drawn signs that grow as they near, some of them hard to read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from .drawing import KNOWN, draw_sign

_ROUTE = (
    ("speed limit 50", "clean"),
    ("priority road", "clean"),
    ("speed limit 30", "occluded"),
    ("stop", "clean"),
    ("no stopping", "never learnt"),
    ("keep right", "clean"),
    ("speed limit 80", "fogged"),
    ("yield", "clean"),
    ("speed limit 40", "never learnt"),
    ("ahead only", "clean"),
    ("no entry", "occluded"),
    ("parking", "never learnt"),
    ("speed limit 70", "clean"),
    ("danger", "fogged"),
    ("no U-turn", "never learnt"),
    ("end of all limits", "clean"),
)
#: The drive after the monitor was taught: the new subject, between signs that it could be taken for.
SECOND_ROUTE = tuple(
    (f"speed limit {speed}", "never learnt" if speed == 40 else "clean") for speed in (30, 40, 60, 40, 80, 40)
)
_SIZES = (30, 32, 35, 38, 41, 45, 50, 57, 65, 76)  # pixels; inverse to a steadily falling distance
_FRAME_SECONDS = 1 / 30
_SIGN_SECONDS = 3.0  # from the first sight of one sign to that of the next
_FOG = (150, 154, 160)
_FOG_DEPTH = 2.7  # optical depth at the first sight of a sign
_LEAVES = ((38, 58, 30), (56, 80, 38), (78, 100, 48))


class DrawnCrop(NamedTuple):
    """One crop and the truth about it."""

    image: NDArray[np.uint8]  # height x width x 3, RGB
    name: str
    label: int  # GTSRB class, or -1 for a sign that GTSRB lacks
    condition: str  # "clean", "fogged", "occluded" or "never learnt"
    track: int
    stamp: float  # seconds from the start


def drive(route: Sequence[tuple[str, str]] = _ROUTE, seed: int = 0) -> list[DrawnCrop]:
    """Return the drive's frames in order of time, the same at every call. Each track takes the next seed."""
    frames = []
    for track, (name, condition) in enumerate(route):
        for step, size in enumerate(_SIZES):
            # Seeding each frame by its track keeps the scene the same all along the track.
            image = draw_sign(name, np.random.default_rng(seed + track), size)
            if condition == "fogged":
                image = _fog(image, _FOG_DEPTH * _SIZES[0] / size)
            elif condition == "occluded":
                image = _branch(image, reach=0.75 - 0.4 * step / len(_SIZES))
            stamp = track * _SIGN_SECONDS + step * _FRAME_SECONDS
            frames.append(DrawnCrop(image, name, KNOWN.get(name, -1), condition, track, stamp))
    return frames


def _fog(image: NDArray[np.uint8], depth: float) -> NDArray[np.uint8]:
    """Koschmieder's law, with a blur for the light that is scattered forwards."""
    blurred = Image.fromarray(image).filter(ImageFilter.GaussianBlur(depth / 2))
    fog = Image.new("RGB", blurred.size, _FOG)
    return np.array(Image.blend(fog, blurred, float(np.exp(-depth))))


def _branch(image: NDArray[np.uint8], reach: float) -> NDArray[np.uint8]:
    """Cover the crop with leaves from its left edge to `reach` of its width."""
    rng = np.random.default_rng(0)
    canvas = Image.fromarray(image)
    pen = ImageDraw.Draw(canvas)
    for leaf, (back, down) in enumerate(rng.uniform((0.1, 0.1), (0.8, 0.9), (60, 2))):
        x, y = reach - back, down
        box = [edge * canvas.width for edge in (x - 0.09, y - 0.07, x + 0.09, y + 0.07)]
        pen.ellipse(box, _LEAVES[leaf % len(_LEAVES)])
    return np.array(canvas.filter(ImageFilter.GaussianBlur(0.5)))
