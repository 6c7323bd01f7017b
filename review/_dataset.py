"""Turns marked events into labelled images: a folder of PNGs with a manifest."""

import csv
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..data._messages import warn
from ..monitor._format.errors import InputError
from ..monitor._format.files import replacing
from ._database import asset, scratch_database
from ._events import load_events
from ._integrity import Integrity
from ._logs import Logs, open_logs
from ._marks import read_marks
from ._reading import Place, crops_at
from ._summary import counted

_MANIFEST = "labels.csv"


class Written(NamedTuple):
    manifest: Path
    images: int
    tracks: int
    integrity: Integrity


def write_dataset(paths: Sequence[Path], mark_files: Sequence[Path], folder: Path) -> Written:
    marks = [mark for path in mark_files for mark in read_marks(path)]
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use: name a new or empty folder")
    logs = open_logs(paths)
    with scratch_database() as database:
        integrity = load_events(database, logs)
        columns = {"turn": "BIGINT", "run": "VARCHAR", "sequence": "BIGINT", "label": "BIGINT"}
        database.add_table("marks", columns, ((turn, *mark) for turn, mark in enumerate(marks)))
        crops = database.rows(asset("labelled.sql"))
        [found] = database.rows(
            "SELECT count(*) AS marks FROM frames JOIN files USING (file) JOIN marks USING (run, sequence)"
        )
    if found["marks"] < len(marks):
        warn(f"left out {counted(len(marks) - found['marks'], 'mark')} on verdicts that are not in these logs")
    if unlabelled := {crop["sign"] for crop in crops if crop["label"] is None}:
        warn(f"left out {counted(len(unlabelled), 'sign')} marked as wrong with no true class")
    labelled = {
        Place(crop["file"], crop["chunk"], crop["sequence"]): crop for crop in crops if crop["label"] is not None
    }
    if not labelled:
        raise InputError("no mark gives a stored crop a class: mark events that have crops, or give their own logs")
    (folder / "images").mkdir(parents=True)
    try:
        tracks = _write(logs, labelled, folder)
    except BaseException:  # or the next try would find the folder in use
        shutil.rmtree(folder / "images")
        raise
    return Written(folder / _MANIFEST, len(labelled), tracks, integrity)


def _write(logs: Logs, labelled: dict[Place, dict[str, Any]], folder: Path) -> int:
    """Returns the number of tracks."""
    tracks: dict[tuple[int, int], str] = {}
    with replacing(folder / _MANIFEST) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["path", "label", "track", "accepted"])
        for place, png in crops_at(logs, labelled):
            crop = labelled[place]
            name = f"{crop['run']}-{place.sequence:09}"
            track = tracks.setdefault((crop["sign"], crop["label"]), name)
            (folder / "images" / f"{name}.png").write_bytes(png)
            table.writerow([f"images/{name}.png", crop["label"], track, int(crop["accepted"])])
    return len(tracks)
