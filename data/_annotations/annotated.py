"""Frames with labelled boxes, as the reader of every format gives them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...monitor._format.errors import InputError
from .._images import image_size
from .._messages import say
from .._table import column_key, is_missing, whole_number
from .._walk import has_any

Box = tuple[float, float, float, float]  # x, y, width, height
_REGIONS = {"dontcare", "don'tcare", "ignore", "ignored", "ignoreregion", "ignoredregion", "ignoredregions"}
# A frame's field, which says that its objects are not all labelled. What has no box is then unknown, and no background.
LABELS_FIELD, ONLY_MARKS, NO_LABELS = "plausi_labels", "marks", "none"
PHANTOM_PREFIX = "phantom:"  # before a label: a reviewer has said that the box holds no such object
TRACK_COLUMNS = ("track", "track id")
BOX_TRACK_COLUMNS = (*TRACK_COLUMNS, "instance id")
_TRACK_KEYS = tuple(map(column_key, BOX_TRACK_COLUMNS))
_key = lru_cache(1024)(column_key)


def is_region(label: str) -> bool:
    """Whether the label is KITTI's `DontCare`, or another data set's name for that."""
    return _key(label) in _REGIONS


class Annotation(NamedTuple):
    frame: int  # its place among the frames
    box: Box  # in the frame's pixels
    label: str
    fields: Mapping[str, str] = {}
    crowd: bool = False  # the box holds many objects
    difficult: bool = False  # a detector need not find it, and is not wrong if it does
    ignore: bool = False
    otherwise: Box | None = None  # where it lies if the tool treated the photo's EXIF orientation the other way

    @property
    def region(self) -> bool:
        """Whether this is no object, but a part of the frame that was not labelled."""
        return self.ignore or is_region(self.label)

    @property
    def track(self) -> str | None:
        """The object's id within its drive. A tracker's -1 is none."""
        ids = {_key(name): cell for name, cell in self.fields.items() if not is_missing(cell)}
        track = next((ids[key] for key in _TRACK_KEYS if key in ids), None)
        return None if track is None or whole_number(track) == -1 else track


class AnnotatedFrame(NamedTuple):
    file: str  # relative to the folder or absolute, with forward slashes; `video.mp4[0]` is a video's first
    size: tuple[int, int] | None = None  # the width and height for which the boxes were drawn
    fields: Mapping[str, str] = {}


@dataclass(frozen=True)
class Annotated:
    path: Path  # what was read
    folder: Path
    frames: Sequence[AnnotatedFrame]
    annotations: Sequence[Annotation]
    declared: Sequence[str] = ()  # the labels that the files list, with or without a box
    names: Mapping[int, str] = field(default_factory=dict)  # by id, where the labels are ids
    split: str | None = None  # the one that was chosen
    left_out: tuple[str, ...] = ()  # a sentence for each part of the data that is not among the frames
    were_shares: bool = False  # the files give the boxes as shares of the frame's size

    def scaled_to_pixels(self) -> "Annotated":
        """Converts boxes that are given as shares of the frame's width and height."""
        sizes: dict[int, tuple[int, int]] = {}
        scaled = []
        for annotation in self.annotations:
            if annotation.frame not in sizes:
                sizes[annotation.frame] = self._size(self.frames[annotation.frame])
            (x, y, wide, tall), (width, height) = annotation.box, sizes[annotation.frame]
            scaled.append(annotation._replace(box=(x * width, y * height, wide * width, tall * height)))
        return replace(self, annotations=scaled, were_shares=True)

    def in_pixels(self) -> "Annotated":
        """Checks a format that should hold pixels. If every box lies within the first pixel, they are shares."""
        boxes = [annotation.box for annotation in self.annotations]
        if not boxes or max(map(max, boxes)) > 1 or all(float(value).is_integer() for box in boxes for value in box):
            return self
        say(f"{self.path}: no coordinate is above 1, so the boxes are read as shares of the frame's size")
        return self.scaled_to_pixels()

    def _size(self, frame: AnnotatedFrame) -> tuple[int, int]:
        try:
            return frame.size or image_size(self.folder / frame.file)
        except InputError:  # reading the frame will report it, for each of its boxes
            return 1, 1


def place_in_drive(drive: str, number: int | str, rate: float | None) -> dict[str, str]:
    """The fields of a sequence's frame. `rate` is in frames a second."""
    return {"video_id": drive, "frame_id": str(number)} | ({"frame_rate": f"{rate:g}"} if rate else {})


def joined(folder: Path, sequences: Sequence[Annotated], left_out: Sequence[str]) -> Annotated:
    """The sequences lie in the `folder`."""
    frames, annotations = list[AnnotatedFrame](), list[Annotation]()
    for sequence in sequences:
        below = sequence.folder.relative_to(folder).as_posix()
        annotations += (box._replace(frame=box.frame + len(frames)) for box in sequence.annotations)
        frames += (frame._replace(file=f"{below}/{frame.file}") for frame in sequence.frames)
    declared = dict.fromkeys(label for sequence in sequences for label in sequence.declared)
    return Annotated(folder, folder, frames, annotations, list(declared), left_out=tuple(left_out))


def between_corners(left: float, top: float, right: float, bottom: float, where: str) -> Box:
    if right < left or bottom < top:
        raise InputError(
            f"{where}: the box ends at ({right:g}, {bottom:g}), before it starts at ({left:g}, {top:g}); "
            "give the upper left and the lower right corner, not a width and a height"
        )
    return left, top, right - left, bottom - top


def stated_size(width: float | None, height: float | None) -> tuple[int, int] | None:
    """Labelling tools write 0 for a size that they do not know."""
    return (round(width), round(height)) if width and height and min(width, height) > 0 else None


def locate(path: Path, files: Sequence[str], folders: Iterable[Path]) -> tuple[Path, Sequence[str]]:
    """The first folder that holds images that `path` lists, and their paths in it.

    Annotations often keep the paths of the machine that made them, so the bare names are tried too.
    """
    folders = list(folders)
    names = [file.rpartition("/")[2] for file in files]
    for paths in (files, names) if len(set(names)) == len(set(files)) else (files,):
        for folder in filter(Path.is_dir, folders):
            if has_any(folder, paths):
                return folder, paths
    raise InputError(
        f"{path}: {path.parent / files[0]} does not exist, nor does any other image listed; "
        "give paths that are absolute or relative to this file's folder"
    )
