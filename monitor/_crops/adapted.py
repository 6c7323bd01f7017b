"""The step of the rule that `adapt` adds.

    matches = matcher(all the heads' outputs)
    score   = exported score + P(in the field) * (log-odds of an error - exported score)

Both log-odds are linear in the signals. So a crop that is like those at home keeps the exported score.
"""

import math
from typing import Any

import numpy as np
from numba import types

from .._format.codes import NO_CLASS
from .._jit.compile import part, step
from .._jit.lanes import dot, higher, short_loops, top
from .._jit.linear import highest
from .._jit.memory import FLOATS, INTEGERS, ahead, record
from .contents import EXPORTED_SCORE, FIELD_MATCH, FLOOR, MARKED_SCORE, OTHER_MATCHES, OWN_MATCH, UNKNOWN_MATCH

ADAPTATION = record(
    *("score", "classes", "subjects", "used", "marked"),
    "subject",  # the result: the number of the named subject that matches best of all, and well enough, or NO_CLASS
    **dict.fromkeys(("ids", "marked_rows"), INTEGERS),
    **dict.fromkeys(("signals", "coefficients", "marked_reaches", "marked_matches"), FLOATS),
    matches=FLOATS,  # with each class, each named subject, unnamed subjects, and the field
    gaps=FLOATS,
    least_match=types.float32,
)


@part
def _is_marked(adaptation: Any, count: int, predicted: int) -> bool:
    matches, gaps = adaptation.matches, adaptation.gaps
    for crop in range(adaptation.marked):
        if adaptation.marked_rows[crop] == predicted:
            marked = ahead(adaptation.marked_matches, crop * count)
            for i in range(count):
                gaps[i] = matches[i] - marked[i]
            if dot(gaps, gaps, count) <= adaptation.marked_reaches[crop]:
                return True
    return False


def _score(adaptation: Any, exported: float, predicted: int) -> float:
    """Gives the adapted score from `adaptation.matches`, or NaN if a signal is not finite."""
    short_loops()
    matches, signals, classes = adaptation.matches, adaptation.signals, adaptation.classes
    last = classes + adaptation.subjects + 1
    best = highest(matches, last)
    named = classes <= best < last - 1 and matches[best] >= adaptation.least_match
    adaptation.subject = best - classes if named else NO_CLASS

    own, matches[predicted] = matches[predicted], 0
    signals[OTHER_MATCHES] = np.log(np.float32(FLOOR) + dot(matches, matches, last))
    matches[predicted] = signals[OWN_MATCH] = own
    signals[EXPORTED_SCORE], signals[FIELD_MATCH] = exported, matches[last]
    signals[UNKNOWN_MATCH] = top(ahead(matches, classes), last - classes)

    used, ids, coefficients = adaptation.used, adaptation.ids, adaptation.coefficients
    error, in_field = coefficients[0], coefficients[1 + used]
    for i in range(used):
        error += coefficients[1 + i] * signals[ids[i]]
        in_field += coefficients[2 + used + i] * signals[ids[i]]
    if not (math.isfinite(exported) and math.isfinite(error) and math.isfinite(in_field)):
        return math.nan
    score = exported + (error - exported) / (1 + np.exp(-higher(in_field, np.float32(-30))))
    return higher(MARKED_SCORE, score) if _is_marked(adaptation, last + 1, predicted) else score  # type: ignore[no-any-return]


def adapted_scorer() -> int:
    return step(_score, types.float64(ADAPTATION, types.float64, types.int64))
