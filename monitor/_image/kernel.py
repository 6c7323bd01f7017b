"""The kernel that turns a crop into the model's input: resize, place, reorder, normalise."""

from typing import Any

import numpy as np
from numba import types

from .._format.codes import MAX_PIXELS
from .._format.contents import Pixels
from .._jit.compile import part
from .._jit.lanes import clamp, higher, short_loops
from .._jit.memory import ahead, allocate, at, call, fill, release, start_of
from .recipe import BLANK, NO_MEMORY, READY, RECIPE, TOO_LARGE
from .resizes import copy_row

SIGNATURE = types.int64(types.Array(types.uint8, 3, "A", readonly=True), types.int64, types.int64)


@part
def _is_blank(recipe: Any) -> bool:
    crop, step = recipe.crop, recipe.channel_step
    for y in range(recipe.tall):
        for x in range(recipe.wide):
            pixel = ahead(crop, y * recipe.row_step + x * recipe.pixel_step)
            if pixel[0] != crop[0] or pixel[step] != crop[step] or pixel[2 * step] != crop[2 * step]:
                return False
    return True


@part
def _place(recipe: Any, pixels: Any) -> Any:
    """Fills the input's `pixels` with the resized crop and its padding."""
    height, width, top, left = recipe.height, recipe.width, higher(recipe.top, 0), higher(recipe.left, 0)
    recipe.first_row, recipe.shown_rows = top - recipe.top, clamp(recipe.top + recipe.rows, 0, height) - top
    recipe.first_column, recipe.shown_columns = left - recipe.left, clamp(recipe.left + recipe.columns, 0, width) - left
    if recipe.shown_rows < height or recipe.shown_columns < width:
        fill(pixels, 3 * height * width, recipe.pad_value)
    corner = ahead(pixels, 3 * (top * width + left))
    if recipe.tall != recipe.rows or recipe.wide != recipe.columns:
        return np.int64(call(recipe.resize, (recipe, corner)))
    for y in range(recipe.shown_rows):
        copy_row(recipe, recipe.first_row + y, recipe.first_column, recipe.shown_columns, ahead(corner, 3 * y * width))
    return READY


def prepare(crop: Pixels, address: int, out: int) -> Any:
    """Fills the model's input at `out` from a crop with any strides, by the RECIPE at `address`.

    Returns READY, or why not. Without a look-up, the input is the pixels themselves.
    """
    short_loops()
    recipe, target = at(RECIPE, address, 0), at(types.uint8, out, 0)
    recipe.crop, (recipe.tall, recipe.wide, channels) = start_of(crop), crop.shape
    recipe.row_step, recipe.pixel_step, recipe.channel_step = crop.strides
    area, size = recipe.tall * recipe.wide, 3 * recipe.height * recipe.width
    if area > MAX_PIXELS:
        return TOO_LARGE
    if channels != 3 or _is_blank(recipe):
        return BLANK
    sized = (recipe.tall == recipe.rows == recipe.height) & (recipe.wide == recipe.columns == recipe.width)
    packed = (recipe.row_step == 3 * recipe.wide) & (recipe.pixel_step == 3) & (recipe.channel_step == 1)
    if sized & packed & (recipe.top | recipe.left | recipe.after == 0) and recipe.look_up:
        return np.int64(call(recipe.look_up, (recipe, recipe.crop, out)))
    memory = allocate(size + (area if recipe.before else 0))
    if not memory:
        return NO_MEMORY
    if recipe.before:
        call(recipe.before, (recipe, at(types.uint8, memory, size)))
    pixels = at(types.uint8, memory, 0) if recipe.look_up else target
    outcome = _place(recipe, pixels)
    if outcome == READY and recipe.after:
        call(recipe.after, (recipe, pixels))
    if outcome == READY and recipe.look_up:
        call(recipe.look_up, (recipe, pixels, out))
    release(memory)
    return outcome
