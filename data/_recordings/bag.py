"""Reads the images and boxes of a ROS 2 bag, in MCAP or SQLite, with no ROS installed.

rosbags has a reader of bags too, but it refuses a whole bag over one topic whose type it cannot parse.
"""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml
import zstandard
from mcap.reader import NonSeekingReader, SeekingReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ... import monitor
from ...monitor._capture import Capture, Numbering, Observation, Recording
from ...monitor._format.errors import InputError
from ...monitor._image.prepare import Unreadable
from .encodings import ImageDecoder
from .messages import Pair, Pairing, captured

_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_BOXES = ("vision_msgs/msg/Detection2DArray",)


class Topic(NamedTuple):
    name: str
    type: str


class Bag:
    def __init__(self, files: list["_Mcap | _Sqlite"], compressed: bool, listed: Counter[Topic]) -> None:
        self._files, self._compressed = files, compressed
        self.counts = sum((file.counts for file in files), Counter[Topic]()) | listed
        """The messages that each topic should have."""
        self.definitions = {name: text for file in files for name, text in file.definitions.items()}
        """By type, where the bag defines it in the syntax of .msg files."""

    def messages(self, topics: Collection[Topic]) -> Iterator[tuple[Topic, bytes]]:
        """Yields the messages in the order in which they were recorded."""
        for file in self._files:
            for topic, data in file.messages({topic.name for topic in topics}):
                if topic in topics:
                    yield topic, zstandard.decompress(data) if self._compressed else data


@contextmanager
def _open_bag(path: Path) -> Iterator[Bag]:
    """`path` is a bag's folder, or one of its files."""
    if not path.is_dir():
        yield Bag([_storage(path)], False, Counter())
        return
    if not (path / "metadata.yaml").exists():
        raise InputError(f"{path} has no metadata.yaml: name one .mcap or .db3 file in it, or run `ros2 bag reindex`")
    about = yaml.safe_load((path / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
    files = [path / PurePosixPath(name).name for name in about["relative_file_paths"]]
    for file in files:
        if not file.exists():
            raise ValueError(f"{file.name} is missing")
    listed = Counter[Topic]()
    for entry in about["topics_with_message_count"]:
        listed[Topic(entry["topic_metadata"]["name"], entry["topic_metadata"]["type"])] += entry["message_count"]
    mode = str(about.get("compression_mode")).lower()
    if mode != "file":
        yield Bag([_storage(file) for file in files], mode == "message", listed)
        return
    with TemporaryDirectory() as folder:
        yield Bag([_storage(_unpacked(file, Path(folder))) for file in files], False, listed)


def _unpacked(file: Path, folder: Path) -> Path:
    with file.open("rb") as packed, (folder / file.stem).open("wb") as plain:
        zstandard.ZstdDecompressor().copy_stream(packed, plain)
    return folder / file.stem


def _storage(file: Path) -> "_Mcap | _Sqlite":
    return _Mcap(file) if file.suffix.lower() == ".mcap" else _Sqlite(file)


class _Mcap:
    def __init__(self, path: Path) -> None:
        self._path, self.counts = path, Counter[Topic]()
        with path.open("rb") as stream:
            summary = SeekingReader(stream).get_summary()
            self._indexed = bool(summary and summary.chunk_indexes and summary.channels and summary.schemas)
            if summary and summary.statistics and self._indexed:
                schemas = list(summary.schemas.values())
                for key, count in summary.statistics.channel_message_counts.items():
                    if schema := summary.schemas.get(summary.channels[key].schema_id):
                        self.counts[Topic(summary.channels[key].topic, schema.name)] += count
            else:
                stream.seek(0)
                met = {}
                for schema, channel, _ in NonSeekingReader(stream).iter_messages(log_time_order=False):
                    if schema:
                        met[schema.id] = schema
                        self.counts[Topic(channel.topic, schema.name)] += 1
                schemas = list(met.values())
        self.definitions = {
            each.name: each.data.decode(errors="replace") for each in schemas if each.encoding == "ros2msg"
        }

    def messages(self, names: Collection[str]) -> Iterator[tuple[Topic, bytes]]:
        with self._path.open("rb") as stream:
            reader = (SeekingReader if self._indexed else NonSeekingReader)(stream, validate_crcs=True)
            # Without an index, sorting by time would hold the whole file in memory.
            for schema, channel, message in reader.iter_messages(list(names), log_time_order=self._indexed):
                yield Topic(channel.topic, schema.name if schema else ""), message.data


class _Sqlite:
    def __init__(self, path: Path) -> None:
        self._uri = f"{path.absolute().as_uri()}?immutable=1"
        with closing(sqlite3.connect(self._uri, uri=True)) as database:
            counted = "SELECT name, type, count(*) FROM messages JOIN topics ON topic_id = topics.id GROUP BY 1, 2"
            self.counts = Counter({Topic(name, type): count for name, type, count in database.execute(counted)})
            self.definitions: dict[str, str] = {}
            if database.execute("PRAGMA table_info(message_definitions)").fetchall():  # since ROS 2 Iron
                defined = "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding = ?"
                self.definitions = dict(database.execute(defined, ["ros2msg"]))

    def messages(self, names: Collection[str]) -> Iterator[tuple[Topic, bytes]]:
        # CROSS JOIN makes SQLite walk the index of times, and not sort the images.
        query = (
            "SELECT name, type, data FROM messages CROSS JOIN topics ON topic_id = topics.id "
            f"WHERE name IN ({', '.join('?' * len(names))}) ORDER BY timestamp"
        )
        with closing(sqlite3.connect(self._uri, uri=True)) as database:
            for name, type, data in database.execute(query, list(names)):
                yield Topic(name, type), data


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
        with _open_bag(path) as bag:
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
