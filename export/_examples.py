"""`Examples`: images with what is true of each, whatever said so. A fit and a calibration read nothing else."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ..data._datasets.dataset import Dataset
from ..data._messages import progress, warn
from ..monitor._format.contents import Indices, Pixels
from ..monitor._image.prepare import Unreadable

NO_ROW = -1  # the label of an image that shows none of the classes, and the prediction where there is none
FOLDS = 4  # of every cross-validation
_NAMED = 5  # unreadable images that get a warning each


class Sample(NamedTuple):
    image: Pixels
    label: int
    """A row of the knowledge base, or NO_ROW."""
    fold: int = 0


@dataclass(frozen=True, eq=False)
class Examples:
    dataset: Dataset
    rows: Indices
    labels: NDArray[Any]
    """One for each of `rows`: a crop's row in the knowledge base or NO_ROW, or a frame's labelled objects."""
    tracks: Indices | None
    """One for each of `rows`: a crop's track, or a frame's drive."""
    unreadable: set[int] = field(default_factory=set)
    doubt: str | None = None
    """Why they cannot support a guarantee, and what to do about it."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def units(self) -> Indices:
        """Numbers what is independent, in the order of appearance: each image's track, or else the image."""
        return in_order_of_appearance(self.tracks, len(self))

    def source(self, position: SupportsIndex) -> str:
        return self.dataset.source(self.rows[position])

    def where(self, chosen: NDArray[Any]) -> "Examples":
        """`chosen` is a mask, or positions. Some data sets can only stream ascending ones."""
        tracks = None if self.tracks is None else self.tracks[chosen]
        return replace(self, rows=self.rows[chosen], labels=self.labels[chosen], tracks=tracks)

    def some(self, most: int) -> "Examples":
        """Draws at most so many images at random."""
        return self.where(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))

    def of_each_class(self, most: int) -> "Examples":
        """Draws at most so many images of each known class at random."""
        drawn = np.random.default_rng(0).permutation(np.flatnonzero(self.labels != NO_ROW))
        drawn = drawn[np.argsort(self.labels[drawn], kind="stable")]
        labels = self.labels[drawn]
        return self.where(np.sort(drawn[np.arange(len(labels)) - np.searchsorted(labels, labels) < most]))

    def samples(self, task: str) -> Iterator[Sample]:
        return (Sample(image, int(self.labels[position])) for position, image in self.images(task))

    def images(self, task: str) -> Iterator[tuple[int, Pixels]]:
        """Each readable image with its position. The others are skipped, with a warning the first time."""
        for position, image in enumerate(progress(self.dataset.read(self.rows), task, "image", len(self))):
            if not isinstance(image, Unreadable):
                yield position, image
            elif (row := int(self.rows[position])) not in self.unreadable:
                self.unreadable.add(row)
                if len(self.unreadable) <= _NAMED:
                    warn(f"skipped an image: {image.problem}")
                elif len(self.unreadable) == _NAMED + 1:
                    warn(f"more images of {self.dataset.path} are unreadable, and are skipped too")


def fingerprint(image: Pixels) -> int:
    """It is the same for the same pixels, whatever file held them."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(image).data).digest(), "little")


def in_order_of_appearance(tracks: Indices | None, count: int) -> Indices:
    """Numbers the tracks as they appear, so that the spelling of their ids has no effect."""
    if tracks is None:
        return np.arange(count)
    _, first, track = np.unique(tracks, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[track], np.int64)


def split(
    examples: Examples, calibration: Examples | None, hold_out: Callable[[Examples], Indices]
) -> tuple[Examples, Examples]:
    """The examples to fit on, and those to calibrate with. No track or drive is on both sides.

    Where no `calibration` is given, `hold_out` chooses some of the `units` for it.
    """
    if calibration is None:
        held = np.isin(examples.units, hold_out(examples))
        examples, calibration = examples.where(~held), examples.where(held)
    return examples, calibration
