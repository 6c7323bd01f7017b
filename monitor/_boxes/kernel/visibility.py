"""The estimate of a frame's visibility. docs/format.md has the formulas beside the fields of the file.

The steps trust every size and address: `BoxJudge` checks them first.
"""

import math
from typing import Any

import numpy as np
from numba import types

from ..._format.codes import CAUSES, GRID
from ..._jit.kernel.compile import part, step
from ..._jit.kernel.lanes import clamp, higher, short_loops, top
from ..._jit.kernel.memory import address_of, ahead, at, call, fill, on_stack
from ..._jit.kernel.python import entry
from ..._jit.linear import LINEAR
from ..._jit.steps import FLOATS, INTEGERS
from ..contents import CONFIDENCES, REGIONS
from ..steps import MAP, MAP_ROWS_AT, NETWORK, REGION_FEATURES, UNITS_ROW
from .sampling import SPAN_WORDS

_CHANCES = len(CAUSES) + 1
_COUNTS = len(CONFIDENCES)
_NEARLY_ONE = np.float32(0.999)  # or the root of a variance near 0 would magnify its rounding error


@part
def _span(low: float, high: float, index: int, size: int) -> tuple[Any, Any]:
    """The cells of one region along an axis, of which there is at least one. `low` and `high` are shares of it."""
    first = clamp(np.int64((low + (high - low) * index / GRID) * size + 0.499), 0, size - 1)
    return first, clamp(np.int64((low + (high - low) * (index + 1) / GRID) * size + 0.499), first + 1, size)


@step(MAP, "int64", "float64", FLOATS, FLOATS, FLOATS)
def read(source: Any, channels: int, scale: float, view: Any, out: Any, spare: Any) -> float:
    """For each region of the frame, writes the mean of each channel and then the standard deviations."""
    spans = on_stack(types.int64, SPAN_WORDS)
    for index in range(GRID):
        spans[2 * index], spans[2 * index + 1] = _span(view[2] / view[0], view[4] / view[0], index, source.width)
    gain = np.float32(1 if source.is_real else scale)
    for region in range(REGIONS):
        rows = _span(view[3] / view[1], view[5] / view[1], region // GRID, source.height)
        columns = ahead(spans, 2 * (region % GRID))
        own, cells = ahead(out, 2 * channels * region), (rows[1] - rows[0]) * (columns[1] - columns[0])
        share = np.float32(1 / cells)
        if region % GRID == 0:
            call(source.sums, (source, channels, rows, spans, own, spare))
        for channel in range(channels):
            mean = own[channel] * share
            variance = higher(np.float32(0), own[channels + channel] * share - _NEARLY_ONE * mean * mean)
            own[channel], own[channels + channel] = gain * mean, gain * np.sqrt(variance)
    return 0.0


@part
def _apply(address: int, inputs: Any, out: Any) -> None:
    linear = at(LINEAR, address, 0)
    call(linear.apply, (linear, inputs, 1.0, out))


@part
def _add_and_rectify(units: Any, others: Any, count: int) -> float:
    """Gives the sum before the ReLU, which would hide NaN."""
    total = np.float32(0)
    for unit in range(count):
        total += units[unit] + others[unit]
        units[unit] = higher(units[unit] + others[unit], np.float32(0))
    return total  # type: ignore[return-value]


@step(NETWORK, "int64", FLOATS, FLOATS, FLOATS)
def estimate(network: Any, maps: int, view: Any, scratch: Any, out: Any) -> float:
    """Writes the frame's visibility, each region's, and each cause's chance. Returns 1 if all that was finite.

    The first floats of `scratch` hold the counts of boxes.
    """
    short_loops()
    source, count, checksum = at(MAP, maps, network.tap), network.units, 0.0
    summary, context = ahead(scratch, REGION_FEATURES), ahead(scratch, REGION_FEATURES + UNITS_ROW)
    mixed, odds, units = ahead(context, UNITS_ROW), ahead(context, 2 * UNITS_ROW), ahead(context, 3 * UNITS_ROW)
    fill(summary, count, 0)
    for index in range(_COUNTS):
        summary[count + index] = math.log(1 + scratch[index])
    spare = ahead(scratch, MAP_ROWS_AT)
    call(network.read, (source, network.channels, np.float64(network.scale), view, scratch, spare))
    for region in range(REGIONS):
        own = ahead(units, region * UNITS_ROW)
        _apply(network.local, ahead(scratch, 2 * network.channels * region), own)
        checksum += _add_and_rectify(own, ahead(network.places, region * count), count)
        for unit in range(count):
            summary[unit] += network.shares[region] * own[unit]
    _apply(network.overall, summary, context)
    visibility = 0.0
    for region in range(REGIONS):
        _apply(network.mix, ahead(units, region * UNITS_ROW), mixed)
        checksum += _add_and_rectify(mixed, context, count)
        _apply(network.kept, mixed, odds)
        checksum += odds[0]
        out[1 + region] = 1 / (1 + math.exp(-odds[0]))
        visibility += network.shares[region] * out[1 + region]
    out[0] = clamp(visibility, 0, 1)
    logits, chances, total = ahead(context, count), ahead(out, 1 + REGIONS), 0.0
    highest = top(logits, _CHANCES)
    for cause in range(_CHANCES):
        total += math.exp(logits[cause] - highest)
    for cause in range(_CHANCES - 1):
        chances[cause] = math.exp(logits[cause] - highest) / total
    return 1.0 if math.isfinite(checksum + total) else 0.0


@entry("float64", "int64", INTEGERS, "int64", "float64", FLOATS, FLOATS, FLOATS)
def describe(read: int, table: Any, channels: int, scale: float, view: Any, features: Any, spare: Any) -> Any:
    """Writes what the estimate sees of each region of the table's first map, for the fit."""
    return call(read, (at(MAP, address_of(table), 0), channels, scale, view, features, spare))
