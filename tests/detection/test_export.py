"""Exporting, calibrating and evaluating a detector's monitor."""

import json
import logging

import numpy as np
import pytest
import toy_detector
from toy_detector import LAYOUTS, scene, write_drives, write_model

from plausi.bench import evaluate
from plausi.export import calibrate
from plausi.export._boxes import table
from plausi.export._boxes.calibrate import _into_the_gap
from plausi.export._boxes.classes import numberings, read_classes
from plausi.export._boxes.gather import augmented
from plausi.export._boxes.truth import Objects, compare
from plausi.monitor import InputError, Monitor, attach_detector
from plausi.monitor._boxes.task import FrameJudge
from plausi.monitor._format.codes import NO_CLASS

LABELS = {"vehicle": "car", "lamp": "car", "person": "person", "bin": "person", "dog": "dog"}


def edited(path, folder, change):
    """A changed copy of a COCO file."""
    data = json.loads(path.read_text())
    for image in data["images"]:
        image["file_name"] = str(path.parent / image["file_name"])
    change(data)
    (folder / path.name).write_text(json.dumps(data))
    return folder / path.name


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_decoded_with_no_flag_and_its_phantoms_are_rejected(road, tmp_path, layout):
    model = write_model(tmp_path / "m.onnx", layout, *((True, 1) if layout == "yolox" else ()))
    flags = {"decode": toy_detector.decode} if layout == "custom" else {}
    # YOLOX's own letterbox would put the toy's squares at another place of its grid.
    monitor = road.export(
        model, **flags, **{"custom": {"fit": "letterbox"}, "yolox": {"align": "centre"}}.get(layout, {})
    )
    assert monitor._contents.rule.decoding.family == layout.removesuffix("-unit")
    outcomes = []
    with attach_detector(model, monitor, **flags) as detector:
        for seed in range(12):
            frame, squares = scene([999, seed])
            verdicts = sorted(detector(frame), key=lambda verdict: np.round(verdict.box[1::-1]).tolist())
            assert np.array([v.box for v in verdicts]) == pytest.approx(np.array([box for _, box in squares]), abs=1e-3)
            assert [verdict.label for verdict in verdicts] == [LABELS[kind] for kind, _ in squares]
            outcomes += [(kind, verdict.accepted) for (kind, _), verdict in zip(squares, verdicts, strict=True)]
    assert not any(accepted for kind, accepted in outcomes if kind in ("lamp", "bin"))
    assert np.mean([accepted for kind, accepted in outcomes if kind in ("vehicle", "person")]) > 0.8


def test_an_input_unlike_the_family_s_own_is_found(road, tmp_path):
    found = road.export(write_model(tmp_path / "m.onnx", bgr=True, divisor=1))._contents.model.preprocessing
    assert (found.bgr, found.divisor, found.geometry.fit) == (True, 1, "letterbox")


def test_the_user_s_own_decoding_is_needed_again_and_is_checked(road, tmp_path):
    model = write_model(tmp_path / "m.onnx", "custom")
    with pytest.raises(InputError, match="give your own function"):
        road.export(model)
    with pytest.raises(InputError, match="the decoding function failed"):
        road.export(model, decode=lambda scores: scores)
    monitor = road.export(model, decode=toy_detector.decode, fit="letterbox")
    with pytest.raises(InputError, match="give it again"):
        attach_detector(model, monitor)
    with pytest.raises(InputError, match="gives other boxes"):
        attach_detector(model, monitor, decode=lambda scores: toy_detector.decode(scores / 2))
    assert evaluate(model, monitor, road.test, decode=toy_detector.decode)["boxes"]["phantom"] > 20


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"match": "vehicle=cra"}, "'cra', which is not a class: use one such as 'car'"),
        ({"match": "vehicles=car"}, "not a label of the data"),
        ({"match": "vehicle"}, "names no class"),
        ({"match": ["vehicle=dog"], "tap": "nowhere"}, "no feature map 'nowhere'"),
        ({"knowledge": "coco"}, "has 3 classes and the knowledge base has 80"),
        ({"knowledge": None}, "does not name its classes"),
        ({"confidence": 0}, "--confidence is 0"),
        ({"max_risk": 0.1}, "use --false-reject"),
        ({"fit": "crop"}, "a stretch or a letterbox"),
        ({"score": "distance"}, "leave out --score"),
        ({"decode": lambda _: ([[0, 0, 2, 2]], [0.9], [0])}, "finds almost none of the labelled objects"),
    ],
)
def test_what_cannot_work_is_refused_by_name(road, flags, message):
    with pytest.raises(InputError, match=message):
        road.export(**flags)


