"""The decision rule: one kernel, from raw tensors to a verdict's record, that allocates nothing.

    distance = 1 - cos(autoencoder(features), prototype of the predicted class)
    fused    = log(odds of a mistake + odds of a stranger), each log-odds being linear in the signals
    accepted = score <= threshold

It is handed the address of a PLAN, since numba charges for each array that it is passed.
"""

import math
from typing import Any

import numpy as np
from numba import carray, types

from .._format.contents import Floats
from .bind import bind
from .compile import part
from .lanes import pointer
from .linear import LINEAR, SOURCE, apply, floats_at, highest, read, record, top

FUSED, DISTANCE, ATTRIBUTES = range(3)
OK, INVALID_ATTRIBUTES, OTHER_CLASS, LOW_CONFIDENCE, BAD_INPUT, FAULT = range(6)
NO_CLASS = 0xFFFF
OUTPUT, LOGITS, FIRST_TAP = range(3)  # in the plan's sources
AUTOENCODER, READER, FIRST_OPINION = range(3)  # in its linear maps, where each opinion has three
PROJECTION, DIRECTIONS, TEMPLATES = range(3)
SOFTMAX_SIGNAL, DISTANCE_SIGNAL, FIRST_SIGNAL = range(3)  # the opinions' signals follow those two
SIGNALS = 5  # of each opinion: gap to the prediction, gap to its rival, length, strangeness, resemblance
FLOOR = 1e-4  # keeps a logarithm finite

PLAN = record(
    *("score", "classes", "groups", "values", "probabilities", "taps"),
    *("order", "offsets", "prototypes", "sources", "linears", "odds"),
    *("room", "features", "by_class", "points", "signals", "seen", "result", "reading"),
    floats=("threshold",),
)
# The attribute values as read, one float32 each, follow it.
RESULT = np.dtype(
    [
        ("reason", "u2"),
        ("consistent", "u2"),
        ("predicted", "u2"),
        ("other", "u2"),
        ("score", "f4"),
        ("distance", "f4"),
    ]
)
SIGNATURE = types.boolean(types.int64, types.int64)


@part
def _usable(squares: float) -> bool:
    """False for NaN, infinity and all zeros."""
    return 0 < squares < math.inf


@part
def _log_odds(logits: Floats, chosen: int) -> float:
    """log(p / (1 - p)) of the softmax, which never saturates."""
    own = logits[chosen]
    logits[chosen] = -np.inf
    rival, total = top(logits, 0, len(logits)), np.float32(0)
    for i in range(len(logits)):
        total += np.exp(np.float32(max(logits[i] - rival, np.float32(-30))))
    return float(own - rival - np.log(total))


@part
def _floored_log(gap: float) -> float:
    return float(np.log(np.float32(max(gap, 0) + FLOOR)))


@part
def _gaps(point: Floats, along: Floats, predicted: int) -> tuple[float, float]:
    """log(1 - cos) from `point` to the predicted class's centre, and to the nearest other."""
    squares, own = np.float32(FLOOR), along[predicted]
    for i in range(len(point)):
        squares += point[i] * point[i]
    along[predicted] = -np.inf
    rival, length = top(along, 0, len(along)), np.sqrt(squares)
    return _floored_log(1 - own / length), _floored_log(1 - rival / length)


@part
def _fuse(plan: Any, sources: Any, linears: Any, predicted: int, squares: float) -> float:
    """The fused score, or NaN. `plan.features` holds the first tap's, whose sum of squares is `squares`."""
    features, points = floats_at(plan.features, plan.room), floats_at(plan.points, plan.room)
    by_class, count = floats_at(plan.by_class, plan.classes), FIRST_SIGNAL + SIGNALS * plan.taps
    signals, filled = floats_at(plan.signals, count), 0
    for i in range(plan.taps):
        if i:
            squares = read(sources[FIRST_TAP + i], features)
            if not _usable(squares):
                return math.nan
        maps, own = linears[FIRST_OPINION + 3 * i :], signals[FIRST_SIGNAL + SIGNALS * i :]
        outputs, axes = points[filled:], maps[DIRECTIONS].inputs
        apply(maps[PROJECTION], features, 1 / math.sqrt(squares), outputs)
        apply(maps[DIRECTIONS], outputs, 1.0, by_class)
        own[0], own[1] = _gaps(outputs[:axes], by_class, predicted)
        apply(maps[TEMPLATES], outputs[axes + 1 :], 1.0, by_class)
        own[2], own[3], own[4] = np.log(np.float32(squares)) / 2, outputs[axes], by_class[predicted]
        filled += axes
    apply(linears[READER], points, 1.0, floats_at(plan.reading, plan.values))
    odds = floats_at(plan.odds, 2 * (1 + count))
    mistake, stranger = float(odds[0]), float(odds[1 + count])
    for i in range(count):
        mistake += odds[1 + i] * signals[i]
        stranger += odds[2 + count + i] * signals[i]
    return max(mistake, stranger) + math.log1p(math.exp(-abs(mistake - stranger)))


