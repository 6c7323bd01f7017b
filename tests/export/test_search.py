"""An export with no flags predicts as the pipeline that the model was trained with, or says that it cannot tell."""

import csv
import json
from functools import cache

import numpy as np
import pipelines
import pytest
import toy
import toy_models
from PIL import Image

from plausi.bench import evaluate
from plausi.export import export
from plausi.export._crops.augment.degrade import KINDS
from plausi.monitor import InputError, attach

SIDE = 16
PIPELINES = {
    "stretch": lambda crop: pipelines.stretch(crop, SIDE, SIDE),
    "torchvision": lambda crop: pipelines.torchvision(crop, SIDE, 18),
    "ultralytics": lambda crop: pipelines.ultralytics(crop, SIDE, SIDE),
    "yolox": lambda crop: pipelines.yolox(crop, SIDE, SIDE),
    "equalised": lambda crop: pipelines.equalised(crop, SIDE, SIDE),
    "mirrored": lambda crop: 255 - pipelines.yolox(crop[:, ::-1], SIDE, SIDE),
}
OWN = """
import numpy as np, pipelines
def prepare(crop):
    return (255 - pipelines.yolox(crop[:, ::-1], 16, 16)).transpose(2, 0, 1) / 255
def other(crop):
    return prepare(crop[:, ::-1])
"""


@cache
def crops(count, seed):
    """Of many sizes and proportions, and some of them dim."""
    random, (images, labels, _) = np.random.default_rng(seed), toy.images(count, seed, side=40)
    sizes, gains = random.integers(20, 60, (count, 2)), random.uniform(0.4, 1, count)
    return [np.uint8(pipelines.stretch(i, *size) * g) for i, size, g in zip(images, sizes, gains, strict=True)], labels


def forward(weights, name, images):
    return toy_models.forward(weights, np.array([PIPELINES[name](image) for image in images]) / 255)


@cache
def trained(name):
    images, labels = crops(240, 0)
    shape = {"side": SIDE, "channels": 1 if name == "equalised" else 3, "filters": 6, "units": 96, "classes": 6}
    weights = toy_models.random_weights(1, **shape)
    hidden = np.column_stack([forward(weights, name, images)["hidden"], np.ones(len(labels))])
    head = np.linalg.solve(hidden.T @ hidden + 0.01 * np.eye(97), hidden.T @ np.eye(6)[labels] * 8)
    return weights._replace(head=np.float32(head[:-1].T), head_bias=np.float32(head[-1]))


def deployed(name, images):
    return forward(trained(name), name, images)["logits"].argmax(axis=1)


def exported(folder, name, data=None, **flags):
    model = toy_models.onnx_classifier(folder / "m.onnx", trained(name))
    data = data or dict(zip(["images", "labels"], crops(240, 0), strict=True))
    return model, export(model, data, knowledge=toy.knowledge, **{"score": "distance"} | flags)


def agreement(name, model, monitor, **options):
    images, _ = crops(200, 1)
    with attach(model, monitor, **options) as classifier:
        return np.mean([verdict.class_id for verdict in classifier.batch(images)] == deployed(name, images))


