"""The MCAP files of one run, and the disk cap of their folder, which several writers may share."""

import errno
import fcntl
import io
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcap.writer import Writer

from .format import (
    ANNOTATIONS,
    CROP,
    DROPPED,
    END,
    FILE_NAME,
    FRAME,
    LIBRARY,
    MONITOR_ATTACHMENT,
    PICTURE,
    SIGNATURE,
    START,
    TOPICS,
    VERDICT,
    Topic,
    encoded,
    file_name,
)

_TICK_NS = 2 * 10**9  # FAT knows no finer time
_FILE_BYTES = 32 << 20
_FILE_CHUNKS = 2048  # the writer keeps an index entry for each
_CHUNK_BYTES = 1 << 20  # before compression


def hold(descriptor: int) -> None:
    """Marks a file as being written, until it is closed or its process dies."""
    with suppress(OSError):  # where a file system has no locks, `_delete` fails too
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _delete(path: Path) -> bool:
    """Deletes a file only if plausi wrote it and nobody is writing it. Returns whether it is gone."""
    try:
        with path.open("rb") as file:
            if file.read(len(SIGNATURE)) != SIGNATURE:
                return False
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()
    except OSError as error:
        return error.errno == errno.ENOENT  # another writer was quicker
    return True


def _logs(folder: Path) -> list[tuple[int, str, int]]:
    """The time of the last change, the name and the size of each."""
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if FILE_NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    files.append((status.st_mtime_ns, entry.name, status.st_size))
    return files


def latest_change(folder: Path) -> int:
    return max((changed for changed, _, _ in _logs(folder)), default=0)


def date_after(descriptor: int, latest: int) -> int:
    """Dates a file after `latest` where the clock was set back, so that the cap still deletes in order of writing.

    Returns what to pass as `latest` after the file's next change.
    """
    changed = os.fstat(descriptor).st_mtime_ns
    if changed < latest:
        with suppress(OSError):  # some file systems let only the owner of the mount set a time
            os.utime(descriptor, ns=(changed, latest + _TICK_NS))
    return max(changed, latest)


def make_room(folder: Path, cap: int, needed: int) -> int:
    """Deletes the oldest logs until `needed` more bytes fit under the cap. Returns how many do."""
    files = _logs(folder)
    room = cap - sum(size for _, _, size in files)
    for _, name, size in sorted(files):
        if room < needed <= cap and _delete(folder / name):
            room += size
    if room < needed:
        raise OSError(errno.ENOSPC, "the log is at its cap")
    return room


class _Outbox(io.BytesIO):
    """What mcap has written since the last commit. It asks `tell` for offsets in the file."""

    taken = 0

    def tell(self) -> int:
        return self.taken + super().tell()

    def take(self) -> bytes:
        data = self.getvalue()
        self.taken += len(data)
        self.seek(0)
        self.truncate()
        return data


