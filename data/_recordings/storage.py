"""The topics and serialised messages of a ROS 2 bag, in MCAP or SQLite.

rosbags has such a reader too, but it refuses a whole bag over one topic whose type it cannot parse.
"""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

import yaml
import zstandard
from mcap.reader import NonSeekingReader, SeekingReader

from ...monitor._format.errors import InputError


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
def open_bag(path: Path) -> Iterator[Bag]:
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
