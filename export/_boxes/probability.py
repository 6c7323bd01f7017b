"""Fits a box's probability, and what a familiar scene is. docs/format.md has the formulas."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ...monitor._boxes.contents import CONFIDENCE_TERM, CONTEXT, FIRST_SIZE_TERM, TERMS, Probability
from ...monitor._format.contents import Doubles, Floats, Indices, Mask
from .._fitting.linear import linear, logistic
from .fit import Network, by_label, train

LOWEST = 0.01  # the confidence from which candidates are judged
_LEAST = 0.12  # the probability from which one is overlooked. Over 60% of those at this level are no phantom.
_CANDIDATES = 0.4  # how often the fit draws a candidate, for each time that it draws a box
_SIZE_AND_PLACE = range(FIRST_SIZE_TERM + 1, FIRST_SIZE_TERM + 5)  # without their products, which a network can make
_LOOSE, _TIGHT = 0.2, 0.8  # the IoUs between which a box's fit counts as a further target
_MEDIANS = 0.5, 2  # the range of the median distance that is believed, since a few drives can give any
_PENALTY = 20.0  # on a correction from held-out boxes, which is high since the boxes of a drive are alike


class Scenes(NamedTuple):
    """The frames of the fit, as one feature map shows them."""

    means: Floats
    folds: Indices


def _centre_and_gains(means: Floats) -> tuple[Floats, Floats]:
    spread = means.std(axis=0)
    return means.mean(axis=0), 1 / np.maximum(spread, 0.1 * spread.mean() + 1e-6)


def _usual_scene(scenes: Scenes) -> tuple[Floats, Floats]:
    """The gains give the distance 1 to the median frame of a drive that the fit has not seen."""
    means = np.nan_to_num(scenes.means, posinf=0, neginf=0)
    distances = np.zeros(len(means))
    for fold in np.unique(scenes.folds):
        held = scenes.folds == fold
        usual, gains = _centre_and_gains(means if held.all() else means[~held])
        distances[held] = np.sqrt((((means[held] - usual) * gains) ** 2).mean(axis=1))
    usual, gains = _centre_and_gains(means)
    return usual, gains / np.float32(np.median(distances).clip(*_MEDIANS))


def worth_of(evidence: Doubles, given: Floats, matched: Floats) -> np.float32:
    """The weight, from 0 to 1, that the network's evidence earns on drives that it was not trained on."""
    if not len(evidence):
        return np.float32(1)
    _, change = logistic(evidence[:, None], matched, 1.0, _PENALTY, given + evidence, constant_strength=_PENALTY)
    return np.float32(np.clip(1 + change, 0, 1))


def fit_probability(
    features: Floats, rows: NDArray[Any], labels: int, tap: int, scenes: Scenes, *, geometry: bool
) -> Probability:
    """A regression reads the confidence and the neighbours. A network learns what the feature maps add to that."""
    context = np.hstack([rows["terms"], rows["neighbours"]])
    sizeless = context.copy()
    sizeless[:, FIRST_SIZE_TERM:TERMS] = 0
    plain = -by_label(sizeless, 1 - rows["chance"], np.where(rows["augmented"], -1, rows["label"]), labels)

    read = [CONFIDENCE_TERM, *(_SIZE_AND_PLACE if geometry else ()), *range(TERMS, CONTEXT)]
    inputs = np.hstack([features, context[:, read], rows["label"][:, None] == np.arange(labels)], dtype=np.float32)
    fit = ((rows["overlap"] - _LOOSE) / (_TIGHT - _LOOSE)).clip(0, 1)
    targets = np.column_stack([rows["chance"], fit, ~rows["phantom"]])
    given = (sizeless * plain[rows["label"]]).sum(axis=1, keepdims=True, dtype=np.float32)
    importance = np.full(targets.shape, (1, 1, 0.5), np.float32)
    chances = np.where(rows["confident"], 1, _CANDIDATES)

    def trained(on: Mask | slice) -> Network:
        return train(inputs[on], targets[on], importance[on], given[on], chances[on], exact=len(read) + labels)

    evidence = np.full(len(rows), np.nan)
    for fold in np.unique(rows["fold"]):
        if not (held := rows["fold"] == fold).all():
            evidence[held] = trained(~held)(inputs[held])[:, 0]
    tested = np.isfinite(evidence) & ~rows["augmented"]
    network, worth = trained(slice(None)), worth_of(evidence[tested], given[tested, 0], rows["chance"][tested])
    hidden, some, starts = np.split(network.first, [features.shape[1], -labels])
    weights = np.zeros((CONTEXT, some.shape[1]))
    weights[read] = some
    out = worth * np.append(network.second[:, 0], network.second_bias[0])
    return Probability(
        tap,
        *_usual_scene(scenes),
        hidden=linear(hidden, network.first_bias),
        context=linear(weights),
        starts=starts,
        out=out,
        plain=plain.astype(np.float32),
        lowest=LOWEST,
        least=_LEAST,
        self_tests=np.zeros(1, np.float32),
    )


def corrected(network: Probability, probabilities: Floats, matched: Mask) -> Probability:
    """Scales and shifts the log-odds, so that they fit held-out boxes to which the network gave these probabilities."""
    odds = special.logit(probabilities.astype(np.float64).clip(1e-6, 1 - 1e-6))
    shift, change = logistic(odds[:, None], matched, 1.0, _PENALTY, odds, constant_strength=_PENALTY)
    gain = np.float32(max(1 + change, 0.1))
    plain = gain * network.plain
    plain[:, 0] += shift
    return network._replace(plain=plain, out=gain * network.out)
