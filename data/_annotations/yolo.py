"""YOLO's folders: one text file for each frame, with a class id and a box on each line."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import Any

from ...monitor._format.errors import InputError
from .._images import IMAGE_SUFFIXES
from .._messages import say, warn
from .._splits import PREFERRED, Purpose, choose_split, file_kind, no_held_out_split, split_kind
from .._table import real_number, text_lines, whole_number
from .._walk import child, file_tree, files_in, has_any, subfolders
from .annotated import Annotated, AnnotatedFrame
from .yolo_lines import read_labels

YAML_SUFFIXES = frozenset({".yaml", ".yml"})
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_SAMPLE = 1000  # entries that are enough to find where a list starts
_USUAL_NAMES = ("data", "dataset")  # of the YAML file


def find_yolo(folder: Path, purpose: Purpose) -> Annotated | None:
    """Reads a data set's root, a folder of its images, or a folder that holds images and labels side by side."""
    for name in files_in(folder, YAML_SUFFIXES):
        settings = _settings(folder / name)
        if "names" in settings and (annotated := _split_of_yaml(folder / name, settings, purpose)):
            return annotated
    images = child(folder, "images") if child(folder, "labels") else folder
    if images is None:
        return None
    labels, split = _label_folder(images), None
    if labels and labels.is_dir():
        below = subfolders(images)
        # Among other names, "train" may be a class of vehicle. That is no reason to test on it.
        if all(map(split_kind, below)) or (purpose != "fit" and "train" in map(split_kind, below)):
            split = choose_split(images, below, purpose)
        images /= split or ""
        files = file_tree(images)
    else:
        files = files_in(images, IMAGE_SUFFIXES) if files_in(images, {".txt"}) else []
    if not _has_labels(images, files):
        return None
    # Darknet keeps all images together, and lists those of each split.
    lists = {Path(name).stem: folder / name for name in files_in(folder, {".txt"})}
    if not split and purpose != "fit" and (split := choose_split(folder, lists, purpose)):
        listed = list(_images(lists[split], folder))
        return replace(_read(lists[split], folder, listed, _names_near(images), purpose), split=split)
    return replace(_read(images, images, files, _names_near(images), purpose, [images]), split=split)


def find_listed(path: Path, entries: Sequence[str], purpose: Purpose) -> Annotated | None:
    folder, files = _listed_images(path, entries)
    if not _has_labels(folder, files):
        return None
    # A list that starts elsewhere says nothing of where the names are.
    near = folder if folder == path.parent else (folder / files[0]).parent
    return _read(path, folder, files, _names_near(near), purpose)


def _has_labels(folder: Path, files: Sequence[str]) -> bool:
    """Whether the first label file that is not empty looks like YOLO's."""
    looks = map(_is_label, filter(None, (_label_file(folder / file) for file in files)))
    return next((is_label for is_label in looks if is_label is not None), False)


def _is_label(file: Path) -> bool | None:
    """Gives None for an empty file."""
    with file.open("rb") as stream:
        words = stream.read(200).decode("utf-8-sig", "replace").replace(",", " ").split()
    return sum(real_number(word) is not None for word in words[:5]) >= 4 if words else None


def read_yaml(path: Path, purpose: Purpose) -> Annotated:
    if annotated := _split_of_yaml(path, _settings(path, named=True), purpose):
        return annotated
    raise InputError(f"{path}: none of 'train', 'val' and 'test' leads to images; mend 'path', or name the folder")


def read_names(path: Path) -> dict[int, str]:
    """The class names of a YAML file, by id."""
    if names := _names(path, _settings(path, named=True)):
        return names
    raise InputError(f"{path} has no 'names': list the classes there, or give a file with one name on each line")


def _settings(path: Path, named: bool = False) -> Mapping[str, Any]:
    """A file that the user has not `named` is read only if it may list classes."""
    text = path.read_bytes()
    if not named and not re.search(rb"\bnames\b", text):
        return {}
    import yaml

    try:
        # This loader leaves every value as text, so that classes called "no", "off" or "030" keep their names.
        settings = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        if named or path.stem.lower() in _USUAL_NAMES:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())[:200]}") from None
        return {}
    return settings if isinstance(settings, dict) else {}


