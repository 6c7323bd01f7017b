"""Chooses the marked errors that an adapted monitor stores, so that they stay rejected."""

import numpy as np

from ....data._messages import warn
from ....monitor._crops.contents import Marked
from ....monitor._format.codes import MAX_MARKED
from ....monitor._format.contents import Doubles, Floats, Indices, Mask

_MARGIN = 2.0  # a marked error that the score rejects by less than this is stored
_NEAREST, _FURTHEST = 0.03, 0.15  # limits on the distance between matches within which a crop counts as a stored one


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
