"""A list of image files, or of boxes in them, and the tracks that they form."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ...monitor._format.errors import InputError
from ...monitor._image.frame import spans
from ...monitor._image.prepare import Unreadable
from .._annotations.annotated import AnnotatedFrame, Box
from .._images import read_image
from .._table import column_key, fold, whole_number
from .._walk import natural_order

if TYPE_CHECKING:
    from .._clips import Clip

# TRACK_FRAME.ppm in the official layout, CLASS_TRACK_FRAME.png in Kaggle's.
GTSRB_NAME = re.compile(r"^((?:\d{5}_)?\d{5})_\d{5}\.\w+$")
_VIDEO_FRAME = re.compile(r"(.*)\[(\d{1,18})\]", re.DOTALL)
_MOST_KEPT = 200 << 20  # bytes: 32 frames of 1080p

Columns = Mapping[str, tuple[str, ...]]  # by name, one text for each row; "" where a row has none


class _Reader:
    """Reads image files, and frames such as `video.mp4[0]`. It keeps the latest video open."""

    _clip: "Clip | None" = None

    def read(self, path: Path) -> NDArray[np.uint8]:
        if not (frame := _VIDEO_FRAME.fullmatch(str(path))):
            return read_image(path)
        if self._clip is None or self._clip.path != Path(frame[1]):
            from .._clips import Clip

            self.close()
            self._clip = Clip(Path(frame[1]))
        return self._clip.frame(int(frame[2]))

    def close(self) -> None:
        if self._clip:
            self._clip.close()
        self._clip = None


@dataclass(frozen=True)
class ImageFiles:
    folder: Path
    files: tuple[str, ...]  # relative to the folder or absolute, with forward slashes
    boxes: tuple[Box, ...] | None = None  # the part of each file that is meant
    sizes: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # by file, as its annotations state them
    frames: Sequence[AnnotatedFrame] = ()  # that the boxes are cut from, and those with no box
    _kept: dict[str, NDArray[np.uint8]] = field(default_factory=dict, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.files)

    def source(self, row: int) -> str:
        path = str(self.folder / self.files[row])
        return path if self.boxes is None else f"{path}[{','.join(f'{value:.0f}' for value in self.boxes[row])}]"

    def videos(self) -> set[Path]:
        """The files that frames such as `video.mp4[0]` are read from."""
        names = {*self.files, *(frame.file for frame in self.frames)}
        return {self.folder / frame[1] for frame in map(_VIDEO_FRAME.fullmatch, names) if frame}

    def read(self, rows: Iterable[int]) -> Iterator[NDArray[np.uint8] | Unreadable]:
        rows = list(rows)
        with closing(_Reader()) as reader:
            # The boxes of a frame follow each other, so it is decoded once.
            for file, same in groupby(rows, self.files.__getitem__):
                frame = self._kept[file].copy() if file in self._kept else self._whole(file, reader)
                if len(rows) == 1 and _VIDEO_FRAME.fullmatch(file) and not isinstance(frame, Unreadable):
                    self._keep(file, frame)
                for row in same:
                    if self.boxes is None or isinstance(frame, Unreadable):
                        yield frame
                    else:
                        yield cut_out(frame, self.boxes[row], self.folder / file)

    def _keep(self, file: str, frame: NDArray[np.uint8]) -> None:
        """A lone frame of a video takes long to reach, and the export's search asks for the same ones many times."""
        if sum(kept.nbytes for kept in self._kept.values()) + frame.nbytes <= _MOST_KEPT:
            self._kept[file] = frame.copy()

    def _whole(self, file: str, reader: _Reader) -> NDArray[np.uint8] | Unreadable:
        path, stated = self.folder / file, self.sizes.get(file)
        try:
            pixels = reader.read(path)
        except InputError as error:
            return Unreadable(str(error))
        if stated not in (None, size := (pixels.shape[1], pixels.shape[0])):
            return Unreadable(
                f"{path} is {size[0]} x {size[1]}, but its boxes were drawn on {stated[0]} x {stated[1]}: "
                "use the images that were labelled, or scale the annotations"
            )
        return pixels

    def name_order(self) -> list[int]:
        keys = {file: natural_order(file) for file in set(self.files)}
        return sorted(range(len(self)), key=lambda row: (keys[self.files[row]], self.boxes and self.boxes[row]))

    def reordered(self, order: Sequence[int]) -> "ImageFiles":
        boxes = self.boxes and tuple(self.boxes[row] for row in order)
        return replace(self, files=tuple(self.files[row] for row in order), boxes=boxes)


def cut_out(frame: NDArray[np.uint8], box: Box, path: Path) -> NDArray[np.uint8] | Unreadable:
    try:
        return frame[spans(box, frame.shape[1], frame.shape[0])].copy()
    except InputError as error:
        return Unreadable(f"{path}: {error}")


@dataclass(frozen=True)
class Listing:
    path: Path  # what was read
    images: ImageFiles
    labels: tuple[str, ...] | None = None
    tracks: tuple[str, ...] | None = None  # a manifest's column
    names: Mapping[int, str] = field(default_factory=dict)  # by id, from a manifest that has both
    columns: Columns = field(default_factory=dict)
    split: str | None = None
    left_out: tuple[str, ...] = ()


def find_column(columns: Columns, *names: str) -> tuple[str, ...] | None:
    """The first of the names that a column has, in any letter case and spacing."""
    by_key = {column_key(name): cells for name, cells in columns.items()}
    return next((by_key[key] for key in map(column_key, names) if key in by_key), None)


def find_tracks(listing: Listing, pattern: str | None) -> Sequence[str] | None:
    """Names each row's track by the pattern, or else the manifest's column, or else GTSRB's file names."""
    if pattern is not None:
        try:
            expression = re.compile(pattern)
        except re.error as error:
            raise InputError(f"--track-pattern '{pattern}' is not a regular expression: {error}") from None
        return _tracks_by_name(listing, expression)
    if listing.tracks is not None:
        return listing.tracks
    if all(GTSRB_NAME.match(file.rpartition("/")[2]) for file in listing.images.files):
        return _tracks_by_name(listing, GTSRB_NAME)
    return None


def number_tracks(names: Sequence[str]) -> NDArray[np.int64]:
    """Keeps ids that are all numbers. Others are numbered in sorted order, which the order of rows cannot change."""
    ids = {name: whole_number(name) for name in set(names)}
    if None in ids.values():
        keys = {name: fold(name) for name in ids}
        rank = {key: index for index, key in enumerate(sorted(set(keys.values()), key=natural_order))}
        ids = {name: rank[key] for name, key in keys.items()}
    return np.array([ids[name] for name in names], np.int64)


def searched_part(file: str, pattern: str) -> str:
    """A --track-pattern with a slash is looked for in the whole path, and any other in the file's name."""
    return file if "/" in pattern else file.rpartition("/")[2]


def _tracks_by_name(listing: Listing, expression: re.Pattern[str]) -> list[str]:
    names = []
    for row, file in enumerate(listing.images.files):
        folder = file.rpartition("/")[0]
        searched = searched_part(file, expression.pattern)
        match = expression.search(searched)
        parts = [part for part in match.groups() or [match[0]] if part] if match else []
        if not parts:
            raise InputError(
                f"--track-pattern '{expression.pattern}' finds no track in {searched!r}: "
                "it must match every file's name, or its path if the pattern has a /"
            )
        # Track numbers start again in each class, and one object has one class.
        owner = listing.labels[row] if listing.labels else folder
        number = whole_number(owner)
        names.append("/".join([owner if number is None else str(number), *parts]))
    return names