def _split_of_yaml(path: Path, settings: Mapping[str, Any], purpose: Purpose) -> Annotated | None:
    entries = {
        key: [*map(str, given if isinstance(given, list) else [given])]
        for key, given in settings.items()
        if given and split_kind(key)
    }
    root = _root(path, str(settings.get("path", "")), chain(*entries.values()))
    splits = {key: {entry: _place(root, entry) for entry in given} for key, given in entries.items()}
    present = {split: places for split, places in splits.items() if any(places.values())}
    if not present:
        return None
    # The format makes a data set that was never divided call its images `train`. No gate passes on those.
    parts = (part for entry in chain(*entries.values()) for part in Path(entry).parts)
    is_undivided = len(entries) == 1 and not any(map(file_kind, parts))
    is_for_all = purpose == "fit" or (purpose == "evaluate" and is_undivided)
    kinds = ("train", "val", "test") if is_for_all else PREFERRED[purpose]
    ranked = [split for kind in kinds for split in splits if split_kind(split) == kind]
    if (split := next((split for split in ranked if split in present), None)) is None:
        raise no_held_out_split(path, present, purpose)
    if missing := [entry for entry, place in splits[split].items() if place is None]:
        raise InputError(f"{path}: {missing[0]} does not exist; mend the paths of {split!r}")
    say(f"{path}: reading the split {split!r}; for another, name its folder of images")

    def images_of(split: str) -> list[str]:
        return [file for place in splits[split].values() if place for file in _images(place, path.parent)]

    if not (files := images_of(split)):
        raise InputError(f"{path}: the split {split!r} holds no images")
    passed_over = []
    if not is_for_all:
        training = [file for other in present if split_kind(other) == "train" for file in images_of(other)]
        _require_apart(path, split, files, training)
        passed_over = [
            f"{path}: the split {other!r} does not exist; mend its path, or remove its line"
            for other in ranked[: ranked.index(split)]
        ]
    folders = [place for place in splits[split].values() if place and place.is_dir()]
    names = _names(path, settings) or _names_near(path.parent)
    annotated = _read(path, path.parent, files, names, purpose, folders, settings)
    return replace(annotated, split=split, left_out=(*passed_over, *annotated.left_out))


def _require_apart(path: Path, split: str, files: Sequence[str], training: Sequence[str]) -> None:
    """Sample files such as coco128.yaml give their training images as `val` too."""
    ours, theirs = ({(path.parent / file).resolve() for file in side} for side in (files, training))
    if shared := ours & theirs:
        raise InputError(
            f"{path}: {len(shared):,} of the {len(ours):,} images of {split!r} are in the training split too, such as "
            f"{min(shared)}: give {split!r} images that the model was not trained on"
        )


def _root(path: Path, stated: str, entries: Iterable[str]) -> Path:
    """Ultralytics takes `path:` from the working directory. But it often names another machine's folder."""
    relative = [entry for entry in entries if not Path(entry).is_absolute()]
    root = Path(stated.replace("\\", "/"))
    beside, working = (any(_place(top / root, entry) for entry in relative) for top in (path.parent, Path()))
    if beside and working and root != Path() and not root.samefile(path.parent / root):
        raise InputError(f"{path}: 'path' could be {path.parent / root} or {root.absolute()}; make it absolute")
    if working and not beside:
        say(f"{path}: its paths start from {root.absolute()}, by the working directory")
        return root.absolute()
    return path.parent / root if beside else path.parent


def _place(root: Path, entry: str) -> Path | None:
    """Roboflow starts each entry with a `../` too many."""
    entry = entry.replace("\\", "/")
    return next(filter(os.path.exists, (root / entry.removeprefix("../"), root / entry)), None)


def _images(place: Path, root: Path) -> Iterator[str]:
    if place.is_dir():
        paths = [place / file for file in file_tree(place)]
    else:
        lines = (line.strip().strip('"').replace("\\", "/") for line in text_lines(place))
        folder, files = _listed_images(place, [line for line in lines if line and not line.startswith("#")])
        paths = [folder / file for file in files]
    for path in paths:
        yield (path.relative_to(root) if path.is_relative_to(root) else path.absolute()).as_posix()


