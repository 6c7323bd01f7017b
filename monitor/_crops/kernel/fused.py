"""The step of the rule that works out the fused score.

score = log(odds of a mistake + odds of an outlier), each log-odds being linear in the signals
"""

import math
from typing import Any

import numpy as np

from ..._jit.kernel.compile import part, step
from ..._jit.kernel.lanes import dot, higher, short_loops, top
from ..._jit.kernel.memory import ahead, at, call, copy
from ..._jit.linear import LINEAR, SOURCE
from ..contents import DISTANCE_SIGNAL, FIRST_SIGNAL, FLOOR, LEAST_PROBABILITY, SIGNALS, SOFTMAX_SIGNAL
from ..steps import ADAPTATION, DECODER, FIRST_HEAD, FIRST_TAP, MATCHER, NOVELTY, PLAN


@part
def _log_odds(plan: Any, chosen: int) -> Any:
    """log(p / (1 - p)) of the softmax, which never saturates."""
    logits = plan.by_class
    if plan.probabilities:
        for c in range(plan.classes):
            logits[c] = math.log(higher(logits[c], LEAST_PROBABILITY))
    own, logits[chosen] = logits[chosen], -np.inf
    rival, total = top(logits, plan.classes), np.float32(0)
    for c in range(plan.classes):
        total += np.exp(higher(logits[c] - rival, np.float32(-30)))
    return own - rival - np.log(total)


@part
def _floored_log(distance: float) -> Any:
    return np.log(np.float32(higher(0.0, distance) + FLOOR))


@step(PLAN, "int64", "float64", "float64")
def fuse(plan: Any, chosen: int, distance: float, squares: float) -> float:
    """Gives the fused score, or NaN for bad tensors.

    `plan.by_class` holds the logits, and `plan.features` the first tap's features, whose sum of squares is given.
    """
    short_loops()
    predicted, count = np.int64(plan.order[chosen]), FIRST_SIGNAL + SIGNALS * plan.taps
    signals, along = plan.signals, plan.by_class
    outputs, embedding, templates = plan.outputs, plan.embeddings, plan.templates
    signals[SOFTMAX_SIGNAL], signals[DISTANCE_SIGNAL] = _log_odds(plan, chosen), _floored_log(distance)
    for tap in range(plan.taps):
        if tap:
            source = at(SOURCE, plan.sources, FIRST_TAP + tap)
            squares = call(source.read, (source, plan.features))
            if not 0 < squares < math.inf:
                return math.nan
        projection = at(LINEAR, plan.linears, FIRST_HEAD + 2 * tap)
        directions = at(LINEAR, plan.linears, FIRST_HEAD + 2 * tap + 1)
        call(projection.apply, (projection, plan.features, 1 / math.sqrt(squares), outputs))
        call(directions.apply, (directions, outputs, 1.0, along))

        # The outputs are the embedding, the outlier score, and the template coordinates.
        axes, own = directions.inputs, ahead(signals, FIRST_SIGNAL + SIGNALS * tap)
        length, coordinates = np.sqrt(np.float32(FLOOR) + dot(outputs, outputs, axes)), projection.outputs - axes - 1
        own[0], along[predicted] = _floored_log(1 - along[predicted] / length), -np.inf
        own[1] = _floored_log(1 - top(along, plan.classes) / length)
        own[2], own[3] = np.log(np.float32(squares)) / 2, outputs[axes]
        template = ahead(templates, predicted * (1 + coordinates))
        own[4] = template[0] + dot(ahead(template, 1), ahead(outputs, axes + 1), coordinates)
        signals[count + tap] = outputs[projection.outputs - 1]

        copy(outputs, axes, embedding)
        outputs, embedding = ahead(outputs, projection.outputs), ahead(embedding, axes)
        templates = ahead(templates, plan.classes * (1 + coordinates))

    decoder, novelty = at(LINEAR, plan.linears, DECODER), at(LINEAR, plan.linears, NOVELTY)
    call(decoder.apply, (decoder, plan.embeddings, 1.0, plan.reading))
    if novelty.apply:
        call(novelty.apply, (novelty, signals, 1.0, plan.levels))
    mistake = plan.coefficients[0] + dot(ahead(plan.coefficients, 1), signals, count)
    outlier = plan.coefficients[1 + count] + dot(ahead(plan.coefficients, 2 + count), signals, count)
    if not (math.isfinite(mistake) and math.isfinite(outlier)):
        return math.nan
    score: float = higher(mistake, outlier) + math.log1p(math.exp(-math.fabs(np.float64(mistake) - outlier)))
    if not plan.adaptation:
        return score
    adaptation, matcher = at(ADAPTATION, plan.adaptation, 0), at(LINEAR, plan.linears, MATCHER)
    call(matcher.apply, (matcher, plan.outputs, 1.0, adaptation.matches))
    return call(adaptation.score, (adaptation, score, predicted))  # type: ignore[no-any-return]
