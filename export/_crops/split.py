"""Chooses a classifier's held-out tracks and its folds, with every class spread evenly."""

import math
from dataclasses import replace

import numpy as np

from ...monitor._format.contents import Indices
from ...monitor._format.errors import InputError
from .._examples import FOLDS, NO_ROW, Examples, in_order_of_appearance, split


def _ranks(labels: Indices, tracks: Indices | None) -> tuple[Indices, Indices, Indices]:
    """Each image's track number; then for each track, its random rank in its class and that class's tracks."""
    track = in_order_of_appearance(tracks, len(labels))
    classes = labels[np.unique(track, return_index=True)[1]]
    order = np.lexsort((np.random.default_rng(0).random(len(classes)), classes))
    begins, ends = (np.searchsorted(classes[order], classes, side) for side in ("left", "right"))
    return track, np.argsort(order) - begins, ends - begins


def hold_out(labels: Indices, tracks: Indices | None, wanted: int) -> Indices:
    """The numbers of a fifth of the tracks, or of up to two fifths to reach `wanted`. Never a class's only track."""
    _, rank, size = _ranks(labels, tracks)
    count = min(max(len(rank) // 5, min(wanted, len(rank) * 2 // 5), 1), int((rank < size - 1).sum()))
    place = np.where(rank < size - 1, (rank + 0.5) / size, np.inf)
    return np.asarray(np.lexsort((np.random.default_rng(1).random(len(rank)), place))[:count], np.int64)


def lone_classes(labels: Indices, tracks: Indices | None) -> Indices:
    """The classes with a single track, of which nothing can be held out."""
    track, _, size = _ranks(labels, tracks)
    return np.unique(labels[size[track] == 1])


def folds_of(labels: Indices, tracks: Indices | None) -> Indices:
    """A class with a single track is dealt out by frame: otherwise its fold would never have met the class."""
    track, rank, size = _ranks(labels, tracks)
    return np.asarray((np.where(size[track] > 1, rank[track], np.arange(len(labels))) + labels) % FOLDS, np.int64)


def split_crops(data: Examples, calibration: Examples | None, rate: float) -> tuple[Examples, Examples]:
    """The images to fit on, and those to set a threshold with that holds this `rate`."""

    def held(data: Examples) -> Indices:
        return hold_out(data.labels, data.tracks, math.ceil(6 / rate))  # twice what a flawless classifier would need

    def calibrates(data: Examples) -> bool:
        return bool((data.labels[np.isin(data.units, held(data))] != NO_ROW).any())

    if calibration is None and not calibrates(data):
        if data.tracks is not None:
            data = replace(data, doubt="each class has a single track, which both fits and calibrates: add tracks")
        if not calibrates(data := replace(data, tracks=None)):
            raise InputError(f"{data.dataset.path} has one image a class, so none can be held out: add more")
    return split(data, calibration, held)
