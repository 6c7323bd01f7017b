"""The steps that resize a crop. Each writes rows of the input's width, from the corner that it is given.

Each uses the integer arithmetic of the library that it is named after, so the model sees the very pixels that it saw
in training. Only the part of the resized crop that falls inside the input is computed.
"""

import math
from typing import Any

import numpy as np
from numba import types

from ..._jit.kernel.compile import Source, part, step
from ..._jit.kernel.lanes import clamp, higher, short_loops
from ..._jit.kernel.memory import ahead, allocate, at, call, copy, release
from ..._jit.steps import BYTES
from ..steps import NO_MEMORY, READY, RECIPE
from .weigh import blend_pixels, blend_rows, weigh_pixels, weigh_rows

_SPARE = 64  # bytes behind a row, for the operations of `weigh`


@part
def copy_row(recipe: Any, row: int, left: Any, count: int, out: Any) -> None:
    short_loops()
    pixel_step, channel_step = recipe.pixel_step, recipe.channel_step
    first = ahead(recipe.crop, row * recipe.row_step + left * pixel_step)
    if pixel_step == 3 and channel_step == 1:
        copy(first, 3 * count, out)
        return
    for x in range(count):
        pixel = ahead(first, x * pixel_step)
        out[3 * x], out[3 * x + 1], out[3 * x + 2] = pixel[0], pixel[channel_step], pixel[2 * channel_step]


@step(RECIPE, BYTES)
def nearest(recipe: Any, out: Any) -> float:
    """The pixel under each output pixel's centre."""
    short_loops()
    for y in range(recipe.shown_rows):
        row = (2 * (recipe.first_row + y) + 1) * recipe.tall // (2 * recipe.rows)
        for x in range(recipe.shown_columns):
            column = (2 * (recipe.first_column + x) + 1) * recipe.wide // (2 * recipe.columns)
            pixel, to = (
                ahead(recipe.crop, row * recipe.row_step + column * recipe.pixel_step),
                3 * (y * recipe.width + x),
            )
            out[to], out[to + 1], out[to + 2] = pixel[0], pixel[recipe.channel_step], pixel[2 * recipe.channel_step]
    return READY


@part
def _between(index: int, source: int, target: int) -> tuple[int, Any]:
    """The source pixel before an output pixel's centre, and the weight of the one after it out of 2048."""
    centre = np.float32((index + 0.5) * (source / target) - 0.5)
    before = math.floor(centre)
    return before, np.int64(np.rint((centre - np.float32(before)) * np.float32(2048)))


@step(RECIPE, BYTES)
def linear(recipe: Any, out: Any) -> float:
    """OpenCV's INTER_LINEAR: two neighbours each way, with no antialiasing."""
    short_loops()
    tall, wide, width, pixel_step, step = (
        recipe.tall,
        recipe.wide,
        recipe.shown_columns,
        recipe.pixel_step,
        recipe.channel_step,
    )
    line = 3 * width + _SPARE
    memory = allocate(24 * width + 4 * line)
    if not memory:
        return NO_MEMORY
    columns, blended = at(types.int64, memory, 0), at(types.int16, memory + 24 * width, 0)
    # Where a row's bytes lie in order, pixels are blended as vectors. The last one has no spare byte behind it.
    quick = 0
    for x in range(width):
        before, columns[3 * x + 2] = _between(recipe.first_column + x, wide, recipe.columns)
        columns[3 * x], columns[3 * x + 1] = higher(before, 0) * pixel_step, clamp(before + 1, 0, wide - 1) * pixel_step
        quick += (pixel_step == 3) & (step == 1) & (before + 2 < wide)
    done = -1
    for y in range(recipe.shown_rows):
        before, weight = _between(recipe.first_row + y, tall, recipe.rows)
        top = higher(before, 0)
        bottom = clamp(before + 1, 0, tall - 1) if weight else top
        for row in range(higher(top, done + 1), bottom + 1):
            levels, own = ahead(recipe.crop, row * recipe.row_step), ahead(blended, (row & 1) * line)
            for i in range(0, 3 * quick, 3):
                blend_pixels(ahead(levels, columns[i]), ahead(levels, columns[i + 1]), columns[i + 2], ahead(own, i))
            for i in range(3 * quick, 3 * width, 3):
                left, right, share = ahead(levels, columns[i]), ahead(levels, columns[i + 1]), columns[i + 2]
                # All three are read before one is written, or the compiler would have to read in turns.
                own[i], own[i + 1], own[i + 2] = (
                    (left[0] * (2048 - share) + right[0] * share) >> 4,
                    (left[step] * (2048 - share) + right[step] * share) >> 4,
                    (left[2 * step] * (2048 - share) + right[2 * step] * share) >> 4,
                )
        done = higher(done, bottom)
        above, below = ahead(blended, (top & 1) * line), ahead(blended, (bottom & 1) * line)
        blend_rows(above, below, weight, 3 * width, ahead(out, 3 * y * recipe.width))
    release(memory)
    return READY


