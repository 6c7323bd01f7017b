"""A list of image files, from a folder or a manifest, and the tracks that they form."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..monitor._format.errors import InputError
from ._images import read_image
from ._table import fold, whole_number

# TRACK_FRAME.ppm in the official layout, CLASS_TRACK_FRAME.png in Kaggle's.
GTSRB_NAME = re.compile(r"^((?:\d{5}_)?\d{5})_\d{5}\.\w+$")


@dataclass(frozen=True)
class ImageFiles:
    folder: Path
    files: tuple[str, ...]  # relative to the folder or absolute, with forward slashes

    def __len__(self) -> int:
        return len(self.files)

    def source(self, row: int) -> str:
        return str(self.folder / self.files[row])

    def read(self, rows: Iterable[int]) -> Iterator[NDArray[np.uint8] | InputError]:
        for row in rows:
            try:
                yield read_image(self.source(row))
            except InputError as error:
                yield error


@dataclass(frozen=True)
class Listing:
    images: ImageFiles
    labels: tuple[str, ...] | None = None
    tracks: tuple[str, ...] | None = None  # a manifest's column
    names: Mapping[int, str] = field(default_factory=dict)  # by id, from a manifest that has both


def natural_order(text: str) -> tuple[list[str | int], str]:
    """A sort key that puts frame2 before frame10, the same on every system."""
    parts = re.split(r"(\d{1,18})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def find_tracks(listing: Listing, pattern: str | None) -> NDArray[np.int64] | None:
    """Takes the tracks from the pattern, or else the manifest's column, or else GTSRB's file names."""
    if pattern is not None:
        try:
            expression = re.compile(pattern)
        except re.error as error:
            raise InputError(f"--track-pattern '{pattern}' is not a regular expression: {error}") from None
        return _tracks_by_name(listing, expression)
    if listing.tracks is not None:
        return number_tracks(listing.tracks)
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


def _tracks_by_name(listing: Listing, expression: re.Pattern[str]) -> NDArray[np.int64]:
    names = []
    for row, file in enumerate(listing.images.files):
        folder, _, name = file.rpartition("/")
        searched = file if "/" in expression.pattern else name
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
    return number_tracks(names)
