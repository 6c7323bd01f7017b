"""The steps that change a pixel's levels: to grey, through histogram equalisation, and to the model's input values."""

from typing import Any

import numpy as np
from numba import types

from ..._jit.kernel.compile import Source, part, step
from ..._jit.kernel.lanes import clamp, short_loops
from ..._jit.kernel.memory import ahead, at, fill
from ..._jit.steps import BYTES
from ..steps import READY, RECIPE


@part
def _grey(red: int, green: int, blue: int, like_opencv: int) -> int:
    """Pillow's weights and OpenCV's differ in their last bit."""
    return ((19595 + like_opencv) * red + 38470 * green + (7471 - like_opencv) * blue + 2**15) >> 16


@part
def _equalise(grey: Any, count: int, levels: Any) -> None:
    """OpenCV's equalizeHist: the darkest level becomes 0, and each other one its rank among the remaining pixels."""
    short_loops()
    fill(levels, 256, 0)
    for i in range(count):
        levels[grey[i]] += 1
    darkest = 0
    while not levels[darkest]:
        darkest += 1
    if levels[darkest] == count:
        return
    scale, rank = np.float32(255) / np.float32(count - levels[darkest]), 0
    levels[darkest] = 0
    for level in range(darkest + 1, 256):
        rank += levels[level]
        levels[level] = clamp(np.int64(np.rint(np.float32(rank) * scale)), 0, 255)
    for i in range(count):
        grey[i] = levels[grey[i]]


@step(RECIPE, BYTES)
def grey_before(recipe: Any, out: Any) -> float:
    """Writes the crop in grey at its own size, and makes that the crop."""
    short_loops()
    wide, pixel_step, green = recipe.wide, recipe.pixel_step, recipe.channel_step
    red, blue = recipe.red * green, (2 - recipe.red) * green
    for y in range(recipe.tall):
        row = ahead(recipe.crop, y * recipe.row_step)
        for x in range(wide):
            pixel = ahead(row, x * pixel_step)
            out[y * wide + x] = _grey(pixel[red], pixel[green], pixel[blue], recipe.like_opencv)
    if recipe.equalise_before:
        _equalise(out, recipe.tall * wide, recipe.histogram)
    recipe.crop, recipe.row_step, recipe.pixel_step, recipe.channel_step = out, wide, 1, 0
    return READY


@step(RECIPE, BYTES)
def grey_after(recipe: Any, pixels: Any) -> float:
    """Leaves the grey levels at the start of the input's pixels."""
    short_loops()
    count, red, like_opencv = recipe.height * recipe.width, recipe.red, recipe.like_opencv
    for i in range(count):
        pixels[i] = _grey(pixels[3 * i + red], pixels[3 * i + 1], pixels[3 * i + 2 - red], like_opencv)
    if recipe.equalise_after:
        _equalise(pixels, count, recipe.histogram)
    return READY


def look_up(layout: str, bits: int) -> Source:
    kind = getattr(types, f"uint{bits}")

    def shifted(recipe: Any, pixels: Any, address: int) -> float:
        out, shift = at(kind, address, 0), at(kind, recipe.table, 0)[0]
        for i in range(3 * recipe.height * recipe.width):
            out[i] = pixels[i] + shift
        return READY

    def scaled(recipe: Any, pixels: Any, address: int) -> float:
        count, gain, swap = recipe.height * recipe.width, recipe.gain, 2 * recipe.swapped
        out = at(types.float32, address, 0)
        first, middle, last = ahead(out, swap * count), ahead(out, count), ahead(out, (2 - swap) * count)
        for i in range(count):
            first[i], middle[i], last[i] = pixels[3 * i] * gain, pixels[3 * i + 1] * gain, pixels[3 * i + 2] * gain
        return READY

    def grey(recipe: Any, pixels: Any, address: int) -> float:
        short_loops()
        out, table = at(kind, address, 0), at(kind, recipe.table, 0)
        for i in range(recipe.height * recipe.width):
            out[i] = table[pixels[i]]
        return READY

    def colour(recipe: Any, pixels: Any, address: int) -> float:
        short_loops()
        out, table, count = at(kind, address, 0), at(kind, recipe.table, 0), recipe.height * recipe.width
        first, last = ahead(pixels, 2 * recipe.swapped), ahead(pixels, 2 - 2 * recipe.swapped)
        each, plane = (1, count) if planar else (3, 1)
        for i in range(count):
            out[each * i], out[each * i + plane], out[each * i + 2 * plane] = (
                table[first[3 * i]],
                table[256 + pixels[3 * i + 1]],
                table[512 + last[3 * i]],
            )
        return READY

    planar = layout == "chw"
    chosen = {"shifted": shifted, "scaled": scaled, "grey": grey}.get(layout, colour)
    return step(RECIPE, BYTES, "int64")(chosen)
