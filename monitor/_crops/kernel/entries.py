"""How Python reaches the rule: once for all the crops of a batch, or with a node's own arrays."""

from typing import Any

from ..._jit.kernel.lanes import short_loops
from ..._jit.kernel.memory import at, call
from ..._jit.kernel.python import OBJECT, bind, entry, new_bytes, new_list, set_item
from ..._jit.linear import SOURCE
from ..steps import FIRST_TAP, LOGITS, OUTPUT, PLAN

_SOURCE_BYTES = SOURCE.dtype.itemsize


@entry(OBJECT, "int64", "int64")
def judge_rows(address: int, count: int) -> Any:
    """Gives a list with the record of each of the first rows in the plan's buffers."""
    short_loops()
    plan = at(PLAN, address, 0)
    count = min(count, plan.rows)
    records = new_list(count)
    for row in range(count if records else 0):
        for index in range(FIRST_TAP + plan.taps):
            source = at(SOURCE, plan.sources, index)
            source.raw = source.buffer + row * source.stride
        call(plan.decide, (plan,))
        record = new_bytes(plan.result, plan.result_bytes)
        if not record:  # so Python raises MemoryError
            return 0
        set_item(records, row, record)
    return records


@entry(OBJECT, "int64", OBJECT)
def judge_arrays(address: int, arrays: int) -> Any:
    """Gives the record for a tuple of the logits and the taps. It is empty if they cannot be read where they lie."""
    short_loops()
    plan = at(PLAN, address, 0)
    if not bind(SOURCE, plan.sources + LOGITS * _SOURCE_BYTES, 1 + plan.taps, arrays):
        return new_bytes(0, 0)
    at(SOURCE, plan.sources, OUTPUT).raw = at(SOURCE, plan.sources, LOGITS).raw
    call(plan.decide, (plan,))
    return new_bytes(plan.result, plan.result_bytes)
