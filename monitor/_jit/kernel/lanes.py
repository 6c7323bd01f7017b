"""The few operations that numba lacks: a row of floats held in vector registers.

Left to itself, LLVM keeps a projection's running sums in memory. As vector values, 64 of them stay in 4 AVX-512,
8 AVX2 or 16 NEON registers, and every board adds them up in the same order.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from ..linear import LANES

PIECE = 16
_FLOATS, _INDICES = ir.VectorType(ir.FloatType(), PIECE), ir.VectorType(cgutils.int32_t, PIECE)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        super().__init__(f"Lanes{count}")
        self.pieces = count // PIECE


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(_FLOATS, lanes.pieces))


def words(count: int, bits: int = 32) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def vector(builder: Any, pointer: Any, start: Any = 0, kind: Any = _FLOATS) -> Any:
    """The address of the vector that begins at `pointer[start]`."""
    first = builder.gep(pointer, [cgutils.intp_t(start) if isinstance(start, int) else start])
    return builder.bitcast(first, kind.as_pointer())


def spread(builder: Any, value: Any, count: int = PIECE) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, count)(None))


@intrinsic(prefer_literal=True)
def no_lanes(_: Any, count: Any) -> Any:
    """That many zeros: a constant multiple of 16."""
    lanes = _Lanes(count.literal_value)
    return lanes(count), lambda context, *_: context.get_constant_null(lanes)


@intrinsic
def add_scaled(_: Any, lanes: Any, row: Any, factor: Any) -> Any:
    """`lanes + factor * row[:]`, for a row of int8 or float32."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, factors = values[0], spread(builder, values[2])
        for piece in range(lanes.pieces):
            kind = words(PIECE, 8) if row.dtype == types.int8 else _FLOATS
            terms = builder.load(vector(builder, values[1], piece * PIECE, kind), align=1)
            terms = terms if kind is _FLOATS else builder.sitofp(terms, _FLOATS)
            product = builder.fmul(terms, factors, flags=["contract"])
            added = builder.fadd(builder.extract_value(total, piece), product, flags=["contract"])
            total = builder.insert_value(total, added, piece)
        return total

    return lanes(lanes, row, types.float32), generate


@intrinsic
def store(_: Any, lanes: Any, gain: Any, scale: Any, bias: Any, out: Any) -> Any:
    """out[:] = gain * scale[:] * lanes + bias[:]"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for piece in range(lanes.pieces):
            scales, biases, results = (vector(builder, pointer, piece * PIECE) for pointer in values[2:])
            factors = builder.fmul(spread(builder, values[1]), builder.load(scales, align=4))
            product = builder.fmul(factors, builder.extract_value(values[0], piece), flags=["contract"])
            builder.store(builder.fadd(product, builder.load(biases, align=4), flags=["contract"]), results, align=4)

    return types.void(lanes, types.float32, scale, bias, out), generate


@intrinsic
def equal_bits(_: Any, row: Any, value: Any) -> Any:
    """One bit for each of `row[:LANES]`, set where it equals `value`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = builder.load(vector(builder, values[0], 0, ir.VectorType(ir.FloatType(), LANES)), align=4)
        equal = builder.fcmp_ordered("==", numbers, spread(builder, values[1], LANES))
        return builder.bitcast(equal, ir.IntType(LANES))

    return types.int64(row, types.float32), generate


def _reduce(builder: Any, rows: Any, count: Any, neutral: float, join: Callable[[Any, Any], Any]) -> Any:
    """Joins the products of the rows' first `count` items, a piece at a time. It reads up to 15 items more."""
    total = cgutils.alloca_once_value(builder, _FLOATS(neutral))
    with cgutils.for_range_slice(builder, count.type(0), count, count.type(PIECE)) as (first, _):
        terms = reduce(builder.fmul, (builder.load(vector(builder, row, first), align=4) for row in rows))
        left = spread(builder, builder.trunc(builder.sub(count, first), cgutils.int32_t))
        terms = builder.select(builder.icmp_signed("<", _INDICES(list(range(PIECE))), left), terms, _FLOATS(neutral))
        builder.store(join(terms, builder.load(total)), total)
    row = builder.load(total)
    for step in (8, 4, 2, 1):
        row = join(builder.shuffle_vector(row, row, _INDICES([lane ^ step for lane in range(PIECE)])), row)
    return builder.extract_element(row, cgutils.int32_t(0))


def _higher(builder: Any, a: Any, b: Any, signed: bool = True) -> Any:
    if isinstance(a.type, ir.IntType):
        return builder.select((builder.icmp_signed if signed else builder.icmp_unsigned)(">", a, b), a, b)
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def dot(_: Any, a: Any, b: Any, count: Any) -> Any:
    """a[:count] @ b[:count]"""
    return types.float32(a, b, types.intp), lambda _, builder, __, v: _reduce(builder, v[:2], v[2], 0.0, builder.fadd)


@intrinsic
def top(_: Any, row: Any, count: Any) -> Any:
    """The highest of `row[:count]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _reduce(builder, values[:1], values[1], -math.inf, partial(_higher, builder))

    return types.float32(row, types.intp), generate


@intrinsic
def higher(context: Any, a: Any, b: Any) -> Any:
    """`b` if either is NaN. numba's own `max` is compiled anew for each pair of types."""
    kind = context.unify_types(types.unliteral(a), types.unliteral(b))
    return kind(kind, kind), lambda _, builder, __, v: _higher(builder, v[0], v[1], getattr(kind, "signed", True))


@intrinsic
def clamp(_: Any, value: Any, low: Any, high: Any) -> Any:
    """Keeps a float or a signed integer within limits, in its own type. NaN gives `low`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        raised = _higher(builder, *values[:2])
        less = builder.fcmp_ordered if isinstance(value, types.Float) else builder.icmp_signed
        return builder.select(less("<", raised, values[2]), raised, values[2])

    return value(value, value, value), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def short_loops(_: Any) -> Any:
    """Tells LLVM to neither unroll nor vectorise the calling function's loops, which is most of its work."""
    return types.void(), lambda _, builder, *__: builder.function.attributes.add("optsize")
