"""C structs and pointers for kernels. Nothing here tests a bound: whoever lays out the memory vouches for it."""

from functools import cache
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model, typeof_impl

from ..steps import Struct

allocate = types.ExternalFunction("malloc", types.int64(types.int64))
release = types.ExternalFunction("free", types.void(types.int64))


class _Record(types.Record):  # type: ignore[misc]
    """A struct that may hold pointers, for which numba's own record has no NumPy type."""

    def __init__(self, struct: Struct) -> None:
        self._struct, layout = struct, cast(Any, struct.dtype.fields)
        fields = [(name, {"type": numba_type(kind), "offset": layout[name][1]}) for name, kind in struct.kinds.items()]
        super().__init__(fields, struct.dtype.itemsize, True)

    @property
    def dtype(self) -> Any:
        return self._struct.dtype


register_model(_Record)(models.RecordModel)


@cache
def numba_type(kind: Any) -> Any:
    """Gives numba's type for a `Struct`, or for a name such as `float32*`. One of numba's own stays as it is."""
    if isinstance(kind, Struct):
        return _Record(kind)
    if isinstance(kind, str):
        return types.CPointer(numba_type(kind[:-1])) if kind.endswith("*") else getattr(types, kind)
    return kind


@typeof_impl.register(Struct)
def _type_of(struct: Struct, _: Any) -> Any:
    """Lets a kernel name a struct where it would name a type."""
    return types.TypeRef(numba_type(struct))


def _reference(kind: Any) -> Any:
    """numba holds a struct by its address, and a number by its value."""
    return kind.instance_type if isinstance(kind.instance_type, types.Record) else types.CPointer(kind.instance_type)


@intrinsic
def at(_: Any, kind: Any, address: Any, index: Any) -> Any:
    """Gives the struct with that index in an array of `kind` at `address`, or a pointer to such a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(builder.inttoptr(values[1], context.get_value_type(signature.return_type)), [values[2]])

    return _reference(kind)(kind, types.int64, types.intp), generate


@intrinsic
def ahead(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer to `pointer[count]`."""
    return pointer(pointer, types.intp), lambda context, builder, _, values: builder.gep(values[0], [values[1]])


@intrinsic(prefer_literal=True)
def on_stack(_: Any, kind: Any, count: Any) -> Any:
    """Like `at`, for a constant `count` of items that last until the step returns."""
    size = count.literal_value * kind.instance_type.bitwidth

    def generate(context: Any, builder: Any, signature: Any, _: Any) -> Any:
        words = cgutils.alloca_once(builder, cgutils.intp_t, size // 64)
        return builder.bitcast(words, context.get_value_type(signature.return_type))

    return _reference(kind)(kind, count), generate


@intrinsic
def address_of(_: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda context, builder, _, values: builder.ptrtoint(values[0], cgutils.intp_t)


@intrinsic
def copy(_: Any, source: Any, count: Any, target: Any) -> Any:
    """target[:count] = source[:count]"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cgutils.raw_memcpy(builder, values[2], values[0], values[1], source.dtype.bitwidth // 8)

    return types.void(source, types.intp, source), generate


@intrinsic
def fill(_: Any, target: Any, count: Any, byte: Any) -> Any:
    """Sets each byte of target[:count]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        size = builder.mul(values[1], cgutils.intp_t(target.dtype.bitwidth // 8))
        cgutils.memset(builder, values[0], size, values[2])

    return types.void(target, types.intp, types.uint8), generate


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Calls the step at `address` with a tuple of arguments, whose types are exactly its own. It returns a float64."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        given = cgutils.unpack_tuple(builder, values[1])
        form = ir.FunctionType(ir.DoubleType(), [value.type for value in given])
        return builder.call(builder.inttoptr(values[0], form.as_pointer()), given)

    return types.float64(types.int64, arguments), generate
