"""The few operations that numba lacks: 64 floats held in vector registers, and arrays made from addresses.

Left to itself, LLVM keeps a projection's running sums in memory. As one vector value they stay in 4 AVX-512,
8 AVX2 or 16 NEON registers, and every board adds them up in the same order.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 64
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _at(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [start])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(array_type.dtype), LANES).as_pointer())


@intrinsic
def no_lanes(_: Any) -> Any:
    """Zero in every lane."""
    return _lanes(), lambda *_: _FLOATS(None)


@intrinsic
def add_scaled(_: Any, lanes: Any, array: Any, start: Any, factor: Any) -> Any:
    """`lanes + factor * array[start : start + LANES]`, for an int8 or float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.load(_at(context, builder, array, values[1], values[2]), align=1)
        if array.dtype == types.int8:
            row = builder.sitofp(row, _FLOATS)
        first = builder.insert_element(_FLOATS(ir.Undefined), values[3], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.fadd(values[0], builder.fmul(row, spread, flags=["contract"]), flags=["contract"])

    return _lanes(lanes, array, types.intp, types.float32), generate


@intrinsic
def store(_: Any, lanes: Any, array: Any, start: Any) -> Any:
    """`array[start : start + LANES] = lanes`"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[0], _at(context, builder, array, values[1], values[2]), align=4)

    return types.void(lanes, array, types.intp), generate


@intrinsic
def nonzero_bits(_: Any, array: Any, start: Any) -> Any:
    """One bit for each of `array[start : start + LANES]`, set where it is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.load(_at(context, builder, array, *values), align=4)
        return builder.bitcast(builder.fcmp_unordered("!=", row, _FLOATS(None)), ir.IntType(LANES))

    return types.int64(array, types.intp), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """An address in the form that `numba.carray` takes."""
    return types.voidptr(types.int64), lambda context, builder, _, v: builder.inttoptr(v[0], cgutils.voidptr_t)