def test_a_label_without_a_class_is_reported_with_a_match_from_the_knowledge_base(road, caplog):
    with caplog.at_level(logging.WARNING, "plausi"):
        monitor = road.export(match=None, calibration=None, geometry=False)
    assert "add --match 'vehicle=car'" in caplog.text
    assert not monitor._contents.rule.uses_geometry
    with attach_detector(road.model, monitor) as detector:
        verdicts = detector(scene(3, ["vehicle", "bin"])[0])
    assert {verdict.label: verdict.reason for verdict in verdicts} == {"car": "unmonitored", "person": "background"}


def test_labels_that_cover_one_class_count_as_one(road, tmp_path):
    def with_cyclists(data):
        data["categories"].append({"id": 3, "name": "Cyclist"})
        for box in data["annotations"][::2]:
            box["category_id"] += box["category_id"] == 2

    data = edited(road.train, tmp_path, with_cyclists)
    monitor = road.export(data=data, match={"vehicle": ["CAR"], "cyclist": "person"})
    assert [label.name for label in monitor._contents.rule.labels] == ["vehicle", "person or Cyclist"]
    joined = evaluate(road.model, monitor, edited(road.test, tmp_path, with_cyclists))
    assert joined["boxes"] == evaluate(road.model, road.monitor, road.test)["boxes"]


def test_a_label_with_no_calibration_box_stays_unmonitored(road, tmp_path, caplog):
    def without_persons(data):
        data["annotations"] = [box for box in data["annotations"] if box["category_id"] == 1]

    cars = edited(road.calibration, tmp_path, without_persons)
    assert road.export(calibration=cars)._contents.rule.label_of == (0, NO_CLASS, NO_CLASS)
    assert "'person' is right, so that label stays unmonitored" in caplog.text
    with pytest.raises(InputError, match="no right box of 'person'"):
        calibrate(road.model, road.monitor, cars)


def test_a_label_that_the_model_never_finds_leaves_the_others_alone(road, tmp_path):
    def with_a_dog(data):
        data["categories"].append({"id": 3, "name": "dog"})
        data["annotations"].append({"id": 9999, "image_id": 0, "category_id": 3, "bbox": [0, 0, 3, 3]})

    assert road.export(data=edited(road.train, tmp_path, with_a_dog))._contents.rule.label_of == (0, 1, NO_CLASS)


def test_the_budget_holds_for_each_label_apart(road, tmp_path):
    monitor = calibrate(road.model, road.monitor, write_drives(tmp_path, "many", range(300, 360), 2), false_reject=0.2)
    assert [label.bound for label in monitor._contents.rule.labels] == pytest.approx([0.2, 0.2])
    figures = evaluate(road.model, monitor, write_drives(tmp_path, "other", range(400, 460), 2))
    shares = [row["false_rejects"]["share"] for row in figures["slices"]["class"]]
    assert len(shares) == 2
    assert all(0.02 < share <= 0.2 for share in shares)


def test_a_threshold_by_hand_has_no_guarantee(plausi, road, tmp_path):
    outcome = plausi("calibrate", road.model, road.monitor, "--threshold", 50, "-o", tmp_path / "lax.plausi")
    assert "none: the threshold was set by hand" in outcome.out
    with attach_detector(road.model, tmp_path / "lax.plausi") as detector:
        assert [verdict.accepted for verdict in detector(scene(1, ["lamp", "bin"])[0])] == [True, True]


