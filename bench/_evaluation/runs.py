"""Finds what is independent in data that names no tracks, but is clearly in the order of a video."""

from dataclasses import replace

import numpy as np

from ...export._held_out import centred_ranks, come_in_runs
from ...monitor._format.contents import Doubles, Indices
from .judged import MONITOR, Judged

RUN = "run"
_UNLIKE = 0.1  # the correlation below which two images count as independent
_MARGIN = 3  # a run is this many times that distance, since the ends of neighbouring runs are still alike


def _reach(scores: Doubles, groups: Indices) -> int:
    """Gives the distance from which the scores' ranks within a group are no longer alike."""
    ranks = centred_ranks(scores, groups)
    lags = (lag for lag in range(1, len(ranks)) if ranks[lag:] @ ranks[:-lag] < _UNLIKE * (ranks @ ranks))
    return next(lags, len(ranks))


def in_runs(judged: Judged) -> Judged:
    """Lets each run of like neighbours stand for a track. Without it, a minute of video would be 1,800 samples."""
    usable = ~judged.wrong & np.isfinite(judged.scores[MONITOR])
    if judged.tracks is not None or not usable.any():
        return judged
    # The crops of one object have one class, and other objects may lie between them.
    groups = np.zeros(judged.images.max() + 1, np.int64)
    if judged.paired:
        groups[judged.images] = judged.truth
    order = np.argsort(groups, kind="stable")
    places = np.argsort(order)[judged.images]
    seen, image = np.unique(places[usable], return_inverse=True)
    scores = np.bincount(image, judged.scores[MONITOR][usable]) / np.bincount(image)
    if not come_in_runs(scores, groups[order][seen]):
        return judged
    length = round(_MARGIN * _reach(scores, groups[order][seen]) * len(groups) / len(seen))
    return replace(judged, tracks=places // length, run=length, words=judged.words._replace(track=RUN))
