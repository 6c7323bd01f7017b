"""Points a plan at the caller's own arrays. numba's dispatch checks their types, so nothing is copied."""

from collections.abc import Sequence
from typing import Any

from numba import carray, from_dtype, literal_unroll, types
from numpy.typing import NDArray

from ._kernel_lanes import pointer
from ._kernel_linear import SOURCE
from ._kernel_rule import LOGITS, OUTPUT


def signature_for(arrays: Sequence[NDArray[Any]]) -> Any:
    kinds = [types.Array(from_dtype(array.dtype), array.ndim, "C", readonly=True) for array in arrays]
    return types.boolean(types.int64, types.BaseTuple.from_types(kinds))


def bind(address: int, arrays: tuple[NDArray[Any], ...]) -> bool:
    """`arrays` are the logits and the taps. False if one has another shape."""
    sources = carray(pointer(address), LOGITS + len(arrays), SOURCE)
    slot, fitting = LOGITS, True
    for array in literal_unroll(arrays):
        fitting &= array.size == sources[slot].count and array.shape[-1] == sources[slot].last_side
        sources[slot].raw = array.ctypes.data
        slot += 1  # noqa: SIM113  # numba cannot enumerate a mixed tuple
    sources[OUTPUT].raw = sources[LOGITS].raw
    return fitting
