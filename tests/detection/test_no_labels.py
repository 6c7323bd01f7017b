"""From a video with no labels to a monitor, and from a reviewer's marks to a better one."""

import json
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import toy_detector
import toy_video
from PIL import Image
from review_logs import reviewed

from plausi.bench import evaluate
from plausi.cli._main import main
from plausi.data._datasets.dataset import open_frames
from plausi.export import adapt, calibrate, export
from plausi.export._boxes import table
from plausi.export._boxes.teacher import with_marks
from plausi.export._boxes.truth import NO_MARKS, Marks, Objects, compare
from plausi.monitor import InputError, Monitor, attach_detector

SCENES = range(24)
TAUGHT = {"lamp": 0, "bin": pytest.approx(0, abs=0.25), "car": 1, "person": 1}  # the shares accepted, after the marks
CAVEAT = "labels came from the model"
LETTERBOX = {"fit": "letterbox", "pad_value": 114}


def run(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def accepted(model, monitor):
    with attach_detector(model, monitor) as detector:
        return toy_video.accepted(detector)


@pytest.fixture(scope="module", autouse=True)
def without_visibility():
    with patch("plausi.export._boxes.export.learn_visibility", return_value=None):
        yield


@pytest.fixture(scope="module")
def loop(tmp_path_factory, without_visibility):
    """The video is exported, logged and marked, and the monitor adapted."""
    folder = tmp_path_factory.mktemp("loop")
    own = SimpleNamespace(**{name: folder / name for name in ("names", "monitor", "log", "marks", "field", "adapted")})
    own.model, own.video = toy_video.write_model(folder / "toy.onnx"), toy_video.video(folder / "drive.mp4", SCENES)
    own.names.write_text(toy_video.NAMES)
    run("export", own.model, own.video, "-k", own.names, "-o", own.monitor)
    run("run", own.model, own.monitor, own.video, "--log", own.log, "--ignore-ids")
    own.summary, own.page = reviewed(own.log)
    own.cards = [card | {"kind": toy_video.kind_at(card["box"], card["number"], SCENES)} for card in own.page["events"]]
    marks = [
        {"run": card["run"], "sequence": card["sequence"], "scope": "event"}
        | {"mark": "new_sign" if card["kind"] in ("lamp", "bin") else "correct_accept"}
        for card in own.cards
    ]
    own.marks.write_text(json.dumps({"plausi_marks": 3, "marks": marks}))
    run("log", "dataset", own.log, "--marks", own.marks, "-o", own.field)
    run("adapt", own.model, own.monitor, own.field, "--train", own.video, "-o", own.adapted)
    return own


def labelled(folder, scenes=range(500, 540)):
    images, annotations, labels = [], [], ["car", "person"]
    for seed in scenes:
        frame, found = toy_video.scene(seed)
        Image.fromarray(frame).save(folder / f"{seed}.png")
        images.append({"id": seed, "file_name": f"{seed}.png", "video_id": seed // 4})
        annotations += [{"image_id": seed, "category_id": kind, "bbox": box} for kind, box in found if kind in labels]
    categories = [{"id": name, "name": name} for name in labels]
    (folder / "a.json").write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return folder / "a.json"


def test_a_video_alone_teaches_the_errors_that_other_views_show(loop):
    assert accepted(loop.model, loop.monitor) == {"lamp": 0, "bin": 1, "car": 1, "person": 1}


def test_it_claims_no_guarantee_and_says_everywhere_where_its_labels_came_from(loop, plausi, tmp_path):
    facts = json.loads(plausi("inspect", loop.monitor, "--json").out)
    assert (facts["model_labelled"], facts["calibration"]["promise"]) == (True, "none")
    assert facts["probability"]
    assert f"guarantee   none: the {CAVEAT}" in plausi("inspect", loop.adapted).out
    assert CAVEAT in plausi("run", loop.model, loop.monitor, loop.field).err
    assert CAVEAT in plausi("review", loop.log, "-o", tmp_path / "page.html").out
    assert CAVEAT in (tmp_path / "page.html").read_text(encoding="utf-8").partition('id="data"')[0]
    assert CAVEAT in " ".join(evaluate(loop.model, loop.monitor, labelled(tmp_path))["notes"])


def test_labelled_drives_then_give_a_guarantee(loop, tmp_path):
    calibrated = calibrate(loop.model, loop.monitor, labelled(tmp_path))
    assert "is at most" in calibrated._task.guarantee()
    assert CAVEAT in calibrated._task.caveat


def test_labelled_calibration_frames_give_the_labels_and_a_guarantee(loop, tmp_path):
    monitor = export(loop.model, loop.video, knowledge=loop.names, calibration=labelled(tmp_path), **LETTERBOX)
    assert ("is at most" in monitor._task.guarantee(), CAVEAT in monitor._task.caveat) == (True, True)


def test_marked_frames_alone_make_a_monitor(loop):
    monitor = export(loop.model, loop.field, knowledge=loop.names)
    assert (accepted(loop.model, monitor)["lamp"], monitor._task.guarantee()) == (0, f"none: the {CAVEAT}")


def test_the_gate_takes_neither_the_models_labels_nor_marks_as_truth(loop, plausi):
    with pytest.raises(InputError, match="the model's own are no truth"):
        evaluate(loop.model, loop.monitor, loop.video)
    report = evaluate(loop.model, loop.monitor, loop.field, require="false_rejects<=99%")
    assert not report["gate"]["passed"]
    assert "A reviewer chose" in json.dumps(report["gate"])
    with pytest.raises(InputError, match="was fitted on about"):
        evaluate(loop.model, loop.adapted, loop.field)


def test_a_classifier_is_told_what_it_needs_and_why(loop, toy, plausi, tmp_path):
    Image.fromarray(toy_video.scene(0)[0]).save(tmp_path / "frame.png")
    for data in loop.video, tmp_path:
        status, _, err = plausi("export", toy.model, data, "-o", tmp_path / "out")
        assert (status, "a folder per class" in err, "only labels show those" in err) == (2, True, True)


def test_each_group_of_the_review_holds_one_kind_of_object(loop):
    kinds = {}
    for card in (card for card in loop.cards if card["oddness"] is not None and card["sequence"] >= 0):
        kinds.setdefault(card["cluster"], set()).add(card["kind"])
    assert {kind for group in kinds.values() for kind in group} == set(toy_video.COLOURS)
    assert all(len(group) == 1 for group in kinds.values())


def test_a_phantom_that_no_tracker_follows_gets_one_card(loop):
    lamps = [card["rejected"] for card in loop.cards if card["kind"] == "lamp" and not card["accepted"]]
    assert min(lamps) >= toy_video.FRAMES_A_SCENE - 1
    assert sum(lamps) == loop.summary["rejected"]


def test_the_data_set_holds_the_marked_boxes_of_the_logged_frames_and_no_background(loop):
    frames = open_frames(loop.field)
    assert len(frames) == loop.summary["drive"]["pictures"]
    assert (set(frames.labels), frames.images.is_from_a_review) == ({"car", "person"}, True)
    for number, objects, phantoms in zip(frames.images.column("frame_id"), frames.boxes, frames.phantoms, strict=True):
        assert [toy_video.kind_at(box.box, int(number), SCENES) for box in objects] == [box.label for box in objects]
        assert {toy_video.kind_at(box.box, int(number), SCENES) for box in phantoms} <= {"lamp", "bin"}
    document = json.loads((loop.field / "annotations.json").read_text())
    assert sum(box["iscrowd"] for box in document["annotations"]) == 2 * len(frames)


def test_marks_teach_the_error_that_the_model_always_makes(loop):
    assert accepted(loop.model, loop.adapted) == TAUGHT
    assert Monitor.load(loop.adapted).taps == Monitor.load(loop.monitor).taps


def test_calibrate_reads_marks_and_health_learns_nothing_from_them(loop):
    before, after = Monitor.load(loop.monitor), calibrate(loop.model, loop.monitor, loop.field)
    assert after._contents.calibration.reject_rate == before._contents.calibration.reject_rate
    assert after._task.guarantee() == f"none: the {CAVEAT}"


def test_beside_full_labels_the_model_labels_nothing(loop, tmp_path):
    monitor = export(loop.model, data := labelled(tmp_path), knowledge=loop.names, **LETTERBOX)
    adapted = adapt(loop.model, monitor, loop.field, train=data)
    assert (adapted._task.caveat, adapted._contents.calibration.guarantee) == (None, "none")
    assert accepted(loop.model, adapted)["bin"] == TAUGHT["bin"]


def test_replay_shows_what_adapting_has_fixed(loop, plausi):
    flags = "--model", loop.model, "--monitor", loop.adapted, "--marks", loop.marks, "--json"
    replayed = json.loads(plausi("log", "replay", loop.log, *flags).out)
    bins = [box for boxes in open_frames(loop.field).phantoms for box in boxes if box.label == "person"]
    assert len(bins) / 2 < replayed["fixes"] == replayed["now_rejected"] <= len(bins)
    assert replayed["regressions"] == 0
    assert 0 < replayed["replayed"] < replayed["frames"]


def test_after_a_retrain_one_command_keeps_the_marks(loop, plausi, tmp_path):
    model, flags = toy_video.write_model(tmp_path / "new.onnx", seed=1), ("--like", loop.adapted, "-o", tmp_path / "m")
    assert "marks, which would be lost" in plausi("export", model, loop.video, *flags).err
    assert "graph, weights or classes" in plausi("export", model, *flags).err
    assert plausi("export", model, loop.video, loop.field, *flags).status == 0
    assert accepted(model, tmp_path / "m") == TAUGHT


def test_the_models_agreement_with_itself_finds_another_channel_order(loop, tmp_path):
    model = toy_video.write_model(tmp_path / "bgr.onnx", bgr=True)
    monitor = export(model, loop.video, knowledge=loop.names, match="vehicle=car")
    assert monitor._contents.model.preprocessing.bgr
    assert [label.name for label in monitor._contents.rule.labels] == ["car or vehicle", "person"]


def test_frames_with_nothing_to_find_are_refused(loop, tmp_path):
    for seed in range(6):
        Image.fromarray(toy_video.scene(seed, kinds=())[0]).save(tmp_path / f"{seed}.png")
    with pytest.raises(InputError, match="check that the frames show objects"):
        export(loop.model, tmp_path, knowledge=loop.names)


def test_class_numbers_that_only_labels_could_confirm_are_asked_for(tmp_path):
    (names := tmp_path / "names.txt").write_text("car\nperson\ndog\n")
    for seed in range(12):
        Image.fromarray(toy_detector.scene(seed, ["person", "dog"] * 2)[0]).save(tmp_path / f"{seed}.png")
    model, flags = toy_detector.write_model(tmp_path / "list.onnx", "end-to-end"), {"scale": "0-1", "channels": "rgb"}
    with pytest.raises(InputError, match="may count its classes from 1"):
        export(model, tmp_path, knowledge=names, **flags)


def boxes(*lefts):
    return np.array([[left, 0, 10, 10] for left in lefts], np.float32).reshape(-1, 4)


def test_what_nobody_has_marked_is_unknown():
    marks, labels = Marks(boxes(0, 20), np.zeros(2, int), np.array([True, False])), np.array([0, 0, 1, 0])
    objects = Objects(boxes(0), np.zeros(1, int), np.zeros(1, bool), marks=marks)
    found = compare(boxes(0, 20, 20, 40), labels, objects)
    assert found.right.tolist() == [True, False, False, False]
    assert found.phantom.tolist() == [False, True, False, False]
    assert found.ignored.tolist() == [False, False, True, True]


def test_a_mark_overrules_the_models_label():
    labels, support = np.zeros(3, int), np.array([0.9, 0.1, 0.1], np.float32)
    marks = Marks(boxes(1, 21, 60, 61), np.zeros(4, int), np.array([False, True, True, True]))
    assert with_marks(boxes(0, 20, 40), labels, support, NO_MARKS).difficult.tolist() == [False, True, True]
    objects = with_marks(boxes(0, 20, 40), labels, support, marks)
    assert (objects.boxes[:, 0].tolist(), objects.difficult.tolist()) == ([20, 40, 60], [False, True, False])


def test_a_full_table_keeps_the_marked_boxes(monkeypatch):
    monkeypatch.setattr(table, "_MOST_ROWS", 500)
    reservoir = table.Reservoir([1])
    for frame in range(1000):
        rows = np.zeros(10, table.ROW)
        rows["marked"][0] = frame % 50 == 0
        reservoir.add(rows, np.zeros((10, 1), np.float32))
    assert reservoir.table().rows["marked"].sum() == 20