def manifest(folder, name, count=120):
    images, labels = crops(count, 2)
    with (folder / "data.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["path", "label", "Prediction"])
        for number, predicted in enumerate(deployed(name, images)):
            Image.fromarray(images[number]).save(folder / f"{number}.png")
            rows.writerow([f"{number}.png", labels[number], toy.NAMES[predicted] if number else ""])
    return folder / "data.csv"


@pytest.mark.parametrize("name", ["stretch", "torchvision", "ultralytics", "yolox", "equalised"])
def test_the_training_pipeline_is_found(tmp_path, name):
    assert agreement(name, *exported(tmp_path, name)) >= 0.995


@pytest.mark.slow
def test_square_images_show_no_geometry_so_a_centre_crop_is_only_pointed_out(tmp_path, caplog):
    images, labels, _ = toy.images(600, 4, side=SIDE)
    framed = [np.pad(image, ((4, 4), (4, 4), (0, 0)), "edge") for image in images]
    _, monitor = exported(tmp_path, "stretch", {"images": framed, "labels": labels})
    assert monitor._contents.model.preprocessing.is_plain
    assert "clearly better with --fit crop --crop-share 0.875" in caplog.text


def test_doubt_is_a_warning_that_flags_settle(tmp_path, caplog):
    few = dict(zip(["images", "labels"], crops(90, 3), strict=True))
    exported(tmp_path, "stretch", few, channels="rgb", scale="0-1", fit="stretch")
    assert "predict differently: --resize" in caplog.text
    caplog.clear()
    exported(tmp_path, "stretch", few, channels="rgb", scale="0-1", fit="stretch", resize="linear")
    assert "predict differently" not in caplog.text


@pytest.mark.parametrize("name", [pytest.param("stretch", marks=pytest.mark.slow), "yolox"])
def test_a_prediction_column_is_matched(tmp_path, caplog, name):
    assert agreement(name, *exported(tmp_path, name, manifest(tmp_path, name))) == 1
    assert "have no class as their prediction" in caplog.text
    assert "predict differently" not in caplog.text


def test_one_prediction_that_differs_stops_the_export_and_is_named(tmp_path):
    path = manifest(tmp_path, "yolox")
    *rows, last = path.read_text().splitlines()
    file, label, predicted = last.split(",")
    other = toy.NAMES[toy.NAMES.index(predicted) - 3]
    path.write_text("\n".join([*rows, f"{file},{label},{other}"]))
    with pytest.raises(
        InputError, match=rf"1 of 119 predictions differ.*119.png \(node '{other}', plausi '{predicted}'"
    ):
        exported(tmp_path, "yolox", path)


@pytest.mark.slow
def test_your_own_function_serves_every_command_and_no_file_holds_it(plausi, tmp_path):
    (tmp_path / "node.py").write_text(OWN)
    model, monitor = toy_models.onnx_classifier(tmp_path / "m.onnx", trained("mirrored")), tmp_path / "m.plausi"
    data, own = manifest(tmp_path, "mirrored"), ("--preprocess", f"{tmp_path}/node.py:prepare")
    command = "export", model, data, "-k", toy.knowledge, "--score", "distance", "-o", monitor
    assert "--preprocess" in plausi(*command).err.splitlines()[-1]
    assert "all 119 predictions of the deployed node are matched" in plausi(*command, *own).err
    assert not any(word in monitor.read_bytes() for word in (b"node", b"prepare"))

    def rewritten(crop):
        return np.float32(PIPELINES["mirrored"](crop)).transpose(2, 0, 1)[None] * np.float32(1 / 255)

    assert agreement("mirrored", model, monitor, preprocess=rewritten) == 1
    for command in ["run"], ["evaluate"], ["calibrate", "-o", tmp_path / "new.plausi"]:
        command = command[0], model, monitor, data, *command[1:]
        assert plausi(*command, *own).status == 0
        assert "give that function again" in plausi(*command).err
        assert "not the one" in plausi(*command, "--preprocess", f"{tmp_path}/node.py:other").err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torchvision", "yolox", "mirrored"])
def test_augmentation_and_degradation_keep_the_geometry(tmp_path, monkeypatch, name):
    """A degradation that changes nothing must leave every prediction as it is."""
    monkeypatch.setitem(KINDS, "noise", lambda image, *_: image)
    own = (lambda crop: PIPELINES[name](crop).transpose(2, 0, 1) / 255) if name == "mirrored" else None
    model, monitor = exported(tmp_path, name, score="fused", preprocess=own)
    assert agreement(name, model, monitor, preprocess=own) >= 0.995
    data = dict(zip(["images", "labels"], crops(200, 1), strict=True))
    figures = evaluate(model, monitor, data, degrade="noise", preprocess=own)
    assert figures["degraded"]["noise"]["reasons"] == figures["reasons"]
    assert figures["degraded"]["noise"]["overall"] == figures["overall"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--fit", "crop", "--pad-value", "0"], "--pad-value is for --fit letterbox"),
        (["--crop-share", "224"], "from 0.1 to 1"),
        (["--crop-share", "1/0"], "from 0.1 to 1"),
        (["--pad-value", "256"], "from 0 to 255"),
        (["--align", "left"], "centre, top-left"),
        (["--equalise"], "is for grey models"),
        (["--preprocess", "node.py"], "not FILE.py:FUNCTION"),
        (["--preprocess", "absent.py:f"], "there is no file absent.py"),
        (["--preprocess", "node.py:absent"], "has no function absent"),
        (["--preprocess", "broken.py:f"], "importing broken.py fails (ZeroDivisionError"),
        (["--preprocess", "node.py:prepare", "--scale", "0-1"], "leave out the flags"),
        (["--preprocess", "node.py:prepare"], "the model takes (3, 12, 12)"),
    ],
)
def test_flags_that_cannot_be_met_are_refused(plausi, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "node.py").write_text(OWN)
    (tmp_path / "broken.py").write_text("1 / 0")
    outcome = plausi("export", toy.model, toy.save(tmp_path / "d.npz", 54), "-k", toy.knowledge, "-o", "m", *flags)
    assert (outcome.status, cause in outcome.err.splitlines()[-1]) == (2, True)


@pytest.mark.parametrize(
    "geometry",
    [
        {"fit": "letterbox", "align": "top-left", "rounding": "float32", "pad_value": 7},
        {"fit": "crop", "crop_share": 0.875, "cut_first": True},
    ],
)
def test_the_flags_for_a_geometry_reach_the_file(plausi, tmp_path, geometry):
    data = toy.save(tmp_path / "d.npz", 54)
    export(toy.model, data, knowledge=toy.knowledge, score="distance", **geometry).save(tmp_path / "m.plausi")
    assert geometry.items() <= json.loads(plausi("inspect", tmp_path / "m.plausi", "--json").out)["input"].items()
