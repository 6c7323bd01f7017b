"""One view of every form of DATA and INPUT: numbered images, with labels and tracks where the files give them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ...monitor._format.errors import InputError
from ...monitor._image.prepare import Unreadable
from .._annotations.annotated import LABELS_FIELD, NO_LABELS, ONLY_MARKS, PHANTOM_PREFIX, Annotated, Annotation
from .._annotations.exif import upright
from .._annotations.find import FORMATS, annotations_in_file, refuse_unread
from .._images import IMAGE_SUFFIXES
from .._messages import warn
from .._splits import Purpose, choose_split, split_kind
from .arrays import IN_MEMORY, ArrayImages, Arrays, NpzImages, open_arrays, open_npz
from .boxes import list_crops, list_frames
from .folder import list_folder
from .listing import Columns, ImageFiles, Listing, find_column, find_tracks, number_tracks
from .manifest import MANIFEST_SUFFIXES, list_manifest

Data = str | os.PathLike[str] | Mapping[str, Any]

_FORMS = f"a folder of images, a CSV manifest, {FORMATS}, an .npz file or an image"


@dataclass(frozen=True)
class _SomeImages:
    """Some rows of images that can only be read in ascending order."""

    images: "NpzImages | ArrayImages | _SomeImages"
    rows: Sequence[int]

    def __len__(self) -> int:
        return len(self.rows)

    def source(self, row: int) -> str:
        return self.images.source(self.rows[row])

    def read(self, rows: Iterable[int]) -> Iterator[NDArray[np.uint8]]:
        return self.images.read(self.rows[row] for row in rows)


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path  # what is read: for the root of GTSRB, the folder of a split
    labels: tuple[int | str, ...] | None  # as the files give them; "" for an image that lacks one
    tracks: NDArray[np.int64] | None
    _images: ImageFiles | NpzImages | ArrayImages | _SomeImages
    names: Mapping[int, str] = field(default_factory=dict)  # of the classes by id, where the files give both
    columns: Columns = field(default_factory=dict)  # what else the files say about each image
    split: str | None = None  # the one that was chosen, where the data has several
    left_out: tuple[str, ...] = ()  # a sentence for each part of the data that has no row, such as a lost image
    _track_names: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._images)

    def source(self, row: SupportsIndex) -> str:
        """Where the image comes from, for messages and results."""
        return self._images.source(int(row))

    @property
    def files(self) -> ImageFiles | None:
        """The files that the images are read from, unless they are arrays."""
        return self._images if isinstance(self._images, ImageFiles) else None

    def track_name(self, track: int) -> str:
        return self._track_names.get(track, str(track))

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

    @property
    def label_kinds(self) -> tuple[str, ...]:
        """For each frame: ONLY_MARKS, NO_LABELS, or nothing where all its objects are labelled."""
        cells = self.columns.get(LABELS_FIELD) or ("",) * len(self)
        return tuple(cell if cell in (ONLY_MARKS, NO_LABELS) else "" for cell in cells)

    @property
    def is_from_a_review(self) -> bool:
        """Whether it has the columns of `plausi log dataset`. Such images were chosen, and are no fair sample."""
        return all(map(self.column, ("accepted", "weight"))) or ONLY_MARKS in self.label_kinds

    def in_name_order(self) -> "Dataset":
        """The same images sorted by path, for work whose result must not depend on the order of a manifest's rows."""
        return self.where(self._images.name_order()) if isinstance(self._images, ImageFiles) else self

    def where(self, rows: Sequence[int]) -> "Dataset":
        """Keeps these rows, which must ascend unless the images are files."""
        images = self._images
        return replace(
            self,
            labels=None if self.labels is None else tuple(self.labels[row] for row in rows),
            tracks=None if self.tracks is None else self.tracks[list(rows)],
            _images=images.reordered(rows) if isinstance(images, ImageFiles) else _SomeImages(images, rows),
            columns={name: tuple(cells[row] for row in rows) for name, cells in self.columns.items()},
        )


def open_dataset(
    data: Data, track_pattern: str | None = None, whole_frames: bool = False, purpose: Purpose = "fit"
) -> Dataset:
    """Lists the images without decoding them. `track_pattern` is a regular expression that finds a file's track.

    Where the data has boxes, each box is one image, unless `whole_frames` are asked for. Where it has splits, the
    `purpose` chooses one.
    """
    listed = list_data(data, purpose)
    if isinstance(listed, Annotated):
        listed = list_frames(upright(replace(listed, annotations=()))) if whole_frames else list_crops(upright(listed))
    if isinstance(listed, Listing):
        listed = dataset_of(listed, track_pattern)
    elif track_pattern is not None:
        raise InputError(f"{listed.path} has no file names for --track-pattern: give a 'tracks' array instead")
    return _held_out_rows(listed, purpose)[0]


