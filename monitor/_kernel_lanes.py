"""The few operations that numba lacks: a row of floats held in vector registers, and arrays made from addresses.

Left to itself, LLVM keeps a projection's running sums in memory. As vector values, 64 of them stay in 4 AVX-512,
8 AVX2 or 16 NEON registers, and every board adds them up in the same order.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 64  # the most that one operation reads or writes
_PIECE = 16
_FLOATS = ir.VectorType(ir.FloatType(), _PIECE)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        super().__init__(f"Lanes{count}")
        self.pieces = count // _PIECE


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(_FLOATS, lanes.pieces))


def _vectors(context: Any, builder: Any, array_type: Any, array: Any, start: Any, count: int = _PIECE) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [start])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(array_type.dtype), count).as_pointer())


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
        first = builder.insert_element(_FLOATS(ir.Undefined), values[3], cgutils.int32_t(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, _PIECE)(None))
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
def nonzero_bits(_: Any, array: Any, start: Any) -> Any:
    """One bit for each of `array[start : start + LANES]`, set where it is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.load(_vectors(context, builder, array, values[0], values[1], LANES), align=4)
        return builder.bitcast(builder.fcmp_unordered("!=", row, row.type(None)), ir.IntType(LANES))

    return types.int64(array, types.intp), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """An address in the form that `numba.carray` takes."""
    return types.voidptr(types.int64), lambda context, builder, _, v: builder.inttoptr(v[0], cgutils.voidptr_t)
