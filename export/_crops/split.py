"""Splitting images by track, so that no physical subject is on both sides, with every class spread evenly."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...data._messages import warn
from ...monitor._format.contents import Indices
from ...monitor._format.errors import InputError
from .._examples import Labelled
from .labels import NO_CLASS

FOLDS = 4


def _ranks(labels: Indices, tracks: Indices | None) -> tuple[Indices, Indices, Indices]:
    """Each image's track number; then for each track, its random rank in its class and that class's tracks."""
    ids = np.arange(len(labels)) if tracks is None else tracks
    _, first, track = np.unique(ids, return_index=True, return_inverse=True)
    track = np.argsort(np.argsort(first))[track]  # numbered as they appear, so that the ids' spelling has no effect
    classes = labels[np.sort(first)]
    order = np.lexsort((np.random.default_rng(0).random(len(classes)), classes))
    begins, ends = (np.searchsorted(classes[order], classes, side) for side in ("left", "right"))
    return track, np.argsort(order) - begins, ends - begins


def hold_out(labels: Indices, tracks: Indices | None, wanted: int) -> NDArray[np.bool_]:
    """A fifth of the tracks, or up to two fifths to reach `wanted`. Never a class's only track."""
    track, rank, size = _ranks(labels, tracks)
    count = min(max(len(rank) // 5, min(wanted, len(rank) * 2 // 5), 1), int((rank < size - 1).sum()))
    place = np.where(rank < size - 1, (rank + 0.5) / size, np.inf)
    return np.isin(track, np.lexsort((np.random.default_rng(1).random(len(rank)), place))[:count])


def lone_classes(labels: Indices, tracks: Indices | None) -> Indices:
    """The classes with a single track, of which nothing can be held out."""
    track, _, size = _ranks(labels, tracks)
    return np.unique(labels[size[track] == 1])


def folds_of(labels: Indices, tracks: Indices | None) -> Indices:
    """A class with a single track is dealt out by frame: otherwise its fold would never have met the class."""
    track, rank, size = _ranks(labels, tracks)
    return np.asarray((np.where(size[track] > 1, rank[track], np.arange(len(labels))) + labels) % FOLDS, np.int64)


def split(data: Labelled, rate: float) -> tuple[Labelled, Labelled]:
    """The images to fit on, and those to set a threshold with that holds this `rate`."""
    wanted = math.ceil(6 / rate)  # twice what a flawless classifier would need
    held = hold_out(data.labels, data.tracks, wanted)
    calibrating = (data.labels[held] != NO_CLASS).any()
    if not calibrating and data.tracks is not None:
        warn("each class has a single track, so the tracks are ignored")
        return split(replace(data, tracks=None), rate)
    if not calibrating:
        raise InputError(f"{data.dataset.path} has one image a class, so none can be held out: add more")
    return data.where(~held), data.where(held)
