"""Reads the images and boxes of a ROS 2 bag, with no ROS installed."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ...monitor._format.errors import InputError
from ...monitor._sighting import Sighting
from .._messages import warn
from .messages import Matcher, Pair, sightings
from .opening import BAG_SUFFIXES, Recording

_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_BOXES = ("vision_msgs/msg/Detection2DArray",)


def standard_types() -> Typestore:
    """For the SQLite bags of Humble and before, which do not define their types."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    for file in (Path(__file__).parents[2] / "monitor/ros/vision_msgs/msg").glob("*.msg"):
        store.register(get_types_from_msg(file.read_text("utf-8"), f"vision_msgs/msg/{file.stem}"))
    return store


def read_bag(path: Path, topic: str | None, boxes: str | None) -> Recording:
    if path.is_dir() and not (path / "metadata.yaml").exists():
        files = " or ".join(BAG_SUFFIXES)
        raise InputError(f"{path} has no metadata.yaml: name one {files} file in it, or run `ros2 bag reindex`")
    try:
        with AnyReader([path], default_typestore=standard_types()) as bag:
            topic = _choose(bag, _IMAGES, topic, "--topic")
            if boxes is None and (unused := _topics(bag, _BOXES)):
                warn(f"judging whole images as crops; to judge the boxes in them, add --boxes {unused[0]}")
            boxes = boxes and _choose(bag, _BOXES, boxes, "--boxes")
            for number, pair in enumerate(_inputs(bag, topic, boxes)):
                source = f"{path}:{boxes or topic}[{number}]"
                if isinstance(pair, InputError):
                    yield source, Sighting(pair)
                    continue
                for index, sighting in enumerate(sightings(pair)):
                    yield f"{source}[{index}]" if boxes else source, sighting
    except (InputError, OSError):
        raise
    except Exception as error:  # rosbags passes on what SQLite, zstd, lz4 and struct raise
        raise InputError(
            f"{path} is not a whole ROS 2 bag ({error}): copy it again, or mend it with `mcap recover` "
            "and `ros2 bag reindex`"
        ) from None


def _topics(bag: AnyReader, types: Collection[str]) -> list[str]:
    return sorted({link.topic for link in bag.connections if link.msgtype in types and link.msgcount})


def _choose(bag: AnyReader, types: Collection[str], wanted: str | None, flag: str) -> str:
    topics = _topics(bag, types)
    chosen = [topic for topic in topics if wanted is None or topic.strip("/") == wanted.strip("/")]
    if len(chosen) == 1:
        return chosen[0]
    kinds = " or ".join(name.rpartition("/")[2] for name in types)
    if not topics:
        raise InputError(f"{bag.paths[0]} holds no {kinds} message: record a topic of that type")
    problem = f"several {kinds} topics" if wanted is None else f"no {kinds} message on {wanted}"
    raise InputError(f"{bag.paths[0]} has {problem}: give {flag} with one of {', '.join(topics)}")


def _inputs(bag: AnyReader, topic: str, boxes: str | None) -> Iterator[Pair | InputError]:
    wanted = {topic: _IMAGES, boxes: _BOXES}
    links = [link for link in bag.connections if link.msgtype in wanted.get(link.topic, ())]
    if boxes and "vision_msgs/msg/Point2D" not in bag.typestore.fielddefs:
        raise InputError(f"the boxes on {boxes} are older than vision_msgs 4 (ROS 2 Humble): convert them")
    matcher, read = Matcher(), 0
    for link, _, data in bag.messages(links):
        read += 1
        try:
            message: Any = bag.deserialize(data, link.msgtype)
        except (AnyReaderError, ValueError):
            if link.topic == (boxes or topic):  # else the boxes of this image are rejected for want of it
                yield from matcher.flush()
                yield InputError(f"the message is not a valid {link.msgtype}")
            continue
        if not boxes:
            yield Pair(message)
        else:
            yield from matcher.add_boxes(message) if link.topic == boxes else matcher.add_image(message)
    yield from matcher.flush()
    if (due := sum(link.msgcount for link in links)) > read:
        raise InputError(f"{bag.paths[0]} lists {due:,} messages and holds {read:,}: copy it again")
