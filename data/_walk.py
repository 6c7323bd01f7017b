"""Listing folders in the same order on every system, without hidden files."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ..monitor._format.errors import InputError
from ._images import IMAGE_SUFFIXES

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv", ".3gp", ".y4m"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".h265", ".hevc", ".mjpg", ".mjpeg"),
)
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


def natural_order(text: str) -> tuple[list[str | int], str]:
    """A sort key that puts frame2 before frame10, the same on every system."""
    parts = re.split(r"(\d{1,18})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def subfolders(folder: Path) -> list[str]:
    return sorted(entry.name for entry in _entries(folder) if entry.is_dir())


def child(folder: Path, *names: str) -> Path | None:
    """The subfolder with the first of the lower-case names that exists, in any letter case."""
    children = {name.lower(): name for name in reversed(subfolders(folder))}
    return next((folder / children[name] for name in names if name in children), None)


def files_in(folder: Path, suffixes: Collection[str]) -> list[str]:
    return sorted(_files(folder, suffixes), key=natural_order)


def file_tree(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[str]:
    """The files at any depth, as paths from the folder."""
    return sorted(_walk(folder, suffixes, "", frozenset()), key=natural_order)


def has_any(folder: Path, files: Iterable[str]) -> bool:
    return any(os.path.isfile(folder / file) for file in files)  # noqa: PTH113 (is_file raises on a long name)


def is_empty(folder: Path) -> bool:
    return not _entries(folder)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as scan:
        return [entry for entry in scan if not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS]


def _files(folder: Path, suffixes: Collection[str]) -> Iterator[str]:
    for entry in _entries(folder):
        if entry.name[entry.name.rfind(".") :].lower() in suffixes and not entry.is_dir():
            yield entry.name


def _walk(folder: Path, suffixes: Collection[str], prefix: str, ancestors: frozenset[Path]) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    yield from (prefix + name for name in _files(folder, suffixes))
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _walk(folder / entry.name, suffixes, f"{prefix}{entry.name}/", ancestors | {real})
        elif entry.is_symlink() and "." not in entry.name and not entry.is_file():  # it may have been a folder
            raise InputError(f"{entry.path} is a link that leads nowhere: mend or remove it")
