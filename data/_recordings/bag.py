"""Reads the images and boxes of a ROS 2 bag, with no ROS installed."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ... import monitor
from ...monitor._capture import Capture, Numbering, Observation, Recording
from ...monitor._format.errors import InputError
from ...monitor._image.prepare import Unreadable
from .encodings import ImageDecoder
from .messages import Pair, Pairing, captured
from .storage import Bag, Topic, open_bag

_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_BOXES = ("vision_msgs/msg/Detection2DArray",)


def standard_types() -> Typestore:
    """Gives the types for bags that do not define their own, such as the SQLite bags of Humble."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    for file in (Path(monitor.__file__).parent / "ros/vision_msgs/msg").glob("*.msg"):
        store.register(get_types_from_msg(file.read_text("utf-8"), f"vision_msgs/msg/{file.stem}"))
    return store


def read_bag(
    path: Path,
    topic: str | None,
    boxes: str | None,
    channels: str | None,
    whole_frames: bool,
    only: Collection[int] | None = None,
) -> Recording:
    """`only` holds the numbers of the frames to decode."""
    decode, numbering, path = ImageDecoder(channels), Numbering(), _root(path)
    with _opened(path) as bag:
        topic = _choose(path, bag, _IMAGES, topic, "--topic")
        if boxes is None and not whole_frames and (unused := _topics(bag, _BOXES)):
            raise InputError(
                f"{path} also holds boxes: give --boxes {unused[0]} to judge them, or --boxes '' if each image "
                "is one crop"
            )
        if boxes == "*":
            boxes = _choose(path, bag, _BOXES, None, "--boxes") if _topics(bag, _BOXES) else None
        else:
            boxes = _choose(path, bag, _BOXES, boxes, "--boxes") if boxes else None
        for number, pair in enumerate(_inputs(path, bag, topic, boxes)):
            if only is None or number in only:
                source = f"{path}:{boxes or topic}[{number}]"
                capture = (
                    Capture([Observation(source, pair)])
                    if isinstance(pair, Unreadable)
                    else captured(pair, decode, source)
                )
                yield numbering.numbered(capture, f"{path}:{topic}")


def count_images(path: Path, topic: str | None) -> int:
    with _opened(path := _root(path)) as bag:
        name = _choose(path, bag, _IMAGES, topic, "--topic")
        return sum(bag.counts[Topic(name, kind)] for kind in _IMAGES)


def _root(path: Path) -> Path:
    return path.parent if path.name == "metadata.yaml" else path


@contextmanager
def _opened(path: Path) -> Iterator[Bag]:
    try:
        with open_bag(path) as bag:
            yield bag
    except (InputError, PermissionError):
        raise
    except Exception as error:  # SQLite, MCAP, YAML, zstd, lz4 and struct each have errors of their own
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"{path} is not a whole ROS 2 bag ({cause}): copy it again, or mend it with `mcap recover` "
            "and `ros2 bag reindex`"
        ) from None


def _topics(bag: Bag, types: Collection[str]) -> list[str]:
    return sorted({topic.name for topic, count in bag.counts.items() if topic.type in types and count})


def _choose(path: Path, bag: Bag, types: Collection[str], wanted: str | None, flag: str) -> str:
    topics = _topics(bag, types)
    chosen = [topic for topic in topics if wanted is None or topic.strip("/") == wanted.strip("/")]
    if len(chosen) == 1:
        return chosen[0]
    kinds = " or ".join(name.rpartition("/")[2] for name in types)
    if not topics:
        raise InputError(f"{path} holds no {kinds} message: record a topic of that type")
    problem = f"several {kinds} topics" if wanted is None else f"no {kinds} message on {wanted}"
    raise InputError(f"{path} has {problem}: give {flag} with one of {', '.join(topics)}")


def _types(bag: Bag, name: str) -> Typestore:
    if not (definition := bag.definitions.get(name)):
        return standard_types()
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(definition, name))
    if name in _BOXES and "vision_msgs/msg/Point2D" not in store.fielddefs:
        raise InputError("the bag's boxes are older than vision_msgs 4 (ROS 2 Humble): convert them")
    return store


def _inputs(path: Path, bag: Bag, images: str, boxes: str | None) -> Iterator[Pair | Unreadable]:
    wanted = [Topic(name, kind) for name, kinds in ((images, _IMAGES), (boxes, _BOXES)) if name for kind in kinds]
    types = {topic: _types(bag, topic.type) for topic in wanted if bag.counts[topic]}
    matcher, read = Pairing(), 0
    for topic, data in bag.messages(types):
        read += 1
        try:
            message: Any = types[topic].deserialize_cdr(data, topic.type)
        except Exception:  # which one depends on the version of rosbags, and on where the message breaks off
            if topic.name == (boxes or images):  # else the boxes of this image are rejected for want of it
                yield from matcher.flush()
                yield Unreadable(f"the message is not a valid {topic.type}")
            continue
        if not boxes:
            yield Pair(message)
        else:
            yield from matcher.add_boxes(message) if topic.type in _BOXES else matcher.add_image(message)
    yield from matcher.flush()
    if (due := sum(bag.counts[topic] for topic in types)) > read:
        raise InputError(f"{path} lists {due:,} messages and holds {read:,}: copy it again")
