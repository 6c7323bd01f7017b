"""Points the kernel at the caller's own arrays, so that nothing is copied.

numba's dispatch takes longer to inspect an array than the kernel takes to judge it. So this reads the arrays'
headers itself, as every compiled NumPy extension does: their layout is part of NumPy's binary interface.
"""

import ctypes
from typing import Any

import numpy as np
from numba import types

from .compile import part
from .memory import at, record

# PyArrayObject, from the last field that all objects share.
_TYPE_AT = object.__basicsize__ - 8
_POINTERS = dict.fromkeys(("shape", "strides", "base", "dtype"), types.int64)
_HEADER_TYPE = record("type", "data", rank=types.int32, **_POINTERS, flags=types.int32)
_HEADER = _HEADER_TYPE.dtype
_PLAIN = 0x0001 | 0x0100  # C-contiguous and aligned
_LENGTH_AT, _ITEMS_AT = object.__basicsize__, tuple.__basicsize__  # of a tuple


@part
def _bind(source: Any, given: int) -> bool:
    """`given` is the id of any object. No more than its type is read unless that is exactly an array's."""
    header = at(_HEADER_TYPE, given + _TYPE_AT, 0)
    if header.type != source.array_type:
        return False
    batched = header.rank - source.rank
    if header.dtype != source.dtype or header.flags & _PLAIN != _PLAIN or not 0 <= batched <= 1:
        return False
    shape, due = at(types.int64, header.shape, batched), at(types.int64, source.shape, 0)
    fitting = batched == 0 or shape[-1] == 1
    for axis in range(source.rank):
        fitting &= shape[axis] == due[axis]
    source.raw = header.data
    return fitting  # type: ignore[no-any-return]


@part
def bind(kind: Any, sources: int, count: int, arrays: int) -> bool:
    """`arrays` is the id of a tuple. False unless it holds a plain array that suits each struct at `sources`."""
    if at(types.int64, arrays + _LENGTH_AT, 0)[0] != count:
        return False
    items, fitting = at(types.int64, arrays + _ITEMS_AT, 0), True
    for slot in range(count):
        fitting &= _bind(at(kind, sources, slot), items[slot])
    return fitting


def headers_are_as_expected() -> bool:
    """Whether this Python and NumPy lay out a tuple and an array as `bind` reads them. Follows no unchecked address."""

    def words(address: int, count: int) -> list[int]:
        return list((ctypes.c_int64 * count).from_address(address))

    plain = np.zeros((2, 3), np.float32)
    unaligned = np.zeros(25, np.uint8)[1:].view(np.float32)
    arrays = plain, plain[:, ::2], unaligned
    if np.ndarray.__basicsize__ < _TYPE_AT + _HEADER.itemsize:
        return False
    for array in arrays:
        [header] = np.frombuffer(ctypes.string_at(id(array) + _TYPE_AT, _HEADER.itemsize), _HEADER)
        found = header["type"], header["data"], header["rank"], header["dtype"], header["flags"] & _PLAIN == _PLAIN
        if found != (id(np.ndarray), array.ctypes.data, array.ndim, id(array.dtype), array is plain):
            return False
        if words(int(header["shape"]), array.ndim) != list(array.shape):
            return False
    items = words(id(arrays) + _ITEMS_AT, len(arrays))
    return words(id(arrays) + _LENGTH_AT, 1) == [len(arrays)] and items == list(map(id, arrays))