def test_calibrating_shows_its_effect_and_names_unreadable_frames(plausi, road, tmp_path):
    def with_a_lost_frame(data):
        (tmp_path / "cut.png").write_bytes(b"\x89PNG")
        data["images"][0]["file_name"] = "cut.png"

    data = edited(road.test, tmp_path, with_a_lost_frame)
    outcome = plausi("calibrate", road.model, road.monitor, data, "--threshold", 50, "-o", tmp_path / "m", "--json")
    assert [json.loads(outcome.out)[when]["errors_accepted"]["share"] for when in ("before", "after")] == [0, 1]
    assert "export again" in outcome.err
    assert "a frame is left out" in outcome.err
    assert "cut.png" in outcome.err


def test_a_misspelt_column_or_label_is_refused_before_the_detector_runs(road, monkeypatch):
    assert evaluate(road.model, road.monitor, road.test, by="Model Class")["by"] == ["model class"]
    monkeypatch.setattr("plausi.bench._boxes.evaluation.score_boxes", lambda *_: pytest.fail("the model ran"))
    for question in {"by": "whether"}, {"require": "false_rejects[persn]<=0.1"}:
        with pytest.raises(InputError, match="did you mean"):
            evaluate(road.model, road.monitor, road.test, **question)


def test_the_gate_passes_a_sound_monitor_and_fails_a_lax_one(plausi, road, tmp_path):
    calibrate(road.model, road.monitor, threshold=50).save(tmp_path / "lax.plausi")
    gate = ["--require", "errors_accepted<=0.5", "--require", "false_rejects[class=person]<=0.6", "--by", "weather"]
    sound = plausi("evaluate", road.model, road.monitor, road.test, *gate, "--json")
    figures = json.loads(sound.out)
    kinds = [kind for drive in range(200, 208) for index in range(4) for kind, _ in scene([drive, index])[1]]
    counts = {"right": ("vehicle", "person"), "phantom": ("lamp", "bin"), "unmonitored": ("dog",)}
    assert figures["boxes"] == {name: sum(map(kinds.count, of)) for name, of in counts.items()} | {
        "loose": 0,
        "loose_accepted": 0,
    }
    areas = {name: of["missed_area"]["value"] for name, of in figures["overall"]["scores"].items()}
    assert (sound.status, areas["monitor"], areas["confidence"]) == (0, 0, 1)
    assert areas["without_features"] > 0.5
    assert [row["value"] for row in figures["slices"]["weather"]] == ["rain", "sun"]

    (tmp_path / "earlier.json").write_text(sound.out)
    against = ["--against", tmp_path / "earlier.json", "--out", tmp_path / "report"]
    lax = plausi("evaluate", road.model, tmp_path / "lax.plausi", road.test, *gate, *against)
    assert lax.status == 1
    assert "background" in (tmp_path / "report/evaluation.html").read_text()
    assert "is for a classifier" in plausi("evaluate", road.model, road.monitor, road.test, "--degrade", "fog").err


def test_the_commands_export_and_describe_a_detector(plausi, road, tmp_path):
    (names := tmp_path / "labels.txt").write_text("car\nperson\ndog\n")
    flags = ["-k", names, "--match", "vehicle=car", "--confidence", 0.2, "--tap", "deep", "--weights", "float32"]
    assert "label       vehicle: car" in plausi("export", road.model, road.train, *flags, "-o", tmp_path / "m").out
    facts = json.loads(plausi("inspect", tmp_path / "m", "--json").out)
    assert (facts["task"], facts["decoding"]["confidence"], facts["weights"]) == ("detector", 0.2, "float32")
    assert [tap.name for tap in Monitor.load(tmp_path / "m").taps] == ["deep"]
    assert "shallow (12 channels, 8 x 8)" in plausi("inspect", road.model).out


def test_classes_are_numbered_as_the_model_does(tmp_path):
    (coco,) = numberings(read_classes(tmp_path, "coco"), 90)
    assert [coco.ids[coco.names.index(name)] for name in ("fire hydrant", "stop sign", "toothbrush")] == [10, 12, 89]
    (tmp_path / "one.txt").write_text("face\n")
    (tmp_path / "map.txt").write_text("???\ncar\nperson\n")
    assert numberings(read_classes(tmp_path, str(tmp_path / "one.txt")), 1)[0].names[0] == "face"
    assert numberings(read_classes(tmp_path, str(tmp_path / "map.txt")), 2)[0].names == ("car", "person")


