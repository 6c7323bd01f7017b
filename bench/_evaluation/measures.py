"""The shares that a requirement can limit, each with its bound by track."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...export._calibration.bounds import Shares, numbered
from ...monitor._format.contents import Indices, Mask
from .judged import Judged, Report


class Measure(NamedTuple):
    whole: str
    event: str
    """With `whole`, it makes a sentence: "3 of 40 wrong predictions are accepted"."""
    among: Callable[[Judged], Mask]
    happens: Callable[[Judged], Mask]


def _all(judged: Judged) -> Mask:
    return np.ones(len(judged), np.bool_)


MEASURES = {
    "errors_accepted": Measure("wrong predictions", "accepted", lambda j: j.wrong, lambda j: j.accepted),
    "false_rejects": Measure("correct predictions", "rejected", lambda j: ~j.wrong, lambda j: ~j.accepted),
    "risk": Measure("accepted predictions", "wrong", lambda j: j.accepted, lambda j: j.wrong),
    "rejects": Measure("inputs", "rejected", _all, lambda j: ~j.accepted),
    "model_errors": Measure("predictions", "wrong", _all, lambda j: j.wrong),
}
# What only a detector has.
MISSED, PHANTOMS = "missed_objects", "phantoms_per_frame"
CALIBRATION, RANKING = OF_PROBABILITY = "calibration_error", "probability_error_ratio"
PHANTOM_TRACKS, TRACKED_PHANTOMS, RECALL, HOTA = OF_TRACKS = (
    "phantom_tracks",
    "tracked_phantoms_per_frame",
    "track_recall",
    "hota",
)
OF_SYSTEM = (MISSED, PHANTOMS, *OF_PROBABILITY, *OF_TRACKS)
RATES = (PHANTOMS, TRACKED_PHANTOMS)
HIGHER_IS_BETTER = ("auroc", RECALL, HOTA)


class Measured(NamedTuple):
    events: float
    of: int
    shares: Shares
    top: float = 1.0
    """The value that a share of 1 stands for."""

    @classmethod
    def of_rate(cls, events: NDArray[Any], frames: NDArray[Any]) -> "Measured":
        """Takes the counts of each track. A bound needs a worst case: one event a frame more than the worst track."""
        rates = events[frames > 0] / frames[frames > 0]
        top = float(rates.max(initial=0)) + 1
        return cls(int(events.sum()), int(frames.sum()), Shares.of_tracks(rates / top), top)

    def as_json(self) -> Report:
        return {
            "count": self.events,
            "of": self.of,
            "share": self.events / self.of if self.of else None,
            "tracks": self.shares.tracks,
            "by_track": self.top * self.shares.mean if self.of else None,
            "bound": self.top * self.shares.upper() if self.of else None,
        }


def measure(judged: Judged, name: str, rows: Indices | None = None) -> Measured:
    """Measures a share among all items, or among `rows`."""
    chosen = slice(None) if rows is None else rows
    among, units = MEASURES[name].among(judged)[chosen], judged.units[chosen]
    events = MEASURES[name].happens(judged)[chosen][among]
    weights = None
    if name == "risk":  # as `--max-risk` defines it: a track weighs as much as the share of it that is accepted
        track = numbered(units, len(units))
        weights = (np.bincount(track, among) / np.bincount(track))[track[among]]
    return Measured(int(events.sum()), len(events), Shares.of_crops(events, units[among], weights))
