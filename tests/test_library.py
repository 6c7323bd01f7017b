"""`export`, `calibrate` and `evaluate` from Python."""

import copy
import json
import pickle
from statistics import geometric_mean

import numpy as np
import pytest

from plausi.bench import evaluate
from plausi.export import calibrate, export
from plausi.monitor import InputError, Monitor, attach


def arrays(toy, count, seed=0):
    return dict(zip(["images", "labels", "tracks"], toy.images(count, seed), strict=True))


def test_arrays_give_the_monitor_that_the_command_writes_and_print_nothing(plausi, toy, tmp_path, capsys, caplog):
    caplog.set_level("INFO", "plausi")
    data = arrays(toy, 240)
    as_lists = {
        "images": list(data["images"]),
        "labels": [toy.NAMES[i] for i in data["labels"]],
        "tracks": data["tracks"],
    }
    monitor = export(str(toy.model), as_lists, knowledge=toy.knowledge, score="distance", false_reject=0.2)
    assert "fit the monitor" in caplog.text
    assert capsys.readouterr() == ("", "")

    flags = "-k", toy.knowledge, "--score", "distance", "--false-reject", 0.2, "--json"
    printed = json.loads(
        plausi("export", toy.model, toy.save(tmp_path / "d.npz", 240), "-o", tmp_path / "a", *flags).out
    )
    monitor.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert printed["threshold"] == monitor.threshold


def test_calibrate_returns_another_monitor(plausi, toy, tmp_path):
    before = Monitor.load(toy.monitor)
    after = calibrate(toy.model, before, arrays(toy, 240, seed=5), false_reject=0.3)
    assert after.threshold < before.threshold == Monitor.load(toy.monitor).threshold
    data = toy.save(tmp_path / "d.npz", 240, seed=5)
    outcome = plausi("calibrate", toy.model, toy.monitor, data, "--false-reject", 0.3, "-o", tmp_path / "m", "--json")
    assert json.loads(outcome.out)["threshold"] == after.threshold


def test_evaluate_returns_what_the_command_prints(plausi, toy, tmp_path):
    data = toy.save(tmp_path / "d.npz", 60, seed=7)
    printed = json.loads(plausi("evaluate", toy.model, toy.monitor, data, "--json").out)
    for given in data, np.load(data), arrays(toy, 60, seed=7):
        figures = evaluate(toy.model, Monitor.load(toy.monitor), given)
        assert figures.keys() == printed.keys()
        assert (figures["overall"], figures["classes"]) == (printed["overall"], printed["classes"])


def test_images_may_differ_in_size(toy):
    random = np.random.default_rng(0)
    images = [toy.draw(name, random, side) for side in (12, 20, 31) for name in toy.NAMES]
    assert evaluate(toy.model, toy.monitor, {"images": images, "labels": toy.NAMES * 3})["overall"]["correct"] >= 16


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"images": None}, "'images'"),
        ({"images": np.zeros((12, 12, 12, 3))}, r"images\[0\] is float64"),
        ({"images": np.zeros((12, 3, 12, 12), np.uint8)}, r"images\[0\] is uint8 \(3, 12, 12\)"),
        ({"labels": [0, 1]}, "'labels'"),
        ({"labels": [0.5] * 12}, r"labels\[0\] is 0.5"),
        ({"labels": None}, "no labels"),
        ({"tracks": [None] * 12}, "'tracks'"),
    ],
)
def test_bad_arrays_are_refused_by_name(toy, change, words):
    with pytest.raises(InputError, match=words):
        evaluate(toy.model, toy.monitor, arrays(toy, 12) | change)


@pytest.mark.parametrize(
    "keywords",
    [
        {"score": "best"},
        {"false_reject": 5},
        {"false_reject": 0},
        {"false_reject": 0.1, "max_risk": 0.1},
        {"weights": "int4"},
        {"channels": "gbr"},
        {"mean": (1, 2)},
        {"std": float("nan")},
        {"size": (0, 3)},
    ],
    ids=str,
)
def test_bad_keywords_are_refused_by_name(toy, keywords):
    with pytest.raises(InputError, match=next(iter(keywords)).replace("_", ".")):
        export(toy.model, arrays(toy, 12), **keywords)


def test_a_monitor_pickles_and_copies(toy):
    monitor, crop = Monitor.load(toy.monitor), toy.images(1)[0][0]
    with attach(toy.model, monitor) as original:
        for other in pickle.loads(pickle.dumps(monitor)), copy.deepcopy(monitor):
            with attach(toy.model, other) as classifier:
                assert classifier(crop) == original(crop)


@pytest.mark.slow
def test_the_default_score_keeps_its_headline_missed_area(real):
    gtsrb, areas = real / "data/gtsrb", []
    for name in "cnn.onnx", "mobile.onnx", "keras-batchnorm.onnx", "keras-uint8.tflite":
        model = real / "models" / name
        monitor = export(model, gtsrb / "train.npz", knowledge="gtsrb", calibration=gtsrb / "calibration.npz")
        reports = (evaluate(model, monitor, data) for data in (gtsrb / "test.npz", real / "data/field/belgium.npz"))
        areas.append([report["overall"]["scores"]["monitor"]["missed_area"]["value"] for report in reports])
    test, belgium = map(geometric_mean, zip(*areas, strict=True))
    print(
        f"missed area {test:.3f} on the test set and {belgium:.3f} on Belgium; by model {np.round(areas, 2).tolist()}"
    )
    assert test <= 0.40
    assert belgium <= 0.53
