"""An export with no flags predicts as the pipeline that the model was trained with, or stops because it cannot tell."""

import argparse
import csv
import json
import re
from functools import cache

import numpy as np
import pipelines
import pytest
import toy
import toy_models
from PIL import Image

from plausi.bench import evaluate
from plausi.cli._export import add_model_conventions
from plausi.export import export
from plausi.export._crops.augment.degrade import KINDS
from plausi.export._options import overrides_from
from plausi.export._preprocessing.conventions import GEOMETRIES, SCALINGS, Convention, scaling_from, usual_conventions
from plausi.monitor import InputError, Monitor, attach
from plausi.monitor._format.tensor import Tensor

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


def offered(refusal):
    """The flags of each preprocessing that a refusal names."""
    assert "cannot tell which preprocessing" in refusal
    return re.findall(r"(--\w.*?) \(", refusal)


@pytest.mark.parametrize("name", ["stretch", "torchvision", "equalised"])
def test_the_training_pipeline_is_found(tmp_path, name):
    assert agreement(name, *exported(tmp_path, name)) >= 0.995


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("ultralytics", "--resize linear --fit letterbox --align centre --rounding nearest --pad-value 114"),
        ("yolox", "--resize linear --fit letterbox --align top-left --rounding down --pad-value 114"),
    ],
)
def test_a_training_pipeline_with_close_rivals_is_offered_first(tmp_path, name, own):
    with pytest.raises(InputError) as refusal:
        exported(tmp_path, name)
    assert offered(str(refusal.value))[0] == f"--channels rgb --scale 0-1 {own}"


@pytest.mark.parametrize(
    ("name", "count", "seed"), [("stretch", 90, 3), pytest.param("equalised", 90, 6, marks=pytest.mark.slow)]
)
def test_a_close_call_stops_the_export_and_the_flags_that_it_gives_go_on(plausi, tmp_path, name, count, seed):
    """The folders' names are not in the order of the outputs."""
    model, monitor = toy_models.onnx_classifier(tmp_path / "m.onnx", trained(name)), tmp_path / "m.plausi"
    for number, (image, label) in enumerate(zip(*crops(count, seed), strict=True)):
        (folder := tmp_path / "data" / toy.NAMES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    command = "export", model, tmp_path / "data", "--score", "distance", "-o", monitor
    command += ("-k", toy.knowledge) if name == "equalised" else ()  # too weak a model to name its outputs
    outcome = plausi(*command)
    assert (outcome.status, monitor.exists()) == (2, False)
    choices, inputs = offered(outcome.err.splitlines()[-1]), set()
    for flags in choices:
        assert plausi(*command, *flags.split()).status == 0
        inputs.add(Monitor.load(monitor)._contents.model.preprocessing)
    assert len(inputs) == len(choices) > 1


def test_held_out_images_decide_a_close_call(tmp_path):
    few, others = (dict(zip(["images", "labels"], crops(*draw), strict=True)) for draw in [(54, 5), (240, 0)])
    with pytest.raises(InputError, match="cannot tell which preprocessing"):
        exported(tmp_path, "torchvision", few)
    assert agreement("torchvision", *exported(tmp_path, "torchvision", few, calibration=others)) >= 0.995


def test_square_images_on_which_a_centre_crop_does_better_stop_the_export(tmp_path):
    images, labels, _ = toy.images(600, 4, side=SIDE)
    framed = {"images": [np.pad(image, ((4, 4), (4, 4), (0, 0)), "edge") for image in images], "labels": labels}
    with pytest.raises(InputError, match=r"--fit stretch .*; or .* --fit crop --crop-share 0.875"):
        exported(tmp_path, "stretch", framed)


def test_square_images_with_opencv_s_predictions_are_not_taken_for_a_letterbox(tmp_path):
    images, labels, _ = toy.images(200, 4, side=48)
    images = np.uint8(images * 0.5 + np.random.default_rng(0).uniform(0, 127, images.shape))
    with (tmp_path / "data.csv").open("w") as file:
        print("path,label,prediction", file=file)
        for number, predicted in enumerate(forward(trained("stretch"), "yolox", images)["logits"].argmax(axis=1)):
            Image.fromarray(images[number]).save(tmp_path / f"{number}.png")
            print(f"{number}.png,{labels[number]},{predicted}", file=file)
    found = exported(tmp_path, "stretch", tmp_path / "data.csv")[1]._contents.model.preprocessing
    assert (found.resize, found.geometry.fit) == ("linear", "stretch")


def test_a_few_predictions_do_not_vouch_for_the_other_images(tmp_path):
    path = manifest(tmp_path, "yolox")
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([header, *rows[:3], *(row.rpartition(",")[0] + "," for row in rows[3:])]))
    with pytest.raises(InputError, match="cannot tell which preprocessing"):
        exported(tmp_path, "yolox", path)


@pytest.mark.parametrize("scaling", [SCALINGS["caffe"], scaling_from("0-255", (-1.5, 0, 2), (1 / 3, 2, 3))])
def test_the_flags_of_a_convention_give_it_back_and_leave_nothing_open(scaling):
    parser = argparse.ArgumentParser()
    add_model_conventions(parser)
    for channels, equalise in ("bgr", 0), ("grey", 0), ("grey", 1):
        input = Tensor("image", (1 if channels == "grey" else 3, SIDE, SIDE), "chw", "float32")
        usual = usual_conventions(input, ["id"], GEOMETRIES)
        for geometry in GEOMETRIES:
            for way in Convention(channels, scaling, "id", "linear", geometry, equalise).variants():
                fixed = overrides_from(vars(parser.parse_args(way.flags().split())))
                fixed.start(input)
                allowed = fixed.allowed([*usual[::15], *way.variants()])
                assert {other.preprocessing(input) for other in allowed} == {way.preprocessing(input)}


@pytest.mark.parametrize("name", [pytest.param("stretch", marks=pytest.mark.slow), "yolox"])
def test_a_prediction_column_is_matched(tmp_path, caplog, name):
    assert agreement(name, *exported(tmp_path, name, manifest(tmp_path, name))) == 1
    assert "have no class as their prediction" in caplog.text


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
    data = toy.save(tmp_path / "new.npz", 120)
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
    flags = {"align": "top-left", "pad_value": 114, "rounding": "down", "resize": "linear"} if name == "yolox" else {}
    model, monitor = exported(tmp_path, name, score="fused", preprocess=own, **flags)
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
