"""The kernel that turns a crop into the model's input: resize, place, reorder, normalise."""

from typing import Any

import numpy as np
from numba import types

from ..._format.codes import MAX_PIXELS
from ..._jit.kernel.compile import part
from ..._jit.kernel.lanes import clamp, higher, short_loops
from ..._jit.kernel.memory import ahead, allocate, at, call, fill, on_stack, release
from ..._jit.kernel.python import (
    OBJECT,
    STRIDED,
    VIEW,
    close_view,
    entry,
    is_instance,
    item_of,
    length_of,
    let_go,
    open_view,
)
from ..steps import BLANK, NO_MEMORY, READY, RECIPE, UNREADABLE
from .resizes import copy_row

_UINT8 = ord("B")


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


@part
def _prepare(recipe: Any, out: int) -> Any:
    """Fills the input at `out`, and returns READY or why not. Without a look-up, the input is the pixels themselves."""
    target, area, size = at(types.uint8, out, 0), recipe.tall * recipe.wide, 3 * recipe.height * recipe.width
    if _is_blank(recipe):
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


@part
def _take(recipe: Any, view: Any) -> bool:
    """Points the recipe at a colour or grey crop with any strides. False if the array is neither."""
    channels = 1 if view.ndim == 2 else view.shape[2] if view.ndim == 3 else 0
    if channels != 1 and channels != 3:
        return False
    recipe.crop, recipe.tall, recipe.wide = at(types.uint8, view.buf, 0), view.shape[0], view.shape[1]
    recipe.row_step, recipe.pixel_step = view.strides[0], view.strides[1]
    recipe.channel_step = view.strides[2] if channels == 3 else 0
    return 0 < recipe.tall * recipe.wide <= MAX_PIXELS  # type: ignore[no-any-return]


@entry("int64", "int64", OBJECT)
def prepare(address: int, crops: int) -> int:
    """Fills an input and an outcome of the RECIPE for each item of a list. Gives the number of those that failed."""
    short_loops()
    recipe, view, failures = at(RECIPE, address, 0), on_stack(VIEW, 1), 0
    for row in range(min(length_of(crops), recipe.batch)):
        crop, outcome, placed = item_of(crops, row), UNREADABLE, ahead(recipe.placements, 4 * row)
        recipe.rows, recipe.columns, recipe.top, recipe.left = placed[0], placed[1], placed[2], placed[3]
        if is_instance(crop, recipe.array_type) == 1 and open_view(crop, view, STRIDED, _UINT8):
            if _take(recipe, view):
                outcome = _prepare(recipe, recipe.inputs + row * recipe.input_bytes)
            close_view(view)
        let_go(crop)
        recipe.outcomes[row] = outcome
        failures += outcome != READY
    return failures
