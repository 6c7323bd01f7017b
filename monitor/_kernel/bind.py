"""Points the kernel at the caller's own arrays, so that nothing is copied.

numba's dispatch takes longer to inspect an array than the kernel takes to judge it. So this reads the arrays'
headers itself, as every compiled NumPy extension does: their layout is part of NumPy's binary interface.
"""

from typing import Any

import numpy as np
from numba import carray

from .compile import part
from .lanes import pointer
from .linear import record

# PyArrayObject, from the last field that all objects share.
_TYPE_AT = object.__basicsize__ - 8
_HEADER = np.dtype(
    [
        *record("type", "data").descr,
        ("rank", "i4"),
        *record("shape", "strides", "base", "dtype").descr,
        ("flags", "i4"),
    ],
    align=True,
)
_PLAIN = 0x0001 | 0x0100  # C-contiguous and aligned
_LENGTH_AT, _ITEMS_AT = object.__basicsize__, tuple.__basicsize__  # of a tuple


@part
def _words(address: int, count: int) -> Any:
    return carray(pointer(address), count, np.int64)


@part
def _bind(source: Any, given: int) -> bool:
    """`given` is the id of any object. No more than its type is read unless that is exactly an array's."""
    header = carray(pointer(given + _TYPE_AT), 1, _HEADER)[0]
    if header.type != source.array_type:
        return False
    batched = header.rank - source.rank
    if header.dtype != source.dtype or header.flags & _PLAIN != _PLAIN or not 0 <= batched <= 1:
        return False
    shape, due = _words(header.shape, header.rank), _words(source.shape, source.rank)
    fitting = batched == 0 or shape[0] == 1
    for axis in range(source.rank):
        fitting &= shape[batched + axis] == due[axis]
    source.raw = header.data
    return bool(fitting)


@part
def bind(sources: Any, arrays: int) -> bool:
    """`arrays` is the id of a tuple. False unless it holds a plain array of the right kind for each source."""
    if _words(arrays + _LENGTH_AT, 1)[0] != len(sources):
        return False
    items, fitting = _words(arrays + _ITEMS_AT, len(sources)), True
    for slot in range(len(sources)):
        fitting &= _bind(sources[slot], items[slot])
    return fitting
