"""How well scores tell wrong predictions from correct ones, with paired bootstrap intervals.

Each score is sorted once. A resample only reweights its units (tracks, or else crops), which is one sparse product.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...export._calibration.bounds import CONFIDENCE, Shares
from ...monitor._format.contents import Doubles, Indices, Mask

RESAMPLES = 1000
REFERENCE = "softmax"
_BINS = 10
_MOST_WEIGHTS = 1 << 20  # in one batch of resamples
_MOST_COUNTS = 1 << 18  # steps x resamples at a time. A few long drives have few weights and many steps.

Figures = dict[str, dict[str, Any]]


def threshold_rejecting(scores: Doubles, most: int) -> float:
    """The strictest of `scores` that at most `most` of them are above."""
    return float(np.sort(scores)[-most - 1]) if most < len(scores) else -math.inf


def _steps(scores: Doubles, wrong: Mask) -> Indices:
    """Each crop's step on the curve, lowest score first.

    Tied crops share a step. So do neighbours with the same outcome, since their order changes no area.
    """
    level = np.unique(scores, return_inverse=True)[1]
    share = np.bincount(level, wrong) / np.bincount(level)
    starts = (share[1:] != share[:-1]) | (share[1:] % 1 > 0)
    return np.asarray(np.r_[0, np.cumsum(starts)][level], np.int64)


def curve(scores: Doubles, wrong: Mask) -> tuple[Doubles, Doubles]:
    """The correct and the wrong predictions accepted, as the threshold rises from below every score."""
    level = np.unique(scores, return_inverse=True)[1]
    return np.r_[0, np.bincount(level, ~wrong).cumsum()], np.r_[0, np.bincount(level, wrong).cumsum()]


def _areas(rights: Doubles, wrongs: Doubles) -> dict[str, Doubles]:
    """From counts of steps x resamples. Within a step the errors accrue evenly, so ties count half."""
    crops = rights + wrongs
    before, errors_before = crops.cumsum(axis=0) - crops, wrongs.cumsum(axis=0) - wrongs
    total, errors, midway = crops.sum(axis=0), wrongs.sum(axis=0), errors_before + wrongs / 2
    # The integral of errors(n) / n over a step. Where nothing lies before it, the logarithm's factor is 0.
    offset = errors_before - wrongs / np.maximum(crops, 1) * before
    risk = wrongs + offset * np.log1p(crops / np.maximum(before, 1))
    return {
        "auroc": 1 - (rights * midway).sum(axis=0) / (errors * (total - errors)),
        "aurc": risk.sum(axis=0) / total,
        "augrc": (crops * midway).sum(axis=0) / total**2,
    }


class _Tally:
    """One score's counts in each unit."""

    def __init__(self, scores: Doubles, accepted: Mask | None, wrong: Mask, unit: Indices) -> None:
        step = _steps(scores, wrong)
        self.steps = int(step.max()) + 1
        shape = self.steps, unit.max() + 1
        self._steps = [sparse.csr_array((np.ones(m.sum()), (step[m], unit[m])), shape) for m in (~wrong, wrong)]
        self._failures = None
        if accepted is not None:
            self._failures = [np.bincount(unit, failed) for failed in (~wrong & ~accepted, wrong & accepted)]

    def figures(self, weights: Doubles) -> dict[str, Doubles]:
        """NaN where a figure does not exist."""
        rights, wrongs = (counts @ weights for counts in self._steps)
        nowhere = np.full(weights.shape[1], np.nan)
        rejected, accepted = (counts @ weights for counts in self._failures) if self._failures else (nowhere, nowhere)
        shares = {"wrong_accepted": accepted / wrongs.sum(axis=0), "correct_rejected": rejected / rights.sum(axis=0)}
        return _areas(rights, wrongs) | shares


def _weights(units: int) -> Iterator[Doubles]:
    """Units x resamples: how often each unit is drawn. First comes the data as it is."""
    yield np.ones((units, 1))
    rng, batch = np.random.default_rng(0), max(1, _MOST_WEIGHTS // units)
    for done in range(0, RESAMPLES, batch):
        count = min(batch, RESAMPLES - done)
        draws = rng.integers(units, size=(count, units)) * count + np.arange(count)[:, None]
        yield np.bincount(draws.ravel(), minlength=units * count).reshape(units, count).astype(np.float64)


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _estimate(values: Doubles) -> dict[str, Any]:
    """No interval where too many resamples lack the figure, or where they all agree and so show no uncertainty."""
    tail, drawn = (1 - CONFIDENCE) / 2, np.sort(values[1:][~np.isnan(values[1:])])
    interval = None
    if math.isfinite(values[0]) and len(drawn) >= CONFIDENCE * RESAMPLES:
        cut = int(tail * len(drawn))
        low, high = float(drawn[cut]), float(drawn[-1 - cut])
        interval = [low, high] if math.isfinite(high) and high - low > 1e-12 else None
    return {"value": finite(values[0]), "interval": interval}


def calibration_error(chances: Doubles, right: Mask, units: Indices) -> dict[str, Any]:
    """Gives the expected calibration error: the gap between chance and outcome, averaged over bins of equal width."""
    unit, bins = np.unique(units, return_inverse=True)[1], (chances * _BINS).astype(int).clip(0, _BINS - 1)
    gaps, counts = sparse.csr_array((chances - right, (bins, unit))), np.bincount(unit)
    return _estimate(np.concatenate([abs(gaps @ drawn).sum(0) / (counts @ drawn) for drawn in _weights(len(counts))]))


def _interval_by_unit(events: Mask, unit: Indices) -> list[float]:
    """Gives an interval for a share that resampling cannot move, such as that of no accepted error."""
    shares, level, share = Shares.of_crops(events, unit), (1 + CONFIDENCE) / 2, float(events.mean())
    return [min(shares.lower(level), share), max(shares.upper(level), share)]


def compare(
    scores: Mapping[str, Doubles],
    accepted: Mapping[str, Mask],
    wrong: Mask,
    units: NDArray[Any],
    reference: str = REFERENCE,
) -> dict[str, Figures]:
    """Every figure of every score, all from the same resamples. A score that `accepted` lacks has no threshold."""
    unit = np.unique(units, return_inverse=True)[1]
    tallies = {name: _Tally(values, accepted.get(name), wrong, unit) for name, values in scores.items()}
    batches: dict[str, list[dict[str, Doubles]]] = {name: [] for name in scores}
    with np.errstate(divide="ignore", invalid="ignore"):
        for weights in _weights(unit.max() + 1):
            for name, tally in tallies.items():
                most = max(_MOST_COUNTS // tally.steps, 1)
                batches[name] += (tally.figures(weights[:, at : at + most]) for at in range(0, weights.shape[1], most))
        drawn = {name: {key: np.concatenate([b[key] for b in of]) for key in of[0]} for name, of in batches.items()}
        theirs = drawn[reference]["auroc"]
        for figures in drawn.values():
            figures["missed_area"] = (1 - figures["auroc"]) / (1 - theirs)
            figures["auroc_gain"] = figures["auroc"] - theirs
    results = {name: {key: _estimate(values) for key, values in figures.items()} for name, figures in drawn.items()}
    for name, result in results.items():
        passed = accepted.get(name)
        for key, among in ("wrong_accepted", wrong), ("correct_rejected", ~wrong):
            events = None if passed is None else (passed == wrong)[among]
            result[key]["count"] = None if events is None else int(events.sum())
            if events is not None and len(events) and result[key]["interval"] is None:
                result[key]["interval"] = _interval_by_unit(events, unit[among])
    return results
