"""Chooses the taps of a fused score, by cross-validation over tracks and by what each costs at run time."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ....monitor._crops.batch import fused_scores
from ....monitor._format.contents import Floats
from ..split import FOLDS
from .regression import LEAST_GAIN, fit_coefficients, missed_areas, overall
from .table import Table, joined

MOST_TAPS = 5
_PRICE = 0.01 / 20_000  # a tap has to lower the missed area by 1% for each 20,000 of its work


class Offer(NamedTuple):
    """A tap that the score may read."""

    name: str
    """Of its tensor. Of several offers with one name, at most one is taken."""
    signals: Floats
    work: int


def held_out_areas(table: Table, signals: Floats, folds: Sequence[int]) -> list[float]:
    rows = np.isin(table.folds, folds)
    scores = fused_scores(fit_coefficients(signals[~rows], table.outcomes.of(~rows)), signals[rows])
    return missed_areas(scores, -table.log_odds[rows], table.outcomes.of(rows))


def missed_area(table: Table, signals: Sequence[Floats]) -> float:
    """Each half of the folds is scored by regressions that were fitted on the other."""
    together = joined(table, signals)
    return math.sqrt(math.prod(overall(held_out_areas(table, together, range(first, FOLDS, 2))) for first in range(2)))


def _price(offer: Offer) -> float:
    return max(_PRICE * offer.work, LEAST_GAIN)


def rank_taps(table: Table, offers: Sequence[Offer], most: int = MOST_TAPS) -> dict[int, float]:
    """The first offer, and then each time the best for its price. With each, the missed area of all up to it."""
    ranked = {0: missed_area(table, [offers[0].signals])}
    while len(ranked) < most:
        taken = [offers[tap] for tap in ranked]
        trials = {
            tap: missed_area(table, [some.signals for some in (*taken, offer)])
            for tap, offer in enumerate(offers)
            if offer.name not in {some.name for some in taken}
        }
        if not trials:
            break
        best = min(trials, key=lambda tap: math.log(trials[tap]) + _price(offers[tap]))
        ranked[best] = trials[best]
    return ranked


def worth_taking(ranked: Mapping[int, float], offers: Sequence[Offer]) -> list[int]:
    """The start of the ranking that gains most beyond its price."""
    totals = np.log(list(ranked.values())) + np.cumsum([_price(offers[tap]) for tap in ranked])
    return list(ranked)[: totals.argmin() + 1]
