"""C structs and pointers for kernels. Nothing here tests a bound: whoever lays out the memory vouches for it."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

FLOATS, BYTES, SHORTS = (types.CPointer(kind) for kind in (types.float32, types.uint8, types.uint16))
INTEGERS = types.CPointer(types.int64)
_WORD = 8  # bytes of each field

allocate = types.ExternalFunction("malloc", types.int64(types.int64))
release = types.ExternalFunction("free", types.void(types.int64))


class _Struct(types.Record):  # type: ignore[misc]
    @property
    def dtype(self) -> np.dtype[Any]:
        """The struct as NumPy sees it, with addresses for its pointers."""
        formats = ["i8" if isinstance(kind, types.CPointer) else kind.name for _, kind in self.members]
        names = [name for name, _ in self.members]
        return np.dtype(
            {"names": names, "formats": formats, "offsets": range(0, self.size, _WORD), "itemsize": self.size}
        )


register_model(_Struct)(models.RecordModel)


def record(*integers: str, **others: Any) -> Any:
    """A struct's type. Its integers are sizes, codes and addresses, and the other fields are given with their types."""
    kinds = dict.fromkeys(integers, types.int64) | others
    fields = [(name, {"type": kind, "offset": _WORD * index}) for index, (name, kind) in enumerate(kinds.items())]
    return _Struct(fields, _WORD * len(fields), True)


def records(kind: Any, *rows: dict[str, Any]) -> NDArray[Any]:
    """An array of structs. A field that a row leaves out is 0."""
    array = np.zeros(len(rows), kind.dtype)
    for item, row in zip(array, rows, strict=True):
        for name, value in row.items():
            item[name] = value
    return array


@intrinsic
def at(_: Any, kind: Any, address: Any, index: Any) -> Any:
    """Gives the struct with that index in an array of `kind` at `address`, or a pointer to such a number."""
    item = kind.instance_type
    result = item if isinstance(item, types.Record) else types.CPointer(item)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(builder.inttoptr(values[1], context.get_value_type(result)), [values[2]])

    return result(kind, types.int64, types.intp), generate


@intrinsic
def ahead(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer to `pointer[count]`."""
    return pointer(pointer, types.intp), lambda context, builder, _, values: builder.gep(values[0], [values[1]])


@intrinsic
def start_of(_: Any, array: Any) -> Any:
    """The pointer to an array's first number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate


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
    kinds = [types.unliteral(kind) for kind in arguments]

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], context.call_conv.get_function_type(types.float64, kinds).as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        return context.call_conv.call_function(builder, function, types.float64, kinds, given)[1]

    return types.float64(types.int64, arguments), generate
