"""A small part of the real road data, for the checks that need a real detector's monitor."""

import json

from PIL import Image


def some_of_waymo(real, folder):
    """Writes a COCO file of every 40th training frame. Gives its path, and 30 frames of the test drives."""
    waymo = real / "data/road/waymo"
    train, test = (json.loads((waymo / f"{name}.json").read_text()) for name in ("train", "test"))
    images = {image["id"]: image | {"file_name": str(waymo / image["file_name"])} for image in train["images"][::40]}
    boxes = [box for box in train["annotations"] if box["image_id"] in images]
    (folder / "some.json").write_text(json.dumps(train | {"images": [*images.values()], "annotations": boxes}))
    others = test["images"][:: len(test["images"]) // 30][:30]
    return folder / "some.json", [Image.open(waymo / image["file_name"]).convert("RGB") for image in others]
