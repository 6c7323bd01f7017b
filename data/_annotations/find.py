"""Recognising the format of annotations, from a file or from what a folder holds."""

from pathlib import Path

from ...monitor._format.errors import InputError
from .._walk import child, files_in
from .annotated import Annotated
from .coco import is_coco, read_coco
from .voc import find_image_set, find_voc, read_voc
from .yolo import YAML_SUFFIXES, find_yolo, read_yaml


def annotations_in_file(path: Path) -> Annotated | None:
    """None for other files. Boxes in a CSV file are found by the reader of manifests."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return read_coco(path)
    if suffix == ".xml":
        return read_voc(path, [path])
    if suffix in YAML_SUFFIXES:
        return read_yaml(path)
    return find_image_set(path) if suffix == ".txt" else None


def annotations_in_folder(folder: Path) -> Annotated | None:
    return find_yolo(folder) or find_voc(folder) or _only_coco(folder)


def _only_coco(folder: Path) -> Annotated | None:
    places = filter(None, (folder, child(folder, "annotations")))
    found = [place / name for place in places for name in files_in(place, {".json"}) if is_coco(place / name)]
    if len(found) > 1:
        names = ", ".join(str(file.relative_to(folder)) for file in found[:6])
        raise InputError(f"{folder} holds several COCO files ({names}): name the one to read")
    return read_coco(found[0]) if found else None
