"""The steps that read a box's or a region's features from the maps. They trust every size and address in a MAP."""

import math
from typing import Any

import numpy as np
from numba import types

from ..._format.codes import GRID
from ..._jit.kernel.compile import Source, part, step
from ..._jit.kernel.lanes import clamp, short_loops
from ..._jit.kernel.memory import ahead, at, call, fill
from ..._jit.steps import FLOATS, INTEGERS
from ..steps import MAP

SPAN_WORDS = 2 * GRID  # the first column of each region in a row, and the one after its last
_CELLS = types.Tuple([types.UniTuple(types.int64, 4), types.UniTuple(types.float32, 4)])  # rows or columns, and shares


@part
def _half(bits: int) -> Any:
    """numba has no float16. Moved into a float32's fields, its bits need only the difference of the exponents."""
    magnitude = np.uint32((bits & 0x7FFF) << 13).view(np.float32) * np.float32(2.0**112)
    value = magnitude if bits & 0x7C00 != 0x7C00 else np.float32(np.nan)
    return -value if bits & 0x8000 else value


@part
def _vector_loops() -> None:
    """Leaves the loops to LLVM."""


def averager(dtype: str, layout: str) -> Source:
    planar = layout == "chw"
    kind, real = (types.uint16, _half) if dtype == "float16" else (getattr(types, dtype), np.float32)
    # Gathering a vector from planes is slower than single loads, unless each value also has to be decoded.
    loops = short_loops if planar and dtype != "float16" else _vector_loops

    @part
    def across(row: Any, each: int, columns: Any) -> Any:
        (a, b, c, d), shares = columns
        near = shares[0] * real(row[a * each]) + shares[1] * real(row[b * each])
        return near + shares[2] * real(row[c * each]) + shares[3] * real(row[d * each])

    @step(MAP, _CELLS, _CELLS, FLOATS)
    def average(source: Any, rows: Any, columns: Any, out: Any) -> float:
        """Weighs the 16 cells of each channel. No load waits for another, which hides the time of cache misses."""
        loops()
        (a, b, c, d), shares = rows
        each, plane = (1, source.height * source.width) if planar else (source.channels, 1)
        line, raw = source.width * each, at(kind, source.raw, 0)
        for channel in range(source.channels):
            first = ahead(raw, channel * plane)
            out[channel] = (
                shares[0] * across(ahead(first, a * line), each, columns)
                + shares[1] * across(ahead(first, b * line), each, columns)
                + shares[2] * across(ahead(first, c * line), each, columns)
                + shares[3] * across(ahead(first, d * line), each, columns)
            )
        return 0.0

    return average


def summer(dtype: str, layout: str) -> Source:
    """For each region along some rows, the step writes the sum of each channel, and then the sums of the squares."""
    kind, real = (types.uint16, _half) if dtype == "float16" else (getattr(types, dtype), np.float32)

    @part
    def add_with_squares(values: Any, zero: Any, count: int, out: Any) -> None:
        for index in range(count):
            value = real(values[index]) - zero
            out[index] += value
            out[count + index] += value * value

    def of_planes(source: Any, channels: int, rows: Any, spans: Any, out: Any, spare: Any) -> float:
        """A region's rows are too short for vectors. So whole rows are added up first, in `spare`."""
        width, zero = source.width, np.float32(source.zero_point)
        for channel in range(channels):
            fill(spare, 2 * width, 0)
            for row in range(*rows):
                line = at(kind, source.raw, (channel * source.height + row) * width)
                add_with_squares(line, zero, width, spare)
            for region in range(GRID):
                total = square = np.float32(0)
                for column in range(spans[2 * region], spans[2 * region + 1]):
                    total, square = total + spare[column], square + spare[width + column]
                out[2 * region * channels + channel], out[(2 * region + 1) * channels + channel] = total, square
        return 0.0

    def of_cells(source: Any, channels: int, rows: Any, spans: Any, out: Any, spare: Any) -> float:
        fill(out, 2 * GRID * channels, 0)
        for row in range(*rows):
            for region in range(GRID):
                for column in range(spans[2 * region], spans[2 * region + 1]):
                    cell = at(kind, source.raw, (row * source.width + column) * source.channels)
                    add_with_squares(cell, np.float32(source.zero_point), channels, ahead(out, 2 * region * channels))
        return 0.0

    as_step = step(MAP, "int64", types.UniTuple(types.int64, 2), INTEGERS, FLOATS, FLOATS)
    return as_step(of_planes if layout == "chw" else of_cells)


@step(FLOATS, "int64", "int64")
def normalise(features: Any, count: int, zero_point: int) -> Any:
    """Scales the features to unit length, and returns 1 if that could be done."""
    squares, zero = np.float32(0), np.float32(zero_point)
    for channel in range(count):
        squares += (features[channel] - zero) * (features[channel] - zero)
    gain = np.float32(1) / np.sqrt(squares)
    for channel in range(count):
        features[channel] = (features[channel] - zero) * gain
    return np.float32(1e-6) * zero * zero < squares < math.inf  # rounding leaves a little of a zero point behind


@part
def _beside(point: float, size: int) -> tuple[Any, Any, Any]:
    """The cells on both sides of a point, and half the second one's share in it."""
    place = clamp(point * size - 0.5, 0, size - 1)
    cell = np.int64(place)
    return cell, clamp(cell + 1, 0, size - 1), np.float32((place - cell) / 2)


@part
def _cells(low: float, high: float, size: int) -> tuple[Any, Any]:
    """The cells and their shares, for the points at a quarter and three quarters of a span."""
    a, b, near = _beside(low + 0.25 * (high - low), size)
    c, d, far = _beside(low + 0.75 * (high - low), size)
    return (a, b, c, d), (np.float32(0.5) - near, near, np.float32(0.5) - far, far)


@step("int64", "int64", "int64", types.UniTuple(types.float64, 4), FLOATS)
def sample(maps: int, count: int, normalise: int, corners: Any, out: Any) -> float:
    """Each map's mean over four points inside the box, at unit length, end to end. 0 if one cannot be used."""
    short_loops()
    (left, top, right, bottom), usable = corners, 1.0
    for index in range(count):
        source = at(MAP, maps, index)
        call(source.average, (source, _cells(top, bottom, source.height), _cells(left, right, source.width), out))
        usable *= call(normalise, (out, source.channels, source.zero_point))
        out = ahead(out, source.channels)
    return usable
