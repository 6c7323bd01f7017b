"""A file's bytes, read as they are asked for. A memory map would kill the process if the file were cut meanwhile."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..monitor._format.errors import InputError

HEAD_BYTES = 1024  # reach into a log's first chunk, whose checksum covers the id of the run
_WINDOW = 1 << 16
_OVERLAP = 64  # more than the longest text that is searched for


def changed(path: Path) -> InputError:
    return InputError(f"{path} changed while it was read: work on a copy")


class FileBytes:
    """Sliced like bytes. What is appended after it was opened is not seen."""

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


@contextmanager
def file_bytes(path: Path, head: bytes = b"") -> Iterator[FileBytes]:
    """Raises InputError at the end if the file no longer starts with `head`, because another was copied over it."""
    with path.open("rb", buffering=0) as file:
        data = FileBytes(file, path)
        yield data
        if data[: len(head)] != head:
            raise changed(path)
