"""The decision rule: one kernel, from raw tensors to a verdict's record, that allocates nothing.

distance = 1 - cos(autoencoder(features), prototype of the predicted class)
score    = the distance, the number of attributes that differ, or the fused score of `fused.py`
accepted = score + offset of the predicted class <= threshold
"""

import math
from typing import Any

import numba
import numpy as np

from ..._format import codes
from ..._format.codes import (
    ATTRIBUTES,
    BAD_INPUT,
    FUSED,
    INVALID_ATTRIBUTES,
    LOW_CONFIDENCE,
    NO_CLASS,
    OK,
    OTHER_CLASS,
    UNKNOWN_SUBJECT,
)
from ..._jit.kernel.compile import part, step
from ..._jit.kernel.lanes import dot, short_loops
from ..._jit.kernel.linear import highest
from ..._jit.kernel.memory import ahead, at, call
from ..._jit.linear import LINEAR, SOURCE
from ..steps import ADAPTATION, AUTOENCODER, FIRST_TAP, LOGITS, OUTPUT, PLAN

RESULT = numba.from_dtype(codes.RESULT)


@part
def _distance(plan: Any, prototype: Any) -> Any:
    """`prototype` lists the values that are 1, so its length is the root of their number."""
    shared, squares = np.float32(0), dot(plan.reading, plan.reading, plan.values)
    for g in range(plan.groups):
        shared += plan.reading[prototype[g]]
    if squares == 0:
        return 1.0
    return 1 - shared / math.sqrt(squares * plan.groups) if squares < math.inf else math.nan


@part
def _see(plan: Any, prototype: Any) -> int:
    """Finds the value seen in each group, or -1 for "other". Returns how many are not the prototype's."""
    mismatches = 0
    for g in range(plan.groups):
        start = plan.starts[g]
        value = start + highest(ahead(plan.reading, start), plan.starts[g + 1] - start)
        plan.others[g] = plan.levels[value]
        plan.seen[g] = -1 if plan.others[g] > plan.reading[value] else value
        mismatches += plan.seen[g] != prototype[g]
    return mismatches


@part
def _class_seen(plan: Any) -> int:
    for c in range(plan.classes):
        g = 0
        while g < plan.groups and plan.prototypes[c * plan.groups + g] == plan.seen[g]:
            g += 1
        if g == plan.groups:
            return c
    return NO_CLASS


@part
def _decide(plan: Any) -> None:
    """The verdict is BAD_INPUT until every test has passed."""
    short_loops()
    output, logits = at(SOURCE, plan.sources, OUTPUT), at(SOURCE, plan.sources, LOGITS)
    tap, autoencoder = at(SOURCE, plan.sources, FIRST_TAP), at(LINEAR, plan.linears, AUTOENCODER)
    result = at(RESULT, plan.result, 0)
    result.reason, result.consistent, result.predicted, result.other = BAD_INPUT, 0, NO_CLASS, NO_CLASS

    if not call(output.read, (output, plan.by_class)) < math.inf:
        return
    chosen = highest(plan.by_class, plan.classes)
    if logits.raw != output.raw and not call(logits.read, (logits, plan.by_class)) < math.inf:
        return
    result.predicted = predicted = plan.order[chosen]
    prototype = ahead(plan.prototypes, predicted * plan.groups)

    squares = call(tap.read, (tap, plan.features))
    if not 0 < squares < math.inf:  # NaN, infinity, or all zeros
        return
    call(autoencoder.apply, (autoencoder, plan.features, 1.0, plan.reading))
    result.distance = result.score = _distance(plan, prototype)
    if plan.score == FUSED:
        result.score = call(plan.fuse, (plan, chosen, np.float64(result.distance), squares))
    result.score += plan.offsets[predicted]
    if not (math.isfinite(result.score) and math.isfinite(result.distance)):
        return

    mismatches = _see(plan, prototype)
    result.consistent = mismatches == 0
    if plan.score == ATTRIBUTES:
        result.score = mismatches

    if result.score <= plan.threshold:
        result.reason = OK
        return
    result.other = at(ADAPTATION, plan.adaptation, 0).subject if plan.adaptation else NO_CLASS
    if result.other != NO_CLASS:
        result.reason, result.consistent = UNKNOWN_SUBJECT, 0
    elif result.consistent:
        result.reason = LOW_CONFIDENCE
    else:
        result.other = _class_seen(plan)
        result.reason = INVALID_ATTRIBUTES if result.other == NO_CLASS else OTHER_CLASS


@step(PLAN)
def decide(plan: Any) -> float:
    short_loops()
    _decide(plan)
    return 0.0
