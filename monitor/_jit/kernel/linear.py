"""The kernel's heavy steps: reading a tensor as pooled features, and applying a linear map."""

import math
from typing import Any

import numpy as np
from numba import types

from ..linear import LANES, LINEAR, SOURCE, TERMS_AT_ONCE
from ..steps import FLOATS
from .compile import Source, part, step
from .lanes import add_scaled, dot, equal_bits, higher, lowest_bit, no_lanes, short_loops, store, top
from .memory import address_of, ahead, at


@part
def highest(values: Any, count: int) -> int:
    """The position of the first of the highest, as NumPy's argmax."""
    best, first, bits = top(values, count), -LANES, 0
    while not bits and first + LANES < count:
        first += LANES
        bits = equal_bits(ahead(values, first), best)
    return first + lowest_bit(bits) if bits and first + lowest_bit(bits) < count else 0


@part
def _pool(source: Any, raw: Any, corners: Any, count: int, out: Any) -> None:
    """Writes the highest value of the window at each corner, or with no corners at each of the first places."""
    window = source.window
    for term in range(0, source.terms, TERMS_AT_ONCE):
        a, b = ahead(raw, window[term]), ahead(raw, window[term + 1])
        c, d = ahead(raw, window[term + 2]), ahead(raw, window[term + 3])
        for i in range(count):
            cell = i if corners is None else corners[i]
            value = higher(higher(a[cell], b[cell]), higher(c[cell], d[cell]))
            out[i] = higher(value, out[i]) if term else value


def reader(dtype: str) -> Source:
    kind, floats = getattr(types, dtype), dtype == "float32"
    wide = types.float32 if floats else types.int32

    @step(SOURCE, FLOATS)
    def read(source: Any, out: Any) -> float:
        """Writes a tensor's features to `out` as real values. Returns their sum of squares, or NaN."""
        raw, width, corners, window = at(kind, source.raw, 0), source.width, source.corners, source.window
        zero, scale = source.zero, source.scale
        if source.terms == 0:
            for i in range(width):
                out[i] = (np.float32(raw[i]) - zero) * scale
            return dot(out, out, width)  # type: ignore[no-any-return]
        if floats:  # A cell would hide NaN. Some versions of LLVM optimise a sum of `value * 0` away, so: by the bits.
            bits, largest = at(types.int32, source.raw, 0), np.int32(0)
            for i in range(source.count):
                largest = higher(np.int32(bits[i] & 0x7FFFFFFF), largest)
            if largest >= 0x7F800000:
                return math.nan
        cells = at(wide, address_of(out), 0)  # still raw, so that they can be converted as vectors
        if source.everywhere:  # On a small tensor, vectors pool at every place sooner than a loop does at the corners.
            first = at(kind, source.everywhere, 0)
            _pool(source, raw, None, source.places, first)
        else:
            first = ahead(raw, window[0])
        if source.everywhere or source.terms == 1:
            for i in range(width):
                cells[i] = first[corners[i]]
        else:
            _pool(source, raw, corners, width, cells)
        for i in range(width):
            out[i] = (np.float32(cells[i]) - zero) * scale
        return dot(out, out, width)  # type: ignore[no-any-return]

    return read


def applier(dtype: str, lanes: int) -> Source:
    kind = getattr(types, dtype)

    @step(LINEAR, FLOATS, "float64", FLOATS)
    def apply(linear: Any, x: Any, gain: float, out: Any) -> float:
        """out = gain * scale * (x @ weights) + bias. Every array needs LANES spare items at its end.

        Visits only the inputs that are not zero: after a ReLU, most are.
        """
        short_loops()
        inputs, outputs, weights = linear.inputs, linear.outputs, linear.weights
        for column in range(0, outputs, lanes):
            total = no_lanes(lanes)
            for first in range(0, inputs, LANES):
                bits = ~equal_bits(ahead(x, first), 0)
                if inputs - first < LANES:
                    bits &= (1 << (inputs - first)) - 1
                while bits:
                    i = first + lowest_bit(bits)
                    total = add_scaled(total, at(kind, weights, i * outputs + column), x[i])
                    bits &= bits - 1
            store(total, gain, ahead(linear.scale, column), ahead(linear.bias, column), ahead(out, column))
        return 0.0

    return apply
