"""A folder of images: flat, a folder per class, with annotations, or any level of GTSRB's two layouts."""

from pathlib import Path

from ...monitor._format.errors import InputError
from .._annotations.annotated import Annotated
from .._annotations.find import annotations_in_folder
from .._images import IMAGE_SUFFIXES
from .._messages import warn
from .._walk import SPLITS, TRAINING, child, files_in, image_tree, subfolders
from .listing import GTSRB_NAME, ImageFiles, Listing
from .manifest import GTSRB_TEST_LABELS, list_manifest

_GTSRB_TRAINING = ("final_training", "gtsrb_final_training_images")
_WRAPPERS = ("gtsrb", "final_test", "images")
_MANIFESTS = ("_annotations.csv", "_classes.csv", "allAnnotations.csv")  # Roboflow's two, and LISA's


def list_folder(folder: Path) -> Listing | Annotated:
    if annotated := annotations_in_folder(folder):
        return annotated
    for manifest in filter(Path.is_file, (folder / name for name in _MANIFESTS)):
        return list_manifest(manifest)
    if below := _step_down(folder):
        return list_folder(below)
    files = tuple(image_tree(folder))
    if not files:
        raise InputError(f"{folder} holds no images: give a folder of PNG, JPEG or PPM files, or name the .csv or .npz")
    images = ImageFiles(folder, files)
    if any("/" in file for file in files):
        _warn_of_unread_boxes(images)
        return Listing(folder, images, tuple(file.partition("/")[0] if "/" in file else "" for file in files))
    return Listing(folder, images, _gtsrb_labels(images))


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


def _step_down(folder: Path) -> Path | None:
    """From the root of a download towards its training set, so that no other split is mixed in."""
    children, steps = {name.lower() for name in subfolders(folder)}, list(_GTSRB_TRAINING)
    if (folder / "GTSRB/Final_Training").is_dir():
        steps.append("gtsrb")
    # Among other names, "train" is a class of vehicle.
    if children <= SPLITS or (folder / "Train.csv").is_file():
        steps += TRAINING
    if len(children) == 1 and not files_in(folder, IMAGE_SUFFIXES):
        steps += _WRAPPERS
    return child(folder, *steps)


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
        if isinstance(listing, Listing) and listing.labels:
            names = (file.rpartition("/")[2] for file in listing.images.files)
            labels = dict(zip(names, listing.labels, strict=True))
            return tuple(labels.get(file, "") for file in images.files)
    return None
