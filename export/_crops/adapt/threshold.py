"""Sets an adapted monitor's threshold from the field's cross-validated scores, and keeps marked errors rejected."""

import bisect
from typing import NamedTuple

import numpy as np

from ....data._messages import warn
from ....monitor._crops.contents import Marked
from ....monitor._format.codes import MAX_MARKED
from ....monitor._format.contents import Calibration, Doubles, Floats, Indices, Mask
from ..._calibration.bounds import CONFIDENCE, Shares
from ..._calibration.request import Request
from ..._calibration.thresholds import Scores, aim_for_false_reject, false_reject_bound, for_false_reject, for_max_risk

_MARGIN = 2.0  # a marked error that the score rejects by less than this is stored
_NEAREST, _FURTHEST = 0.03, 0.15  # limits on the distance between matches within which a crop counts as a stored one


class Sampled(NamedTuple):
    """Crops of the field, each scored by a fit that left its track out."""

    scores: Scores
    right: Mask
    known: Mask
    tracks: Indices | None
    weights: Doubles

    def of(self, rows: Mask) -> tuple[Scores, Indices | None, Doubles]:
        return self.scores[rows], None if self.tracks is None else self.tracks[rows], self.weights[rows]


def _by_default(field: Sampled, rate: float, earlier: float) -> tuple[float, float]:
    """A threshold and its bound.

    With a hundred tracks, a guarantee of 5% needs a threshold past the very worst of them, which lets many errors in.
    So the threshold rejects half of that share or more, and the bound is whatever then holds. It is never stricter
    than the earlier threshold, which would reject more at home.
    """
    scores, tracks, weights = field.of(field.right)
    guaranteed, _ = aim_for_false_reject(scores, tracks, rate, weights)
    falling = np.unique(scores)[::-1].tolist()
    steps = bisect.bisect(falling, rate / 2, key=lambda lowest: Shares.of_crops(scores >= lowest, tracks, weights).mean)
    half = falling[steps]
    threshold = max(min(guaranteed, half), earlier)
    return threshold, false_reject_bound(scores > threshold, tracks, weights)


def set_threshold(field: Sampled, request: Request, earlier: float) -> tuple[float, Calibration]:
    scores, tracks, weights = field.of(field.right)
    if request.max_risk:
        if np.ptp(field.weights):
            warn("--max-risk takes the field's crops as they are, and ignores their weights")
        threshold = for_max_risk(field.scores, ~field.right, field.tracks, request.max_risk)
        made = Calibration("max-risk", request.max_risk, CONFIDENCE)
    elif not len(scores):
        warn("the model gets no crop of the field right, so the threshold stays as it was: label correct crops too")
        threshold, made = earlier, Calibration()
    elif request.false_reject:
        threshold = for_false_reject(scores, tracks, request.false_reject, weights)
        made = Calibration("false-reject", request.false_reject, CONFIDENCE)
    else:
        threshold, bound = _by_default(field, request.rate, earlier)
        made = Calibration("false-reject", bound, CONFIDENCE)
    count = 0 if field.tracks is None else len(np.unique(field.tracks))
    return threshold, made._replace(frames=len(field.scores), tracks=count, by_track=True, cross_validated=True)


def with_expectation(made: Calibration, field: Sampled, threshold: float, earlier: Calibration) -> Calibration:
    """What health compares with. It stays as it was where the field has no crop of a known class."""
    if not field.known.any():
        return made._replace(reject_rate=earlier.reject_rate, track_deviation=earlier.track_deviation)
    scores, tracks, weights = field.of(field.known)
    shares = Shares.of_crops(scores > threshold, tracks, weights)
    return made._replace(
        reject_rate=float(np.average(scores > threshold, weights=weights)), track_deviation=shares.deviation
    )


def mark_errors(
    scores: Doubles, matches: Floats, predicted: Indices, right: Mask, marked: Mask, threshold: float
) -> Marked:
    """The `marked` crops that the score alone might accept. Each reaches halfway to the nearest correct crop."""
    stored = np.flatnonzero(marked & (scores <= threshold + _MARGIN))
    stored = stored[np.argsort(scores[stored], kind="stable")]
    if left := np.count_nonzero(scores[stored[MAX_MARKED:]] <= threshold):
        warn(f"{left:,} marked errors are still accepted, since at most {MAX_MARKED:,} are stored: check the labels")
    stored, reaches = stored[:MAX_MARKED], []
    for crop in stored:
        distances = np.linalg.norm(matches[right & (predicted == predicted[crop])] - matches[crop], axis=1)
        reaches.append(np.clip(distances.min(initial=np.inf) / 2, _NEAREST, _FURTHEST) ** 2)
    return Marked(predicted[stored], np.array(reaches, np.float32), matches[stored])
