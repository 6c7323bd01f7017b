"""Fits the rule: a network reads the appearance, and a regression weighs it against the confidence and the size."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from ...monitor._boxes.contents import CONFIDENCE_TERM, FIRST_SIZE_TERM, TERMS
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Floats
from .network import train
from .table import FOLDS

_PENALTY = 1.0  # on each standardised coefficient
_SHARED_PENALTY = 0.1


class Fit(NamedTuple):
    hidden: tuple[Floats, Floats]
    """Weights and biases, as for the next."""
    heads: tuple[Floats, Floats]
    odds: Floats
    plain_odds: Floats
    held_out: Floats
    """Each row's log-odds, from a network that was not trained on its drive."""


def _lessons(rows: NDArray[Any], labels: int) -> tuple[NDArray[np.bool_], Floats]:
    """Targets and their weights: for each label "a phantom", for each label "not right", and what the box shows."""
    own = rows["label"][:, None] == np.arange(labels)
    shown = rows["shows"][:, None] == [*range(labels), NO_CLASS]
    clear = (rows["right"] | rows["phantom"])[:, None]
    targets = np.hstack([own & rows["phantom"][:, None], own & ~rows["right"][:, None], shown])
    likeness = np.repeat(0.25 * shown.any(axis=1, keepdims=True), labels + 1, axis=1)
    return targets, np.hstack([own & clear, 0.5 * own, likeness], dtype=np.float32)


def _logistic(signals: Floats, phantom: NDArray[np.bool_], prior: NDArray[Any], penalty: float) -> NDArray[np.float64]:
    """Coefficients, held near `prior`. The first signal is 1. More confidence never makes a box more suspect."""
    if not len(signals):
        return prior
    mean, spread = signals.mean(axis=0, dtype=np.float64), signals.std(axis=0, dtype=np.float64)
    mean[0], spread[0] = 0, 1
    gain = np.where(spread > 1e-4, 1 / np.maximum(spread, 1e-4), 0)
    standard, start = (signals - mean) * gain, signals @ prior

    def loss(change: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        odds = start + standard @ change
        value = (np.logaddexp(0, odds) - phantom * odds).sum() + penalty * change @ change / 2
        return value, standard.T @ (special.expit(odds) - phantom) + penalty * change

    highest = np.full(len(prior), np.inf)
    highest[CONFIDENCE_TERM] = -prior[CONFIDENCE_TERM] * spread[CONFIDENCE_TERM]
    found = optimize.minimize(loss, np.zeros(len(prior)), jac=True, bounds=optimize.Bounds(-np.inf, highest))
    coefficients = prior + found.x * gain
    coefficients[0] -= mean @ (found.x * gain)
    return np.asarray(coefficients, np.float64)


def _weigh(signals: Floats, rows: NDArray[Any], labels: int) -> NDArray[np.float64]:
    """Coefficients for each label. One with few boxes stays near those that all labels share, size apart."""
    used, prior = rows["confident"] & (rows["right"] | rows["phantom"]), np.zeros(signals.shape[1])
    prior[CONFIDENCE_TERM] = -1
    sizeless = signals.copy()
    sizeless[:, FIRST_SIZE_TERM:TERMS] = 0
    shared = _logistic(sizeless[used], rows["phantom"][used], prior, _SHARED_PENALTY)
    masks = (used & (rows["label"] == label) for label in range(labels))
    return np.array([_logistic(signals[mask], rows["phantom"][mask], shared, _PENALTY) for mask in masks])


def fit_rule(features: Floats, rows: NDArray[Any], labels: int, *, geometry: bool) -> Fit:
    """Each kind of evidence is 0 on average over a label's right boxes, so that the three can be compared."""
    targets, weights = _lessons(rows, labels)
    read = np.zeros(targets.shape, np.float32)
    for fold in range(FOLDS):
        held = rows["fold"] == fold
        if held.any() and not held.all():
            read[held] = train(features[~held], targets[~held], weights[~held])(features[held])
    network = train(features, targets, weights)

    terms = rows["terms"] * (geometry | (np.arange(TERMS) < FIRST_SIZE_TERM))
    signals = np.hstack([terms, np.take_along_axis(read, rows["label"][:, None] + [0, labels], axis=1)])
    coefficients = _weigh(signals, rows, labels)
    odds, mix = coefficients[:, :TERMS].copy(), np.zeros((3 * labels + 1, 2 * labels + 1))
    mix[2 * labels :, labels:] = np.eye(labels + 1)
    usual = np.zeros(2 * labels + 1)
    for label in range(labels):
        mix[[label, labels + label], label] = coefficients[label, TERMS:]
        right = signals[rows["right"] & rows["confident"] & (rows["label"] == label)]
        parts = coefficients[label] * right.sum(axis=0) / max(len(right), 1)
        confidence, size, usual[label] = np.add.reduceat(parts, [1, FIRST_SIZE_TERM, TERMS])
        odds[label, [0, 1, FIRST_SIZE_TERM]] += confidence + size + usual[label], -confidence, -size
    return Fit(
        (network.first, network.first_bias),
        ((network.second @ mix).astype(np.float32), (network.second_bias @ mix - usual).astype(np.float32)),
        odds.astype(np.float32),
        _weigh(terms, rows, labels).astype(np.float32),
        (signals * coefficients[rows["label"]]).sum(axis=1, dtype=np.float32),
    )
