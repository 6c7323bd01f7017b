"""The step of the rule that `adapt` adds.

    matches = matcher(all the heads' outputs)
    score   = exported score + P(in the field) * (log-odds of an error - exported score)

Both log-odds are linear in the signals. So a crop that is like those at home keeps the exported score.
"""

import math
from typing import Any

import numpy as np

from ..._format.codes import NO_CLASS
from ..._jit.kernel.compile import part, step
from ..._jit.kernel.lanes import dot, higher, short_loops, top
from ..._jit.kernel.linear import highest
from ..._jit.kernel.memory import ahead
from ..contents import EXPORTED_SCORE, FIELD_MATCH, FLOOR, MARKED_SCORE, OTHER_MATCHES, OWN_MATCH, UNKNOWN_MATCH
from ..steps import ADAPTATION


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


@step(ADAPTATION, "float64", "int64")
def adapt(adaptation: Any, exported: float, predicted: int) -> float:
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
