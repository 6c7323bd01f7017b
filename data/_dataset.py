"""One view of every form of DATA and INPUT: numbered images, with labels and tracks where the files give them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ..monitor._format.errors import InputError
from ._dataset_folder import list_folder
from ._dataset_listing import ImageFiles, Listing, find_tracks, natural_order
from ._dataset_manifest import MANIFEST_SUFFIXES, list_manifest
from ._dataset_npz import NpzImages, open_npz
from ._images import IMAGE_SUFFIXES

_FORMS = "a folder of images, a CSV manifest, an .npz file or an image"


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path  # what is read: for the root of GTSRB, its training folder
    labels: tuple[int | str, ...] | None  # as the files give them; "" for an image that lacks one
    tracks: NDArray[np.int64] | None
    _images: ImageFiles | NpzImages
    names: Mapping[int, str] = field(default_factory=dict)  # of the classes by id, where the files give both

    def __len__(self) -> int:
        return len(self._images)

    def source(self, row: SupportsIndex) -> str:
        """Where the image comes from, for messages and results."""
        return self._images.source(int(row))

    def read(self, rows: Iterable[SupportsIndex] | None = None) -> Iterator[NDArray[np.uint8] | InputError]:
        """Yields one item for each of the ascending rows: H x W x 3 RGB, or the reason why it is unreadable."""
        if rows is None:
            return self._images.read(range(len(self)))
        wanted = [int(row) for row in rows]
        if any(before >= after for before, after in pairwise([-1, *wanted, len(self)])):
            raise ValueError(f"rows must ascend, without repeats, from 0 to {len(self) - 1}")
        return self._images.read(wanted)

    def in_name_order(self) -> "Dataset":
        """The same images sorted by path, for work whose result must not depend on the order of a manifest's rows."""
        if isinstance(self._images, NpzImages):
            return self
        files = self._images.files
        order = sorted(range(len(files)), key=lambda row: natural_order(files[row]))
        return replace(
            self,
            labels=None if self.labels is None else tuple(self.labels[row] for row in order),
            tracks=None if self.tracks is None else self.tracks[order],
            _images=replace(self._images, files=tuple(files[row] for row in order)),
        )


def open_dataset(path: Path, track_pattern: str | None = None) -> Dataset:
    """Lists the images without decoding them. `track_pattern` is a regular expression that finds a file's track."""
    try:
        path.stat()
        if path.suffix.lower() == ".npz" and not path.is_dir():
            if track_pattern is not None:
                raise InputError(f"{path} has no file names for --track-pattern: store a 'tracks' array in it instead")
            images, labels, tracks = open_npz(path)
            return Dataset(path, labels, tracks, images)
        listing = _list_files(path)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}; give {_FORMS}") from None
    found = listing.images.folder if path.is_dir() else path
    return Dataset(found, listing.labels, find_tracks(listing, track_pattern), listing.images, listing.names)


def _list_files(path: Path) -> Listing:
    if path.is_dir():
        return list_folder(path)
    if path.suffix.lower() in MANIFEST_SUFFIXES:
        return list_manifest(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Listing(ImageFiles(path.parent, (path.name,)))
    raise InputError(f"{path} is not a kind of file that holds images: give {_FORMS}")
