"""The toy classifier's crops and the toy detector's frames, written in each form that data comes in."""

import json

import numpy as np
import toy
import toy_detector
from PIL import Image


def _save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    else:
        Image.fromarray(content).save(path)
    return path


def crops(seed, count=48):
    """Each image with its one object. The class "red ring" is so noisy that the monitor rejects many."""
    images, labels, _ = toy.images(count, seed)
    noise = np.random.default_rng(seed).normal(0, 45, images.shape) * (labels == 1)[:, None, None, None]
    images = (images + noise).clip(0, 255).astype(np.uint8)
    return [(image, [(toy.NAMES[label], [0, 0, 12, 12])]) for image, label in zip(images, labels, strict=True)]


def frames(seed, count=16):
    """Each frame with its objects. In every other one, bins are labelled as persons, which the monitor rejects."""
    found = []
    for index in range(count):
        kinds = ["vehicle", "lamp", *(["bin", "bin"] if index % 2 else ["vehicle", "person"])]
        frame, squares = toy_detector.scene([seed, index], kinds)
        found.append((frame, [(kind.replace("bin", "person"), box) for kind, box in squares if kind != "lamp"]))
    return found


def _names(items):
    return sorted({label for _, objects in items for label, _ in objects})


def folders(root, items):
    for index, (image, [(label, _)]) in enumerate(items):
        _save(root / label / f"{index}.png", image)
    return root


def manifest(root, items):
    rows = [f"{_save(root / f'{n}.png', image).name},{label}" for n, (image, [(label, _)]) in enumerate(items)]
    return _save(root / "list.csv", "\n".join(["path,label", *rows]))


def table(root, items):
    rows = ["path,label,left,top,width,height"]
    for index, (image, objects) in enumerate(items):
        name = _save(root / f"{index}.png", image).name
        rows += [",".join(map(str, [name, label, *box])) for label, box in objects]
    return _save(root / "boxes.csv", "\n".join(rows))


def coco(root, items, fields=lambda index: {}):
    names, images, boxes = _names(items), [], []
    for index, (image, objects) in enumerate(items):
        images.append({"id": index, "file_name": _save(root / f"{index}.png", image).name, **fields(index)})
        boxes += [{"image_id": index, "category_id": names.index(label), "bbox": box} for label, box in objects]
    categories = [{"id": index, "name": name} for index, name in enumerate(names)]
    return _save(root / "boxes.json", json.dumps({"images": images, "annotations": boxes, "categories": categories}))


def yolo(root, items, split="val"):
    """Adds a split to the folder's data.yaml."""
    names = _names(items)
    for index, (image, objects) in enumerate(items):
        _save(root / f"images/{split}/{index}.png", image)
        size = np.tile(image.shape[1::-1], 2)
        rows = [[names.index(label), *([x + w / 2, y + h / 2, w, h] / size)] for label, (x, y, w, h) in objects]
        _save(root / f"labels/{split}/{index}.txt", "\n".join(" ".join(map(str, row)) for row in rows))
    splits = "".join(f"{place.name}: images/{place.name}\n" for place in (root / "images").iterdir())
    return _save(root / "data.yaml", f"{splits}names: {names}")


def voc(root, items):
    for index, (image, objects) in enumerate(items):
        _save(root / f"JPEGImages/{index}.png", image)
        text = "".join(
            f"<object><name>{label}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for label, (x, y, w, h) in objects
        )
        _save(root / f"Annotations/{index}.xml", f"<annotation>{text}</annotation>")
    return root


def renamed(items, old, new):
    return [(image, [(new if label == old else label, box) for label, box in objects]) for image, objects in items]
