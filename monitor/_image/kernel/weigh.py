"""The inner loops of a resize, as vector instructions. LLVM would take seconds to find them, or not find them at all.

A pixel's three channels go in a vector of four, and a row goes in pieces. So what they read needs spare bytes behind
it, and so does a pixel that they write.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._jit.kernel.lanes import spread, vector, words

_PIXEL, _PIECE = 4, 32  # levels


def _load(builder: Any, pointer: Any, start: Any, count: int, bits: int = 8) -> Any:
    """Loads the values as int32. None of them is negative."""
    return builder.zext(builder.load(vector(builder, pointer, start, words(count, bits)), align=1), words(count))


def _levels(builder: Any, total: Any) -> Any:
    """Bytes, from sums out of 2**22."""
    level = builder.load(total)
    sums = level.type
    level = builder.ashr(level, sums(22))
    for beyond, limit in ("<", sums(0)), (">", sums(255)):
        level = builder.select(builder.icmp_signed(beyond, level, limit), limit, level)
    return builder.trunc(level, words(sums.count, 8))


def _add(builder: Any, total: Any, terms: Any, weights: Any, index: Any) -> None:
    weight = spread(builder, builder.load(builder.gep(weights, [index])), terms.type.count)
    builder.store(builder.add(builder.load(total), builder.mul(terms, weight)), total)


def _fill_row(builder: Any, out: Any, count: Any, piece_at: Callable[[Any], Any]) -> None:
    """Writes exactly `count` bytes. The last piece overlaps the one before it, and a short row goes through a copy."""
    size, spare = count.type(_PIECE), cgutils.alloca_once(builder, cgutils.int8_t, _PIECE)
    short = builder.icmp_signed("<", count, size)
    target, last = builder.select(short, spare, out), builder.select(short, count.type(0), builder.sub(count, size))
    with cgutils.for_range_slice(builder, count.type(0), count, size) as (start, _):
        first = builder.select(builder.icmp_signed("<", start, last), start, last)
        builder.store(piece_at(first), vector(builder, target, first, words(_PIECE, 8)), align=1)
    with builder.if_then(short):
        cgutils.raw_memcpy(builder, out, spare, count, 1)


@intrinsic
def weigh_pixels(_: Any, pixels: Any, weights: Any, count: Any, out: Any) -> Any:
    """Writes one pixel: the sum of `count` pixels, by their weights out of 2**22."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        total = cgutils.alloca_once_value(builder, words(_PIXEL)(2**21))
        with cgutils.for_range(builder, values[2]) as loop:
            pixel = _load(builder, values[0], builder.mul(loop.index, loop.index.type(3)), _PIXEL)
            _add(builder, total, pixel, values[1], loop.index)
        builder.store(_levels(builder, total), vector(builder, values[3], 0, words(_PIXEL, 8)), align=1)

    return types.void(pixels, weights, types.intp, out), generate


@intrinsic
def weigh_rows(_: Any, rows: Any, weights: Any, count: Any, length: Any, out: Any) -> Any:
    """Writes `length` levels: the sum of `count` rows, by their weights out of 2**22.

    `rows` is a ring: its start, the bytes from one row to the next, its number of rows, and the first to take.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        ring, line, kept, first = cgutils.unpack_tuple(builder, values[0])

        def piece_at(start: Any) -> Any:
            total = cgutils.alloca_once_value(builder, words(_PIECE)(2**21))
            with cgutils.for_range(builder, values[2]) as loop:
                row = builder.add(first, loop.index)
                row = builder.select(builder.icmp_signed("<", row, kept), row, builder.sub(row, kept))
                piece = _load(builder, ring, builder.add(builder.mul(row, line), start), _PIECE)
                _add(builder, total, piece, values[1], loop.index)
            return _levels(builder, total)

        _fill_row(builder, values[4], values[3], piece_at)

    return types.void(rows, weights, types.intp, types.intp, out), generate


@intrinsic
def blend_pixels(_: Any, left: Any, right: Any, share: Any, out: Any) -> Any:
    """Writes `(left * (2048 - share) + right * share) >> 4` for one pixel, as int16."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, (first, second) = words(_PIXEL), (_load(builder, pixel, 0, _PIXEL) for pixel in values[:2])
        step = builder.mul(builder.sub(second, first), spread(builder, values[2], _PIXEL))
        total = builder.ashr(builder.add(builder.shl(first, sums(11)), step), sums(4))
        shorts = words(_PIXEL, 16)
        builder.store(builder.trunc(total, shorts), vector(builder, values[3], 0, shorts), align=2)

    return types.void(left, right, types.int32, out), generate


@intrinsic
def blend_rows(_: Any, above: Any, below: Any, share: Any, length: Any, out: Any) -> Any:
    """Writes `length` levels: `((above * (2048 - share) >> 16) + (below * share >> 16) + 2) >> 2`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, shorts = words(_PIECE), words(_PIECE, 16)
        shares = builder.sub(values[2].type(2048), values[2]), values[2]

        def piece_at(start: Any) -> Any:
            total = shorts(2)
            for row, share in zip(values[:2], shares, strict=True):
                weight = builder.zext(spread(builder, share, _PIECE), sums)
                product = builder.mul(_load(builder, row, start, _PIECE, 16), weight)
                total = builder.add(total, builder.trunc(builder.lshr(product, sums(16)), shorts))
            return builder.trunc(builder.lshr(total, shorts(2)), words(_PIECE, 8))

        _fill_row(builder, values[4], values[3], piece_at)

    return types.void(above, below, types.int16, types.intp, out), generate
