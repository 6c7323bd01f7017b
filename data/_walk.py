"""Listing folders in the same order on every system, without hidden files."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from ._images import IMAGE_SUFFIXES

TRAINING = ("train", "training")
SPLITS = {*TRAINING, "test", "testing", "val", "valid", "validation", "calibration", "meta"}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


def natural_order(text: str) -> tuple[list[str | int], str]:
    """A sort key that puts frame2 before frame10, the same on every system."""
    parts = re.split(r"(\d{1,18})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def subfolders(folder: Path) -> list[str]:
    return sorted(entry.name for entry in _entries(folder) if entry.is_dir())


def child(folder: Path, *names: str) -> Path | None:
    """The subfolder with the first of the lower-case names that exists, in any letter case."""
    # Where both Train and train exist, the spelling of Kaggle's GTSRB wins.
    children = {name.lower(): name for name in reversed(subfolders(folder))}
    return next((folder / children[name] for name in names if name in children), None)


def files_in(folder: Path, suffixes: Collection[str]) -> list[str]:
    return sorted(_files(folder, suffixes), key=natural_order)


def image_tree(folder: Path) -> list[str]:
    """The images at any depth, as paths from the folder."""
    return sorted(_walk(folder, "", frozenset()), key=natural_order)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as scan:
        return [entry for entry in scan if not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS]


def _files(folder: Path, suffixes: Collection[str]) -> Iterator[str]:
    for entry in _entries(folder):
        if entry.name[entry.name.rfind(".") :].lower() in suffixes and not entry.is_dir():
            yield entry.name


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    yield from (prefix + name for name in _files(folder, IMAGE_SUFFIXES))
    for name in subfolders(folder):
        yield from _walk(folder / name, f"{prefix}{name}/", ancestors | {real})
