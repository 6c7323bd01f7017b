"""Every form of INPUT as one stream of captures."""

from pathlib import Path

from ...monitor._capture import Recording
from ...monitor._format.errors import InputError
from ...monitor._format.files import require_distinct
from ...monitor._image.prepare import Unreadable
from .._datasets.dataset import open_dataset
from .._walk import VIDEO_SUFFIXES
from .images import read_images

_BAG_SUFFIXES = (".mcap", ".db3")


def is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in (*_BAG_SUFFIXES, ".bag") or path.name == "metadata.yaml"
    # A folder of images may have a metadata.yaml too, and a bag's files may be compressed.
    return any(any(path.glob(f"*{suffix}{packed}")) for suffix in _BAG_SUFFIXES for packed in ("", ".zstd"))


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def refuse_ros_1(path: Path) -> None:
    if path.suffix.lower() == ".bag" and path.is_file():
        raise InputError(f"{path} is a ROS 1 bag: make it a ROS 2 bag with `rosbags-convert`")


def open_recording(
    path: Path,
    *,
    whole_frames: bool = False,
    topic: str | None = None,
    boxes: str | None = None,
    channels: str | None = None,
    track_pattern: str | None = None,
    output: Path | None = None,
) -> Recording:
    """`whole_frames` is for a detector: no box is cut out. `boxes` may be `*`, for a bag's one such topic if any.

    `output` is a file that the caller will write. It is refused if a data set has its frames in it.
    """
    refuse_ros_1(path)
    bag, video = is_bag(path), is_video(path)
    if not bag and (topic or boxes or channels) and path.exists():
        raise InputError(f"{path} is not a ROS 2 bag, so it has no topics: leave out --topic, --boxes and --channels")
    if not (bag or video):
        dataset = open_dataset(path, track_pattern, whole_frames)
        if output and dataset.files:
            require_distinct(output, *dataset.files.videos())
        return read_images(dataset, whole_frames)
    if track_pattern is not None:
        raise InputError(f"{path} has no file names for --track-pattern: leave it out")
    path.stat()
    if bag:
        from .bag import read_bag

        return _refusing_if_useless(read_bag(path, topic, boxes, channels, whole_frames), path)
    from .video import read_video

    return _refusing_if_useless(read_video(path), path)


def _refusing_if_useless(recording: Recording, path: Path) -> Recording:
    """One bad frame is a rejection. Nothing but bad frames is bad input."""
    problem, usable = None, False
    for capture in recording:
        for observation in capture.observations:
            if isinstance(observation.pixels, Unreadable):
                problem = problem or observation.pixels.problem
            else:
                usable = True
        yield capture
    if problem and not usable:
        raise InputError(f"no frame of {path} is usable: {problem}")
