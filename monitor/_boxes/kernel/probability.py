"""A box's probability, and how familiar the scene is. docs/format.md has the formulas beside the fields of the file.

The steps trust every size and address: `BoxJudge` checks them first.
"""

import math
from typing import Any

import numpy as np
from numba import types

from ..._format.codes import GRID
from ..._jit.kernel.compile import part, step
from ..._jit.kernel.lanes import clamp, dot, higher, short_loops
from ..._jit.kernel.memory import address_of, ahead, at, call, fill, on_stack
from ..._jit.kernel.python import entry
from ..._jit.linear import LANES, LINEAR
from ..._jit.steps import FLOATS, INTEGERS, Struct
from ..contents import APART, CONTEXT, FAMILIAR, FOREIGN, MAX_UNITS, NEIGHBOURS, TERMS
from ..steps import MAP, PROBABILITY
from .sampling import SPAN_WORDS

# A box that can be judged, with its corners in shares of the input. `slot` is the index of its result.
PLACED = Struct("slot", "label", **dict.fromkeys(("left", "top", "right", "bottom", "confidence"), "float64"))


@part
def _areas(a: Any, b: Any) -> tuple[Any, Any, Any]:
    """The area that two PLACED share, and each one's own."""
    wide = higher(min(a.right, b.right) - higher(a.left, b.left), 0.0)
    tall = higher(min(a.bottom, b.bottom) - higher(a.top, b.top), 0.0)
    return wide * tall, (a.right - a.left) * (a.bottom - a.top), (b.right - b.left) * (b.bottom - b.top)


@part
def is_apart(placed: int, index: int) -> bool:
    """Whether one of the PLACED overlaps no earlier one of its label."""
    short_loops()
    box = at(PLACED, placed, index)
    for earlier in range(index):
        other = at(PLACED, placed, earlier)
        shared, own, theirs = _areas(box, other)
        if other.label == box.label and shared > APART * (own + theirs - shared):
            return False
    return True


@part
def _neighbours(placed: int, reported: int, index: int, out: Any) -> None:
    """The most that the model's more confident boxes of its label overlap a box, in four ways."""
    short_loops()
    box = at(PLACED, placed, index)
    fill(out, NEIGHBOURS, 0)
    for rival in range(reported):
        other = at(PLACED, placed, rival)
        comes_first = other.confidence > box.confidence or (other.confidence == box.confidence and rival < index)
        shared, own, theirs = _areas(box, other)
        if other.label == box.label and comes_first and shared > 0:
            overlap = shared / (own + theirs - shared)
            out[0], out[1] = higher(out[0], overlap), higher(out[1], shared / own)
            out[2], out[3] = higher(out[2], shared / theirs), higher(out[3], overlap * other.confidence)


@step(PROBABILITY, *["int64"] * 3, "float64", *[FLOATS] * 3)
def estimate(
    network: Any, placed: int, reported: int, index: int, trust: float, features: Any, terms: Any, spare: Any
) -> float:
    """The probability of one of the PLACED, of which the first ones are `reported` by the model. It may be NaN."""
    short_loops()
    label, count, mixed = at(PLACED, placed, index).label, network.units, ahead(spare, MAX_UNITS + LANES)
    hidden, context = at(LINEAR, network.hidden, 0), at(LINEAR, network.context, 0)
    _neighbours(placed, reported, index, ahead(terms, TERMS))
    call(hidden.apply, (hidden, features, 1.0, spare))
    call(context.apply, (context, terms, 1.0, mixed))
    for unit in range(count):
        spare[unit] = higher(np.float32(0), spare[unit] + mixed[unit] + network.starts[label * count + unit])
    evidence = dot(network.out, spare, count) + network.out[count]
    return 1 / (1 + math.exp(-dot(ahead(network.plain, label * CONTEXT), terms, CONTEXT) - trust * evidence))


@step(MAP, "int64", "float64", FLOATS)
def means(source: Any, channels: int, scale: float, out: Any) -> float:
    """Writes each channel's mean over the whole map. `out` also serves as the space that the sums need."""
    rows, spans = (np.int64(0), source.height), on_stack(types.int64, SPAN_WORDS)
    fill(spans, SPAN_WORDS, 0)
    spans[1] = source.width  # one region is the whole row
    call(source.sums, (source, channels, rows, spans, out, ahead(out, 2 * GRID * channels)))
    gain = np.float32((1 if source.is_real else scale) / (source.height * source.width))
    for channel in range(channels):
        out[channel] *= gain
    return 0.0


@step(PROBABILITY, "int64", FLOATS)
def familiarity(network: Any, maps: int, spare: Any) -> float:
    """1 for a scene like those of the fit, down to 0 for a foreign one or for one that is not finite."""
    call(network.means, (at(MAP, maps, network.tap), network.channels, np.float64(network.scale), spare))
    squares = 0.0
    for channel in range(network.channels):
        squares += ((spare[channel] - network.usual[channel]) * network.gains[channel]) ** 2
    distance = math.sqrt(squares / network.channels)
    return clamp((FOREIGN - distance) / (FOREIGN - FAMILIAR), 0, 1) if math.isfinite(distance) else 0.0


@entry("float64", "int64", INTEGERS, "int64", "int64", "float64", FLOATS)
def describe(means: int, table: Any, index: int, channels: int, scale: float, out: Any) -> Any:
    """Writes what the familiarity sees of one map of the table, for the fit."""
    return call(means, (at(MAP, address_of(table), index), channels, scale, out))
