"""Reads the verdicts and crops of one file, and keeps account of what it covers."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from ..monitor._log.format import CROP, DROPPED, END, VERDICT
from ._fields import fields_of, foreign
from ._logs import LogFile, Logs
from ._mcap import Chunk, Cut, Damage, changed, chunk_at, file_bytes, messages, pieces


@dataclass
class Coverage:
    """Filled in as a file is read. The ranges are of sequence numbers."""

    file: LogFile
    read: list[range] = field(default_factory=list)
    dropped: list[range] = field(default_factory=list)
    flaws: list[Damage | Cut] = field(default_factory=list)
    next_sequence: int = 0
    last: bool = False
    """Whether the run was closed in this file."""


class Batch(NamedTuple):
    """The messages of one chunk, as JSON."""

    offset: int
    verdicts: list[bytes]
    crops: dict[int, bytes]
    """By sequence number."""


def _batch(chunk: Chunk, coverage: Coverage) -> Batch:
    batch, spans = Batch(chunk.offset, [], {}), coverage.read
    first, expected = (spans[-1].start, spans.pop().stop) if spans else (0, 0)
    verdict, keep, path = VERDICT.channel, batch.verdicts.append, coverage.file.path
    for channel, sequence, text in messages(chunk):
        if channel == verdict:
            if sequence != expected & 0xFFFFFFFF:
                spans += [range(first, expected)] if expected else []
                first = expected = fields_of(VERDICT, text, path)["sequence"]
            expected += 1
            keep(text)
        elif channel == CROP.channel:
            batch.crops[expected - 1] = text  # a crop follows its verdict
        elif channel == DROPPED.channel:
            fields = fields_of(DROPPED, text, path)
            coverage.dropped.append(range(fields["first_sequence"], fields["first_sequence"] + fields["count"]))
        elif channel == END.channel:
            coverage.next_sequence, coverage.last = itemgetter("next_sequence", "last")(fields_of(END, text, path))
    spans += [range(first, expected)] if expected else []
    return batch


def batches(coverage: Coverage) -> Iterator[Batch]:
    with file_bytes(coverage.file.path, coverage.file.head) as data:
        for piece in pieces(data):
            if isinstance(piece, Chunk):
                yield _batch(piece, coverage)
            elif isinstance(piece, Damage | Cut):
                coverage.flaws.append(piece)


def png_of(crops: dict[int, bytes], sequence: int, log: Path) -> bytes:
    """The crop that a verdict says it has."""
    try:
        return base64.b64decode(fields_of(CROP, crops[sequence], log)["data"])
    except (KeyError, ValueError):
        raise foreign(log) from None


class Place(NamedTuple):
    file: int
    """An index into the logs' files."""
    chunk: int
    sequence: int

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Place":
        return cls(row["file"], row["chunk"], row["sequence"])


def crops_at(logs: Logs, places: Iterable[Place]) -> Iterator[tuple[Place, bytes]]:
    """Each place with its PNG, in the order of the files."""
    for file, in_file in groupby(sorted(set(places)), itemgetter(0)):
        with file_bytes(logs.files[file].path, logs.files[file].head) as data:
            for offset, in_chunk in groupby(in_file, itemgetter(1)):
                if not (found := chunk_at(data, offset)):
                    raise changed(logs.files[file].path)
                crops = {sequence: text for channel, sequence, text in messages(found[0]) if channel == CROP.channel}
                for place in in_chunk:
                    yield place, png_of(crops, place.sequence % 2**32, logs.files[file].path)
