"""Recognising the format of annotations, from a file or from what a folder holds."""

from dataclasses import replace
from pathlib import Path

from ...monitor._format.errors import InputError
from .._splits import Purpose, choose_split, file_kind
from .._walk import child, files_in
from .annotated import Annotated
from .coco import is_coco, read_coco
from .voc import find_image_set, find_voc, read_voc
from .yolo import YAML_SUFFIXES, find_yolo, read_yaml


def annotations_in_file(path: Path, purpose: Purpose) -> Annotated | None:
    """None for other files. Boxes in a CSV file are found by the reader of manifests."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return read_coco(path)
    if suffix == ".xml":
        return read_voc(path, [path])
    if suffix in YAML_SUFFIXES:
        return read_yaml(path, purpose)
    return find_image_set(path) if suffix == ".txt" else None


def annotations_in_folder(folder: Path, purpose: Purpose) -> Annotated | None:
    return find_yolo(folder, purpose) or find_voc(folder, purpose) or _find_coco(folder, purpose)


def _find_coco(folder: Path, purpose: Purpose) -> Annotated | None:
    places = filter(None, (folder, child(folder, "annotations")))
    files = [place / name for place in places for name in files_in(place, {".json"})]
    found = [*filter(is_coco, files)]
    # A damaged file does not look like COCO, and must not make way for another split.
    splits = {str(file.relative_to(folder)): file for file in files if file_kind(file.name)}
    has_splits = purpose != "fit" and any(file in found for file in splits.values())
    if has_splits and (split := choose_split(folder, splits, purpose, file_kind)):
        return replace(read_coco(splits[split]), split=splits[split].stem)
    if len(found) > 1:
        names = ", ".join(str(file.relative_to(folder)) for file in found[:6])
        raise InputError(f"{folder} holds several COCO files ({names}): name the one to read")
    return read_coco(found[0]) if found else None
