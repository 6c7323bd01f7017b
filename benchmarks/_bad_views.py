"""Degraded frames to measure visibility on. They share no code with those that the export fits on.

Each kind takes RGB pixels as floats, a strength from 0 to 1 and a generator.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator


def _soft(image: Any, sigma: float) -> Any:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _ellipses(image: Any, count: int, radius: float, softness: float, rng: Generator) -> Any:
    (height, width), mask = image.shape[:2], np.zeros(image.shape[:2], np.float32)
    for _ in range(count):
        centre, axes = rng.random(2) * (width, height), rng.uniform(0.5, 1.5, 2) * radius * width
        cv2.ellipse(mask, centre.astype(int).tolist(), axes.astype(int).tolist(), rng.uniform(0, 180), 0, 360, 1.0, -1)
    return _soft(mask, softness)[..., None]


def blur(image: Any, strength: float, rng: Generator) -> Any:
    return _soft(image, 0.5 + 9 * strength)


def fog(image: Any, strength: float, rng: Generator) -> Any:
    clear = (1 - 0.97 * strength) ** np.linspace(1.2, 0.7, len(image), dtype=np.float32)[:, None, None]
    return image * clear + rng.uniform(170, 230) * (1 - clear)


def darkness(image: Any, strength: float, rng: Generator) -> Any:
    return image * 0.03**strength + 3 * rng.standard_normal(image.shape, np.float32)


def noise(image: Any, strength: float, rng: Generator) -> Any:
    return image + 70 * strength * rng.standard_normal(image.shape, np.float32)


def mud(image: Any, strength: float, rng: Generator) -> Any:
    mask = _ellipses(image, round(2 + 40 * strength), 0.12, 6, rng)
    return image * (1 - mask) + mask * np.float32([75, 58, 40]) * rng.uniform(0.6, 1.4)


def drops(image: Any, strength: float, rng: Generator) -> Any:
    mask = _ellipses(image, round(10 + 250 * strength), 0.05, 2, rng)
    return image * (1 - mask) + mask * (_soft(image, 8) + 12)


def glare(image: Any, strength: float, rng: Generator) -> Any:
    y, x = np.ogrid[0 : 1 : 1j * image.shape[0], 0 : 1 : 1j * image.shape[1]]
    distance = np.hypot(y - rng.uniform(0.3, 0.6), x - rng.uniform(0.2, 0.8)).astype(np.float32)
    return image + (500 * strength / (1 + (distance / (0.1 + 0.3 * strength)) ** 2))[..., None]


def motion(image: Any, strength: float, rng: Generator) -> Any:
    half, angle = round(1 + 24 * strength), rng.uniform(0, np.pi)
    kernel, end = np.zeros((2 * half + 1,) * 2, np.float32), half * np.array([np.cos(angle), np.sin(angle)])
    cv2.line(kernel, (half - end).round().astype(int).tolist(), (half + end).round().astype(int).tolist(), 1.0)
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def jpeg(image: Any, strength: float, rng: Generator) -> Any:
    _, encoded = cv2.imencode(".jpg", image.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, round(30 - 29 * strength)])
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)


# Each kind, with the export's kinds that resemble it, and the cause that would be true of it.
KINDS: dict[Callable[[Any, float, Generator], Any], tuple[tuple[str, ...], str | None]] = {
    blur: (("blur", "smear"), "blur"),
    fog: (("fog",), "fog"),
    darkness: (("darkness",), "dark"),
    noise: (("noise",), None),
    mud: (("mud", "cover"), "blocked"),
    drops: (("drops", "smear"), "blur"),
    glare: (("glare",), None),
    motion: (("motion",), "blur"),
    jpeg: (("compression",), None),
}


def degraded(frame: Any, kind: Callable[[Any, float, Generator], Any], strength: float, rng: Generator) -> Any:
    return (kind(frame.astype(np.float32), strength, rng) + 0.5).clip(0, 255).astype(np.uint8)
