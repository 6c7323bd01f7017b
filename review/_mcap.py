"""Reads what is sound in a log's bytes. MCAP's own readers stop at the first damage.

Only checksums are trusted: chunks are found by their look, not by the length of whatever lies before them.
"""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import zstandard
from mcap.opcode import Opcode

from ..monitor._format.codes import MAX_FILE_BYTES
from ..monitor._format.errors import InputError
from ..monitor._log.format import MAGIC, MONITOR_ATTACHMENT

HEAD_BYTES = 1024  # reach into a log's first chunk, whose checksum covers the id of the run
_WINDOW = 1 << 16
_OVERLAP = 64  # more than the longest text that is searched for


_RECORD = struct.Struct("<BQ")  # opcode, length
_CHUNK = struct.Struct("<BQ16xQI8sQ")  # then uncompressed size, CRC, compression, compressed size
_MESSAGE = struct.Struct("<BQHI")  # then channel, sequence
_MESSAGE_DATA = _MESSAGE.size + 16
_ZSTD = struct.pack("<I", 4) + b"zstd"
_NAME = struct.pack("<I", len(MONITOR_ATTACHMENT)) + MONITOR_ATTACHMENT.encode()
_PLACES = {_ZSTD: 37, _NAME: 25}  # in a chunk and in the attachment
_LOOKS = re.compile(b"|".join(map(re.escape, _PLACES)))
_MAX_CHUNK_BYTES = 64 << 20
_MAX_MONITOR = MAX_FILE_BYTES + 1024  # with the attachment's other fields
_CHECKED = (Opcode.CHUNK, Opcode.ATTACHMENT)


def changed(path: Path) -> InputError:
    return InputError(f"{path} changed while it was read: work on a copy")


class FileBytes:
    """A file that is sliced like bytes. What is appended after it was opened is not seen.

    A memory map would kill the process if the file were cut meanwhile.
    """

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._size = file, path, os.fstat(file.fileno()).st_size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, end, _ = span.indices(self._size)
        self._file.seek(start)
        data = self._file.read(max(0, end - start))
        if len(data) < end - start:
            raise changed(self._path)
        return data

    def find(self, pattern: re.Pattern[bytes], start: int) -> tuple[int, bytes] | None:
        """The offset and the text of the first match from `start` on."""
        for at in range(start, self._size, _WINDOW):
            if (found := pattern.search(self[at : at + _WINDOW + _OVERLAP])) and found.start() < _WINDOW:
                return at + found.start(), found[0]
        return None


Bytes = bytes | FileBytes


@contextmanager
def file_bytes(path: Path, head: bytes = b"") -> Iterator[FileBytes]:
    """Raises InputError at the end if the file no longer starts with `head`, because another was copied over it."""
    with path.open("rb", buffering=0) as file:
        data = FileBytes(file, path)
        yield data
        if data[: len(head)] != head:
            raise changed(path)


class Chunk(NamedTuple):
    offset: int
    records: bytes


class Attachment(NamedTuple):
    data: bytes


class Damage(NamedTuple):
    start: int
    end: int


class Cut(NamedTuple):
    """The file ends without a footer."""

    size: int


def _record_at(data: Bytes, start: int) -> tuple[int, ...]:
    return _RECORD.unpack(data[start : start + _RECORD.size])


def chunk_at(data: Bytes, start: int, zstd: zstandard.ZstdDecompressor | None = None) -> tuple[Chunk, int] | None:
    """The chunk and where it ends, if it is sound."""
    try:
        opcode, length, size, crc, _, stored = _CHUNK.unpack(data[start : start + _CHUNK.size])
        end = start + _RECORD.size + length
        if opcode != Opcode.CHUNK or end != start + _CHUNK.size + stored or max(size, stored) > _MAX_CHUNK_BYTES:
            return None
        compressed = data[start + _CHUNK.size : end]
        if zstandard.frame_content_size(compressed) != size:
            return None
        records = (zstd or zstandard).decompress(compressed)
    except (struct.error, zstandard.ZstdError):
        return None
    return (Chunk(start, records), end) if zlib.crc32(records) == crc else None


def _monitor_at(data: Bytes, start: int) -> tuple[Attachment, int] | None:
    opcode, length = _record_at(data, start)
    end = start + _RECORD.size + length
    if opcode != Opcode.ATTACHMENT or end > len(data) or not _PLACES[_NAME] + len(_NAME) <= length <= _MAX_MONITOR:
        return None
    if zlib.crc32(data[start + _RECORD.size : end - 4]) != int.from_bytes(data[end - 4 : end], "little"):
        return None
    media_type = start + _PLACES[_NAME] + len(_NAME)
    content = media_type + 4 + int.from_bytes(data[media_type : media_type + 4], "little") + 8
    return Attachment(data[content : end - 4]), end


def _past_indexes(data: Bytes, at: int, end: int) -> int:
    """Skips whole records of the kinds that hold no verdicts."""
    while at + _RECORD.size <= end:
        opcode, length = _record_at(data, at)
        is_index = Opcode.HEADER <= opcode <= Opcode.DATA_END and opcode not in _CHECKED
        in_disguise = any(data[at + to : at + to + len(look)] == look for look, to in _PLACES.items())
        if not is_index or in_disguise or at + _RECORD.size + length > end:
            break
        at += _RECORD.size + length
    return at


def _tail(data: Bytes, at: int) -> Iterator[Damage | Cut]:
    size, finished = len(data), len(data) > len(MAGIC) and data[-len(MAGIC) :] == MAGIC
    at = _past_indexes(data, at, size)
    if finished and at == size - len(MAGIC):
        return
    torn = size - at < _RECORD.size or at + _RECORD.size + _record_at(data, at)[1] > size
    if finished or not torn:
        yield Damage(at, size)
    if not finished:
        yield Cut(size)


def pieces(data: FileBytes) -> Iterator[Chunk | Attachment | Damage | Cut]:
    if not MAGIC.startswith(data[: len(MAGIC)]):
        yield Damage(0, len(MAGIC))
    at = search = len(MAGIC)
    zstd = zstandard.ZstdDecompressor()
    while look := data.find(_LOOKS, search):
        offset, text = look
        is_chunk, start, search = text == _ZSTD, offset - _PLACES[text], offset + len(text)
        if start >= at and (found := chunk_at(data, start, zstd) if is_chunk else _monitor_at(data, start)):
            if (reached := _past_indexes(data, at, start)) != start:
                yield Damage(reached, start)
            yield found[0]
            at = search = found[1]
    yield from _tail(data, at)


def messages(chunk: Chunk) -> Iterator[tuple[int, int, bytes]]:
    """Each message's channel, sequence number (modulo 2^32) and JSON."""
    records, at, size, message = chunk.records, 0, len(chunk.records), int(Opcode.MESSAGE)
    while at + _MESSAGE_DATA <= size:
        opcode, length, channel, sequence = _MESSAGE.unpack_from(records, at)
        start, at = at + _MESSAGE_DATA, at + 9 + length
        if opcode == message:
            yield channel, sequence, records[start:at]
