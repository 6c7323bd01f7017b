"""Thresholds that keep a guarantee at 95% confidence. Each track is one sample and weighs the same, however long."""

import bisect
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ...monitor._format.contents import Doubles, Indices, Mask
from ...monitor._format.errors import InputError
from .bounds import CONFIDENCE, Shares, fewest_tracks, numbered

Scores = NDArray[np.float32]

_COVERAGES = np.arange(1, 201) / 200
_STARTS = (0.95, 0.8, 0.6, 0.35, 0.1)  # the coverages at which a sequence of tests may begin


def _samples(tracks: Indices | None) -> str:
    return "crops" if tracks is None else "tracks"


def _require_reachable(flag: str, rate: float) -> None:
    if fewest_tracks(rate) is None:
        raise InputError(f"{flag} {rate:g} would need over a billion tracks for calibration: ask for more")


def false_reject_bound(rejected: Mask, tracks: Indices | None, weights: Doubles | None = None) -> float:
    """An upper bound on the share of a track's correct predictions that are rejected, averaged over the tracks.

    Where crops were sampled unevenly, each one's weight is 1 / its chance of being sampled.
    """
    return Shares.of_crops(rejected, tracks, weights).upper()


def _lowest(scores: Scores, enough: Callable[[Mask], bool]) -> float | None:
    """The lowest finite score that is enough as a threshold, judged by what it would reject."""
    candidates = np.unique(scores[np.isfinite(scores)])
    first = bisect.bisect_left(candidates, True, key=lambda threshold: enough(scores > threshold))
    return float(candidates[first]) if first < len(candidates) else None


def for_false_reject(scores: Scores, tracks: Indices | None, rate: float, weights: Doubles | None = None) -> float:
    """The lowest threshold whose `false_reject_bound` is at most `rate`, from the scores of correct predictions."""
    _require_reachable("--false-reject", rate)
    threshold = _lowest(scores, lambda rejected: false_reject_bound(rejected, tracks, weights) <= rate)
    if threshold is not None:
        return threshold
    best = Shares.of_crops(~np.isfinite(scores), tracks, weights)
    least = f"ask for {math.ceil(best.upper() * 1000) / 1000:g} or more"
    if (needed := best.needed(rate)) is None:
        raise InputError(
            f"--false-reject {rate:g} is out of reach, since {best.mean:.1%} of the correct predictions are rejected "
            f"at any threshold: {least}"
        )
    raise InputError(
        f"--false-reject {rate:g} needs about {needed:,} correctly classified {_samples(tracks)} for calibration and "
        f"there are {best.tracks:,}: add {needed - best.tracks:,} more, or {least}"
    )


def aim_for_false_reject(scores: Scores, tracks: Indices | None, rate: float) -> tuple[float, float]:
    """A threshold and its bound, from at least one finite score.

    The bound is `rate` where the data can support that. Otherwise the threshold rejects that share of this data, and
    the bound is higher.
    """
    finite = np.isfinite(scores)
    if false_reject_bound(~finite, tracks) <= rate:
        return for_false_reject(scores, tracks, rate), rate
    aimed = _lowest(scores, lambda rejected: Shares.of_crops(rejected, tracks).mean <= rate)
    threshold = float(scores[finite].max()) if aimed is None else aimed
    return threshold, false_reject_bound(scores > threshold, tracks)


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


def for_max_risk(scores: Scores, wrong: Mask, tracks: Indices | None, risk: float) -> float:
    """The highest threshold at which at most `risk` of accepted predictions are wrong, by Learn-then-Test."""
    _require_reachable("--max-risk", risk)
    track = numbered(tracks, len(scores))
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
