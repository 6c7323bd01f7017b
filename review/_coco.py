"""Writes a detector's logged frames and marked boxes as COCO. Nothing in it belongs to a model. See docs/data.md."""

import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data._annotations.annotated import LABELS_FIELD, ONLY_MARKS, PHANTOM_PREFIX
from ..data._images import image_size
from ..monitor._format.errors import InputError
from ..monitor._format.files import write_atomically
from ._logs import Logs
from ._marks import BoxLabels
from ._reading import Place, pictures_at

Row = dict[str, Any]

PICTURED_FRAMES = """
    SELECT id, file, chunk, frame AS sequence, run, number, width,
        dense_rank() OVER (ORDER BY run, source, camera) AS drive
    FROM frames WHERE picture IS NOT NULL ORDER BY id"""
_ANNOTATIONS = "annotations.json"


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


def write_coco(logs: Logs, frames: Sequence[Row], boxes: Sequence[Row], folder: Path) -> Path:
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
