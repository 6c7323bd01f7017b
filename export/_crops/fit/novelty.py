"""Fits the levels below which a decoded value gives way to "other". The score does not depend on them.

The decoder must choose one of a group's values, even for a square in a world of circles and triangles. Two
regressions tell where it should not: one for another outline, and one for another middle.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ....data._messages import progress
from ....data._table import fold
from ....monitor._crops.batch import head_outputs, mapped
from ....monitor._crops.contents import CropFile, Fusion
from ....monitor._format.contents import Doubles, Floats, Indices, Linear, Mask
from ....monitor._format.knowledge import UNCLEAR, Knowledge
from ..._examples import NO_ROW, Sample
from ..._fitting.linear import as_int8, linear, logistic
from ..augment.outliers import NEW_MIDDLE, RESHAPED, altered
from .candidates import Candidates
from .features import Extractor
from .gram import Gram
from .head import two_way_ridge, with_outputs
from .table import SampleTable, joined, tabulate

_SHAPE_WORDS = {"shape", "outline"}
_RIDGE = 0.03
_KNOWN_SAMPLES = 12_000
_FEWEST = 30  # samples that a share is trusted with
_NEVER = -1e30


class _Balance(NamedTuple):
    slope: float
    """How far the log-odds of "other" falls for each unit of the decoded value."""
    unnamed: float
    """The share of correct predictions, degraded ones included, whose value is then no longer named."""


_SHAPE, _MIDDLE = _Balance(2.5, 0.025), _Balance(1.0, 0.06)


def shape_group(knowledge: Knowledge) -> int | None:
    return next((g for g, name in enumerate(knowledge.groups) if _SHAPE_WORDS & {*fold(name).split()}), None)


def altered_count(samples: int, knowledge: Knowledge) -> int:
    """Counts the altered images that go with a table of so many samples."""
    return samples // 10 * (1 if shape_group(knowledge) is None else 2)


def observe_altered(
    extractor: Extractor, originals: Sequence[Sample], chosen: Candidates, like: CropFile
) -> SampleTable:
    """Runs altered images. Only the commonest shape is reshaped: a triangle that is pulled about stays one."""
    knowledge = like.knowledge
    known, shape = [sample for sample in originals if sample.label != NO_ROW], shape_group(knowledge)
    total = altered_count(len(chosen.table.labels), knowledge)
    count = total if shape is None else total // 2
    stream = altered(known, count, reshape=False)
    if shape is not None:
        shapes = np.array(knowledge.choices)[:, shape]
        commonest = np.bincount(shapes[list({sample.label for sample in known})]).argmax()
        stream = chain(stream, altered([s for s in known if shapes[s.label] == commonest], count, reshape=True))
    blocks = extractor.blocks(progress(stream, "reshaping", "image", total), chosen.taps)
    return tabulate(blocks, total, np.array(like.rule.order), like.rule.probabilities)


def _readings(fusion: Fusion, features: Sequence[Floats]) -> Floats:
    embeddings = [head_outputs(head, tap)[0] for head, tap in zip(fusion.heads, features, strict=True)]
    return mapped(fusion.decoder, np.hstack(embeddings))


def _outline_score(features: Floats, reshaped: Mask, int8: bool) -> Linear:
    grams = [Gram(features.shape[1], 1, np.float32) for _ in range(2)]
    for gram, rows in zip(grams, (~reshaped, reshaped), strict=True):
        gram.add(features[rows], np.zeros(rows.sum(), np.int64))
    weights, bias = two_way_ridge(grams[0], grams[1], _RIDGE)
    exact = linear(weights[:, None], bias)
    return as_int8(exact, features.mean(axis=0)) if int8 else exact


def _levels(inputs: Floats, reading: Floats, novel: Mask, used: Mask, right: Mask, balance: _Balance) -> Doubles:
    """Fits one group's levels: a row of weights for each of the inputs, and then the biases.

    The regression is fitted on the `used` rows. The balance holds for each value's `right` rows.
    """
    top, seen = reading.max(axis=1), reading.argmax(axis=1)
    weights = logistic(inputs[used], novel[used], given=-balance.slope * top[used])[1:] / balance.slope
    excess = inputs @ weights - top + UNCLEAR
    overall = np.quantile(excess[right], 1 - balance.unnamed)
    by_value = (excess[right & (seen == value)] for value in range(reading.shape[1]))
    limits = [
        max(np.quantile(own, 1 - balance.unnamed), overall) if len(own) >= _FEWEST else overall for own in by_value
    ]
    return np.vstack([np.outer(weights, np.ones(len(limits))), np.negative(limits)])


def _values_in_the_middle(knowledge: Knowledge, readings: Floats, labels: Indices) -> Mask:
    """The values that a new middle makes unknown, judged by what the decoder still reads in such images.

    Yes, no and none hold for an unknown object too. Only in the longest group does "none" give way, so that every
    object has a value that can. A value that names a group leaves the matter to that group.
    """
    names = [value for values in knowledge.values for value in values]
    plain = np.array([name.lower() in ("yes", "no", "none") for name in names])
    deferring, truth = np.isin(names, knowledge.groups), np.add(knowledge.choices, knowledge.offsets[:-1])[labels]
    found, longest = np.zeros(len(names), bool), max(map(len, knowledge.values))
    for group, (start, end) in enumerate(pairwise(knowledge.offsets)):
        telling = ~(plain | deferring)[truth[:, group]]
        kept = start + readings[telling, start:end].argmax(axis=1) == truth[telling, group]
        if 2 * kept.sum() < len(kept):
            found[start:end] = (~deferring & (~plain | (end - start == longest)))[start:end]
    return found


def with_novelty(fusion: Fusion, chosen: Candidates, made: SampleTable, knowledge: Knowledge) -> Fusion:
    """`made` is what `observe_altered` gives."""
    table, taps, signals = chosen.table, range(len(chosen.taps)), joined(chosen.table, chosen.signals)
    some = slice(_KNOWN_SAMPLES)
    outcomes, signals = table.outcomes.of(np.arange(len(table.labels))[some]), signals[some]
    features = [np.vstack([table.features[tap][some], made.features[tap]], dtype=np.float32) for tap in taps]
    readings, own = _readings(fusion, features), slice(len(signals))
    if min(outcomes.right.sum(), outcomes.outlier.sum()) < _FEWEST:
        return fusion
    levels, shape = np.zeros((signals.shape[1] + len(taps) + 1, knowledge.offsets[-1])), shape_group(knowledge)
    levels[-1] = _NEVER

    new_middle = made.folds == NEW_MIDDLE
    middle = _values_in_the_middle(knowledge, readings[len(signals) :][new_middle], made.labels[new_middle])
    for group, (start, end) in enumerate(pairwise(knowledge.offsets)):
        if group == shape or not (values := np.flatnonzero(middle[start:end])).size:
            continue
        reading = readings[own, start:end]
        used = np.isin(reading.argmax(axis=1), values)
        if min((used & outcomes.right).sum(), (used & outcomes.outlier).sum()) >= _FEWEST:
            fitted = _levels(signals, reading, outcomes.outlier, used, used & outcomes.right, _MIDDLE)
            levels[np.ix_(np.r_[: signals.shape[1], -1], start + values)] = fitted[:, values]

    reshaped = np.r_[np.zeros(len(signals), bool), made.folds == RESHAPED]
    if shape is not None and reshaped.sum() >= _FEWEST:
        used, right = (
            np.r_[~outcomes.outlier, np.ones(len(made.labels), bool)],
            np.pad(outcomes.right, (0, len(made.labels))),
        )
        int8 = fusion.decoder.weights.dtype == np.int8
        scores = [_outline_score(tap[used], reshaped[used], int8) for tap in features]
        inputs = np.hstack([mapped(score, tap) for score, tap in zip(scores, features, strict=True)])
        columns = slice(*knowledge.offsets[shape : shape + 2])
        levels[signals.shape[1] :, columns] = _levels(inputs, readings[:, columns], reshaped, used, right, _SHAPE)
        heads = (with_outputs(head, score, last=True) for head, score in zip(fusion.heads, scores, strict=True))
        fusion = fusion._replace(heads=tuple(heads))
    return fusion._replace(novelty=linear(levels[:-1], levels[-1]))
