"""Reads a data set as a recording: frame by frame, each with its drive and, in a clip, its time."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path

from ...monitor._capture import Capture, Numbering, Observation, Recording
from ...monitor._image.prepare import Unreadable
from ...monitor._verdict import Origin
from .._datasets.boxes import as_columns, drives_in
from .._datasets.dataset import Dataset
from .._datasets.listing import Columns, ImageFiles, cut_out, find_column
from .._table import is_missing, real_number

_Moment = tuple[Origin, float | None]  # a frame's origin and stamp


def read_images(dataset: Dataset, whole_frames: bool) -> Recording:
    if (files := dataset.files) and files.boxes:
        return _with_boxes(dataset, files)
    return _whole(dataset, whole_frames)


def _whole(dataset: Dataset, are_frames: bool) -> Recording:
    """The tracks of frames are their drives. Crops have no drive and no time."""
    tracks = [None] * len(dataset) if dataset.tracks is None else dataset.tracks.tolist()
    drives = [None if track is None or not are_frames else dataset.track_name(track) for track in tracks]
    files = [dataset.source(row) if dataset.files else None for row in range(len(dataset))]
    moments = _moments(dataset.path, files, drives, dataset.columns if are_frames else {})
    for row, (pixels, (origin, stamp)) in enumerate(zip(dataset.read(), moments, strict=True)):
        seen = Observation(dataset.source(row), pixels, None if are_frames else tracks[row])
        yield Capture([seen], stamp, origin=origin)


def _with_boxes(dataset: Dataset, images: ImageFiles) -> Recording:
    boxes, columns = images.boxes or (), as_columns([frame.fields for frame in images.frames])
    names = [frame.file for frame in images.frames]
    files, drives = [str(images.folder / name) for name in names], drives_in(columns) or [None] * len(names)
    moments = dict(zip(names, _moments(dataset.path, list(files), list(drives), columns), strict=True))
    order = list(_rows_by_frame(images, moments))
    frames = ImageFiles(images.folder, tuple(name for name, _ in order), sizes=images.sizes)
    for (name, rows), frame in zip(order, frames.read(range(len(order))), strict=True):
        path, (origin, stamp), found = images.folder / name, moments[name], []
        for row in rows:
            crop = frame if isinstance(frame, Unreadable) else cut_out(frame, boxes[row], path)
            track = None if dataset.tracks is None else int(dataset.tracks[row])
            found.append(Observation(str(path), crop, track, boxes[row]))
        yield Capture(found, stamp, None, None if isinstance(frame, Unreadable) else frame, origin)


def _rows_by_frame(images: ImageFiles, moments: Mapping[str, _Moment]) -> Iterator[tuple[str, list[int]]]:
    """Keeps the order of the rows. A clip's frames that have no box come in between, since a lens may be covered."""
    places, used = {name: place for place, name in enumerate(moments)}, set(images.files)
    empty = deque(name for name, (_, stamp) in moments.items() if stamp is not None and name not in used)
    for name, rows in groupby(range(len(images)), images.files.__getitem__):
        while empty and places[empty[0]] < places[name]:
            yield empty.popleft(), []
        yield name, list(rows)
    yield from ((name, []) for name in empty)


def _moments(path: Path, files: list[str | None], drives: list[str | None], columns: Columns) -> Iterator[_Moment]:
    """A drive's time starts at its first frame."""
    ids, rates = (find_column(columns, name) or [""] * len(files) for name in ("frame id", "frame rate"))
    numbering, firsts = Numbering(), dict[str, float]()
    for file, drive, id_, rate in zip(files, drives, map(real_number, ids), map(real_number, rates), strict=True):
        source = str(path) if drive is None or is_missing(drive) or drive == path.name else f"{path}:{drive}"
        stamp = (id_ - firsts.setdefault(source, id_)) / rate if id_ is not None and rate and rate > 0 else None
        yield numbering.next(source, file=file), stamp
