"""The disk cap of a folder that several writers may share."""

import errno
import fcntl
import os
from contextlib import suppress
from pathlib import Path

from .format import FILE_NAME, SIGNATURE

_TICK_NS = 2 * 10**9  # FAT knows no finer time


def hold(descriptor: int) -> None:
    """Marks a file as being written, until it is closed or its process dies."""
    with suppress(OSError):  # where a file system has no locks, `_delete` fails too
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _delete(path: Path) -> bool:
    """Only a file that plausi wrote, and that nobody is writing."""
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
