"""A network with one hidden layer, which reads a box's features. Trained by Adam, with dropout on its input."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ...monitor._format.contents import Floats

UNITS = 64
_BATCH = 256
_EPOCHS = 12
_LEAST_STEPS = 200
_RATE = 3e-3  # at the start; it falls to 0
_DECAY = 1.0  # of the weights, times the rate
_DROPOUT = 0.2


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


def train(features: Floats, targets: NDArray[np.bool_], weights: Floats) -> Network:
    """Minimises the weighted cross-entropy of each output."""
    rng, (count, width), outputs = np.random.default_rng(0), features.shape, targets.shape[1]
    mean, spread = features.mean(axis=0), features.std(axis=0)
    spread = np.maximum(spread, 0.1 * spread.mean() + 1e-6)  # a channel that hardly moves here may move on the road
    first, second = rng.normal(0, 0.5 / width**0.5, (width, UNITS)), rng.normal(0, 0.1, (UNITS, outputs))
    network = Network(*(np.asarray(a, np.float32) for a in (first, np.zeros(UNITS), second, np.zeros(outputs))))
    moments: list[Any] = [np.zeros((2, *array.shape), np.float32) for array in network]
    gains = np.asarray((rng.random((4 * _BATCH, width)) > _DROPOUT) / (1 - _DROPOUT) / spread, np.float32)
    steps = max(_EPOCHS * count // _BATCH, _LEAST_STEPS)
    for step in range(steps):
        rows = rng.integers(count, size=_BATCH)
        inputs = (features[rows] - mean) * gains[rng.integers(3 * _BATCH) :][:_BATCH]
        units = network.units(inputs)
        errors = (special.expit(units @ network.second + network.second_bias) - targets[rows]) * weights[rows] / _BATCH
        blame = errors @ network.second.T * (units > 0)
        gradients = inputs.T @ blame, blame.sum(axis=0), units.T @ errors, errors.sum(axis=0)
        for array, gradient, (average, square) in zip(network, gradients, moments, strict=True):
            average += 0.1 * (gradient - average)
            square += 0.01 * (gradient**2 - square)
            direction = average / (np.sqrt(square / (1 - 0.99 ** (step + 1))) + 1e-8)
            array -= _RATE * (1 - step / steps) * (direction + _DECAY * (array.ndim == 2) * array)
    unscaled = network.first / spread[:, None]
    return network._replace(first=unscaled, first_bias=network.first_bias - mean @ unscaled)