class LogFiles:
    """Whatever `commit` has returned from is on the disk, and nothing else is. One thread only.

    After an error, call `abandon`; the next message then starts another file.
    """

    def __init__(self, folder: Path, start: dict[str, Any], monitor: bytes, cap: int | None) -> None:
        self._folder, self._monitor, self._cap = folder, monitor, cap
        self._start = start | {"run": os.urandom(8).hex(), "started": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())}
        self._file_bytes = min(_FILE_BYTES, cap // 8) if cap else _FILE_BYTES
        self._part = 0
        self._next = self._synced_next = 0  # every earlier sequence number is in the log, as written or as dropped
        self._next_frame = self._synced_next_frame = 0
        self._mcap: Writer | None = None
        self._outbox = _Outbox()
        self._descriptor: int | None = None
        self._size = self._chunks = self._pending = self._room = 0
        self._latest_change = 0

    def fits(self, crop: bytes) -> bool:
        """Whether the cap leaves room for a crop's message beside the verdicts."""
        return len(crop) <= self._file_bytes

    @property
    def full(self) -> bool:
        """Whether there is a chunk's worth to commit."""
        return self._pending >= min(_CHUNK_BYTES, self._file_bytes)

    @property
    def _path(self) -> Path:
        return self._folder / file_name(self._start["started"], self._start["run"], self._part)

    def begin(self) -> Writer:
        """Starts a file with what ran, unless one is open."""
        if self._mcap is None:
            self._outbox, now = _Outbox(), time.time_ns()
            self._mcap = mcap = Writer(self._outbox, chunk_size=2**62)  # so that only `commit` ends a chunk
            mcap.start(library=LIBRARY)
            for topic in TOPICS:
                schema = mcap.register_schema(topic.schema_name, "jsonschema", topic.schema())
                mcap.register_channel(topic.name, "json", schema)
            place = {"part": self._part, "first_sequence": self._next, "first_frame": self._next_frame}
            self._add(START, encoded(self._start | place), now)
            mcap.flush()
            mcap.add_attachment(now, now, MONITOR_ATTACHMENT, "application/octet-stream", self._monitor)
        return self._mcap

    def _add(self, topic: Topic, data: bytes, wall_ns: int, sequence: int = 0) -> None:
        self.begin().add_message(topic.channel, wall_ns, data, wall_ns, sequence % 2**32)
        self._pending += len(data)

    def skip_to(self, sequence: int, wall_ns: int) -> None:
        """Records as dropped every earlier verdict that is not in the log."""
        if sequence > self._next:
            self._add(DROPPED, encoded({"first_sequence": self._next, "count": sequence - self._next}), wall_ns)
            self._next = sequence

    def add(self, sequence: int, verdict: bytes, crop: bytes | None, wall_ns: int) -> None:
        self.skip_to(sequence, wall_ns)
        self._add(VERDICT, verdict, wall_ns, sequence)
        if crop:
            self._add(CROP, crop, wall_ns, sequence)
        self._next = sequence + 1

    def skip_to_frame(self, frame: int, wall_ns: int) -> None:
        """Records as dropped every earlier frame that is not in the log."""
        if frame > self._next_frame:
            lost = {"first_frame": self._next_frame, "frames": frame - self._next_frame}
            self._add(DROPPED, encoded({"first_sequence": self._next, "count": 0} | lost), wall_ns)
            self._next_frame = frame

    def add_frame(self, frame: int, record: bytes, shown: tuple[bytes, bytes] | None, wall_ns: int) -> None:
        """`shown` holds the messages of its picture and of the annotations."""
        self.skip_to_frame(frame, wall_ns)
        for topic, message in zip((FRAME, PICTURE, ANNOTATIONS), (record, *(shown or ())), strict=False):
            self._add(topic, message, wall_ns, frame)
        self._next_frame = frame + 1

    def commit(self, last: bool = False) -> None:
        """Writes and syncs one chunk. It ends the file if that is large enough, or the `last` of the run."""
        if not (self._pending or last):
            return
        mcap = self.begin()
        ending = last or self._size >= self._file_bytes + len(self._monitor) or self._chunks >= _FILE_CHUNKS
        if ending:
            end = {"next_sequence": self._next, "next_frame": self._next_frame, "last": last}
            self._add(END, encoded(end), time.time_ns())
            mcap.finish()
        else:
            mcap.flush()
        self._write(self._outbox.take())
        self._synced_next, self._synced_next_frame, self._pending = self._next, self._next_frame, 0
        if ending:
            self.close()

    def _write(self, data: bytes) -> None:
        if self._cap and len(data) > self._room:
            # Other writers may use the room up too, so it is counted again after each file's worth.
            self._room = min(make_room(self._folder, self._cap, len(data)), len(data) + self._file_bytes)
        self._room -= len(data)
        if self._descriptor is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._latest_change = latest_change(self._folder)
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            hold(self._descriptor)
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]
        self._latest_change = date_after(self._descriptor, self._latest_change)
        os.fsync(self._descriptor)
        if not os.fstat(self._descriptor).st_nlink:
            raise FileNotFoundError(f"{self._path} was deleted")
        if not self._size:
            self._sync_name()
        self._size += len(data)
        self._chunks += 1

    def _sync_name(self) -> None:
        with suppress(OSError):  # some file systems cannot sync a folder
            descriptor = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def abandon(self) -> None:
        """Takes back all since the last commit, so that no verdict is both in the log and counted as dropped."""
        if self._descriptor is not None:
            with suppress(OSError):
                if self._size:
                    os.ftruncate(self._descriptor, self._size)
                    date_after(self._descriptor, self._latest_change)
                else:
                    self._path.unlink()
        self._next, self._next_frame = self._synced_next, self._synced_next_frame
        self.close()

    def close(self) -> None:
        """Lets go of the file, and leaves it as it is."""
        if self._descriptor is not None:
            with suppress(OSError):
                os.close(self._descriptor)
        self._part += self._size > 0
        self._mcap = self._descriptor = None
        self._size = self._chunks = self._pending = self._room = 0
