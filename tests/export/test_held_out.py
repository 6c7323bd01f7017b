"""A guarantee is recorded only where the calibration data supports it."""

import json

import numpy as np
import pytest
import toy_detector
from PIL import Image

from plausi.bench import evaluate
from plausi.export import calibrate, export
from plausi.export._held_out import come_in_runs
from plausi.monitor import InputError, attach


def arrays(toy, count, seed, **replaced):
    given = dict(zip(["images", "labels", "tracks"], toy.images(count, seed), strict=True)) | replaced
    return {name: array for name, array in given.items() if array is not None}


def exported(toy, data, **flags):
    return export(toy.model, data, knowledge=toy.knowledge, score="distance", **flags)


@pytest.fixture(scope="module")
def monitor(toy):
    return exported(toy, arrays(toy, 540, 0), calibration=arrays(toy, 300, 3))


def promise(monitor):
    return monitor._task.summary()["calibration"]["promise"]


def test_the_fitted_images_never_calibrate(toy, monitor, tmp_path):
    with pytest.raises(InputError, match="540 of the 540 calibration images are also among those to fit on"):
        exported(toy, arrays(toy, 540, 0), calibration=arrays(toy, 540, 0))
    for number, (image, label, _) in enumerate(zip(*toy.images(60), strict=True)):
        (tmp_path / toy.NAMES[label]).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / toy.NAMES[label] / f"{number}.png")
    for flags in {}, {"threshold": 0.3}:
        with pytest.raises(InputError, match="was fitted on about 100%"):
            calibrate(toy.model, monitor, tmp_path, **flags)


def test_the_calibration_images_may_calibrate_again_and_the_fit_stays_known(toy, monitor):
    again = calibrate(toy.model, monitor, arrays(toy, 300, 3), false_reject=0.2)
    assert promise(monitor) == promise(again) == "false-reject"
    with pytest.raises(InputError, match="was fitted on"):
        calibrate(toy.model, calibrate(toy.model, again, threshold=0.3), arrays(toy, 540, 0))


def test_images_like_the_models_training_set_give_no_guarantee(plausi, toy, monitor, tmp_path, caplog):
    with attach(toy.model, monitor) as classifier:
        flawless = [verdict.class_id for verdict in classifier.batch(toy.images(300, seed=4)[0])]
    for flags in {}, {"false_reject": 0.1}:
        calibrate(toy.model, monitor, arrays(toy, 300, 4, labels=flawless), **flags).save(tmp_path / "m")
        made = json.loads(plausi("inspect", tmp_path / "m", "--json").out)["calibration"]
        assert (made["promise"], made["bound"], made["seen_in_training"]) == ("none", 0, True)
    assert "none: the calibration images look like the model's training set" in plausi("inspect", tmp_path / "m").out
    assert "as on its own training set" in caplog.text


def test_copies_on_both_sides_of_the_exports_own_split_give_no_guarantee(toy, caplog):
    images, labels, _ = toy.images(270)
    twice = {"images": np.r_[images, images], "labels": np.r_[labels, labels], "tracks": np.arange(540)}
    assert promise(exported(toy, twice)) == "none"
    assert "remove the copies" in caplog.text


def test_the_frames_of_a_video_without_their_tracks_give_no_guarantee(toy, monitor, caplog):
    images, labels, _ = toy.images(120, seed=6)
    noise = np.random.default_rng(0).integers(0, 3, (600, *images.shape[1:]))
    video = {"images": np.minimum(images.repeat(5, 0) + noise, 255).astype("u1"), "labels": labels.repeat(5)}
    assert promise(calibrate(toy.model, monitor, video | {"tracks": np.arange(600) // 5})) == "false-reject"
    assert promise(calibrate(toy.model, monitor, arrays(toy, 600, 6, tracks=None))) == "false-reject"
    assert promise(calibrate(toy.model, monitor, video)) == "none"
    assert "give their tracks" in caplog.text


def test_independent_scores_never_come_in_runs_even_if_sorted_by_class():
    rng = np.random.default_rng(0)
    for count in [1, 2, 10, 30, 100, 3000] * 50:
        groups = np.sort(rng.integers(0, 8, count))
        assert not come_in_runs(rng.normal(groups, 0.1), groups)


def test_a_calibration_set_with_lost_images_gives_no_guarantee(toy, monitor, tmp_path, caplog):
    for number, (image, label, _) in enumerate(zip(*toy.images(90, seed=7), strict=True)):
        (tmp_path / toy.NAMES[label]).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / toy.NAMES[label] / f"{number}.png")
    assert promise(calibrate(toy.model, monitor, tmp_path)) == "false-reject"
    (tmp_path / "red disc/0.png").write_bytes(b"")
    assert promise(calibrate(toy.model, monitor, tmp_path)) == "none"
    assert "1 of the 90 calibration images cannot be read" in caplog.text


def test_a_detector_is_not_calibrated_on_its_fitted_frames(toy, tmp_path):
    model, fitted = toy.GOLDEN / "v1-detector.onnx", toy_detector.write_drives(tmp_path, "train", range(12))
    with pytest.raises(InputError, match="was fitted on about 100%"):
        calibrate(model, toy.GOLDEN / "v1-margin.plausi", fitted)
    (tmp_path / "classes.csv").write_text(toy_detector.KNOWLEDGE)
    copied = toy_detector.write_drives(tmp_path / "copy", "held-out", range(8, 16))
    with pytest.raises(InputError, match="16 of the 32 calibration images are also"):
        export(model, fitted, knowledge=tmp_path / "classes.csv", match="vehicle=car", calibration=copied)


def test_a_detectors_frames_of_one_scene_without_their_drives_give_no_guarantee(toy, tmp_path):
    data = json.loads((path := toy_detector.write_drives(tmp_path, "d", range(500, 530), 1)).read_text())
    frames = [{"id": 5 * f["id"] + i, "file_name": f["file_name"]} for f in data["images"] for i in range(5)]
    boxes = [box | {"image_id": 5 * box["image_id"] + i} for box in data["annotations"] for i in range(5)]
    for frame in frames:
        (tmp_path / f"{frame['id']}.png").write_bytes((tmp_path / frame["file_name"]).read_bytes())
        frame["file_name"] = f"{frame['id']}.png"
    path.write_text(json.dumps(data | {"images": frames, "annotations": [b | {"id": i} for i, b in enumerate(boxes)]}))
    monitor = calibrate(toy.GOLDEN / "v1-detector.onnx", toy.GOLDEN / "v1-margin.plausi", path)
    assert (promise(monitor), monitor.threshold) == ("none", 0)
    assert {label["bound"] for label in monitor._task.summary()["labels"]} == {1}


def test_crops_that_a_reviewer_chose_neither_calibrate_nor_pass_a_gate(toy, monitor):
    fair = arrays(toy, 300, 9)
    chosen = fair | {"accepted": np.zeros(300, int), "weight": np.ones(300)}
    for flags in {}, {"threshold": 0.3}:
        with pytest.raises(InputError, match="a reviewer chose"):
            calibrate(toy.model, monitor, chosen, **flags)
    gates = [evaluate(toy.model, monitor, data, require="false_rejects<=50%")["gate"] for data in (fair, chosen)]
    assert [gate["passed"] for gate in gates] == [True, False]
    assert "reviewer" in gates[1]["blocked"][0]


def test_a_monitor_that_an_earlier_release_adapted_states_no_guarantee(plausi, toy):
    assert "guarantee   none: the data of `adapt`" in plausi("inspect", toy.GOLDEN / "v1-adapted.plausi").out
