"""YOLO's folders: one text file for each frame, with a class id and a box on each line."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...monitor._format.errors import InputError
from .._images import IMAGE_SUFFIXES
from .._messages import say, warn
from .._table import real_number, text_lines, whole_number
from .._walk import SPLITS, TRAINING, child, files_in, image_tree, subfolders
from .annotated import Annotated, AnnotatedFrame, Annotation, Box

YAML_SUFFIXES = frozenset({".yaml", ".yml"})
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_MAX_SHARE = 1.5  # tools let a box stand out of the frame a little; pixels are far above this


def find_yolo(folder: Path) -> Annotated | None:
    """Reads a data set's root, a folder of its images, or a folder that holds images and labels side by side."""
    for name in files_in(folder, YAML_SUFFIXES):
        settings = _settings(folder / name)
        if "names" in settings and (annotated := _first_split(folder / name, settings)):
            return annotated
    images = child(folder, "images") if child(folder, "labels") else folder
    if images is None:
        return None
    if {name.lower() for name in subfolders(images)} <= SPLITS:
        images = child(images, *TRAINING) or images
    if (labels := _label_folder(images)) and labels.is_dir():
        return find_listed(images, images, image_tree(images))
    return find_listed(images, images, files_in(images, IMAGE_SUFFIXES)) if files_in(images, {".txt"}) else None


def find_listed(path: Path, folder: Path, files: Sequence[str]) -> Annotated | None:
    """Reads the labels of the images, if the first label file that is not empty looks like YOLO's."""
    for file in filter(None, (_label_file(folder / file) for file in files)):
        with file.open("rb") as stream:
            words = stream.read(200).decode("utf-8-sig", "replace").replace(",", " ").split()
        if words:
            is_yolo = sum(real_number(word) is not None for word in words[:5]) >= 4
            return _read(path, folder, files, _names_near(folder)) if is_yolo else None
    return None


def read_yaml(path: Path) -> Annotated:
    if annotated := _first_split(path, _settings(path, named=True)):
        return annotated
    raise InputError(f"{path}: none of 'train', 'val' and 'test' leads to images; name the folder of images instead")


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
        if named or path.stem.lower() in ("data", "dataset"):
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())[:200]}") from None
        return {}
    return settings if isinstance(settings, dict) else {}


def _first_split(path: Path, settings: Mapping[str, Any]) -> Annotated | None:
    splits = [split for split in ("train", "val", "test") if settings.get(split)]
    for split in splits:
        entries = settings[split] if isinstance(settings[split], list) else [settings[split]]
        places = [_place(path, str(settings.get("path", "")), str(entry)) for entry in entries]
        if not any(places):
            continue
        if None in places:
            raise InputError(f"{path}: {entries[places.index(None)]} does not exist; mend the paths of {split!r}")
        if len(splits) > 1:
            say(f"{path}: reading the split {split!r}; for another, name its folder of images")
        files = [file for place in places if place for file in _images(place, path.parent)]
        if not files:
            raise InputError(f"{path}: the split {split!r} holds no images")
        return _read(path, path.parent, files, _names(path, settings) or _names_near(path.parent))
    return None


def _place(path: Path, root: str, entry: str) -> Path | None:
    """`path:` often names another machine's folder, and Roboflow starts each entry with a `../` too many."""
    here, entry = path.parent, entry.replace("\\", "/")
    tries = here / entry.removeprefix("../"), here / root / entry, here / entry
    return next((place for place in (tries if entry.startswith("../") else tries[1:]) if place.exists()), None)


def _images(place: Path, root: Path) -> Iterator[str]:
    if place.is_dir():
        paths = [place / file for file in image_tree(place)]
    else:
        paths = [place.parent / line.strip().replace("\\", "/") for line in text_lines(place) if line.strip()]
    for path in paths:
        yield (path.relative_to(root) if path.is_relative_to(root) else path.absolute()).as_posix()


def _names(path: Path, settings: Mapping[str, Any]) -> dict[int, str]:
    names = settings.get("names") or []
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [None])
    found = {}
    for key, name in pairs:
        if (class_id := whole_number(str(key))) is None or not isinstance(name, str):
            raise InputError(f"{path}: 'names' must be a list of names, or map each class id to a name")
        found[class_id] = name.strip()
    return found


def _names_near(folder: Path) -> dict[int, str]:
    """From the nearest list of names or YAML file, up to the root above `images/SPLIT` or `SPLIT/images`."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (resolve would follow links out of the data set)
    places = [folder, *filter(None, [_label_folder(folder)]), *folder.parents[:2]]
    for place in [*places, *(place / "labels" for place in places)]:
        if not (place.is_dir() and os.access(place, os.R_OK)):
            continue
        for file in filter(Path.is_file, (place / name for name in (*_NAME_LISTS, *files_in(place, YAML_SUFFIXES)))):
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


def _read(path: Path, folder: Path, files: Sequence[str], names: Mapping[int, str]) -> Annotated:
    annotations, unlabelled = [], []
    for frame, image in enumerate(files):
        if (file := _label_file(folder / image)) is None:
            unlabelled.append(image)
            continue
        for row, line in enumerate(text_lines(file), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                annotations.append(Annotation(frame, *_line(line, names, f"{file}, row {row}")))
    if unlabelled:
        warn(f"{len(unlabelled):,} images of {path} have no label file and count as empty, such as {unlabelled[0]}")
    frames = [AnnotatedFrame(file) for file in files]
    return Annotated(path, folder, frames, annotations, list(names.values())).scaled_to_pixels()


def _line(line: str, names: Mapping[int, str], where: str) -> tuple[Box, str]:
    first, *words = line.split()
    class_id, values = whole_number(first), [value for word in words if (value := real_number(word)) is not None]
    is_outline = len(values) >= 6 and len(values) % 2 == 0
    if class_id is None or len(values) != len(words) or not (len(values) == 4 or is_outline):
        raise InputError(
            f"{where}: {line.strip()[:60]!r} is not a YOLO label; give a class id, then the centre's x and y, "
            "the width and the height, with spaces between them"
        )
    if max(map(abs, values)) > _MAX_SHARE or (not is_outline and min(values[2:]) < 0):
        raise InputError(f"{where}: YOLO gives a box as shares of the frame's size, from 0 to 1, and not in pixels")
    if names and class_id not in names:
        raise InputError(f"{where}: class {class_id} has no name; the names go from {min(names)} to {max(names)}")
    label = names.get(class_id, str(class_id))
    if is_outline:
        xs, ys = values[::2], values[1::2]
        return (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)), label
    x, y, width, height = values
    return (x - width / 2, y - height / 2, width, height), label
