"""Turns marked events into a data set: crops with a manifest, or a detector's frames with COCO annotations."""

import csv
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..data._messages import counted, warn
from ..monitor._format.errors import InputError
from ..monitor._format.files import replacing
from ._coco import PICTURED_FRAMES, write_coco
from ._database import asset, load_events, scratch_database
from ._integrity import Integrity
from ._logs import Logs, open_logs
from ._marks import label_verdicts, read_marks
from ._reading import Place, crops_at

_MANIFEST = "labels.csv"
_BOX = ("box_x", "box_y", "box_width", "box_height")


class Written(NamedTuple):
    manifest: Path
    images: int
    tracks: int
    names: list[str]
    """Of the new subjects."""
    integrity: Integrity


def _refuse_other_numbering(logs: Logs) -> None:
    """A mark and a label hold a class's id, which must mean the same in every log."""
    ids: dict[str, int] = {}
    for contents in logs.monitors.values():
        for class_id, name in zip(contents.knowledge.ids, contents.knowledge.names, strict=True):
            if ids.setdefault(name, class_id) != class_id:
                raise InputError(
                    f"{name!r} is class {ids[name]} in one of these logs and class {class_id} in another: "
                    "review and mark the logs of each model on a page of their own"
                )


def _refuse_errors_without_class(crops: list[dict[str, Any]]) -> None:
    """Marks with no scope are let through, since files that earlier pages saved must keep working."""
    unlabelled = (crop for crop in crops if crop["true_class"] is None and not crop["whole_object"])
    if errors := {crop["object"] for crop in unlabelled if crop["accepted"]}:
        raise InputError(
            f"the marks give no true class to {counted(len(errors), 'missed error')}, and data without them would make "
            "the monitor look too good: on the review page, filter by the mark 'missed error', and press t or n on each"
        )


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    (folder / "images").mkdir(parents=True)
    try:
        yield
    except BaseException:  # or the next try would find the folder in use
        shutil.rmtree(folder / "images")
        raise


def write_dataset(paths: Sequence[Path], mark_files: Sequence[Path], folder: Path) -> Written:
    marks = read_marks(mark_files)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use: name a new or empty folder")
    logs = open_logs(paths)
    _refuse_other_numbering(logs)
    with scratch_database() as database:
        integrity = load_events(database, logs)
        label_verdicts(database, marks)
        crops, boxes = database.rows(asset("dataset.sql")), database.rows(asset("marked_boxes.sql"))
        frames = database.rows(PICTURED_FRAMES) if boxes else []
        [(objects,)] = database.stream("SELECT count(DISTINCT object) FROM labelled")
    kept = {row["object"] for row in boxes or crops}
    if lost := objects - len(kept):
        warn(f"left out {counted(lost, 'marked object')} of which the log has no {'whole frame' if boxes else 'crop'}")
    if boxes:
        with _filling(folder):
            return Written(write_coco(logs, frames, boxes, folder), len(frames), len(kept), [], integrity)
    if logs.of_detector:
        warn(
            "the log has no whole frame of any marked box, so the data set holds crops, which `plausi adapt` cannot use"
        )
    _refuse_errors_without_class(crops)
    if unlabelled := {crop["object"] for crop in crops if crop["true_class"] is None}:
        warn(f"left out {counted(len(unlabelled), 'object')} marked as wrong with no true class")
    labelled = {Place.of(crop): crop for crop in crops if crop["true_class"] is not None}
    if not labelled:
        raise InputError("no mark gives a stored crop a class: mark events that have crops, or give their own logs")
    with _filling(folder):
        tracks = _write(logs, labelled, folder)
    names = sorted({crop["name"] for crop in labelled.values() if crop["name"]})
    return Written(folder / _MANIFEST, len(labelled), tracks, names, integrity)


def _write(logs: Logs, labelled: dict[Place, dict[str, Any]], folder: Path) -> int:
    """Returns the number of tracks."""
    tracks: dict[tuple[int, str], str] = {}
    box_columns = _BOX if any(crop["crop_box"] for crop in labelled.values()) else ()
    with replacing(folder / _MANIFEST) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, ["path", "label", "track", "accepted", "weight", *box_columns])
        table.writeheader()
        for place, image in crops_at(logs, labelled):
            crop = labelled[place]
            name = f"{crop['run']}-{place.sequence:09}"
            label = f"new:{crop['name']}" if crop["name"] else str(crop["true_class"])
            path = f"images/{name}.png" if image.startswith(b"\x89PNG") else f"images/{name}.jpg"
            (folder / path).write_bytes(image)
            table.writerow(
                {
                    "path": path,
                    "label": label,
                    "track": tracks.setdefault((crop["object"], label), name),
                }
                | {"accepted": int(crop["accepted"]), "weight": f"{crop['weight']:.6g}"}
                | dict(zip(_BOX, crop["crop_box"] or (), strict=False))
            )
    return len(tracks)
