"""Fits the regressions that join signals into one score: the log-odds of a mistake or an outlier."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....monitor._format.contents import Floats, Mask
from ..._fitting.linear import auroc, logistic

OUTLIERS_PER_MISTAKE = 0.2  # the prior odds between the two ways of being wrong
LEAST_GAIN = 0.01  # of the AUROC error ratio. Less is chance.
_FEWEST = 20  # examples that a regression is trusted with


class Errors(NamedTuple):
    mistaken: Mask
    """Of a known class, and predicted as another."""
    outlier: Mask

    @property
    def right(self) -> Mask:
        return ~(self.mistaken | self.outlier)

    def of(self, rows: NDArray[Any]) -> "Errors":
        return Errors(self.mistaken[rows], self.outlier[rows])


def softmax_coefficients(signals: int) -> Floats:
    """The coefficients whose score is softmax's alone: minus the first signal."""
    coefficients = np.zeros((2, 1 + signals), np.float32)
    coefficients[:, 0], coefficients[:, 1] = -np.log(2), -1
    return coefficients


def fit_coefficients(signals: Floats, outcomes: Errors, outlier_prior: float = OUTLIERS_PER_MISTAKE) -> Floats:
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


def missed_areas(scores: NDArray[Any], softmax: NDArray[Any], outcomes: Errors) -> list[float]:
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
