"""Colour from a Bayer mosaic, by bilinear interpolation as OpenCV and cv_bridge do it."""

from itertools import product

import numpy as np

from ...monitor._format.contents import Pixels
from ...monitor._format.errors import InputError

PATTERNS = ("rggb", "bggr", "gbrg", "grbg")  # the colours of the upper left 2 x 2 pixels, row by row
_RING = list(product((-1, 0, 1), repeat=2))


class Mosaic:
    def __init__(self, samples: Pixels, pattern: str) -> None:
        self.height, self.width = samples.shape
        self._samples, self._pattern = samples, pattern
        if min(samples.shape) < 3:
            raise InputError(f"the Bayer image is {self.width} x {self.height}: its colour needs 3 x 3 pixels")

    def _region(self, rows: slice, columns: slice) -> Pixels:
        """RGB. The frame's outermost pixels lack neighbours, and repeat those next to them."""
        down = np.arange(self.height)[rows].clip(1, self.height - 2)
        across = np.arange(self.width)[columns].clip(1, self.width - 2)
        inner = self._inner(int(down[0]), int(down[-1]) + 1, int(across[0]), int(across[-1]) + 1)
        return np.asarray(inner.take(down - down[0], 0).take(across - across[0], 1), np.uint8)

    def _inner(self, top: int, bottom: int, left: int, right: int) -> Pixels:
        """Each missing colour is the mean of the neighbours that have it."""
        out = np.empty((bottom - top, right - left, 3), np.uint8)
        for y, x, channel in product((top, top + 1), (left, left + 1), range(3)):
            steps = [step for step in _RING if self._colour(y + step[0], x + step[1]) == "rgb"[channel]]
            steps = [(0, 0)] if (0, 0) in steps else steps
            target = out[y - top :: 2, x - left :: 2, channel]
            total = np.full(target.shape, len(steps) // 2, np.uint16)
            for dy, dx in steps:
                total += self._samples[y + dy : bottom + dy : 2, x + dx : right + dx : 2]
            target[...] = total // len(steps)
        return out

    def _colour(self, y: int, x: int) -> str:
        return self._pattern[y % 2 * 2 + x % 2]
