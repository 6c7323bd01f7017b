"""A monitor's linear maps, the optimisers that every fit uses, and the AUROC that compares fits."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special

from ...monitor._format.contents import Doubles, Floats, Linear, Mask

_PENALTY = 10.0
_LEAST_SPREAD = 1e-4  # a signal that moves less than this gets no weight


def linear(weights: NDArray[Any], bias: ArrayLike = 0) -> Linear:
    ones = np.ones(weights.shape[1], np.float32)
    return Linear(np.ascontiguousarray(weights, np.float32), ones, ones * np.asarray(bias, np.float32))


def as_int8(exact: Linear, mean_input: NDArray[Any] | None = None) -> Linear:
    """Quantises with one scale for each output. The bias makes up for the rounding at `mean_input`."""
    scale = np.abs(exact.weights).max(axis=0, initial=0) / np.float32(127)
    weights = np.rint(exact.weights / np.where(scale > 0, scale, 1)).astype(np.int8)
    lost = 0 if mean_input is None else mean_input @ (exact.weights - weights * scale)
    return Linear(weights, scale, (exact.bias + lost).astype(np.float32))


def auroc(scores: NDArray[Any], wrong: Mask) -> float:
    """The chance that a wrong prediction scores higher than a right one. Ties count half."""
    right = np.sort(scores[~wrong])
    below, not_above = (np.searchsorted(right, scores[wrong], side).mean() for side in ("left", "right"))
    return float((below + not_above) / 2 / len(right))


class Adam:
    """Changes the arrays in place. The rate falls to 0 over the steps, and matrices decay by `decay` times the rate."""

    def __init__(self, arrays: Sequence[Floats], steps: int, rate: float, decay: float) -> None:
        self._arrays, self.steps, self._rate, self._decay, self._done = arrays, steps, rate, decay, 0
        self._moments: list[Any] = [np.zeros((2, *array.shape), np.float32) for array in arrays]

    def step(self, gradients: Iterable[NDArray[Any]]) -> None:
        rate = self._rate * (1 - self._done / self.steps)
        self._done += 1
        for array, gradient, (average, square) in zip(self._arrays, gradients, self._moments, strict=True):
            average += 0.1 * (gradient - average)
            square += 0.01 * (gradient**2 - square)
            direction = average / (np.sqrt(square / (1 - 0.99**self._done)) + 1e-8)
            array -= rate * (direction + self._decay * (array.ndim == 2) * array)


def logistic(
    signals: NDArray[Any],
    positive: Mask | Floats,
    weights: Doubles | float = 1.0,
    strength: float = _PENALTY,
    given: NDArray[Any] | float = 0.0,
    *,
    constant_strength: float = 1e-6,
    highest: Doubles | None = None,
) -> Doubles:
    """A constant, and a coefficient for each signal. `given` is added to the log-odds.

    The strengths are those of a ridge penalty on the standardised signals. No coefficient exceeds its `highest`.
    """
    mean, spread = signals.mean(axis=0, dtype=np.float64), signals.std(axis=0, dtype=np.float64)
    gain = np.where(spread > _LEAST_SPREAD, 1 / np.maximum(spread, _LEAST_SPREAD), 0)
    rows = np.column_stack([np.ones(len(signals)), (signals - mean) * gain])
    penalty = np.r_[constant_strength, np.full(len(mean), strength)]
    beta = np.zeros(len(penalty))

    def gradient(beta: Doubles, chance: Doubles) -> Doubles:
        return np.asarray(rows.T @ (weights * (chance - positive)) + penalty * beta)

    def loss(beta: Doubles) -> tuple[float, Doubles]:
        odds = given + rows @ beta
        value = (weights * (np.logaddexp(0, odds) - positive * odds)).sum() + penalty * beta @ beta / 2
        return value, gradient(beta, special.expit(odds))

    if highest is None:  # Newton's method needs few steps, but knows no bounds
        for _ in range(30):
            chance = special.expit(rows @ beta + given)
            scaled = rows * np.sqrt(weights * chance * (1 - chance))[:, None]
            step = np.linalg.solve(scaled.T @ scaled + np.diag(penalty), gradient(beta, chance))
            beta -= step / max(1, np.abs(step).max() / 2)
            if np.abs(step).max() < 1e-2:
                break
    else:
        bounds = optimize.Bounds(-np.inf, np.r_[np.inf, highest * np.maximum(spread, _LEAST_SPREAD)])
        beta = optimize.minimize(loss, beta, jac=True, bounds=bounds).x
    return np.asarray(np.r_[beta[0] - beta[1:] @ (mean * gain), beta[1:] * gain], np.float64)
