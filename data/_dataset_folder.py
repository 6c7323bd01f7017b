"""A folder of images: flat, a folder per class, or any level of GTSRB's official and Kaggle layouts."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..monitor._format.errors import InputError
from ._dataset_listing import GTSRB_NAME, ImageFiles, Listing, natural_order
from ._dataset_manifest import GTSRB_TEST_LABELS, list_manifest
from ._images import IMAGE_SUFFIXES

_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}
_GTSRB_TRAINING = ("final_training", "gtsrb_final_training_images")
_WRAPPERS = {"gtsrb", "final_test", "images"}
_TRAINING = ("train", "training")
_SPLITS = {*_TRAINING, "test", "testing", "val", "valid", "validation", "calibration", "meta"}


def list_folder(path: Path) -> Listing:
    folder = _image_folder(path)
    files = tuple(sorted(_walk(folder, "", frozenset()), key=natural_order))
    if not files:
        raise InputError(f"{folder} holds no images: give a folder of PNG, JPEG or PPM files, or name the .csv or .npz")
    images = ImageFiles(folder, files)
    if any("/" in file for file in files):
        return Listing(images, tuple(file.partition("/")[0] if "/" in file else "" for file in files))
    return Listing(images, _gtsrb_labels(images))


def _entries(folder: Path) -> tuple[list[str], list[str]]:
    """The names of the subfolders and of the images."""
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS]
    return (
        [entry.name for entry in entries if entry.is_dir()],
        [entry.name for entry in entries if not entry.is_dir() and Path(entry.name).suffix.lower() in IMAGE_SUFFIXES],
    )


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    subfolders, images = _entries(folder)
    yield from (prefix + name for name in images)
    for name in subfolders:
        yield from _walk(folder / name, f"{prefix}{name}/", ancestors | {real})


def _image_folder(folder: Path) -> Path:
    """Steps down from the root of a download to its training set, so that no other split is mixed in."""
    subfolders, images = _entries(folder)
    # Where both Train and train exist, Kaggle's spelling wins.
    children = {name.lower(): folder / name for name in sorted(subfolders, reverse=True)}
    steps = [name for name in _GTSRB_TRAINING if name in children]
    if (folder / "GTSRB/Final_Training").is_dir():
        steps.append("gtsrb")
    # Among other names, "train" is a class of vehicle.
    if children.keys() <= _SPLITS or (folder / "Train.csv").is_file():
        steps += [name for name in _TRAINING if name in children]
    if len(children) == 1 and not images:
        steps += [name for name in children if name in _WRAPPERS]
    return _image_folder(children[steps[0]]) if steps else folder


def _gtsrb_labels(images: ImageFiles) -> tuple[str, ...] | None:
    """Labels for a flat folder that is one of GTSRB's classes, or its test set."""
    folder = images.folder.resolve()
    if folder.name.isdecimal() and all(GTSRB_NAME.match(file) for file in images.files):
        return (folder.name,) * len(images)
    manifests = []
    if folder.parent.name == "Final_Test":
        manifests = [place / GTSRB_TEST_LABELS for place in (folder, *folder.parents[:3])]
    elif folder.name.lower() == "test" and (folder.parent / "Meta.csv").is_file():
        manifests = [folder.parent / "Test.csv"]
    for manifest in filter(Path.is_file, manifests):
        listing = list_manifest(manifest)
        if listing.labels:
            names = (file.rpartition("/")[2] for file in listing.images.files)
            labels = dict(zip(names, listing.labels, strict=True))
            return tuple(labels.get(file, "") for file in images.files)
    return None