def dataset_of(listing: Listing, track_pattern: str | None) -> Dataset:
    if left_out := listing.left_out:
        warn(f"left out {len(left_out):,} images or folders of {listing.path}. The first: {left_out[0]}")
    names = find_tracks(listing, track_pattern)
    tracks = None if names is None else number_tracks(names)
    by_id = (
        {} if tracks is None else dict(zip(tracks.tolist(), (name.lstrip("/") for name in names or ()), strict=True))
    )
    return Dataset(
        listing.path,
        listing.labels,
        tracks,
        listing.images,
        listing.names,
        listing.columns,
        listing.split,
        left_out,
        by_id,
    )


def _held_out_rows(dataset: Dataset, purpose: Purpose) -> tuple[Dataset, Sequence[int]]:
    """Chooses a split where a column mixes training images with others. Gives its rows too."""
    cells = find_column(dataset.columns, "split", "subset", "set") or ()
    kinds = set(map(split_kind, set(cells)))
    is_mixed = purpose != "fit" and "train" in kinds and len(set(cells)) > 1
    if not is_mixed or not (split := choose_split(dataset.path, set(cells), purpose)):
        return dataset, range(len(dataset))
    rows = [row for row, cell in enumerate(cells) if cell.lower() == split.lower()]
    unsorted = (row for row, cell in enumerate(cells) if not split_kind(cell))
    left_out = (f"{dataset.source(row)} is in no known split: give it train, val or test" for row in unsorted)
    return replace(dataset.where(rows), split=split, left_out=(*dataset.left_out, *left_out)), rows


def list_data(data: Data, purpose: Purpose = "fit") -> Dataset | Listing | Annotated:
    """Arrays are a data set as they are. Files are only listed."""
    if isinstance(data, Mapping):
        return _of_arrays(IN_MEMORY, open_arrays(data))
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"the data is a {type(data).__name__}: give a path, or {{'images': ..., 'labels': ...}}")
    path = Path(data)
    try:
        path.stat()
        if path.is_dir():
            return list_folder(path, purpose)
        if path.suffix.lower() == ".npz":
            return _of_arrays(path, open_npz(path))
        return annotations_in_file(path, purpose) or _list_file(path, purpose)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}; give {_FORMS}") from None


def _of_arrays(path: Path, arrays: Arrays) -> Dataset:
    images, labels, tracks, columns = arrays
    if tracks is not None and tracks.dtype.kind == "U":
        tracks = number_tracks(tracks.tolist())
    return Dataset(path, None if labels is None else tuple(labels.tolist()), tracks, images, columns=columns)


def _list_file(path: Path, purpose: Purpose) -> Listing | Annotated:
    if path.suffix.lower() in MANIFEST_SUFFIXES:
        return list_manifest(path, purpose)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Listing(path, ImageFiles(path.parent, (path.name,)))
    raise InputError(f"{path} is not a kind of file that holds images: give {_FORMS}")


@dataclass(frozen=True, eq=False)
class Frames:
    images: Dataset  # one row for each frame, also for those with no box; its `columns` are the frames' fields
    boxes: tuple[tuple[Annotation, ...], ...]  # of each frame
    labels: tuple[str, ...]  # those that the files declare, in their order, and then the others that boxes have
    phantoms: tuple[tuple[Annotation, ...], ...]  # of each frame: where a reviewer saw no object of the box's label

    def __len__(self) -> int:
        return len(self.images)

    def where(self, rows: Sequence[int]) -> "Frames":
        boxes, phantoms = (tuple(own[row] for row in rows) for own in (self.boxes, self.phantoms))
        return Frames(self.images.where(rows), boxes, self.labels, phantoms)


def open_frames(data: Data, track_pattern: str | None = None, purpose: Purpose = "fit") -> Frames:
    """`track_pattern` finds a frame's drive in the name of its file."""
    annotated = list_data(data, purpose)
    if not isinstance(annotated, Annotated):
        if isinstance(data, str | os.PathLike) and Path(data).is_dir():
            refuse_unread(Path(data))
        advice = "name the folder of a split that has labels" if annotated.split else f"give frames with {FORMATS}"
        raise InputError(f"{annotated.path} has no boxes: {advice}")
    return frames_of(annotated, track_pattern, purpose)


def frames_of(annotated: Annotated, track_pattern: str | None, purpose: Purpose = "fit") -> Frames:
    annotated = upright(annotated)
    images = dataset_of(list_frames(annotated), track_pattern)
    boxes, phantoms = ([list[Annotation]() for _ in annotated.frames] for _ in range(2))
    kinds = images.label_kinds
    for box in annotated.annotations:
        if not (label := box.label.removeprefix(PHANTOM_PREFIX)):
            raise InputError(f"a box in {images.source(box.frame)} has no label: give it one, or remove it")
        if not (kinds[box.frame] and box.crowd):  # which tells other tools that the frame is not fully labelled
            (boxes if label == box.label else phantoms)[box.frame].append(box._replace(label=label))
    images, rows = _held_out_rows(images, purpose)
    declared = (label.removeprefix(PHANTOM_PREFIX) for label in annotated.declared)
    labels = dict.fromkeys([*declared, *sorted({box.label for row in rows for box in (*boxes[row], *phantoms[row])})])
    objects, marked = (tuple(tuple(own[row]) for row in rows) for own in (boxes, phantoms))
    return Frames(images, objects, tuple(labels), marked)
