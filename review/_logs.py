"""Finds the files of logs, and reads from the start of each what ran."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from ..data._messages import warn
from ..monitor._file import decode
from ..monitor._format.contents import MonitorFile
from ..monitor._format.errors import InputError
from ..monitor._log.format import FILE_NAME, SIGNATURE, START, VERSION, file_name
from ._fields import fields_of, parsed
from ._mcap import HEAD_BYTES, Attachment, Chunk, file_bytes, messages, pieces

Monitors = dict[str | None, MonitorFile[Any]]

_NO_TIME = "19700101T000000Z"


@dataclass(frozen=True)
class LogFile:
    path: Path
    started: str
    """When its run started, in UTC, as file names have it."""
    run: str
    part: int
    first_sequence: int | None
    first_frame: int | None
    start: dict[str, Any]
    """What ran. Empty if no file of the run has a sound start."""
    monitor: str | None
    """The monitor's SHA-256."""
    head: bytes
    """The first bytes, which show whether it is still the same file."""

    @property
    def of_detector(self) -> bool:
        return self.start.get("task") == "detector"

    @property
    def has_old_scores(self) -> bool:
        return self.of_detector and "score_version" not in self.start


@dataclass(frozen=True)
class Logs:
    files: tuple[LogFile, ...]
    """By the start of their runs, and then in the order written."""
    monitors: Monitors
    """By SHA-256. A monitor that cannot be read from any file is missing."""

    @property
    def of_detector(self) -> bool:
        """Whether a detector wrote any of them."""
        return any(file.of_detector for file in self.files)

    @property
    def kind(self) -> str:
        return "detector" if self.of_detector else "classifier"

    def groups(self, file: LogFile) -> list[str]:
        contents = self.monitors.get(file.monitor)
        return list(contents.knowledge.groups if contents else file.start.get("groups", []))

    def threshold(self, file: LogFile) -> float | None:
        """The monitor's own comes first, since it goes with today's scores."""
        contents = self.monitors.get(file.monitor)
        return contents.threshold if contents else file.start.get("threshold")


def is_log(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(FILE_NAME.fullmatch(path.name)) or file.read(len(SIGNATURE)) == SIGNATURE


def _find(path: Path) -> Iterator[Path]:
    if path.is_dir():
        found = [file for file in sorted(path.rglob("*.[mM][cC][aA][pP]")) if file.is_file() and is_log(file)]
        if not found:
            raise InputError(f"{path} holds no plausi logs: give the folder that `--log` or `log=` named")
        yield from found
    elif not path.is_file():
        raise InputError(f"there is no file or folder {path}: give the folder that `--log` or `log=` named")
    elif not is_log(path):
        raise InputError(f"{path} is not a plausi log: give a plausi-*.mcap file, or the folder that holds them")
    else:
        yield path


def _opening(path: Path) -> tuple[dict[str, Any], bytes | None, bytes]:
    """The start record, the monitor and the head."""
    start, monitor = None, None
    with file_bytes(path) as data:
        head = data[:HEAD_BYTES]
        for piece in list(islice(pieces(data), 4)):  # each of the two may follow damage
            if isinstance(piece, Attachment):
                monitor = piece.data
            elif isinstance(piece, Chunk) and not (start or monitor):
                start = next((text for channel, _, text in messages(piece) if channel == START.channel), None)
    if start is None:
        return {}, monitor, head
    if (version := parsed(start, path).get("log_version", VERSION)) != VERSION:
        raise InputError(f"{path} is a log of version {version}, and this plausi reads {VERSION}: upgrade plausi")
    return fields_of(START, start, path), monitor, head


def _identity(path: Path, start: dict[str, Any]) -> re.Match[str]:
    """From the start if that is sound, or else the file's name. A file with neither is a run of its own."""
    names = [file_name(start["started"], start["run"], start["part"])] if start else []
    names += [path.name, file_name(_NO_TIME, hashlib.sha256(bytes(path.resolve())).hexdigest()[:16], 0)]
    return next(filter(None, map(FILE_NAME.fullmatch, names)))


def open_logs(paths: Sequence[Path]) -> Logs:
    """Folders are searched at any depth. Of several copies of one file, the longest is read."""
    files: dict[tuple[str, str, int], LogFile] = {}
    monitors: Monitors = {}
    tried = set()
    for path in sorted((file for given in paths for file in _find(given)), key=lambda file: file.stat().st_size):
        start, monitor, head = _opening(path)
        digest = hashlib.sha256(monitor).hexdigest() if monitor else start.get("monitor_sha256")
        if monitor and digest not in tried:
            tried.add(digest)
            try:
                monitors[digest] = decode(monitor, f"the monitor in {path}")
            except InputError as error:  # the verdicts can be read without it
                warn(str(error))
        name = _identity(path, start)
        key = name["started"], name["run"], int(name["part"])
        files[key] = LogFile(path, *key, start.get("first_sequence"), start.get("first_frame"), start, digest, head)
    starts = {file.run: file.start for file in files.values() if file.start}
    digests = {file.run: file.monitor for file in files.values() if file.monitor}
    ordered = (files[key] for key in sorted(files))
    return Logs(tuple(replace(f, start=starts.get(f.run, {}), monitor=digests.get(f.run)) for f in ordered), monitors)
