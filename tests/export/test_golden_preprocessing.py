"""Monitor files with the sections PREP and SIGM keep their verdicts, and a reader without those names them."""

import json

import numpy as np
import pytest
import toy

from plausi.monitor import InputError, Monitor, attach
from plausi.monitor._boxes.task import BoxTask
from plausi.monitor._crops.task import CropTask


def mirrored(crop):
    """A function that needs no library: the top left corner, mirrored."""
    corner = np.pad(crop[:12, :12], ((0, 12), (0, 12), (0, 0)), "edge")[:12, :12]
    return corner[:, ::-1].transpose(2, 0, 1) / 255


# Each file's model, function and section.
FILES = {
    "v1-letterbox.plausi": ("toy.onnx", None, "PREP"),
    "v1-crop.plausi": ("toy.onnx", None, "PREP"),
    "v1-function.plausi": ("toy.onnx", mirrored, "PREP"),
    "v1-equalised.plausi": ("toy-grey.onnx", None, "PREP"),
    "v1-sigmoid.plausi": ("toy-sigmoid.onnx", None, "SIGM"),
}


def verdicts(file):
    model, function, _ = FILES[file]
    crops = [image[number % 4 :, : 17 - number % 3] for number, image in enumerate(toy.images(12, 1, side=17)[0])]
    with attach(toy.GOLDEN / model, toy.GOLDEN / file, preprocess=function) as classifier:
        return [[v.class_id, v.accepted, round(v.score, 5)] for v in classifier.batch(crops)]


@pytest.mark.parametrize("file", FILES)
def test_it_keeps_its_verdicts(file):
    recorded = json.loads((toy.GOLDEN / "v1-preprocessing.json").read_text())
    np.testing.assert_allclose(verdicts(file), recorded[file], atol=1e-4)


@pytest.mark.parametrize("file", FILES)
def test_a_reader_that_lacks_its_section_refuses_it_by_name(monkeypatch, file):
    tag = FILES[file][2]
    for task in CropTask, BoxTask:
        monkeypatch.setattr(task, "tags", tuple(known for known in task.tags if known != tag.encode()))
    with pytest.raises(InputError, match=f"needs the section '{tag}'"):
        Monitor.load(toy.GOLDEN / file)
