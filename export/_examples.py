"""Labelled images, or some of them, read as a stream."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data._datasets.dataset import Data, Dataset, open_dataset
from ..data._images import Unreadable
from ..data._messages import progress, warn
from ..monitor._format.contents import Indices, Pixels
from ..monitor._format.knowledge import Knowledge
from ._crops.labels import NO_CLASS, class_indices

_NAMED = 5  # unreadable images that get a warning each


class Sample(NamedTuple):
    image: Pixels
    label: int
    """A row of the knowledge base, or NO_CLASS."""
    fold: int = 0


@dataclass(frozen=True, eq=False)
class Labelled:
    dataset: Dataset
    rows: Indices
    labels: Indices
    """Like `tracks`, one for each of `rows`."""
    tracks: Indices | None
    unreadable: set[int] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, chosen: NDArray[Any]) -> "Labelled":
        """`chosen` is a mask, or ascending positions."""
        tracks = None if self.tracks is None else self.tracks[chosen]
        return replace(self, rows=self.rows[chosen], labels=self.labels[chosen], tracks=tracks)

    def some(self, most: int) -> "Labelled":
        """At most so many images, drawn at random."""
        return self.where(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))

    def of_each_class(self, most: int) -> "Labelled":
        """At most so many images of each known class, drawn at random."""
        drawn = np.random.default_rng(0).permutation(np.flatnonzero(self.labels != NO_CLASS))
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


def open_labelled(data: Data, knowledge: Knowledge, track_pattern: str | None = None) -> Labelled:
    return labelled(open_dataset(data, track_pattern), knowledge)


def labelled(dataset: Dataset, knowledge: Knowledge) -> Labelled:
    dataset = dataset.in_name_order()
    return Labelled(dataset, np.arange(len(dataset)), class_indices(dataset, knowledge), dataset.tracks)


def fingerprint(image: Pixels) -> int:
    pixels = image.tobytes()
    return zlib.crc32(pixels) << 32 | zlib.adler32(pixels)
