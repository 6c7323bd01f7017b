"""The decision rule for a box. docs/format.md has the formulas beside the fields of the file.

The kernel trusts every size and address in `maps`: `BoxJudge` checks the arrays first.
"""

import math
from typing import Any

import numba
import numpy as np
from numba import types

from ..._format.codes import (
    BACKGROUND,
    BAD_INPUT,
    IMPLAUSIBLE_SIZE,
    LOW_CONFIDENCE,
    NO_CLASS,
    OK,
    OTHER_CLASS,
    OVERLOOKED,
    UNMONITORED,
)
from ..._jit.kernel.compile import part
from ..._jit.kernel.lanes import clamp, dot, higher, short_loops
from ..._jit.kernel.memory import address_of, ahead, allocate, at, call, copy, fill, release
from ..._jit.kernel.python import OBJECT, bind, entry, length_of
from ..._jit.linear import LANES, LINEAR
from ..._jit.steps import BYTES, FLOATS, INTEGERS
from ..contents import (
    APPEARANCE,
    BOX_RESULT,
    CONFIDENCE,
    CONFIDENCES,
    CONTEXT,
    FIRST_SIZE_TERM,
    LEAST_TRUST,
    MAX_BOXES,
    MAX_CANDIDATES,
    MAX_UNITS,
    SIZE,
    TERMS,
)
from ..steps import (
    BAD_MAPS,
    FINE,
    MAP,
    NETWORK,
    NO_CONFIDENCE,
    NO_MEMORY,
    NO_SUCH_CLASS,
    NOT_FINITE,
    OUTSIDE,
    PROBABILITY,
    RULE,
    TOO_MANY,
)
from .probability import PLACED, is_apart

_RESULT = numba.from_dtype(BOX_RESULT)
_MAP_WORDS, _PLACED_BYTES = MAP.dtype.itemsize // 8, PLACED.dtype.itemsize
_LOOK_AT, _HALF = BOX_RESULT.itemsize - MAX_UNITS, MAX_UNITS // 2  # a look ends the record
_LEAST_CONFIDENCE = 1e-3
_LEAST_SIDE = 1e-3  # of the input's


@part
def _terms(corners: Any, confidence: float, out: Any) -> None:
    """What the coefficients of a label are multiplied by."""
    left, top, right, bottom = corners
    sure = clamp(np.float64(confidence), _LEAST_CONFIDENCE, 1 - _LEAST_CONFIDENCE)
    w, h = math.log(higher(right - left, _LEAST_SIDE)), math.log(higher(bottom - top, _LEAST_SIDE))
    x, y, size = abs((left + right) / 2 - 0.5), bottom, ahead(out, FIRST_SIZE_TERM)
    out[0], out[1], out[2] = 1.0, 1.0, math.log(sure / (1 - sure))
    size[0], size[1], size[2], size[3], size[4] = 1.0, w, h, x, y
    size[5], size[6], size[7], size[8], size[9], size[10] = w * w, h * h, y * y, w * h, w * y, h * y


@part
def _head(rule: Any, index: int, units: Any) -> Any:
    weights = ahead(rule.heads, index * (rule.units + 1))
    return dot(weights, units, rule.units) + weights[rule.units]


@part
def _corners(box: Any, view: Any) -> tuple[float, float, float, float]:
    """The part of the box that lies in the input, in shares of its width and height."""
    x, y = np.float64(box[0]), np.float64(box[1])
    left, top, right, bottom = x / view[0], y / view[1], (x + box[2]) / view[0], (y + box[3]) / view[1]
    return clamp(left, 0, 1), clamp(top, 0, 1), clamp(right, 0, 1), clamp(bottom, 0, 1)


@part
def _in_frame(start: Any, length: Any, low: Any, high: Any, size: Any) -> tuple[Any, Any]:
    """A span of the input in the frame's pixels, clipped to the frame. It stays as it is if `size` is 0."""
    if size == 0 or not math.isfinite(start + length):
        return start, length
    gain, zero = size / (high - low), np.float32(0)
    near, far = clamp((start - low) * gain, zero, size), clamp((start + length - low) * gain, zero, size)
    return near, far - near


@part
def _problem(box: Any, view: Any, known: bool) -> int:
    x, y, width, height, confidence = box[0], box[1], box[2], box[3], box[4]
    inside = x < view[4] and y < view[5] and x + width > view[2] and y + height > view[3]
    if not math.isfinite(np.float64(x) + y + width + height + confidence):
        return NOT_FINITE
    if not known:
        return NO_SUCH_CLASS
    if not 0 <= confidence <= 1.01:  # a quantised 1 may be a step higher
        return NO_CONFIDENCE
    return FINE if inside and width > 0 and height > 0 else OUTSIDE