def filter_of(kind: str) -> Source:
    cubic = kind == "cubic"

    @step("float64", *["int64"] * 4, "int32*")
    def weigh(scale: float, source: int, start: int, count: int, room: int, taps: Any) -> float:
        """Writes `room` words for each output pixel: its first source pixel, their count, and weights of 2**22."""
        short_loops()
        stretch = higher(scale, 1.0)
        reach, shrink = stretch * (2 if cubic else 1), 1 / stretch
        for i in range(count):
            centre, own, total = (start + i + 0.5) * scale, ahead(taps, i * room), 0.0
            first, end = higher(np.int64(centre - reach + 0.5), 0), clamp(np.int64(centre + reach + 0.5), 0, source)
            own[0], own[1] = first, end - first
            for j in range(first, end):
                total += _bell((j - centre + 0.5) * shrink, cubic)
            for j in range(first, end):
                own[2 + j - first] = math.floor(_bell((j - centre + 0.5) * shrink, cubic) / total * 2**22 + 0.5)
        return READY

    return weigh


@part
def _bell(offset: float, cubic: bool) -> float:
    t = abs(offset)
    if not cubic:
        return 1 - t if t < 1 else 0.0
    return (1.5 * t - 2.5) * t * t + 1 if t < 1 else (((t - 5) * t + 8) * t - 4) * -0.5 if t < 2 else 0.0


@step(RECIPE, BYTES)
def antialias(recipe: Any, out: Any) -> float:
    """Pillow 12's BILINEAR or BICUBIC: across, then down, with a filter that widens as the image shrinks."""
    short_loops()
    height, width = recipe.shown_rows, recipe.shown_columns
    tall_scale, wide_scale = recipe.tall / recipe.rows, recipe.wide / recipe.columns
    down_room = 3 + 2 * math.ceil(higher(tall_scale, 1.0) * recipe.reach)
    across_room = 3 + 2 * math.ceil(higher(wide_scale, 1.0) * recipe.reach)
    # Only the rows under the filter are kept, so that a tall crop costs no more memory than a short one.
    kept, line, words = down_room - 2, 3 * width + _SPARE, height * down_room + width * across_room
    memory = allocate(4 * words + kept * line + 3 * recipe.wide + _SPARE)
    if not memory:
        return NO_MEMORY
    down, across = at(types.int32, memory, 0), at(types.int32, memory, height * down_room)
    narrow, levels = at(types.uint8, memory, 4 * words), at(types.uint8, memory, 4 * words + kept * line)
    call(recipe.filter, (tall_scale, recipe.tall, recipe.first_row, height, down_room, down))
    call(recipe.filter, (wide_scale, recipe.wide, recipe.first_column, width, across_room, across))
    left, last, done = np.int64(across[0]), ahead(across, (width - 1) * across_room), 0
    for y in range(height):
        taps = ahead(down, y * down_room)
        for row in range(higher(done, taps[0]), taps[0] + taps[1]):
            copy_row(recipe, row, left, last[0] + last[1] - left, levels)
            own = ahead(narrow, row % kept * line)
            for x in range(width):
                tap = ahead(across, x * across_room)
                weigh_pixels(ahead(levels, 3 * (tap[0] - left)), ahead(tap, 2), tap[1], ahead(own, 3 * x))
        done = taps[0] + taps[1]
        rows = narrow, line, kept, taps[0] % kept
        weigh_rows(rows, ahead(taps, 2), taps[1], 3 * width, ahead(out, 3 * y * recipe.width))
    release(memory)
    return READY
