"""Every form of INPUT as one stream of sightings, each with the name of its source."""

from collections.abc import Iterator
from pathlib import Path

from ...monitor._format.errors import InputError
from ...monitor._sighting import Sighting
from .._dataset import Dataset, open_dataset

Recording = Iterator[tuple[str, Sighting]]

BAG_SUFFIXES = (".mcap", ".db3")
_VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv", ".3gp", ".y4m"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".h265", ".hevc", ".mjpg", ".mjpeg"),
)


def _is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in BAG_SUFFIXES or path.name == "metadata.yaml"
    # A folder of images may have a metadata.yaml too, and a bag's files may be compressed.
    return any(any(path.glob(f"*{suffix}{packed}")) for suffix in BAG_SUFFIXES for packed in ("", ".zstd"))


def open_recording(path: Path, topic: str | None, boxes: str | None, track_pattern: str | None) -> Recording:
    if path.suffix.lower() == ".bag" and path.is_file():
        raise InputError(f"{path} is a ROS 1 bag: make it a ROS 2 bag with `rosbags-convert`")
    bag, video = _is_bag(path), path.suffix.lower() in _VIDEO_SUFFIXES and not path.is_dir()
    if not bag and (topic or boxes) and path.exists():
        raise InputError(f"{path} is not a ROS 2 bag, so it has no topics: leave out --topic and --boxes")
    if not (bag or video):
        return _listed(open_dataset(path, track_pattern))
    if track_pattern is not None:
        raise InputError(f"{path} has no file names for --track-pattern: leave it out")
    path.stat()
    if bag:
        from .bag import read_bag

        return _refusing_if_useless(read_bag(path.parent if path.name == "metadata.yaml" else path, topic, boxes), path)
    from .video import read_video

    return _refusing_if_useless(read_video(path), path)


def _listed(dataset: Dataset) -> Recording:
    for row, image in enumerate(dataset.read()):
        yield dataset.source(row), Sighting(image, None if dataset.tracks is None else int(dataset.tracks[row]))


def _refusing_if_useless(recording: Recording, path: Path) -> Recording:
    """One bad frame is a rejection. Nothing but bad frames is bad input."""
    problem, usable = None, False
    for source, sighting in recording:
        if isinstance(sighting.crop, InputError):
            problem = problem or sighting.crop
        else:
            usable = True
        yield source, sighting
    if problem and not usable:
        raise InputError(f"no frame of {path} is usable: {problem}")
