"""Decides what an adapted monitor accepts. By default that is no more errors than before, in the field or at home.

Two numbers are set. A shift of the field's log-odds makes the field stricter, and leaves home nearly as it was. The
threshold, which acts on both, stays the exported one or falls a little. docs/methods.md gives the reasons.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ....data._messages import warn
from ....monitor._crops.batch import adapted_scores
from ....monitor._crops.contents import EXPORTED_SCORE, UNKNOWN_MATCH, Marked
from ....monitor._format.codes import MAX_MARKED
from ....monitor._format.contents import Doubles, Floats, Indices, Mask
from ..._calibration.request import Request
from ..._calibration.thresholds import for_false_reject, for_max_risk
from .fit import USED_SIGNALS

FEWEST_TRACKS = 29  # of errors, and of correct predictions. Fewer cannot bound any share at 10%, at 95% confidence.
_LEAST_MARGIN = 40.0  # in log-odds, divided by the number of tracks
_CAUGHT = 2  # errors that the monitor must newly reject at home, for each that it newly accepts
_MOST_PENALTY = 30.0  # that the cautious score adds
# Added to the log-odds of that penalty: a constant, and so much for the match with an unknown object. A few tracks give
# flat log-odds, which alone would not reject a subject that the exported score likes.
_PENALTY_PRIOR, _PENALTY_OF_UNKNOWN = -5.0, 12.0
_LEAST_CHANCE = 1e-6
_ROUNDING = 1e-3  # by which the kernel's scores may differ from these
_STORED_WITHIN = 2.0  # a marked error that the score rejects by less than this is stored
_NEAREST, _FURTHEST = 0.03, 0.15  # limits on the distance between matches within which a crop counts as a stored one


class Choice(NamedTuple):
    coefficients: Floats
    threshold: float
    cautious: bool
    """Whether the score only adds a penalty to the exported one."""


class Evidence(NamedTuple):
    """Crops that the matcher behind their signals was not fitted on."""

    signals: Doubles
    offsets: Doubles
    """Of each crop's predicted class."""
    weights: Doubles

    def scores(self, coefficients: Floats) -> Doubles:
        return adapted_scores(coefficients, USED_SIGNALS, self.signals) + self.offsets

    def accepted_before(self, threshold: float) -> Mask:
        return self.signals[:, EXPORTED_SCORE] + self.offsets <= threshold

    def share_before(self, threshold: float) -> float:
        return float(self.weights @ self.accepted_before(threshold) / max(self.weights.sum(), _LEAST_CHANCE))

    def shift_for(self, share: float, coefficients: Floats, threshold: float) -> float:
        """Gives the shift of the field's log-odds beyond which at most this share of the crops is accepted."""
        in_field = special.expit(coefficients[1, 0] + self.signals[:, USED_SIGNALS] @ coefficients[1, 1:])
        rejected_beyond = (threshold - self.scores(coefficients)) / np.maximum(in_field, _LEAST_CHANCE)
        order = np.argsort(-rejected_beyond)
        accepted = np.cumsum(self.weights[order]) / self.weights.sum()
        return float(rejected_beyond[order[min(int((accepted <= share).sum()), len(order) - 1)]])


def _safe_shift(
    coefficients: Floats, threshold: float, errors: Evidence, correct: Evidence, home_errors: Evidence, tracks: int
) -> float | None:
    """Gives the shift halfway between the one that accepts as many errors as before, and as many correct crops.

    It is None where that leaves no margin for so few `tracks`. A sample with more rejections than the road has moves
    both ends to the strict side. One with more accepted errors cannot claim a larger share of them than home shows.
    """
    if tracks < FEWEST_TRACKS:
        return None
    # Half a track is added, as Jeffreys does: a sample in which no error passed does not show that none passes.
    allowed = min(errors.share_before(threshold) + 0.5 / errors.weights.sum(), home_errors.share_before(threshold))
    least = max(errors.shift_for(allowed, coefficients, threshold), 0.0)
    most = correct.shift_for(correct.share_before(threshold), coefficients, threshold)
    shift = least + max((most - least) / 2, _LEAST_MARGIN / tracks)
    return shift if shift < most else None


def _shifted(coefficients: Floats, shift: float) -> Floats:
    moved = coefficients.copy()
    moved[0, 0] += shift
    return moved


def _cautious(coefficients: Floats) -> Floats:
    """Makes the score `exported + penalty * P(error)`, which never accepts what the exported score rejects."""
    made = np.zeros_like(coefficients)
    made[0, 0], made[0, 1 + USED_SIGNALS.index(EXPORTED_SCORE)] = _MOST_PENALTY, 1
    made[1] = _shifted(coefficients, _PENALTY_PRIOR)[0]
    made[1, 1 + USED_SIGNALS.index(UNKNOWN_MATCH)] += _PENALTY_OF_UNKNOWN
    return made


def by_default(
    coefficients: Floats, threshold: float, errors: Evidence, correct: Evidence, home_errors: Evidence, tracks: int
) -> Choice:
    """`threshold` is the exported one. `tracks` counts the wrong or the correct ones, whichever are fewer."""
    if (shift := _safe_shift(coefficients, threshold, errors, correct, home_errors, tracks)) is not None:
        shifted = _shifted(coefficients, shift)
        lowered = no_more_errors(home_errors.scores(shifted), home_errors.accepted_before(threshold), threshold)
        if np.average(correct.scores(shifted) <= lowered, weights=correct.weights) > correct.share_before(threshold):
            return Choice(shifted, lowered, cautious=False)
    return Choice(_cautious(coefficients), threshold, cautious=True)


def no_more_errors(scores: Doubles, accepted_before: Mask, threshold: float, caught: int = _CAUGHT) -> float:
    """Lowers the threshold until, of these errors, `caught` are newly rejected for each that is newly accepted."""
    order = np.argsort(scores)
    order = order[scores[order] <= threshold]
    kept, released = np.cumsum(accepted_before[order]), np.cumsum(~accepted_before[order])
    too_many = order[caught * released > accepted_before.sum() - kept]
    return float(scores[too_many[0]]) - _ROUNDING if len(too_many) else threshold


def as_requested(request: Request, scores: Doubles, right: Mask, tracks: Indices | None, weights: Doubles) -> float:
    """Gives the threshold that meets the request on the field's crops. `weights` allow for how the log sampled."""
    rounded = scores.astype(np.float32)
    if request.max_risk:
        return for_max_risk(rounded, ~right, tracks, request.max_risk)
    return for_false_reject(rounded[right], None if tracks is None else tracks[right], request.rate, weights[right])


def mark_errors(
    scores: Doubles, matches: Floats, predicted: Indices, right: Mask, marked: Mask, threshold: float
) -> Marked:
    """Chooses the `marked` errors to store, so that they stay rejected: those that the score alone might accept.

    Each reaches halfway to the nearest correct crop.
    """
    stored = np.flatnonzero(marked & (scores <= threshold + _STORED_WITHIN))
    stored = stored[np.argsort(scores[stored], kind="stable")]
    if left := np.count_nonzero(scores[stored[MAX_MARKED:]] <= threshold):
        warn(f"{left:,} marked errors are still accepted, since at most {MAX_MARKED:,} are stored: check the labels")
    stored, reaches = stored[:MAX_MARKED], []
    for crop in stored:
        distances = np.linalg.norm(matches[right & (predicted == predicted[crop])] - matches[crop], axis=1)
        reaches.append(np.clip(distances.min(initial=np.inf) / 2, _NEAREST, _FURTHEST) ** 2)
    return Marked(predicted[stored], np.array(reaches, np.float32), matches[stored])