def _listed_images(path: Path, entries: Sequence[str]) -> tuple[Path, Sequence[str]]:
    """The folder from which a list's entries lead to images, and their paths from it.

    Ultralytics starts at the list's folder only after `./`, and else at the working directory. Darknet starts above
    the list, and CVAT writes a `data/` too many.
    """
    here = path.parent
    sample = [entry for entry in entries[:: len(entries) // _SAMPLE + 1] if not Path(entry).is_absolute()]
    for entry in sample:
        if not entry.startswith("./") and has_any(here, [entry]) and has_any(Path(), [entry]):
            if not Path(entry).samefile(here / entry):
                raise InputError(
                    f"{path}: {entry} is both in {here} and in the working directory; start each line with ./ for "
                    "the first, or give absolute paths"
                )
            break
    for extra, folder in product(("", "data/"), (here, Path.cwd(), *path.absolute().parents[1:3])):
        if has_any(folder, (entry.removeprefix(extra) for entry in sample)):
            return folder, [entry.removeprefix(extra) for entry in entries]
    return here, entries


def _names(path: Path, settings: Mapping[str, Any]) -> dict[int, str]:
    names = settings.get("names") or []
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [None])
    found = {}
    for key, name in pairs:
        if (class_id := whole_number(str(key))) is None or not isinstance(name, str):
            raise InputError(f"{path}: 'names' must be a list of names, or map each class id to a name")
        found[class_id] = name.strip()
    return found


def _files_near(folder: Path) -> Iterator[Path]:
    """Lists of names and YAML files, the nearest first, up to the root above `images/SPLIT` or `SPLIT/images`."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (resolve would follow links out of the data set)
    places = [folder, *filter(None, [_label_folder(folder)]), *folder.parents[:2]]
    for place in [*places, *(place / "labels" for place in places)]:
        if place.is_dir() and os.access(place, os.R_OK):
            yield from filter(Path.is_file, (place / name for name in (*_NAME_LISTS, *files_in(place, YAML_SUFFIXES))))


def _settings_near(folder: Path) -> Mapping[str, Any]:
    files = (file for file in _files_near(folder) if file.name not in _NAME_LISTS)
    return next(filter(None, (_settings(file, file.stem.lower() in _USUAL_NAMES) for file in files)), {})


def _names_near(folder: Path) -> dict[int, str]:
    for file in _files_near(folder):
        if file.name in _NAME_LISTS:
            names = dict(enumerate(line.strip() for line in text_lines(file) if line.strip()))
        else:
            names = _names(file, _settings(file))
        if names:
            say(f"the class names of {folder} are those in {file}")
            return names
    say(f"{folder} has no data.yaml or classes.txt with class names, so its labels are class ids")
    return {}


def _label_folder(images: Path) -> Path | None:
    """The same path with `labels` in place of its last `images`."""
    parts = Path(os.path.abspath(images)).parts  # noqa: PTH100
    for index in reversed(range(len(parts))):
        if parts[index].lower() == "images":
            return Path(*parts[:index], "Labels" if parts[index] == "Images" else "labels", *parts[index + 1 :])
    return None


def _label_file(image: Path) -> Path | None:
    folders = filter(None, (_label_folder(image.parent), image.parent))
    return next(filter(os.path.isfile, (folder / f"{image.stem}.txt" for folder in folders)), None)


def _without_image(images: Path, used: Collection[str]) -> Iterator[Path]:
    """The label files that no image has used. They are all that shows that an image is missing."""
    labels = _label_folder(images)
    below = [labels / file for file in file_tree(labels, {".txt"})] if labels and labels.is_dir() else []
    beside = [images / file for file in file_tree(images, {".txt"})]
    for file in below or beside:
        if os.path.realpath(file) not in used and file.is_file() and _is_label(file) is not False:
            yield file


def _read(
    path: Path,
    folder: Path,
    files: Sequence[str],
    names: Mapping[int, str],
    purpose: Purpose,
    whole: Sequence[Path] = (),
    settings: Mapping[str, Any] | None = None,
) -> Annotated:
    """`whole` are the folders of which every image is among the files.

    Training takes an image with no label file as empty. A measurement cannot, since the file may be lost.
    """
    if files and not has_any(folder, files):
        raise InputError(
            f"{path}: {folder / files[0]} does not exist, nor does any other image listed; give paths that are "
            "absolute, or relative to their list or to the working directory"
        )
    labels = [_label_file(folder / image) for image in files]
    unlabelled, left_out = [image for image, file in zip(files, labels, strict=True) if file is None], []
    if purpose != "fit":
        if not any(labels):
            raise InputError(f"{path}: no image has a label file; add them, or name the folder of another split")
        left_out = [f"{folder / image} has no label file: add an empty one if it shows nothing" for image in unlabelled]
        files, labels = [image for image, file in zip(files, labels, strict=True) if file], [*filter(None, labels)]
    elif unlabelled:
        warn(f"{len(unlabelled):,} images of {path} have no label file and count as empty, such as {unlabelled[0]}")
    used = {os.path.realpath(file) for file in labels if file}
    lost = (file for images in whole for file in _without_image(images, used))
    left_out += [f"{file} has no image: restore it, or remove this file" for file in lost]
    annotations = read_labels(labels, names, lambda: settings or _settings_near(folder))
    frames = [AnnotatedFrame(file) for file in files]
    annotated = Annotated(path, folder, frames, annotations, list(names.values()), left_out=tuple(left_out))
    return annotated.scaled_to_pixels()