@pytest.mark.parametrize(
    ("width", "label", "crowd", "outcome"),
    [
        (20, 0, False, "right"),
        (21, 0, False, "loose"),
        (99, 0, False, "loose"),
        (101, 0, False, "phantom"),
        (10, 1, False, "phantom"),
        (10, NO_CLASS, False, "loose"),
        (500, 0, True, "loose"),
    ],
)
def test_a_box_is_right_loose_or_a_phantom_by_its_iou(width, label, crowd, outcome):
    objects = Objects(np.array([[0, 0, width, 10]], np.float32), np.array([label]), np.array([crowd]))
    found = compare(np.array([[0, 0, 10, 10]], np.float32), np.array([0]), objects)
    assert (found.right[0], found.phantom[0]) == (outcome == "right", outcome == "phantom")


@pytest.mark.parametrize("seed", range(8))
def test_an_augmentation_moves_the_labels_with_the_pixels(seed):
    frame = np.zeros((300, 400, 3), np.uint8)
    frame[130:170, 170:210] = 255
    objects = Objects(np.array([[170, 130, 40, 40]], np.float32), np.array([0]), np.array([False]))
    image, moved = augmented(frame, objects, 200, np.random.default_rng(seed))
    levels, (x, y, width, height) = image.mean(axis=2), moved.boxes[0]
    inside = levels[round(y) + 2 : round(y + height) - 2, round(x) + 2 : round(x + width) - 2]
    assert image.shape == (150, 200, 3)
    assert (levels >= inside.min()).sum() <= 1.1 * width * height


def test_the_table_keeps_a_fair_sample_in_fixed_memory(monkeypatch):
    monkeypatch.setattr(table, "_MOST_ROWS", 500)
    reservoir = table.Reservoir([1, 2])
    for frame in range(1000):
        rows = np.zeros(10, table.ROW)
        rows["label"] = frame
        reservoir.add(rows, np.full((10, 3), frame, np.float32))
    kept = reservoir.table()
    assert (kept.features([1])[:, 1] == kept.rows["label"]).all()
    assert np.histogram(kept.rows["label"], 4, (0, 1000))[0] == pytest.approx([125] * 4, abs=30)


@pytest.mark.parametrize(
    ("limit", "right", "phantoms", "moved"),
    [
        (-5, [-7, -5], [-6, 3, 9], -1),
        (-5, [-7, -5], [15], 0),
        (1, [-7, 1], [15], 1),
        (-5, [-7, -4], [3], -5),
        (-5, [-7, -5], [-6, np.inf], -5),
    ],
)
def test_a_limit_leaves_room_for_new_right_boxes_where_that_loses_no_phantom(limit, right, phantoms, moved):
    assert _into_the_gap(limit, np.float32(right), np.float32(phantoms)) == moved


def test_evaluating_decodes_each_frame_once(road, monkeypatch):
    frames, decode = [], FrameJudge.decode
    monkeypatch.setattr(FrameJudge, "decode", lambda judge, frame: (frames.append(frame), decode(judge, frame))[1])
    tested = evaluate(road.model, road.monitor, road.test)["tested"]["data"]["images"]
    assert sum(frame.shape[:2] == (toy_detector.HEIGHT, toy_detector.WIDTH) for frame in frames) == tested


def test_adapt_reports_what_both_monitors_do_on_the_calibration_data(plausi, road, tmp_path):
    flags = "--train", road.train, "--calibration", road.calibration, "--false-reject", 0.4, "--json"
    adapted = plausi("adapt", road.model, road.monitor, road.test, *flags, "-o", tmp_path / "adapted")
    effects = json.loads(adapted.out)["effects"]["calibration"]
    assert effects["before"] != effects["after"]
    for when, monitor in ("before", road.monitor), ("after", tmp_path / "adapted"):
        judged = plausi("calibrate", road.model, monitor, road.calibration, "--json", "-o", tmp_path / "again")
        assert effects[when] == json.loads(judged.out)["before"]
