"""A folder of images: flat, a folder per class, with annotations, or any level of GTSRB's two layouts."""

from dataclasses import replace
from pathlib import Path

from ...monitor._format.errors import InputError
from .._annotations.annotated import Annotated
from .._annotations.find import annotations_in_folder
from .._images import IMAGE_SUFFIXES
from .._messages import warn
from .._splits import Purpose, choose_split, split_kind
from .._walk import child, file_tree, files_in, is_empty, subfolders
from .listing import GTSRB_NAME, ImageFiles, Listing
from .manifest import GTSRB_TEST_LABELS, list_manifest

_WRAPPERS = ("gtsrb", "final_test", "images")
_MANIFESTS = ("_annotations.csv", "_classes.csv", "allAnnotations.csv")  # Roboflow's two, and LISA's


def list_folder(folder: Path, purpose: Purpose) -> Listing | Annotated:
    if annotated := annotations_in_folder(folder, purpose):
        return annotated
    for manifest in filter(Path.is_file, (folder / name for name in _MANIFESTS)):
        return list_manifest(manifest)
    if split := choose_split(folder, _splits(folder), purpose):
        return replace(list_folder(folder / split, purpose), split=split)
    if below := _wrapped(folder):
        return list_folder(below, purpose)
    files = tuple(file_tree(folder))
    if not files:
        raise InputError(f"{folder} holds no images: give a folder of PNG, JPEG or PPM files, or name the .csv or .npz")
    images = ImageFiles(folder, files)
    if any("/" in file for file in files):
        _warn_of_unread_boxes(images)
        labels = tuple(file.partition("/")[0] if "/" in file else "" for file in files)
        empty = filter(is_empty, (folder / name for name in subfolders(folder) if name not in labels))
        left_out = tuple(f"{place} is empty: restore its images, or remove the folder" for place in empty)
        return Listing(folder, images, labels, left_out=left_out)
    return _flat(images)


def _warn_of_unread_boxes(images: ImageFiles) -> None:
    """Looks beside the first image of each subfolder."""
    for file in {file.rpartition("/")[0]: file for file in reversed(images.files)}.values():
        image = images.folder / file
        beside = [image.with_suffix(".xml"), image.with_suffix(".txt"), *image.parent.glob("_annotations.*")]
        for annotations in filter(Path.is_file, beside):
            warn(
                f"{annotations} is not read: subfolders are taken as classes, and their images as whole crops. "
                f"To cut boxes out, name {image.parent} itself, or list all the boxes in one file"
            )
            return


def _splits(folder: Path) -> list[str]:
    """The subfolders that are splits. Among other names, "train" is a class of vehicle."""
    names = subfolders(folder)
    if all(split_kind(name) or name.lower() == "meta" for name in names) or (folder / "Train.csv").is_file():
        return names
    return [name for name in names if "final_" in name.lower()]


def _wrapped(folder: Path) -> Path | None:
    """The folder inside, where this one only wraps it."""
    if (folder / "GTSRB/Final_Training").is_dir():
        return folder / "GTSRB"
    return child(folder, *_WRAPPERS) if len(subfolders(folder)) == 1 and not files_in(folder, IMAGE_SUFFIXES) else None


def _flat(images: ImageFiles) -> Listing:
    """A flat folder has labels only if it is one of GTSRB's classes, or its test set."""
    folder = images.folder.resolve()
    if folder.name.isdecimal() and all(GTSRB_NAME.match(file) for file in images.files):
        return Listing(images.folder, images, (folder.name,) * len(images))
    manifests = []
    if folder.parent.name == "Final_Test":
        manifests = [place / GTSRB_TEST_LABELS for place in (folder, *folder.parents[:3])]
    elif folder.name.lower() == "test" and (folder.parent / "Meta.csv").is_file():
        manifests = [folder.parent / "Test.csv"]
    for manifest in filter(Path.is_file, manifests):
        listing = list_manifest(manifest)
        if isinstance(listing, Listing) and listing.labels:
            names = (file.rpartition("/")[2] for file in listing.images.files)
            labels = dict(zip(names, listing.labels, strict=True))
            missing = sorted(labels.keys() - set(images.files))
            left_out = tuple(f"{images.folder / file} is missing, though {manifest.name} lists it" for file in missing)
            given = tuple(labels.get(file, "") for file in images.files)
            return Listing(images.folder, images, given, left_out=left_out)
    return Listing(images.folder, images)
