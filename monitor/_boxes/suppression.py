"""Non-maximum suppression (NMS): of the candidates for one object, the most confident one stays."""

from typing import Any

from numba import types

from .._jit.lanes import higher, short_loops
from .._jit.memory import ahead, start_of


def suppress(boxes: Any, groups: Any, most_overlap: float, kept: Any, keep: Any) -> None:
    """Marks in `keep` the boxes to keep, given as x, y, width, height from the most confident down.

    Groups do not compete. Only the first `len(kept)` that are kept suppress others, which bounds the time for a broken
    model.
    """
    short_loops()
    count = 0
    for index in range(boxes.shape[0]):
        a, alone = ahead(start_of(boxes), index * boxes.shape[1]), True
        for slot in range(count):
            if groups[kept[slot]] == groups[index]:
                b = ahead(start_of(boxes), kept[slot] * boxes.shape[1])
                wide = higher(-higher(-a[0] - a[2], -b[0] - b[2]) - higher(a[0], b[0]), 0.0)
                tall = higher(-higher(-a[1] - a[3], -b[1] - b[3]) - higher(a[1], b[1]), 0.0)
                if wide * tall > most_overlap * (a[2] * a[3] + b[2] * b[3] - wide * tall):
                    alone = False
                    break
        keep[index] = alone
        if alone and count < kept.shape[0]:
            kept[count] = index
            count += 1


SIGNATURE = types.void(types.float32[:, ::1], types.float64[::1], types.float64, types.int64[::1], types.boolean[::1])
