"""The few operations that numba lacks: a row of floats held in vector registers, and arrays made from addresses.

Left to itself, LLVM keeps a projection's running sums in memory. As vector values, 64 of them stay in 4 AVX-512,
8 AVX2 or 16 NEON registers, and every board adds them up in the same order.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 64  # the most that one operation reads or writes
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


def _vectors(context: Any, builder: Any, array_type: Any, array: Any, start: Any, count: int = PIECE) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [start])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(array_type.dtype), count).as_pointer())


def _spread(builder: Any, value: Any, count: int = PIECE) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, count)(None))


@intrinsic(prefer_literal=True)
def no_lanes(_: Any, count: Any) -> Any:
    """That many zeros: a constant multiple of 16."""
    lanes = _Lanes(count.literal_value)
    return lanes(count), lambda context, *_: context.get_constant_null(lanes)


@intrinsic
def add_scaled(_: Any, lanes: Any, array: Any, start: Any, factor: Any) -> Any:
    """`lanes + factor * array[start:]`, for an int8 or float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, rows = values[0], _vectors(context, builder, array, values[1], values[2])
        spread = _spread(builder, values[3])
        for piece in range(lanes.pieces):
            row = builder.load(builder.gep(rows, [cgutils.int32_t(piece)]), align=1)
            row = builder.sitofp(row, _FLOATS) if array.dtype == types.int8 else row
            product = builder.fmul(row, spread, flags=["contract"])
            added = builder.fadd(builder.extract_value(total, piece), product, flags=["contract"])
            total = builder.insert_value(total, added, piece)
        return total

    return lanes(lanes, array, types.intp, types.float32), generate


@intrinsic
def store(_: Any, lanes: Any, array: Any, start: Any) -> Any:
    """Writes the lanes to `array[start:]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows = _vectors(context, builder, array, values[1], values[2])
        for piece in range(lanes.pieces):
            builder.store(builder.extract_value(values[0], piece), builder.gep(rows, [cgutils.int32_t(piece)]), align=4)

    return types.void(lanes, array, types.intp), generate


@intrinsic
def equal_bits(_: Any, array: Any, start: Any, value: Any) -> Any:
    """One bit for each of `array[start : start + LANES]`, set where it equals `value`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.load(_vectors(context, builder, array, values[0], values[1], LANES), align=4)
        return builder.bitcast(builder.fcmp_ordered("==", row, _spread(builder, values[2], LANES)), ir.IntType(LANES))

    return types.int64(array, types.intp, types.float32), generate


@intrinsic
def top_of_piece(_: Any, array: Any, start: Any, count: Any) -> Any:
    """The highest of `array[start : start + min(count, PIECE)]`, without a branch."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.load(_vectors(context, builder, array, values[0], values[1]), align=4)
        limit = _spread(builder, builder.trunc(values[2], cgutils.int32_t))
        inside = builder.icmp_signed("<", _INDICES(list(range(PIECE))), limit)
        row = builder.select(inside, row, _FLOATS(-math.inf))
        for step in (8, 4, 2, 1):
            other = builder.shuffle_vector(row, row, _INDICES([lane ^ step for lane in range(PIECE)]))
            row = builder.select(builder.fcmp_ordered(">", other, row), other, row)
        return builder.extract_element(row, cgutils.int32_t(0))

    return types.float32(array, types.intp, types.intp), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """An address in the form that `numba.carray` takes."""
    return types.voidptr(types.int64), lambda context, builder, _, v: builder.inttoptr(v[0], cgutils.voidptr_t)
