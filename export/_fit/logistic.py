"""Joins signals into one score: the log of the odds that a prediction is a mistake or a stranger."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ...monitor._format.contents import Floats
from .features import Indices
from .gram import Doubles

Mask = NDArray[np.bool_]

STRANGERS_PER_MISTAKE = 0.3  # the prior odds between the two ways of being wrong
_PENALTY = 10.0
_FEWEST = 20  # examples that a regression is trusted with


class Outcomes(NamedTuple):
    mistaken: Mask
    """Of a known class, and predicted as another."""
    strange: Mask

    @property
    def right(self) -> Mask:
        return ~(self.mistaken | self.strange)

    def of(self, rows: NDArray[Any]) -> "Outcomes":
        return Outcomes(self.mistaken[rows], self.strange[rows])


def auroc(scores: NDArray[Any], wrong: Mask) -> float:
    """The chance that a wrong prediction scores higher than a right one. Ties count half."""
    right = np.sort(scores[~wrong])
    below, not_above = (np.searchsorted(right, scores[wrong], side).mean() for side in ("left", "right"))
    return float((below + not_above) / 2 / len(right))


def log_odds(logits: Floats, chosen: Indices) -> Doubles:
    """Softmax in log space: log(p / (1 - p)) for the chosen class."""
    own, others = (np.arange(len(logits)), chosen), logits.astype(np.float64)
    others[own] = -np.inf
    return np.asarray(logits[own] - special.logsumexp(others, axis=1), np.float64)


def softmax_odds(signals: int) -> Floats:
    """The coefficients whose score is softmax's alone: minus the first signal."""
    odds = np.zeros((2, 1 + signals), np.float32)
    odds[:, 0], odds[:, 1] = -np.log(2), -1
    return odds


def _logistic(signals: Floats, positive: Mask) -> Doubles:
    """A constant and the coefficients, by Newton's method on standardised signals."""
    mean, spread = signals.mean(axis=0, dtype=np.float64), signals.std(axis=0, dtype=np.float64) + 1e-6
    rows = np.column_stack([np.ones(len(signals)), (signals - mean) / spread])
    penalty = np.r_[1e-6, np.full(len(mean), _PENALTY)]
    beta = np.zeros(len(penalty))
    for _ in range(30):
        chance = special.expit(rows @ beta)
        scaled = rows * np.sqrt(chance * (1 - chance))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(penalty), rows.T @ (chance - positive) + penalty * beta)
        beta -= step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-2:
            break
    return np.asarray(np.r_[beta[0] - beta[1:] @ (mean / spread), beta[1:] / spread], np.float64)


def fit_odds(signals: Floats, outcomes: Outcomes, stranger_prior: float = STRANGERS_PER_MISTAKE) -> Floats:
    """One regression for each way of being wrong. A single one would trade the two against each other."""
    odds = softmax_odds(signals.shape[1])
    for head, wrong in zip(odds, outcomes, strict=True):
        if min(wrong.sum(), outcomes.right.sum()) >= _FEWEST:
            rows = wrong | outcomes.right
            head[:] = _logistic(signals[rows], wrong[rows])
    odds[1, 0] += np.log(stranger_prior * max(outcomes.mistaken.sum(), _FEWEST) / max(outcomes.strange.sum(), _FEWEST))
    return odds


def fused_scores(odds: Floats, signals: Floats) -> Doubles:
    return np.asarray(np.logaddexp(*(odds[:, :1] + odds[:, 1:].astype(np.float64) @ signals.T)), np.float64)


def missed_areas(scores: NDArray[Any], softmax: NDArray[Any], outcomes: Outcomes) -> list[float]:
    """(1 - AUROC) / (1 - AUROC of softmax), for mistakes and for strangers. 1 where too few were seen."""
    areas = []
    for wrong in outcomes:
        rows, enough = wrong | outcomes.right, min(wrong.sum(), outcomes.right.sum()) >= _FEWEST // 4
        ours, theirs = (1e-5 + 1 - auroc(s[rows], wrong[rows]) if enough else 1.0 for s in (scores, softmax))
        areas.append(ours / theirs)
    return areas
