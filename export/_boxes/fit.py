"""Fits the rule: a network reads the appearance, and a regression weighs it against the confidence and the size."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ...monitor._boxes.contents import CONFIDENCE_TERM, FIRST_SIZE_TERM, TERMS
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Doubles, Floats, Indices, Mask
from .._examples import FOLDS
from .._fitting.linear import Adam, logistic

UNITS = 64
_BATCH = 256
_EPOCHS = 12
_LEAST_STEPS = 200
_RATE = 3e-3  # at the start; it falls to 0
_DECAY = 1.0  # of the weights, times the rate
_DROPOUT = 0.2
_EXACT_GAIN = 3.0  # or a few inputs would get lost among the features
_PENALTY = 1.0  # on each standardised coefficient
_SHARED_PENALTY = 0.1


class Network(NamedTuple):
    """`max(features @ first + first_bias, 0) @ second + second_bias` gives log-odds."""

    first: Floats
    first_bias: Floats
    second: Floats
    second_bias: Floats

    def units(self, features: Floats) -> Floats:
        return np.asarray(np.maximum(features @ self.first + self.first_bias, 0), np.float32)

    def __call__(self, features: Floats) -> Floats:
        return np.asarray(self.units(features) @ self.second + self.second_bias, np.float32)


def train(
    features: Floats,
    targets: NDArray[Any],
    weights: Floats,
    given: Floats | None = None,
    chances: Doubles | None = None,
    exact: int = 0,
) -> Network:
    """Minimises the weighted cross-entropy of each output, by Adam and with dropout on the input.

    `given` is added to each row's log-odds. Rows are drawn by their `chances`. The last `exact` inputs never drop out.
    """
    rng, (count, width), outputs = np.random.default_rng(0), features.shape, targets.shape[1]
    mean, spread, soft = features.mean(axis=0), features.std(axis=0), width - exact
    # A channel that hardly moves here may move on the road.
    spread[:soft] = np.maximum(spread[:soft], 0.1 * spread[:soft].mean() + 1e-6)
    spread[soft:] = np.maximum(spread[soft:], 0.05) / _EXACT_GAIN
    first, second = rng.normal(0, 0.5 / width**0.5, (width, UNITS)), rng.normal(0, 0.1, (UNITS, outputs))
    network = Network(*(np.asarray(a, np.float32) for a in (first, np.zeros(UNITS), second, np.zeros(outputs))))
    dropout = np.where(np.arange(width) < soft, _DROPOUT, 0)
    gains = np.asarray((rng.random((4 * _BATCH, width)) >= dropout) / (1 - dropout) / spread, np.float32)
    adam = Adam(network, max(_EPOCHS * count // _BATCH, _LEAST_STEPS), _RATE, _DECAY)
    for rows in rng.choice(count, (adam.steps, _BATCH), p=None if chances is None else chances / chances.sum()):
        inputs = (features[rows] - mean) * gains[rng.integers(3 * _BATCH) :][:_BATCH]
        units = network.units(inputs)
        odds = units @ network.second + network.second_bias + (0 if given is None else given[rows])
        errors = (special.expit(odds) - targets[rows].astype(np.float32)) * weights[rows] / _BATCH
        gradient_of_units = errors @ network.second.T * (units > 0)
        gradients = inputs.T @ gradient_of_units, gradient_of_units.sum(axis=0), units.T @ errors, errors.sum(axis=0)
        adam.step(gradients)
    unscaled = network.first / spread[:, None]
    return network._replace(first=unscaled, first_bias=network.first_bias - mean @ unscaled)


class Fit(NamedTuple):
    hidden: tuple[Floats, Floats]
    """Weights and biases, as `heads` are too."""
    heads: tuple[Floats, Floats]
    odds: Floats
    plain_odds: Floats
    held_out: Floats
    """Each row's log-odds, from a network that was not trained on its drive."""


def _training_targets(rows: NDArray[Any], labels: int) -> tuple[NDArray[np.bool_], Floats]:
    """Targets and their weights: for each label "a phantom", for each label "not right", and what the box shows."""
    own = rows["label"][:, None] == np.arange(labels)
    shown = rows["shows"][:, None] == [*range(labels), NO_CLASS]
    clear = (rows["right"] | rows["phantom"])[:, None]
    targets = np.hstack([own & rows["phantom"][:, None], own & ~rows["right"][:, None], shown])
    likeness = np.repeat(0.25 * shown.any(axis=1, keepdims=True), labels + 1, axis=1)
    return targets, np.hstack([own & clear, 0.5 * own, likeness], dtype=np.float32)


def _near(prior: Doubles, signals: Floats, wrong: Mask | Floats, penalty: float) -> Doubles:
    """Coefficients, held near `prior`. The first signal is 1. More confidence never makes a box more suspect."""
    if not len(signals):
        return prior
    highest = np.where(np.arange(len(prior)) == CONFIDENCE_TERM, -prior, np.inf)[1:]
    given = signals @ prior
    return prior + logistic(signals[:, 1:], wrong, 1.0, penalty, given, constant_strength=penalty, highest=highest)


def by_label(signals: Floats, wrong: Mask | Floats, label_of: Indices, labels: int) -> Doubles:
    """Coefficients for each label, from the rows whose label is not -1.

    A label with few boxes stays near those that all labels share, size apart.
    """
    prior, sizeless, used = np.zeros(signals.shape[1]), signals.copy(), label_of >= 0
    prior[CONFIDENCE_TERM], sizeless[:, FIRST_SIZE_TERM:TERMS] = -1, 0
    shared = _near(prior, sizeless[used], wrong[used], _SHARED_PENALTY)
    return np.array(
        [_near(shared, signals[own], wrong[own], _PENALTY) for own in np.equal.outer(range(labels), label_of)]
    )


def fit_rule(features: Floats, rows: NDArray[Any], labels: int, *, geometry: bool) -> Fit:
    """Each kind of evidence is 0 on average over a label's right boxes, so that the three can be compared."""
    targets, weights = _training_targets(rows, labels)
    read = np.zeros(targets.shape, np.float32)
    for fold in range(FOLDS):
        held = rows["fold"] == fold
        if held.any() and not held.all():
            read[held] = train(features[~held], targets[~held], weights[~held])(features[held])
    network = train(features, targets, weights)

    terms = rows["terms"] * (geometry | (np.arange(TERMS) < FIRST_SIZE_TERM))
    signals = np.hstack([terms, np.take_along_axis(read, rows["label"][:, None] + [0, labels], axis=1)])
    clear = np.where(rows["confident"] & (rows["right"] | rows["phantom"]), rows["label"], -1)
    coefficients = by_label(signals, rows["phantom"], clear, labels)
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
        by_label(terms, rows["phantom"], clear, labels).astype(np.float32),
        (signals * coefficients[rows["label"]]).sum(axis=1, dtype=np.float32),
    )
