"""Reads the verdicts, frames and pictures of one file, and keeps account of what it covers."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..monitor._format.codes import NO_CLASS
from ..monitor._format.contents import MonitorFile
from ..monitor._log.format import CROP, DROPPED, END, FRAME, PICTURE, VERDICT, Topic, encoded
from ._fields import fields_of, foreign
from ._logs import LogFile, Logs, Monitors
from ._mcap import Chunk, Cut, Damage, changed, chunk_at, file_bytes, messages, pieces

_GAP, _SQUEEZE = 0.001, 16  # a rejected box had max(log-odds, threshold + _GAP + (log-odds - limit) / _SQUEEZE)
_LEAST = 1e-6  # the score of a rejected box stays above 0, however it was rounded


@dataclass
class Tally:
    """The numbers of a file's verdicts, or of its frames."""

    read: list[range] = field(default_factory=list)
    dropped: list[range] = field(default_factory=list)
    reached: list[int] = field(default_factory=list)
    """Numbers up to which the file's start and end say that the run had counted."""

    def add(self, topic: Topic, key: str, found: list[tuple[int, bytes]], log: Path) -> list[bytes]:
        """Takes messages with their MCAP sequence numbers. Only one that breaks the order is parsed, for its `key`."""
        first, expected = (self.read[-1].start, self.read.pop().stop) if self.read else (0, 0)
        for sequence, text in found:
            if sequence != expected & 0xFFFFFFFF:
                self.read += [range(first, expected)] if expected else []
                first = expected = fields_of(topic, text, log)[key]
            expected += 1
        self.read += [range(first, expected)] if expected else []
        return [text for _, text in found]

    def drop(self, first: int, count: int) -> None:
        self.dropped += [range(first, first + count)] if count else []


@dataclass
class Coverage:
    """Filled in as a file is read."""

    file: LogFile
    verdicts: Tally = field(default_factory=Tally)
    frames: Tally = field(default_factory=Tally)
    flaws: list[Damage | Cut] = field(default_factory=list)
    last: bool = False
    """Whether the run was closed in this file."""


class Batch(NamedTuple):
    """The messages of one chunk, as JSON."""

    offset: int
    verdicts: list[bytes]
    frames: list[bytes]
    crops: dict[int, bytes]
    """By sequence number, modulo 2^32."""
    pictures: dict[int, bytes]
    """By the number of the frame, likewise."""


def _batch(chunk: Chunk, coverage: Coverage) -> Batch:
    found, path, verdicts, frames = defaultdict(list), coverage.file.path, coverage.verdicts, coverage.frames
    for channel, sequence, text in messages(chunk):
        found[channel].append((sequence, text))
    for _, text in found[DROPPED.channel]:
        fields = fields_of(DROPPED, text, path)
        verdicts.drop(fields["first_sequence"], fields["count"])
        frames.drop(fields.get("first_frame", 0), fields.get("frames", 0))
    for _, text in found[END.channel]:
        fields = fields_of(END, text, path)
        verdicts.reached.append(fields["next_sequence"])
        frames.reached.append(fields.get("next_frame", 0))
        coverage.last = fields["last"]
    return Batch(
        chunk.offset,
        verdicts.add(VERDICT, "sequence", found[VERDICT.channel], path),
        frames.add(FRAME, "frame", found[FRAME.channel], path),
        dict(found[CROP.channel]),
        dict(found[PICTURE.channel]),
    )


def score_converter(file: LogFile, contents: MonitorFile[Any] | None) -> Callable[[bytes], bytes] | None:
    """Gives a function from a verdict's JSON to the same with today's score. None if no conversion is due or known.

    Today a box's score is its distance from the label's limit. In a log of release 1.1 it is the log-odds.
    """
    if not file.has_old_scores or contents is None:
        return None
    classes = zip(contents.knowledge.ids, getattr(contents.rule, "label_of", ()), strict=False)
    limits = {class_id: contents.rule.labels[label].limit for class_id, label in classes if label != NO_CLASS}

    def convert(text: bytes) -> bytes:
        fields = fields_of(VERDICT, text, file.path)
        if "score" not in fields:
            return text
        if fields.get("class_id") not in limits:
            raise foreign(file.path)
        score = fields["score"] - limits[fields["class_id"]]
        if not fields["accepted"]:
            score = max(min(score, _SQUEEZE * (fields["score"] - file.start["threshold"] - _GAP)), _LEAST)
        return encoded(fields | {"score": float(np.float32(score))})

    return convert


def batches(coverage: Coverage, monitors: Monitors | None = None) -> Iterator[Batch]:
    """With the logs' `monitors`, the scores are today's. Without, they stay as they were logged."""
    convert = score_converter(coverage.file, (monitors or {}).get(coverage.file.monitor))
    coverage.verdicts.reached.append(coverage.file.first_sequence or 0)
    coverage.frames.reached.append(coverage.file.first_frame or 0)
    with file_bytes(coverage.file.path, coverage.file.head) as data:
        for piece in pieces(data):
            if isinstance(piece, Chunk):
                batch = _batch(piece, coverage)
                yield batch._replace(verdicts=list(map(convert, batch.verdicts))) if convert else batch
            elif isinstance(piece, Damage | Cut):
                coverage.flaws.append(piece)


def image_of(images: dict[int, bytes], sequence: int, log: Path, topic: Topic = CROP) -> bytes:
    """The PNG or JPEG that a verdict or a frame says it has."""
    try:
        return base64.b64decode(fields_of(topic, images[sequence % 2**32], log)["data"])
    except (KeyError, ValueError):
        raise foreign(log) from None


class Place(NamedTuple):
    file: int
    """An index into the logs' files."""
    chunk: int
    sequence: int
    """Of a verdict. For a frame's picture, it is the `frame`."""

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Place":
        return cls(row["file"], row["chunk"], row["sequence"])


def crops_at(logs: Logs, places: Iterable[Place], topic: Topic = CROP) -> Iterator[tuple[Place, bytes]]:
    """Each place with its PNG or JPEG, in the order of the files."""
    for file, in_file in groupby(sorted(set(places)), itemgetter(0)):
        with file_bytes(logs.files[file].path, logs.files[file].head) as data:
            for offset, in_chunk in groupby(in_file, itemgetter(1)):
                if not (found := chunk_at(data, offset)):
                    raise changed(logs.files[file].path)
                images = {sequence: text for channel, sequence, text in messages(found[0]) if channel == topic.channel}
                for place in in_chunk:
                    yield place, image_of(images, place.sequence, logs.files[file].path, topic)


def pictures_at(logs: Logs, places: Iterable[Place]) -> Iterator[tuple[Place, bytes]]:
    """Each place of a frame with its JPEG, in the order of the files."""
    return crops_at(logs, places, PICTURE)
