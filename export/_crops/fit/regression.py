"""Fits the regressions that join signals into one score: the log-odds of a mistake or an outlier."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ....monitor._format.contents import Doubles, Floats, Mask

OUTLIERS_PER_MISTAKE = 0.2  # the prior odds between the two ways of being wrong
LEAST_GAIN = 0.01  # of the missed area. Less is chance.
_PENALTY = 10.0
_FEWEST = 20  # examples that a regression is trusted with


class Outcomes(NamedTuple):
    mistaken: Mask
    """Of a known class, and predicted as another."""
    outlier: Mask

    @property
    def right(self) -> Mask:
        return ~(self.mistaken | self.outlier)

    def of(self, rows: NDArray[Any]) -> "Outcomes":
        return Outcomes(self.mistaken[rows], self.outlier[rows])


def auroc(scores: NDArray[Any], wrong: Mask) -> float:
    """The chance that a wrong prediction scores higher than a right one. Ties count half."""
    right = np.sort(scores[~wrong])
    below, not_above = (np.searchsorted(right, scores[wrong], side).mean() for side in ("left", "right"))
    return float((below + not_above) / 2 / len(right))


def softmax_coefficients(signals: int) -> Floats:
    """The coefficients whose score is softmax's alone: minus the first signal."""
    coefficients = np.zeros((2, 1 + signals), np.float32)
    coefficients[:, 0], coefficients[:, 1] = -np.log(2), -1
    return coefficients


def logistic(
    signals: NDArray[Any],
    positive: Mask,
    weights: Doubles | float = 1.0,
    strength: float = _PENALTY,
    given: NDArray[Any] | float = 0.0,
) -> Doubles:
    """A constant and the coefficients, by Newton's method on standardised signals. `given` adds to the log-odds."""
    mean, spread = signals.mean(axis=0, dtype=np.float64), signals.std(axis=0, dtype=np.float64) + 1e-6
    rows = np.column_stack([np.ones(len(signals)), (signals - mean) / spread])
    penalty = np.r_[1e-6, np.full(len(mean), strength)]
    beta = np.zeros(len(penalty))
    for _ in range(30):
        chance = special.expit(rows @ beta + given)
        scaled = rows * np.sqrt(weights * chance * (1 - chance))[:, None]
        gradient = rows.T @ (weights * (chance - positive)) + penalty * beta
        step = np.linalg.solve(scaled.T @ scaled + np.diag(penalty), gradient)
        beta -= step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-2:
            break
    return np.asarray(np.r_[beta[0] - beta[1:] @ (mean / spread), beta[1:] / spread], np.float64)


def fit_coefficients(signals: Floats, outcomes: Outcomes, outlier_prior: float = OUTLIERS_PER_MISTAKE) -> Floats:
    """One regression for each way of being wrong. A single one would trade the two against each other."""
    coefficients = softmax_coefficients(signals.shape[1])
    for head, wrong in zip(coefficients, outcomes, strict=True):
        if min(wrong.sum(), outcomes.right.sum()) >= _FEWEST:
            rows = wrong | outcomes.right
            head[:] = logistic(signals[rows], wrong[rows])
    coefficients[1, 0] += np.log(
        outlier_prior * max(outcomes.mistaken.sum(), _FEWEST) / max(outcomes.outlier.sum(), _FEWEST)
    )
    return coefficients


def missed_areas(scores: NDArray[Any], softmax: NDArray[Any], outcomes: Outcomes) -> list[float]:
    """(1 - AUROC) / (1 - AUROC of softmax), for mistakes and for outliers. 1 where too few were seen."""
    areas = []
    for wrong in outcomes:
        rows, enough = wrong | outcomes.right, min(wrong.sum(), outcomes.right.sum()) >= _FEWEST // 4
        ours, theirs = (1e-5 + 1 - auroc(s[rows], wrong[rows]) if enough else 1.0 for s in (scores, softmax))
        areas.append(ours / theirs)
    return areas


def overall(areas: Sequence[float]) -> float:
    """One figure from `missed_areas`. Synthetic outliers count for less."""
    mistakes, outliers = areas
    return float(mistakes**0.75 * outliers**0.25)
