"""The two views of frames with boxes: a crop for each box, or the whole frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ...monitor._format.errors import InputError
from .._annotations.annotated import BOX_TRACK_COLUMNS, Annotated
from .._messages import warn
from .._table import is_missing, whole_number
from .listing import Columns, ImageFiles, Listing, find_column

_DRIVE = ("video id", "drive", "origin file")  # COCO's extension for video, and LISA's name


def list_crops(annotated: Annotated) -> Listing:
    """Lists a crop for each box, with the fields of the box and of its frame."""
    boxes = [annotation for annotation in annotated.annotations if not (annotation.crowd or annotation.region)]
    if not boxes:
        raise InputError(f"{annotated.path} holds no box to cut out: give frames with boxes, or a folder of crops")
    if crowds := len(annotated.annotations) - len(boxes):
        warn(f"left out {crowds:,} boxes of {annotated.path} that mark a crowd or a region to ignore")
    frames = [annotated.frames[annotation.frame] for annotation in boxes]
    files, places = tuple(frame.file for frame in frames), tuple(annotation.box for annotation in boxes)
    columns = as_columns([{**frame.fields, **box.fields} for frame, box in zip(frames, boxes, strict=True)])
    labels = tuple(annotation.label for annotation in boxes)
    images = ImageFiles(annotated.folder, files, places, _sizes(annotated), annotated.frames)
    listing = Listing(annotated.path, images, labels if any(labels) else None, _tracks(columns), annotated.names)
    return replace(listing, columns=columns, split=annotated.split, left_out=annotated.left_out)


def list_frames(annotated: Annotated) -> Listing:
    """Lists the whole frames, whose drives take the place of tracks."""
    images = ImageFiles(annotated.folder, tuple(frame.file for frame in annotated.frames), sizes=_sizes(annotated))
    columns = as_columns([frame.fields for frame in annotated.frames])
    drives = drives_in(columns)
    if drives and (gaps := sum(map(is_missing, drives))):
        warn(f"{gaps:,} frames of {annotated.path} name no drive, and count as one drive together")
    return Listing(
        annotated.path, images, tracks=drives, columns=columns, split=annotated.split, left_out=annotated.left_out
    )


def as_columns(rows: Sequence[Mapping[str, str]]) -> Columns:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: tuple(row.get(name, "") for row in rows) for name in names}


def drives_in(columns: Columns) -> tuple[str, ...] | None:
    return _column(columns, _DRIVE)


def _sizes(annotated: Annotated) -> dict[str, tuple[int, int]]:
    return {frame.file: frame.size for frame in annotated.frames if frame.size}


def _column(columns: Columns, names: Iterable[str]) -> tuple[str, ...] | None:
    return find_column({name: cells for name, cells in columns.items() if not all(map(is_missing, cells))}, *names)


def _tracks(columns: Columns) -> tuple[str, ...] | None:
    """Ids start again in each drive. A box without one, or with a tracker's -1, is a track of its own."""
    if (tracks := _column(columns, BOX_TRACK_COLUMNS)) is None:
        return None
    alone = [is_missing(track) or whole_number(track) == -1 for track in tracks]
    drives = drives_in(columns)
    if all(alone):
        return None
    if drives is None and not any(alone):
        return tracks
    return tuple(f"#{row}" if alone[row] else f"{drives and drives[row]}/{track}" for row, track in enumerate(tracks))
