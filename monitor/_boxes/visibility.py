"""The estimate of a frame's visibility. docs/format.md has the formulas beside the fields of the file.

The steps trust every size and address: `BoxJudge` checks them first.
"""

import math
from typing import Any

import numpy as np
from numba import types

from .._format.codes import CAUSES, GRID
from .._jit.compile import part, step
from .._jit.lanes import LANES, clamp, higher, short_loops, top
from .._jit.linear import LINEAR
from .._jit.memory import FLOATS, ahead, at, call, fill, record, start_of
from .contents import CONFIDENCES, MAX_SIGHT_CHANNELS, MAX_UNITS, REGIONS
from .sampling import MAP

NETWORK = record(
    *("tap", "channels", "units"),
    *("read", "estimate"),  # the two steps below
    *("local", "overall", "mix", "kept"),  # each a LINEAR
    places=FLOATS,
    shares=FLOATS,
    scale=types.float32,  # of the map
)
_CHANCES = len(CAUSES) + 1
_ROW = 2 * MAX_UNITS + LANES  # has room for the inputs or the outputs of any layer but the first, with spare lanes
_FEATURES = REGIONS * 2 * MAX_SIGHT_CHANNELS + LANES
_SPARE = _FEATURES + (REGIONS + 4) * _ROW  # where the space for two rows of the map begins
_COUNTS = len(CONFIDENCES)
_NEARLY_ONE = np.float32(0.999)  # or the root of a variance near 0 would magnify its rounding error


@part
def _span(low: float, high: float, index: int, size: int) -> tuple[Any, Any]:
    """The cells of one region along an axis, of which there is at least one. `low` and `high` are shares of it."""
    first = clamp(np.int64((low + (high - low) * index / GRID) * size + 0.499), 0, size - 1)
    return first, clamp(np.int64((low + (high - low) * (index + 1) / GRID) * size + 0.499), first + 1, size)


def _read(source: Any, channels: int, scale: float, view: Any, out: Any, spare: Any) -> float:
    """For each region of the frame, writes the mean of each channel and then the standard deviations."""
    left, right, width = view[2] / view[0], view[4] / view[0], source.width
    spans = (
        _span(left, right, 0, width),
        _span(left, right, 1, width),
        _span(left, right, 2, width),
        _span(left, right, 3, width),
    )
    gain = np.float32(1 if source.is_real else scale)
    for region in range(REGIONS):
        rows, columns = _span(view[3] / view[1], view[5] / view[1], region // GRID, source.height), spans[region % GRID]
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


def _estimate(network: Any, maps: int, view: Any, scratch: Any, out: Any) -> float:
    """Writes the frame's visibility, each region's, and each cause's chance. Returns 1 if all that was finite.

    The first floats of `scratch` hold the counts of boxes.
    """
    short_loops()
    source, count, checksum = at(MAP, maps, network.tap), network.units, 0.0
    summary, context = ahead(scratch, _FEATURES), ahead(scratch, _FEATURES + _ROW)
    mixed, odds, units = ahead(context, _ROW), ahead(context, 2 * _ROW), ahead(context, 3 * _ROW)
    fill(summary, count, 0)
    for index in range(_COUNTS):
        summary[count + index] = math.log(1 + scratch[index])
    call(network.read, (source, network.channels, np.float64(network.scale), view, scratch, ahead(scratch, _SPARE)))
    for region in range(REGIONS):
        own = ahead(units, region * _ROW)
        _apply(network.local, ahead(scratch, 2 * network.channels * region), own)
        checksum += _add_and_rectify(own, ahead(network.places, region * count), count)
        for unit in range(count):
            summary[unit] += network.shares[region] * own[unit]
    _apply(network.overall, summary, context)
    visibility = 0.0
    for region in range(REGIONS):
        _apply(network.mix, ahead(units, region * _ROW), mixed)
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


def scratch_floats(width: int) -> int:
    """How many the estimate needs for a map of this width."""
    return _SPARE + 2 * width


def steps() -> dict[str, int]:
    """The fields of a NETWORK that hold them."""
    return {
        "read": step(_read, types.float64(MAP, types.int64, types.float64, FLOATS, FLOATS, FLOATS)),
        "estimate": step(_estimate, types.float64(NETWORK, types.int64, FLOATS, FLOATS, FLOATS)),
    }


def describe(read: int, table: Any, scale: float, frame: Any, features: Any, spare: Any) -> None:
    """What the estimate sees of each region of the table's first map, for the fit."""
    source = at(MAP, np.int64(table.ctypes.data), 0)
    call(read, (source, features.shape[1] // 2, scale, start_of(frame), start_of(features), start_of(spare)))


_FLOATS = types.float32[::1]
DESCRIBE = types.void(types.int64, types.int64[::1], types.float64, _FLOATS, types.float32[:, ::1], _FLOATS)
