"""The kernel that turns a crop into the classifier's input: resize, reorder, normalise.

Each resize uses the integer arithmetic of the library that it is named after, so the classifier sees the very
pixels that it saw in training. Indices are unsigned, which spares numba its test for negative ones.
"""

import math

import numpy as np
from numba import types
from numpy.typing import NDArray

from .._kernel.compile import part

Pixels = NDArray[np.uint8]
Integers = NDArray[np.int32]
u = np.uintp

ANTIALIAS, LINEAR, NEAREST, CUBIC = range(4)
READY, BLANK, TOO_LARGE = range(3)

# The int32 words of a recipe. A table of 3 x 256 eight-byte entries follows, each the input value for one grey level.
HEIGHT, WIDTH, CHANNELS, RESIZE, PLANAR, REVERSED, FRAME_BGR, ITEM_BYTES, MOST_PIXELS = range(9)
TABLE = 10

SIGNATURE = types.int64(types.Array(types.uint8, 3, "A", readonly=True), types.int32[::1], types.uint8[::1])


@part
def _is_blank(crop: Pixels) -> bool:
    for y in range(crop.shape[0]):
        for x in range(crop.shape[1]):
            for c in range(3):
                if crop[y, x, c] != crop[0, 0, c]:
                    return False
    return True


@part
def _nearest(crop: Pixels, out: Pixels, height: int, width: int) -> None:
    """The pixel under each output pixel's centre."""
    for y in range(height):
        row = u((2 * y + 1) * crop.shape[0] // (2 * height))
        for x in range(width):
            column = u((2 * x + 1) * crop.shape[1] // (2 * width))
            for c in range(3):
                out[u((y * width + x) * 3 + c)] = crop[row, column, c]


@part
def _between(index: int, source: int, target: int) -> tuple[int, int]:
    """The source pixel before an output pixel's centre, and the weight of the one after it out of 2048."""
    centre = np.float32((index + 0.5) * (source / target) - 0.5)
    before = math.floor(centre)
    return before, int(np.rint((centre - np.float32(before)) * np.float32(2048)))


@part
def _linear(crop: Pixels, out: Pixels, height: int, width: int) -> None:
    """OpenCV's INTER_LINEAR: two neighbours each way, with no antialiasing."""
    tall, wide = crop.shape[:2]
    columns = np.empty((width, 3), np.int32)
    for x in range(width):
        before, columns[x, 2] = _between(x, wide, width)
        columns[x, 0], columns[x, 1] = max(before, 0), min(before + 1, wide - 1)
    for y in range(height):
        before, down = _between(y, tall, height)
        top, bottom = u(max(before, 0)), u(min(before + 1, tall - 1))
        for x in range(width):
            left, right, across = u(columns[x, 0]), u(columns[x, 1]), columns[x, 2]
            for c in range(3):
                upper = np.int64(crop[top, left, c]) * (2048 - across) + np.int64(crop[top, right, c]) * across
                lower = np.int64(crop[bottom, left, c]) * (2048 - across) + np.int64(crop[bottom, right, c]) * across
                blend = ((2048 - down) * (upper >> 4) >> 16) + (down * (lower >> 4) >> 16)
                out[u((y * width + x) * 3 + c)] = (blend + 2) >> 2


@part
def _bell(offset: float, cubic: bool) -> float:
    t = abs(offset)
    if not cubic:
        return max(1 - t, 0.0)
    return (1.5 * t - 2.5) * t * t + 1 if t < 1 else (((t - 5) * t + 8) * t - 4) * -0.5 if t < 2 else 0.0


@part
def _filter(source: int, target: int, cubic: bool) -> Integers:
    """For each output pixel: its first source pixel, how many follow, and their weights out of 2**22."""
    scale = source / target
    stretch = max(scale, 1.0)
    reach, shrink = stretch * (2 if cubic else 1), 1 / stretch
    taps = np.empty((target, 3 + 2 * math.ceil(reach)), np.int32)
    for i in range(target):
        centre = (i + 0.5) * scale
        first, end = max(int(centre - reach + 0.5), 0), min(int(centre + reach + 0.5), source)
        taps[i, 0], taps[i, 1] = first, end - first
        total = 0.0
        for j in range(first, end):
            total += _bell((j - centre + 0.5) * shrink, cubic)
        for j in range(first, end):
            taps[i, 2 + j - first] = math.floor(_bell((j - centre + 0.5) * shrink, cubic) / total * 2**22 + 0.5)
    return taps


@part
def _level(total: int) -> int:
    return min(max((total + 2**21) >> 22, 0), 255)


@part
def _antialias(crop: Pixels, out: Pixels, height: int, width: int, cubic: bool) -> None:
    """Pillow's BILINEAR or BICUBIC: across, then down, with a filter that widens as the image shrinks."""
    across, down = _filter(crop.shape[1], width, cubic), _filter(crop.shape[0], height, cubic)
    line = 3 * width
    # Only the rows under the filter are kept, so that a tall crop costs no more memory than a short one.
    kept = down.shape[1] - 2
    narrow, totals = np.empty((kept, line), np.uint8), np.empty(line, np.int32)
    done = 0
    for y in range(height):
        first, count = down[y, 0], down[y, 1]
        for row in range(done, first + count):
            slot = u(row % kept)
            for x in range(width):
                red = green = blue = 0
                for j in range(across[x, 1]):
                    column, weight = u(across[x, 0] + j), across[x, u(2 + j)]
                    red += weight * np.int64(crop[u(row), column, 0])
                    green += weight * np.int64(crop[u(row), column, 1])
                    blue += weight * np.int64(crop[u(row), column, 2])
                narrow[slot, u(3 * x)] = _level(red)
                narrow[slot, u(3 * x + 1)] = _level(green)
                narrow[slot, u(3 * x + 2)] = _level(blue)
        done = first + count
        for i in range(line):
            totals[i] = 0
        for j in range(count):
            slot, weight = u((first + j) % kept), down[y, u(2 + j)]
            for i in range(line):
                totals[i] += weight * np.int32(narrow[slot, i])
        for i in range(line):
            out[u(y * line + i)] = _level(totals[i])


@part
def _look_up(pixels: Pixels, recipe: Integers, out: NDArray[np.unsignedinteger]) -> None:
    table = recipe[TABLE:].view(np.uint64)
    count = recipe[HEIGHT] * recipe[WIDTH]
    if recipe[CHANNELS] == 1:
        red = 2 * recipe[FRAME_BGR]
        for i in range(count):
            luma = 19595 * pixels[u(3 * i + red)] + 38470 * pixels[u(3 * i + 1)] + 7471 * pixels[u(3 * i + 2 - red)]
            out[i] = table[u((luma + 2**15) >> 16)]
        return
    first = 2 * (recipe[REVERSED] != recipe[FRAME_BGR])
    plane, step = (count, 1) if recipe[PLANAR] else (1, 3)
    for i in range(count):
        out[u(i * step)] = table[pixels[u(3 * i + first)]]
        out[u(i * step + plane)] = table[u(256 + pixels[u(3 * i + 1)])]
        out[u(i * step + 2 * plane)] = table[u(512 + pixels[u(3 * i + 2 - first)])]


def prepare(crop: Pixels, recipe: Integers, out: Pixels) -> int:
    """Fills `out`, the bytes of the model's input, from a crop with any strides. Returns READY, or why not."""
    tall, wide, depth = crop.shape
    height, width, resize = recipe[HEIGHT], recipe[WIDTH], recipe[RESIZE]
    if tall * wide > recipe[MOST_PIXELS]:
        return TOO_LARGE
    if depth != 3 or _is_blank(crop):
        return BLANK
    pixels = np.empty(height * width * 3, np.uint8)
    if (tall, wide) == (height, width):
        for y in range(height):
            for x in range(width):
                for c in range(3):
                    pixels[u((y * width + x) * 3 + c)] = crop[y, x, c]
    elif resize == NEAREST:
        _nearest(crop, pixels, height, width)
    elif resize == LINEAR:
        _linear(crop, pixels, height, width)
    else:
        _antialias(crop, pixels, height, width, resize == CUBIC)
    if recipe[ITEM_BYTES] == 1:
        _look_up(pixels, recipe, out)
    elif recipe[ITEM_BYTES] == 2:
        _look_up(pixels, recipe, out.view(np.uint16))
    elif recipe[ITEM_BYTES] == 4:
        _look_up(pixels, recipe, out.view(np.uint32))
    else:
        _look_up(pixels, recipe, out.view(np.uint64))
    return READY