@part
def _distance(reading: Floats, prototype: Any) -> float:
    """`prototype` lists the values that are 1, so its length is the root of their number."""
    shared, squares = np.float32(0), np.float32(0)
    for g in range(len(prototype)):
        shared += reading[prototype[g]]
    for i in range(len(reading)):
        squares += reading[i] * reading[i]
    if squares == 0:
        return 1.0
    return 1 - float(shared) / math.sqrt(squares * len(prototype)) if squares < math.inf else math.nan


@part
def _class_with(seen: Any, prototypes: Any) -> int:
    for c in range(len(prototypes)):
        g = 0
        while g < len(seen) and prototypes[c, g] == seen[g]:
            g += 1
        if g == len(seen):
            return c
    return NO_CLASS


@part
def _decide(plan: Any, sources: Any) -> None:
    """The verdict is BAD_INPUT until every test has passed."""
    linears = carray(pointer(plan.linears), FIRST_OPINION + 3 * plan.taps, LINEAR)
    prototypes = carray(pointer(plan.prototypes), (plan.classes, plan.groups), np.uint16)
    features, signals = floats_at(plan.features, plan.room), floats_at(plan.signals, FIRST_SIGNAL)
    reading, result = floats_at(plan.reading, plan.values), carray(pointer(plan.result), 1, RESULT)[0]
    result.reason, result.consistent, result.predicted, result.other = BAD_INPUT, 0, NO_CLASS, NO_CLASS

    if not read(sources[OUTPUT], features) < math.inf:
        return
    chosen = highest(features, 0, plan.classes)
    if sources[LOGITS].raw != sources[OUTPUT].raw and not read(sources[LOGITS], features) < math.inf:
        return
    result.predicted = predicted = carray(pointer(plan.order), plan.classes, np.uint16)[chosen]
    if plan.score == FUSED:
        for c in range(plan.classes if plan.probabilities else 0):
            features[c] = math.log(max(features[c], 1e-30))
        signals[SOFTMAX_SIGNAL] = _log_odds(features[: plan.classes], chosen)

    squares = read(sources[FIRST_TAP], features)
    if not _usable(squares):
        return
    apply(linears[AUTOENCODER], features, 1.0, reading)
    result.distance = result.score = _distance(reading, prototypes[predicted])
    if plan.score == FUSED:
        signals[DISTANCE_SIGNAL] = _floored_log(result.distance)
        result.score = _fuse(plan, sources, linears, predicted, squares)
    if not (math.isfinite(result.score) and math.isfinite(result.distance)):
        return

    offsets = carray(pointer(plan.offsets), plan.groups + 1, np.int64)
    seen, mismatches = carray(pointer(plan.seen), plan.groups, np.int64), 0
    for g in range(plan.groups):
        seen[g] = highest(reading, offsets[g], offsets[g + 1])
        mismatches += seen[g] != prototypes[predicted, g]
    result.consistent = mismatches == 0
    if plan.score == ATTRIBUTES:
        result.score = mismatches

    if result.score <= plan.threshold:
        result.reason = OK
    elif result.consistent:
        result.reason = LOW_CONFIDENCE
    else:
        result.other = _class_with(seen, prototypes)
        result.reason = INVALID_ATTRIBUTES if result.other == NO_CLASS else OTHER_CLASS


def judge(address: int, arrays: int) -> bool:
    """Reads the plan's buffers if `arrays` is 0, or else the tuple with that id. False if it cannot read those."""
    plan = carray(pointer(address), 1, PLAN)[0]
    sources = carray(pointer(plan.sources), FIRST_TAP + plan.taps, SOURCE)
    if arrays == 0:
        for source in sources:
            source.raw = source.buffer
    elif bind(sources[LOGITS:], arrays):
        sources[OUTPUT].raw = sources[LOGITS].raw
    else:
        return False
    _decide(plan, sources)
    return True
