"""Frames for a detector's fit from several sources: data sets, and a bounded sample of videos, bags and folders."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ...monitor._format.errors import InputError
from ...monitor._image.prepare import Unreadable
from .._annotations.annotated import LABELS_FIELD, NO_LABELS, Annotated
from .._annotations.find import annotations_in_folder, refuse_unread
from .._datasets.boxes import list_frames
from .._datasets.dataset import Dataset, Frames, dataset_of, frames_of, list_data
from .._datasets.listing import ImageFiles, Listing
from .._images import IMAGE_SUFFIXES
from .._messages import counted, progress, say, warn
from .._walk import VIDEO_SUFFIXES, file_tree
from .opening import is_bag, is_video, refuse_ros_1

MOST_FRAMES = 700  # of all sources without labels together


class _Source(NamedTuple):
    """A video, a bag or some image files."""

    path: Path
    length: int
    images: Dataset | None = None


def is_footage(data: object) -> bool:
    """Whether it is the path of a video or a bag."""
    return isinstance(data, str | os.PathLike) and (path := Path(data)).exists() and (is_video(path) or is_bag(path))


def _images(listing: Listing, track_pattern: str | None) -> _Source:
    """Each folder is a drive, unless the files or the pattern say otherwise."""
    folders = tuple(file.rpartition("/")[0] for file in listing.images.files)
    images = dataset_of(replace(listing, labels=None, tracks=listing.tracks or folders), track_pattern)
    return _Source(listing.path, len(images), images)


def _listed(path: Path, track_pattern: str | None, topic: str | None) -> Iterator[Frames | _Source]:
    refuse_ros_1(path)
    if is_footage(path) and is_video(path):
        from .._clips import Clip

        yield _Source(path, Clip(path).index.length)
    elif is_footage(path):
        from .bag import count_images

        yield _Source(path, count_images(path, topic))
    elif path.is_dir() and (videos := file_tree(path, VIDEO_SUFFIXES)) and not annotations_in_folder(path, "fit"):
        refuse_unread(path)
        yield from (source for video in videos for source in _listed(path / video, None, None))
        if stills := file_tree(path, IMAGE_SUFFIXES):
            say(f"{path} holds videos, so its {counted(len(stills), 'image file')} are not read")
    elif isinstance(listed := list_data(path), Annotated):
        has_boxes = bool(listed.annotations)
        yield frames_of(listed, track_pattern) if has_boxes else _images(list_frames(listed), track_pattern)
    elif isinstance(listed, Listing):
        if path.is_dir():
            refuse_unread(path)
        yield _images(listed, track_pattern)
    else:
        raise InputError(f"{path} holds arrays, and a detector needs files: give a video, a bag or a folder of frames")


def _spread(count: int, length: int) -> list[int]:
    """Gives so many numbers below `length`, evenly spaced."""
    return [(2 * index + 1) * length // (2 * count) for index in range(count)]


def _of_video(path: Path, count: int) -> list[str]:
    """Takes keyframes where there are plenty, since any other frame needs those before it decoded."""
    from .._clips import Clip

    length, _, _, stamps, keys = Clip(path).index
    if len(keys) < 2 * count:
        return [f"{path}[{number}]" for number in _spread(count, length)]
    numbers = np.searchsorted(stamps, [keys[index] for index in _spread(count, len(keys))])
    return [f"{path}[{number}]" for number in np.unique(numbers.clip(max=length - 1))]


def _of_bag(source: _Source, count: int, topic: str | None, scratch: Path) -> list[str]:
    """A bag can only be read from its start, so its frames are kept as files."""
    from .bag import read_bag

    folder, files, problems = Path(tempfile.mkdtemp(prefix=f"{source.path.name}-", dir=scratch)), list[str](), []
    captures = read_bag(source.path, topic, None, None, True, set(_spread(count, source.length)))
    for capture in progress(captures, "sampling", "frame", count):
        if isinstance(pixels := capture.observations[0].pixels, Unreadable):
            problems.append(pixels.problem)
        else:
            files.append(str(folder / f"{len(files)}.png"))
            Image.fromarray(pixels).save(files[-1], compress_level=1)
    if not files:
        cause = problems[0].partition(": give --channels")[0]  # which is the model's order here
        raise InputError(f"no frame of {source.path} is usable ({cause}): save some as a video or as image files")
    if problems:
        warn(f"left out {counted(len(problems), 'frame')} of {source.path}. The first: {problems[0]}")
    return files


def _sampled(source: _Source, count: int, topic: str | None, scratch: Path) -> Frames:
    if source.images is not None:
        images = source.images.where(_spread(count, source.length))
    else:
        files = _of_video(source.path, count) if is_video(source.path) else _of_bag(source, count, topic, scratch)
        images = Dataset(source.path, None, np.zeros(len(files), np.int64), ImageFiles(Path(), tuple(files)))
    nothing = ((),) * len(images)
    return Frames(replace(images, columns={LABELS_FIELD: (NO_LABELS,) * len(images)}), nothing, (), nothing)


def _joined(parts: Sequence[Frames]) -> Frames:
    """The drives of each part stay apart. A part that names none is one drive."""
    if len(parts) == 1:
        return parts[0]
    files, sizes, drives, kinds = [], dict[str, tuple[int, int]](), list[int](), list[str]()
    for part in parts:
        own, tracks = part.images.files, part.images.tracks
        assert own is not None
        files += [str(own.folder / file) for file in own.files]
        sizes |= {str(own.folder / file): size for file, size in own.sizes.items()}
        numbers = np.zeros(len(part), np.int64) if tracks is None else np.unique(tracks, return_inverse=True)[1]
        drives += (numbers + max(drives, default=-1) + 1).tolist()
        kinds += part.images.label_kinds
    path = Path(f"{parts[0].images.path} and {len(parts) - 1:,} more")
    left_out = tuple(sentence for part in parts for sentence in part.images.left_out)
    images = ImageFiles(Path(), tuple(files), sizes=sizes)
    return Frames(
        Dataset(path, None, np.array(drives), images, columns={LABELS_FIELD: tuple(kinds)}, left_out=left_out),
        tuple(boxes for part in parts for boxes in part.boxes),
        tuple(dict.fromkeys(label for part in parts for label in part.labels)),
        tuple(boxes for part in parts for boxes in part.phantoms),
    )


@contextmanager
def open_footage(paths: Sequence[Path], track_pattern: str | None, topic: str | None) -> Iterator[Frames]:
    """Gives all frames of the data sets that have boxes, and frames from all over the other sources."""
    if topic and not any(map(is_bag, paths)):
        raise InputError(f"{paths[0]} is not a ROS 2 bag, so it has no topics: leave out --topic")
    listed = [part for path in dict.fromkeys(paths) for part in _listed(path, track_pattern, topic)]
    sources = [part for part in listed if isinstance(part, _Source)]
    ends = np.cumsum([0, *(source.length for source in sources)])
    counts = np.diff(np.searchsorted(_spread(min(MOST_FRAMES, ends[-1]), ends[-1]), ends)).tolist()
    if sources:
        say(f"taking {sum(counts):,} of the {counted(ends[-1], 'frame')} that have no labels")
    with tempfile.TemporaryDirectory(prefix="plausi-") as scratch:
        wanted = [(source, count) for source, count in zip(sources, counts, strict=True) if count]
        sampled = [_sampled(source, count, topic, Path(scratch)) for source, count in wanted]
        yield _joined([*sampled, *(part for part in listed if isinstance(part, Frames))])
