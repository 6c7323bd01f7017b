"""Non-maximum suppression."""

from typing import Any

from ..._jit.kernel.lanes import higher, short_loops
from ..._jit.kernel.memory import ahead
from ..._jit.kernel.python import entry
from ..._jit.steps import BYTES, FLOATS, INTEGERS
from ..contents import MAX_BOXES


@entry("int64", FLOATS, "int64", "int64", "float64*", "float64", INTEGERS, BYTES)
def suppress(boxes: Any, rows: int, columns: int, groups: Any, most_overlap: float, kept: Any, keep: Any) -> int:
    """Marks in `keep` the boxes to keep, given as x, y, width, height from the most confident down.

    Groups do not compete. Only the first MAX_BOXES that are kept suppress others, which bounds the time for a broken
    model. `kept` is room for their indices, and it gives their number.
    """
    short_loops()
    count = 0
    for index in range(rows):
        a, alone = ahead(boxes, index * columns), True
        for slot in range(count):
            if groups[kept[slot]] == groups[index]:
                b = ahead(boxes, kept[slot] * columns)
                wide = higher(min(a[0] + a[2], b[0] + b[2]) - higher(a[0], b[0]), 0.0)
                tall = higher(min(a[1] + a[3], b[1] + b[3]) - higher(a[1], b[1]), 0.0)
                if wide * tall > most_overlap * (a[2] * a[3] + b[2] * b[3] - wide * tall):
                    alone = False
                    break
        keep[index] = alone
        if alone and count < MAX_BOXES:
            kept[count] = index
            count += 1
    return count
