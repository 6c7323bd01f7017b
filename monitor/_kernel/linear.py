"""The kernel's heavy steps: reading a tensor as pooled features, applying a linear map, and finding the highest."""

from typing import Any

import numpy as np
from numba import carray

from .._format.contents import Floats
from .compile import part
from .lanes import LANES, PIECE, add_scaled, equal_bits, lowest_bit, no_lanes, pointer, store, top_of_piece

NATIVE_TYPES = ("float32", "int8", "uint8")  # in the order of their codes
FLOAT32, INT8, UINT8 = range(3)


def record(*integers: str, floats: tuple[str, ...] = ()) -> np.dtype[Any]:
    """A C struct. Its integers are sizes, codes and the addresses of arrays."""
    return np.dtype([*((name, np.int64) for name in integers), *((name, np.float32) for name in floats)], align=True)


SOURCE = record(
    *("raw", "buffer", "type", "count"),  # `raw` is where this frame's values lie: `buffer`, or the caller's array
    *("array_type", "dtype", "rank", "shape"),  # of an array that can be read where it lies
    *("width", "corners", "terms", "window"),
    floats=("scale", "zero"),
)
LINEAR = record("weights", "type", "inputs", "outputs", "scale", "bias")


@part
def floats_at(address: int, count: int) -> Floats:
    return carray(pointer(address), count, np.float32)  # type: ignore[no-any-return]


@part
def _higher(a: Any, b: Any) -> Any:
    return a if a > b else b


@part
def top(values: Floats, start: int, end: int) -> Any:
    """The highest of `values[start:end]`."""
    best = top_of_piece(values, start, end - start)
    for first in range(start + PIECE, end, PIECE):
        best = _higher(top_of_piece(values, first, end - first), best)
    return best


@part
def highest(values: Floats, start: int, end: int) -> int:
    """The position of the first of the highest, as NumPy's argmax."""
    best = top(values, start, end)
    for first in range(start, end, LANES):
        bits: int = equal_bits(values, first, best)
        if bits:
            found: int = first + lowest_bit(bits)
            return found if found < end else start
    return start


@part
def _pool(raw: Any, source: Any, out: Floats) -> None:
    if source.terms == 0:
        for i in range(source.count):
            out[i] = raw[i]
        return
    corners = carray(pointer(source.corners), source.width, np.uint16)
    window = carray(pointer(source.window), source.terms, np.uint16)
    if source.terms == 4:  # the usual 2 x 2, in one pass
        a, b, c, d = raw[window[0] :], raw[window[1] :], raw[window[2] :], raw[window[3] :]
        for i in range(source.width):
            at = corners[i]
            out[i] = _higher(_higher(a[at], b[at]), _higher(c[at], d[at]))
        return
    cells = raw[window[0] :]
    for i in range(source.width):
        out[i] = cells[corners[i]]
    for term in range(1, source.terms):
        cells = raw[window[term] :]
        for i in range(source.width):
            out[i] = _higher(np.float32(cells[corners[i]]), out[i])


@part
def read(source: Any, out: Floats) -> float:
    """Writes a tensor's features to `out` as real values. Returns their sum of squares, or NaN."""
    squares = np.float32(0)
    if source.type == FLOAT32:
        raw = floats_at(source.raw, source.count)
        for i in range(source.count if source.terms else 0):
            squares += raw[i] * np.float32(0)  # NaN for a NaN or an infinity that no cell would show
        _pool(raw, source, out)
    elif source.type == INT8:
        _pool(carray(pointer(source.raw), source.count, np.int8), source, out)
    else:
        _pool(carray(pointer(source.raw), source.count, np.uint8), source, out)
    zero, scale = source.zero, source.scale
    for i in range(source.width):
        out[i] = (out[i] - zero) * scale
        squares += out[i] * out[i]
    return float(squares)


@part
def _add_rows(total: Any, x: Floats, inputs: int, weights: Any, outputs: int, out: Floats) -> None:
    """Visits only the inputs that are not zero: after a ReLU, most are."""
    for first in range(0, inputs, LANES):
        bits = ~equal_bits(x, first, np.float32(0))
        if inputs - first < LANES:
            bits &= (1 << (inputs - first)) - 1
        while bits:
            i = first + lowest_bit(bits)
            total = add_scaled(total, weights, i * outputs, x[np.uintp(i)])
            bits &= bits - 1
    store(total, out, 0)


@part
def _multiply(x: Floats, inputs: int, weights: Any, outputs: int, out: Floats) -> None:
    """out = x @ weights"""
    for column in range(0, outputs, LANES):
        if outputs - column <= 48:
            _add_rows(no_lanes(48), x, inputs, weights[column:], outputs, out[column:])
        else:
            _add_rows(no_lanes(64), x, inputs, weights[column:], outputs, out[column:])


@part
def apply(linear: Any, x: Floats, gain: float, out: Floats) -> None:
    """out = gain * scale * (x @ weights) + bias. All three arrays need LANES spare items at their end."""
    inputs, outputs = linear.inputs, linear.outputs
    if linear.type == INT8:
        _multiply(x, inputs, carray(pointer(linear.weights), inputs * outputs, np.int8), outputs, out)
    else:
        _multiply(x, inputs, floats_at(linear.weights, inputs * outputs), outputs, out)
    scale, bias, factor = floats_at(linear.scale, outputs), floats_at(linear.bias, outputs), np.float32(gain)
    for i in range(outputs):
        out[i] = factor * scale[i] * out[i] + bias[i]
