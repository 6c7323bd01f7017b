"""Turns marked events into a data set: crops with a manifest, or a detector's frames with COCO annotations."""

import csv
import io
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data._annotations.annotated import LABELS_FIELD, ONLY_MARKS, PHANTOM_PREFIX
from ..data._images import image_size
from ..data._messages import counted, warn
from ..monitor._format.errors import InputError
from ..monitor._format.files import replacing, write_atomically
from ._database import asset, load_events, scratch_database
from ._integrity import Integrity
from ._logs import Logs, open_logs
from ._marks import BoxLabels, label_verdicts, read_marks
from ._reading import Place, crops_at, pictures_at

Row = dict[str, Any]

_MANIFEST, _ANNOTATIONS = "labels.csv", "annotations.json"
_BOX = ("box_x", "box_y", "box_width", "box_height")
_PICTURED_FRAMES = """
    SELECT id, file, chunk, frame AS sequence, run, number, width,
        dense_rank() OVER (ORDER BY run, source, camera) AS drive
    FROM frames WHERE picture IS NOT NULL ORDER BY id"""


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


def _refuse_errors_without_class(crops: list[Row]) -> None:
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
        frames = database.rows(_PICTURED_FRAMES) if boxes else []
        [(objects,)] = database.stream("SELECT count(DISTINCT object) FROM labelled")
    kept = {row["object"] for row in boxes or crops}
    if lost := objects - len(kept):
        warn(f"left out {counted(lost, 'marked object')} of which the log has no {'whole frame' if boxes else 'crop'}")
    if boxes:
        with _filling(folder):
            return Written(_write_coco(logs, frames, boxes, folder), len(frames), len(kept), [], integrity)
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
        tracks = _write_crops(logs, labelled, folder)
    names = sorted({crop["name"] for crop in labelled.values() if crop["name"]})
    return Written(folder / _MANIFEST, len(labelled), tracks, names, integrity)


def _write_crops(logs: Logs, labelled: dict[Place, Row], folder: Path) -> int:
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
            row: Row = {"path": path, "label": label, "track": tracks.setdefault((crop["object"], label), name)}
            row |= {"accepted": int(crop["accepted"]), "weight": f"{crop['weight']:.6g}"}
            table.writerow(row | dict(zip(_BOX, crop["crop_box"] or (), strict=False)))
    return len(tracks)


def _categories(labels: BoxLabels, box: Row) -> Iterator[str]:
    """A box that shows something else is a phantom of its own label, and perhaps also an object of another."""
    if not labels.covers(box["marked_prediction"], box["class_id"]):
        return
    own, shown = labels.of_class.get(box["class_id"]), labels.shown(box["true_class"], box["name"])
    if shown is not None:
        yield shown
    if own not in (None, shown):
        yield f"{PHANTOM_PREFIX}{own}"


def _images(logs: Logs, frames: Sequence[Row], folder: Path) -> dict[int, Row]:
    """Writes the pictures as the log has them. Gives their entries, by the id of the frame."""
    places, images = {Place.of(frame): frame for frame in frames}, dict[int, Row]()
    for place, jpeg in pictures_at(logs, places):
        frame, (width, height) = places[place], image_size(io.BytesIO(jpeg))
        name = f"images/{frame['run']}-{frame['sequence']:09}.jpg"
        (folder / name).write_bytes(jpeg)
        images[frame["id"]] = {"id": len(images) + 1, "file_name": name, "width": width, "height": height}
        images[frame["id"]] |= {"video_id": frame["drive"], "frame_id": frame["number"], LABELS_FIELD: ONLY_MARKS}
    return images


def _write_coco(logs: Logs, frames: Sequence[Row], boxes: Sequence[Row], folder: Path) -> Path:
    """Writes a detector's pictures and marked boxes. Nothing in it belongs to a model. See docs/data.md."""
    if any(box["monitor"] not in logs.monitors for box in boxes):
        raise InputError("a marked log has lost its monitor, which names the labels: add another file of its run")
    labels = {digest: BoxLabels(contents) for digest, contents in logs.monitors.items()}
    images, logged_widths = _images(logs, frames, folder), {frame["id"]: frame["width"] for frame in frames}
    categories, annotations = dict[str, int](), list[Row]()

    def add(image: Row, category: str, box: Sequence[float], **fields: Any) -> None:
        number = categories.setdefault(category, len(categories) + 1)
        ids = {"id": len(annotations) + 1, "image_id": image["id"], "category_id": number}
        annotations.append(ids | {"bbox": list(box), "area": round(box[2] * box[3], 2)} | fields)

    for box in boxes:
        image = images[box["id"]]
        corners = np.cumsum(np.reshape(box["box"], (2, 2)), axis=0) * image["width"] / logged_widths[box["id"]]
        near, far = corners.clip(0, (image["width"], image["height"]))
        for category in _categories(labels[box["monitor"]], box):
            add(image, category, np.round([*near, *(far - near)], 2).tolist(), iscrowd=0, track_id=box["object"])
    # Other tools do not know the frame's field. A crowd over the whole frame tells them that the rest is unknown.
    for label in dict.fromkeys(category.removeprefix(PHANTOM_PREFIX) for category in list(categories)):
        for image in images.values():
            add(image, label, [0, 0, image["width"], image["height"]], iscrowd=1, ignore=1)
    named = [{"id": number, "name": name} for name, number in categories.items()]
    document = {"info": {}, "categories": named, "images": list(images.values()), "annotations": annotations}
    write_atomically(folder / _ANNOTATIONS, json.dumps(document).encode())
    return folder / _ANNOTATIONS
