"""Thresholds that keep a stated promise at 95% confidence. A track is one sample, however many frames it has."""

import bisect
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ...monitor._format.errors import InputError

Scores = NDArray[np.float32]
Tracks = NDArray[np.int64]

CONFIDENCE = 0.95
_DRAWS = 20_000
_COVERAGES = np.arange(1, 201) / 200
_STARTS = (0.95, 0.8, 0.6, 0.35, 0.1)  # the coverages at which a sequence of tests may begin


def _numbered(tracks: Tracks | None, frames: int) -> Tracks:
    return np.arange(frames) if tracks is None else np.unique(tracks, return_inverse=True)[1]


def _samples(tracks: Tracks | None) -> str:
    return "frames" if tracks is None else "tracks"


def false_reject_bound(rejected: NDArray[np.bool_], tracks: Tracks | None) -> float:
    """An upper bound on the share of correct predictions that are rejected.

    The tracks are resampled with exponential weights, beside one imagined track that is rejected whole. That track
    keeps the bound honest for few tracks, and makes it Clopper and Pearson's where each track is one frame.
    """
    track = _numbered(tracks, len(rejected))
    sizes = np.bincount(track)
    if sizes.max() == 1:
        return 1.0 if rejected.all() else float(special.betaincinv(rejected.sum() + 1, (~rejected).sum(), CONFIDENCE))
    kinds, counts = np.unique(np.column_stack([np.bincount(track, rejected), sizes]), axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    lost = rng.exponential(np.average(sizes, weights=sizes), _DRAWS)
    total = lost.copy()
    for (rejects, size), count in zip(kinds, counts, strict=True):
        weight = rng.gamma(count, size=_DRAWS)  # the sum of that many exponential weights
        lost += weight * rejects
        total += weight * size
    return float(np.quantile(lost / total, CONFIDENCE))


def for_false_reject(scores: Scores, tracks: Tracks | None, rate: float) -> float:
    """The lowest threshold that rejects at most `rate` of correct predictions, given the scores of such."""
    candidates = np.unique(scores[np.isfinite(scores)])
    first = bisect.bisect_left(candidates, True, key=lambda t: false_reject_bound(scores > t, tracks) <= rate)
    if first < len(candidates):
        return float(candidates[first])
    sizes = np.bincount(_numbered(tracks, len(scores)))
    unevenness = np.average(sizes, weights=sizes) / sizes.mean()
    needed = max(math.ceil(unevenness * math.log(1 - CONFIDENCE) / math.log1p(-rate)), len(sizes) + 1)
    raise InputError(
        f"--false-reject {rate:g} needs about {needed:,} correctly classified {_samples(tracks)} for calibration and "
        f"there are {len(sizes):,}: add {needed - len(sizes):,} more, or ask for "
        f"{math.ceil(false_reject_bound(np.zeros(len(scores), bool), tracks) * 1000) / 1000:g} or more"
    )


def _binomial_tail(events: float, trials: float, chance: float) -> float:
    """The chance of no more than that many events. Fractions are rounded to the cautious side."""
    most, tried = math.ceil(events), math.floor(trials)
    return float(special.betainc(tried - most, most + 1, 1 - chance)) if most < tried else 1.0


def _p_value(errors: float, accepted: float, samples: float, risk: float, whole: bool) -> float:
    """Against "more than `risk` of what is accepted is wrong". Each sample adds its shares to the first two counts."""
    if whole:
        return _binomial_tail(errors, accepted, risk)
    # Hoeffding-Bentkus on the loss `wrong - risk * accepted + risk`, which lies in 0..1 for each track.
    loss = min(max((errors - risk * accepted) / samples + risk, 0), risk)
    hoeffding = math.exp(-samples * (special.rel_entr(loss, risk) + special.rel_entr(1 - loss, 1 - risk)))
    return min(hoeffding, math.e * _binomial_tail(samples * loss, samples, risk))


def _last_certified(p_value: Callable[[int], float], flawless: Callable[[int], float]) -> int | None:
    """Tests coverages from low to high, each start with its share of the level and what the last sequence left.

    A start that would fail even without errors gets no share. Labels play no part in that choice.
    """
    level = 1 - CONFIDENCE
    steps = [int(np.searchsorted(_COVERAGES, start)) for start in _STARTS]
    starts = [step for rank, step in enumerate(steps, 1) if flawless(step) <= level / rank] or [len(_COVERAGES) - 1]
    certified, budget = None, 0.0
    for step in range(min(starts), len(_COVERAGES)):
        budget += level / len(starts) if step in starts else 0
        if budget and p_value(step) <= budget:
            certified = step
        else:
            budget = 0
    return certified


def for_max_risk(scores: Scores, wrong: NDArray[np.bool_], tracks: Tracks | None, risk: float) -> float:
    """The highest threshold at which at most `risk` of accepted predictions are wrong, by Learn-then-Test."""
    track = _numbered(tracks, len(scores))
    sizes = np.bincount(track)
    share, whole = 1 / sizes[track], bool(sizes.max() == 1)
    thresholds = np.quantile(scores[np.isfinite(scores)], _COVERAGES, method="inverted_cdf")
    accepted = [share[scores <= t].sum() for t in thresholds]
    errors = [share[wrong & (scores <= t)].sum() for t in thresholds]

    def certify(times: float) -> int | None:
        """What `times` as much data of the same kind would certify."""
        return _last_certified(
            lambda step: _p_value(errors[step] * times, accepted[step] * times, len(sizes) * times, risk, whole),
            lambda step: _p_value(0, accepted[step] * times, len(sizes) * times, risk, whole),
        )

    if (step := certify(1)) is not None:
        return float(thresholds[step])
    enough = next((times for times in 1.05 ** np.arange(1, 300) if certify(times) is not None), None)
    if enough is None:
        raise InputError(
            f"--max-risk {risk:g} is out of reach: even the most plausible predictions are wrong more often; "
            "ask for more, or improve the classifier"
        )
    needed = math.ceil(len(sizes) * enough)
    raise InputError(
        f"--max-risk {risk:g} needs about {needed:,} {_samples(tracks)} for calibration, at the error rates seen, and "
        f"there are {len(sizes):,}: add {needed - len(sizes):,} more, or ask for a higher risk"
    )
