"""Confidence bounds on a share, with each track as one sample that weighs the same however long it is.

The bound is Gaffke's. The tracks get random exponential weights, with one pseudo-track of the worst value added as a
safety margin, and the bound is a quantile of their weighted mean. Where every value is 0 or 1 it is Clopper and
Pearson's.
"""

import bisect
import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ...monitor._format.contents import Doubles, Indices, Mask

CONFIDENCE = 0.95
_MOST_TRACKS = 10**9  # that are ever asked for
_STEP = 0.125
_FREQUENCIES = np.exp(np.arange(-16, 16, _STEP))


def numbered(tracks: Indices | None, crops: int) -> Indices:
    """Each crop's track, from 0 up. Without tracks, each crop is one."""
    return np.arange(crops) if tracks is None else np.unique(tracks, return_inverse=True)[1]


def fewest_tracks(limit: float) -> int | None:
    """How many flawless tracks bring the upper bound down to `limit`. None if that is out of reach."""
    if limit < 3 / _MOST_TRACKS:
        return None
    return 1 if limit >= CONFIDENCE else math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-limit))


def _chance_above_zero(factors: Doubles, shapes: Doubles) -> float:
    """Gives P(sum(factors * Gamma(shapes)) > 0), by inverting the characteristic function on a logarithmic grid."""
    scaled = np.outer(_FREQUENCIES, factors / math.sqrt(shapes @ factors**2))
    waves = np.sin(np.arctan(scaled) @ shapes) * np.exp(np.log1p(scaled**2) @ shapes / -2)
    # Waves that are too quick for the grid cancel out in truth, so they are faded out.
    waves *= np.exp(-((_STEP * (scaled / (1 + scaled**2)) @ shapes / 3) ** 4))
    return 0.5 + _STEP * float(waves.sum()) / math.pi


class Shares(NamedTuple):
    """A value from 0 to 1 for each track. Equal tracks are counted together."""

    values: Doubles
    weights: Doubles
    """How many tracks of the population each one stands for."""
    counts: Doubles

    @classmethod
    def of_tracks(cls, values: Doubles, weights: Doubles | None = None) -> "Shares":
        pairs = values + 1j * (1.0 if weights is None else weights)
        kinds, counts = np.unique(pairs, return_counts=True)
        return cls(*(np.asarray(part, np.float64) for part in (kinds.real, kinds.imag, counts)))

    @classmethod
    def of_crops(cls, events: Mask, tracks: Indices | None, weights: Doubles | None = None) -> "Shares":
        """The share of each track's crops that are events. A weight is 1 / the chance that the crop was sampled."""
        track = numbered(tracks, len(events))
        weights = np.ones(len(events)) if weights is None else weights
        totals = np.bincount(track, weights)
        return cls.of_tracks(np.bincount(track, weights * events) / totals, totals / np.bincount(track))

    @property
    def tracks(self) -> int:
        return round(float(self.counts.sum()))

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights * self.counts))

    @property
    def deviation(self) -> float:
        """The standard deviation of the tracks about the mean."""
        return float(np.sqrt(np.average((self.values - self.mean) ** 2, weights=self.counts)))

    def upper(self, confidence: float = CONFIDENCE) -> float:
        """The mean of all tracks like these is at most this."""
        if (self.values == 1).all():
            return 1.0
        if not (self.values % 1).any() and np.ptp(self.weights) == 0:
            events = self.counts @ self.values
            return float(special.betaincinv(events + 1, self.counts.sum() - events, confidence))
        values, shapes = np.r_[self.values, 1], np.r_[self.counts, 1]
        weights = np.r_[self.weights, self.weights.max()]

        def excess(bound: float) -> float:
            return _chance_above_zero(weights * (values - bound), shapes) - (1 - confidence)

        # The grid is exact only within some deviations of the mean, so the search walks up from there.
        low = float(np.average(values, weights=weights * shapes))
        deviation = math.sqrt(shapes @ (weights * (values - low)) ** 2) / (shapes @ weights)
        while excess(high := min(low + deviation, 1)) > 0:
            low = high
        return float(optimize.brentq(excess, low, high, xtol=1e-6 * deviation))

    def lower(self, confidence: float = CONFIDENCE) -> float:
        return 1 - self._replace(values=1 - self.values).upper(confidence)

    def needed(self, limit: float) -> int | None:
        """How many tracks like these would bring the upper bound down to `limit`. None if no number would."""

        def enough(tracks: int) -> bool:
            return self._replace(counts=self.counts * tracks / self.tracks).upper() <= limit

        if not enough(_MOST_TRACKS):
            return None
        return bisect.bisect_left(range(_MOST_TRACKS), True, lo=self.tracks + 1, key=enough)
