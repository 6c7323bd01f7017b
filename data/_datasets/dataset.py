"""One view of every form of DATA and INPUT: numbered images, with labels and tracks where the files give them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ...monitor._format.errors import InputError
from ...monitor._image.prepare import Unreadable
from .._annotations.annotated import Annotated, Annotation, Box
from .._annotations.find import annotations_in_file
from .._images import IMAGE_SUFFIXES
from .arrays import IN_MEMORY, ArrayImages, open_arrays
from .boxes import list_crops, list_frames
from .folder import list_folder
from .listing import Columns, ImageFiles, Listing, find_column, find_tracks
from .manifest import MANIFEST_SUFFIXES, list_manifest
from .npz import NpzImages, open_npz

Data = str | os.PathLike[str] | Mapping[str, Any]

_FORMS = "a folder of images, a CSV manifest, COCO, YOLO or VOC annotations, an .npz file or an image"


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path  # what is read: for the root of GTSRB, its training folder
    labels: tuple[int | str, ...] | None  # as the files give them; "" for an image that lacks one
    tracks: NDArray[np.int64] | None
    _images: ImageFiles | NpzImages | ArrayImages
    names: Mapping[int, str] = field(default_factory=dict)  # of the classes by id, where the files give both
    columns: Columns = field(default_factory=dict)  # what else the files say about each image

    def __len__(self) -> int:
        return len(self._images)

    def source(self, row: SupportsIndex) -> str:
        """Where the image comes from, for messages and results."""
        return self._images.source(int(row))

    def place(self, row: int) -> tuple[str, Box | None]:
        """Gives a cut-out box's frame and the box, or a whole image's source and None."""
        images = self._images
        if isinstance(images, ImageFiles) and images.boxes:
            return str(images.folder / images.files[row]), images.boxes[row]
        return self.source(row), None

    def read(self, rows: Iterable[SupportsIndex] | None = None) -> Iterator[NDArray[np.uint8] | Unreadable]:
        """Yields one item for each of the ascending rows: H x W x 3 RGB, or the reason why it is unreadable."""
        if rows is None:
            return self._images.read(range(len(self)))
        wanted = [int(row) for row in rows]
        if any(before >= after for before, after in pairwise([-1, *wanted, len(self)])):
            raise ValueError(f"rows must ascend, without repeats, from 0 to {len(self) - 1}")
        return self._images.read(wanted)

    def column(self, name: str) -> tuple[str, ...] | None:
        """One of `columns`, whatever the letter case and spacing of its name."""
        return self.columns.get(name) or find_column(self.columns, name)

    def in_name_order(self) -> "Dataset":
        """The same images sorted by path, for work whose result must not depend on the order of a manifest's rows."""
        if not isinstance(self._images, ImageFiles):
            return self
        order = self._images.name_order()
        return replace(
            self,
            labels=None if self.labels is None else tuple(self.labels[row] for row in order),
            tracks=None if self.tracks is None else self.tracks[order],
            _images=self._images.reordered(order),
            columns={name: tuple(cells[row] for row in order) for name, cells in self.columns.items()},
        )


def open_dataset(data: Data, track_pattern: str | None = None, whole_frames: bool = False) -> Dataset:
    """Lists the images without decoding them. `track_pattern` is a regular expression that finds a file's track.

    Where the data has boxes, each box is one image, unless `whole_frames` are asked for.
    """
    listed = list_data(data)
    if isinstance(listed, Annotated):
        listed = list_frames(listed) if whole_frames else list_crops(listed)
    if isinstance(listed, Listing):
        return dataset_of(listed, track_pattern)
    if track_pattern is not None:
        raise InputError(f"{listed.path} has no file names for --track-pattern: give a 'tracks' array instead")
    return listed


def dataset_of(listing: Listing, track_pattern: str | None) -> Dataset:
    tracks = find_tracks(listing, track_pattern)
    return Dataset(listing.path, listing.labels, tracks, listing.images, listing.names, listing.columns)


def list_data(data: Data) -> Dataset | Listing | Annotated:
    """Arrays are a data set as they are. Files are only listed."""
    if isinstance(data, Mapping):
        arrays, labels, tracks, columns = open_arrays(data)
        return Dataset(IN_MEMORY, labels, tracks, arrays, columns=columns)
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"the data is a {type(data).__name__}: give a path, or {{'images': ..., 'labels': ...}}")
    path = Path(data)
    try:
        path.stat()
        if path.is_dir():
            return list_folder(path)
        if path.suffix.lower() == ".npz":
            images, labels, tracks, columns = open_npz(path)
            return Dataset(path, labels, tracks, images, columns=columns)
        return annotations_in_file(path) or _list_file(path)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}; give {_FORMS}") from None


def _list_file(path: Path) -> Listing | Annotated:
    if path.suffix.lower() in MANIFEST_SUFFIXES:
        return list_manifest(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Listing(path, ImageFiles(path.parent, (path.name,)))
    raise InputError(f"{path} is not a kind of file that holds images: give {_FORMS}")


@dataclass(frozen=True, eq=False)
class Frames:
    images: Dataset  # one row for each frame, also for those with no box; its `columns` are the frames' fields
    boxes: tuple[tuple[Annotation, ...], ...]  # of each frame
    labels: tuple[str, ...]  # those that the files declare, in their order, and then the others that boxes have

    def __len__(self) -> int:
        return len(self.images)


def open_frames(data: Data, track_pattern: str | None = None) -> Frames:
    """`track_pattern` finds a frame's drive in the name of its file."""
    annotated = list_data(data)
    if not isinstance(annotated, Annotated):
        raise InputError(f"{annotated.path} has no boxes: give frames with COCO, YOLO, VOC or CSV annotations")
    images = dataset_of(list_frames(annotated), track_pattern)
    boxes: list[list[Annotation]] = [[] for _ in annotated.frames]
    for annotation in annotated.annotations:
        if not annotation.label:
            raise InputError(f"a box in {images.source(annotation.frame)} has no label: give it one, or remove it")
        boxes[annotation.frame].append(annotation)
    labels = dict.fromkeys([*annotated.declared, *sorted({annotation.label for annotation in annotated.annotations})])
    return Frames(images, tuple(map(tuple, boxes)), tuple(labels))
