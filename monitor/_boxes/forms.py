"""The forms in which a node may give its boxes, and how each becomes the form that the rule takes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._format.contents import Floats
from .._format.errors import InputError

FORMATS = ("xywh", "xyxy", "cxcywh", "yxyx")
SPACES = ("input", "frame")


class BoxForm(NamedTuple):
    """The keywords of `Guard.boxes`. A `view` is as `view_of` gives it."""

    box_format: str = "xywh"
    box_space: str = "input"
    normalised: bool = False

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())

    def in_pixels(self, rows: Floats, view: Floats) -> Floats:
        """Copies rows like those of `stacked`, with each box as x, y, width and height in the pixels of its space."""
        rows = rows[:, [1, 0, 3, 2, 4, 5]].copy() if self.box_format == "yxyx" else rows.copy()
        place, size = rows[:, :2], rows[:, 2:4]
        with np.errstate(all="ignore"):  # the kernel rejects what is not finite
            if self.box_format == "cxcywh":
                place -= size / 2
            elif self.box_format != "xywh":
                size -= place
            if self.normalised:
                unit = view[6:] if self.box_space == "frame" else view[:2]
                place *= unit
                size *= unit
        return rows

    def in_input(self, rows: Floats, view: Floats) -> Floats:
        """Like `in_pixels`, but in the pixels of the model's input."""
        rows = self.in_pixels(rows, view)
        if self.box_space == "frame":
            gain = (view[4:6] - view[2:4]) / view[6:]
            with np.errstate(all="ignore"):
                rows[:, :2], rows[:, 2:4] = rows[:, :2] * gain + view[2:4], rows[:, 2:4] * gain
        return rows


PLAIN = BoxForm()


@lru_cache
def form_named(box_format: str, box_space: str, normalised: bool) -> BoxForm:
    for name, given, known in ("box_format", box_format, FORMATS), ("box_space", box_space, SPACES):
        if given not in known:
            raise InputError(f"{name} is {given!r}: give one of {', '.join(map(repr, known))}")
    return BoxForm(box_format, box_space, bool(normalised))
