"""Tells when more augmented images would no longer help."""

import numpy as np

from ....monitor._crops.batch import fused_scores
from ....monitor._format.contents import Floats
from .candidates import RIDGES, cross_fit
from .regression import LEAST_GAIN, fit_coefficients, missed_areas, overall
from .table import Table, joined

_FEWEST_MISTAKES = 100  # with fewer, chance hides the gain


def would_more_help(table: Table, prototypes: Floats) -> bool:
    """Whether heads from all the samples clearly beat heads from the first half. Three of the taps stand for all.

    Only the second half is scored, since the features were chosen on the first.
    """
    taps, half = sorted({0, len(table.features) // 2, len(table.features) - 1}), len(table.labels) // 2
    later = table.only(np.arange(len(table.labels)) >= half)

    def missed(first: int | None) -> float:
        fits = (cross_fit(table, tap, prototypes, RIDGES[1:2], first) for tap in taps)
        signals = joined(later, [fit.signals[half:] for fit in fits])
        scores = fused_scores(fit_coefficients(signals, later.outcomes), signals)
        return overall(missed_areas(scores, -later.log_odds, later.outcomes))

    return bool(later.outcomes.mistaken.sum() < _FEWEST_MISTAKES) or missed(None) < (1 - LEAST_GAIN) * missed(half)