@part
def _decide(result: Any, label: int, background: int, odds: Any, limit: Any, threshold: Any) -> None:
    """The score is how far the log-odds of a phantom lie past the limit of the box's own label."""
    result.score = np.float32(odds) - limit
    result.consistent = result.other == label
    if result.score <= threshold:
        result.reason = OK
    elif result.evidence == SIZE:
        result.reason = IMPLAUSIBLE_SIZE
    elif result.evidence == CONFIDENCE or result.consistent:
        result.reason = LOW_CONFIDENCE
    else:
        result.reason = BACKGROUND if result.other == background else OTHER_CLASS


@part
def _direction(values: Any, count: int, out: Any) -> None:
    short_loops()
    largest = np.float32(0)
    for index in range(count):
        largest = higher(largest, abs(values[index]))
    if largest > 0 and math.isfinite(largest):
        for index in range(count):
            out[index] = np.int8(values[index] / largest * 127)


@part
def _look(rule: Any, features: Any, units: Any, result: Any) -> None:
    """Fills `units` with the hidden layer's, before its ReLU. The result's look gets some of those, and a sketch.

    The units know only what the fit needed. The sketch folds all features, so it also shows what the fit has missed.
    """
    short_loops()
    look = at(types.int8, address_of(result), _LOOK_AT)
    fill(units, _HALF, 0)
    for start in range(0, rule.features, _HALF):
        sign = np.float32(-1 if start // _HALF % 2 else 1)
        for index in range(min(_HALF, rule.features - start)):
            units[index] += sign * features[start + index]
    _direction(units, _HALF, look)
    hidden = at(LINEAR, rule.hidden, 0)
    call(hidden.apply, (hidden, features, 1.0, units))
    _direction(units, min(rule.units, _HALF), ahead(look, _HALF))


@part
def _weigh(rule: Any, label: int, units: Any, terms: Any, trust: Any, result: Any) -> None:
    """`units` are the hidden layer's, before its ReLU."""
    short_loops()
    for unit in range(rule.units):
        units[unit] = higher(np.float32(0), units[unit])
    odds = ahead(rule.odds, label * TERMS)
    confidence = dot(ahead(odds, 1), ahead(terms, 1), FIRST_SIZE_TERM - 1)
    appearance = trust * _head(rule, label, units)
    size = trust * dot(ahead(odds, FIRST_SIZE_TERM), ahead(terms, FIRST_SIZE_TERM), TERMS - FIRST_SIZE_TERM)
    total = odds[0] + confidence + appearance + size
    if not math.isfinite(total):
        return
    closest = -np.inf
    for other in range(rule.labels + 1):
        likeness = _head(rule, rule.labels + other, units)
        if other == 0 or likeness > closest:
            closest, result.other = likeness, other
    result.evidence = (
        CONFIDENCE if confidence >= higher(appearance, size) else APPEARANCE if appearance >= size else SIZE
    )
    result.problem, result.log_odds = FINE, total
    _decide(result, label, rule.labels, total, rule.limits[label], rule.threshold)


@part
def _row_of(rule: Any, class_id: Any) -> int:
    short_loops()
    for row in range(rule.classes):
        if rule.ids[row] == class_id:
            return row
    return NO_CLASS


@part
def _count(rule: Any, counts: Any, confidence: Any) -> None:
    for index in range(len(CONFIDENCES)):
        counts[index] += confidence >= rule.confidences[index]


@part
def _place(rule: Any, view: Any, rows: Any, room: Any, placed: int) -> tuple[int, int]:
    """Starts each result, and lists what can be judged at `placed`. Gives how many are boxes, and how many in all."""
    short_loops()
    (boxes, given, candidates, weak), (results, slots), reported, count = rows, room, 0, 0
    for index in range(given + weak):
        is_candidate, slot = index >= given, min(index, given) + count - reported
        if slot == slots:
            break
        row = index - given if is_candidate else index
        box, result = ahead(candidates if is_candidate else boxes, 6 * row), at(_RESULT, results, slot)
        result.reason, result.predicted, result.other = BAD_INPUT, _row_of(rule, box[5]), NO_CLASS
        result.x, result.width = _in_frame(box[0], box[2], view[2], view[4], view[6])
        result.y, result.height = _in_frame(box[1], box[3], view[3], view[5], view[7])
        result.confidence = result.probability = box[4]
        result.problem = _problem(box, view, result.predicted != NO_CLASS)
        if index >= MAX_BOXES and not is_candidate:
            result.problem = TOO_MANY
        if result.problem:
            continue
        if rule.label_of[result.predicted] == NO_CLASS:
            result.reason = UNMONITORED
            continue
        if not placed:
            result.problem = NO_MEMORY
            continue
        own = at(PLACED, placed, count)
        own.slot, own.label, own.confidence = slot, rule.label_of[result.predicted], box[4]
        own.left, own.top, own.right, own.bottom = _corners(box, view)
        result.problem = BAD_MAPS
        count += not is_candidate or is_apart(placed, count)
        reported += not is_candidate
    return reported, count


@entry("float64", "int64", INTEGERS, OBJECT, FLOATS, FLOATS, "int64", FLOATS, "int64", BYTES, FLOATS, FLOATS, "int64")
def judge(
    address: int,
    table: Any,
    arrays: int,
    frame: Any,
    boxes: Any,
    given: int,
    candidates: Any,
    weak: int,
    records: Any,
    seen: Any,
    sight: Any,
    sight_size: int,
) -> float:
    """Fills a result for each box by the RULE at `address`. It is bad input until every test has passed.

    `table` holds a MAP for each feature map. Unless the tuple `arrays` is empty, it holds those maps. A box
    is x, y, width, height, confidence and class. `frame` is the view: the input's width and height, the frame's corners
    in it, and the frame's own width and height.

    Up to MAX_CANDIDATES more records are for `candidates`, which come the most confident first. Unless `sight` is
    empty, it gets the estimate of visibility for the view `seen`, or zeros if there can be none.

    Returns the scene's familiarity, or -1 if the arrays cannot be read where they lie.
    """
    short_loops()
    rule, results, slots = at(RULE, address, 0), address_of(records), given + min(weak, MAX_CANDIDATES)
    head = 8 * rule.maps * _MAP_WORDS + _PLACED_BYTES * slots
    maps = allocate(head + 4 * (rule.scratch + rule.features + MAX_UNITS + CONTEXT + 2 * LANES))
    placed, scratch = maps + 8 * rule.maps * _MAP_WORDS if maps else 0, at(types.float32, maps + head, 0)
    features, network = ahead(scratch, rule.scratch), at(PROBABILITY, rule.probability, 0)
    units, terms = ahead(features, rule.features), ahead(features, rule.features + MAX_UNITS + LANES)
    familiarity = 1.0 if maps else 0.0
    if maps:
        copy(table, rule.maps * _MAP_WORDS, at(types.int64, maps, 0))
        if length_of(arrays) and not bind(MAP, maps, rule.maps, arrays):
            release(maps)
            return -1.0
        if rule.probability:
            familiarity = call(network.familiarity, (network, maps, scratch))
        fill(scratch, len(CONFIDENCES), 0)
    trust = LEAST_TRUST + (1 - LEAST_TRUST) * familiarity
    reported, count = _place(rule, frame, (boxes, given, candidates, weak), (results, slots), placed)
    for index in range(count):
        box = at(PLACED, placed, index)
        corners, result = (box.left, box.top, box.right, box.bottom), at(_RESULT, results, box.slot)
        if index < reported:
            _count(rule, scratch, box.confidence)
        if not call(rule.sample, (maps, rule.maps, rule.normalise, corners, features)):
            continue
        _terms(corners, box.confidence, terms)
        if index < reported:
            _look(rule, features, units, result)
            _weigh(rule, box.label, units, terms, np.float32(trust), result)
        if rule.probability and (index >= reported or not result.problem):
            spare = ahead(scratch, len(CONFIDENCES))
            result.probability = call(
                network.estimate, (network, placed, reported, index, trust, features, terms, spare)
            )
            if index >= reported and result.probability >= network.least:
                result.reason, result.problem = OVERLOOKED, FINE
                _look(rule, features, units, result)
    if sight_size:
        visibility = at(NETWORK, rule.network, 0)
        if not (maps and call(visibility.estimate, (visibility, maps, seen, scratch, sight))):
            fill(sight, sight_size, 0)
    release(maps)
    return familiarity


@entry("int64", "int64", "int64", INTEGERS, "int64", FLOATS, FLOATS, "int64", FLOATS, "int64", FLOATS)
def describe(
    sample: int,
    normalise: int,
    table: Any,
    maps: int,
    view: Any,
    boxes: Any,
    count: int,
    features: Any,
    channels: int,
    terms: Any,
) -> int:
    """Writes what `judge` sees of each box, for the fit. It leaves out a box that it could not judge."""
    short_loops()
    for index in range(count):
        box = ahead(boxes, 6 * index)
        if not _problem(box, view, True):
            corners = _corners(box, view)
            call(sample, (address_of(table), maps, normalise, corners, ahead(features, index * channels)))
            _terms(corners, box[4], ahead(terms, index * TERMS))
    return 0
