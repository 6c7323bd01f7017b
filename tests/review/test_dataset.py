import csv
import json

import numpy as np
import onnxruntime
import pytest
import toy_detector
from review_logs import accepted, boxes, marks_file, rejected, reviewed, run_of, written
from toy_logs import DETECTOR, GOLDEN, drive, scripted

from plausi.data._datasets.dataset import open_dataset, open_frames
from plausi.monitor import Guard
from plausi.monitor._backend.model_file import with_onnx_outputs


def rows_of(plausi, log, folder, *marks):
    outcome = plausi("log", "dataset", log, *(f"--marks={file}" for file in marks), "-o", folder / "data")
    assert outcome.status < 2, outcome.err
    return list(csv.DictReader((folder / "data/labels.csv").read_text(encoding="utf-8").splitlines()))


def test_marks_label_all_crops_of_their_objects_as_data_with_tracks(tmp_path, plausi):
    frames = drive()
    run = scripted(tmp_path / "log", frames)[0].name.split("-")[2]
    first = [(1, "false_reject", 2), (4, "correct_reject", None), (12, "correct_reject", 5), (9, "correct_accept", 3)]
    files = marks_file(tmp_path / "a.json", run, *first, (99, "new_sign", None)), tmp_path / "b.json"
    marks_file(files[1], run, (2, "new_sign", None), (15, "missed_error", 1))
    marks = [argument for file in files for argument in ("--marks", file)]
    status, out, err = plausi("log", "dataset", tmp_path / "log", *marks, "-o", tmp_path / "data")
    assert (status, "14 images of 4 objects" in out) == (0, True)
    assert "1 mark on verdicts that are not in these logs" in err
    assert "1 object marked as wrong with no true class" in err
    data = open_dataset(tmp_path / "data/labels.csv")
    assert [int(label) for label in data.labels] == [-1] * 4 + [3] * 3 + [5] + [1] * 6
    assert sorted(np.unique(data.tracks, return_counts=True)[1]) == [1, 3, 4, 6]
    np.testing.assert_array_equal(list(data.read()), [frame[0] for frame in frames[:4] + frames[9:19]])
    assert plausi("log", "dataset", tmp_path / "log", *marks, "-o", tmp_path / "data").status == 2


@pytest.mark.parametrize(
    ("version", "labels"),
    [(1, ["-1", *"111", *"44", *"3333"]), (2, [*["new:green ring"] * 9, *"3333", *"000000", "-1"])],
)
def test_the_golden_marks_keep_their_labels(tmp_path, plausi, version, labels):
    rows = rows_of(plausi, GOLDEN, tmp_path, GOLDEN.with_name(f"v{version}-marks.json"))
    assert [row["label"] for row in rows] == labels


def test_a_mark_that_calls_the_prediction_right_needs_no_class(tmp_path, plausi):
    log = written(tmp_path, [rejected(class_id=2), accepted(class_id=4)])
    marks = marks_file(tmp_path / "m.json", run_of(log), (0, "false_reject", None), (1, "correct_accept"), version=1)
    assert [row["label"] for row in rows_of(plausi, log, tmp_path, marks)] == ["2", "4"]


def page_marks(path, run, *marks, dropped=()):
    """A file as the page saves it: each mark covers one event."""
    saved = json.loads(marks_file(path, run, *marks).read_text())
    saved["marks"] = [mark | {"scope": "event"} for mark in saved["marks"]]
    path.write_text(json.dumps(saved | {"dropped": [{"run": run, "sequence": sequence} for sequence in dropped]}))
    return path


def test_a_mark_with_a_scope_labels_only_its_own_event(tmp_path, plausi):
    log = written(tmp_path, [rejected(track="1"), accepted(track="1"), rejected(track="1")])
    rows = rows_of(plausi, log, tmp_path, page_marks(tmp_path / "m.json", run_of(log), (0, "new_sign")))
    assert [row["accepted"] for row in rows] == ["0", "0"]


def test_a_dropped_event_takes_no_label_from_its_object_or_from_an_earlier_file(tmp_path, plausi):
    log = written(tmp_path, [rejected(track="1"), accepted(track="1"), rejected(track="2")])
    earlier = marks_file(tmp_path / "a.json", run_of(log), (0, "new_sign"), (2, "correct_reject", 3))
    rows = rows_of(plausi, log, tmp_path, earlier, page_marks(tmp_path / "b.json", run_of(log), dropped=[1, 2]))
    assert [(row["label"], row["accepted"]) for row in rows] == [("-1", "0")]


def test_a_missed_error_is_never_left_out_of_the_data(tmp_path, plausi):
    log = written(tmp_path, [accepted()] * 2)
    marks = page_marks(tmp_path / "m.json", run_of(log), (0, "correct_accept"), (1, "missed_error"))
    status, _, err = plausi("log", "dataset", log, "--marks", marks, "-o", tmp_path / "data")
    assert (status, "no true class to 1 missed error" in err, (tmp_path / "data").exists()) == (2, True, False)


def test_logs_that_number_a_class_differently_are_refused(tmp_path, plausi):
    log = written(tmp_path, [rejected()], ("stop", "yield"))
    written(tmp_path, [rejected()], ("yield", "stop"))
    marks = marks_file(tmp_path / "m.json", run_of(log), (0, "correct_reject", 1))
    status, _, err = plausi("log", "dataset", tmp_path, "--marks", marks, "-o", tmp_path / "data")
    assert (status, "in one of these logs and class" in err) == (2, True)


def test_the_golden_marks_with_scopes_and_drops_keep_their_labels(tmp_path, plausi):
    rows = rows_of(plausi, GOLDEN, tmp_path, GOLDEN.with_name("v2-marks-events.json"))
    assert [row["label"] for row in rows] == ["new:green ring", *"333"]


def test_new_names_are_spelt_one_way_and_stay_text(tmp_path, plausi):
    log = written(tmp_path, [rejected()] * 3)
    names = enumerate(["Fußweg, frei", " FUßWEG,  frei", "=1+1"])
    marks = marks_file(tmp_path / "m.json", run_of(log), *((at, "new_sign", None, name) for at, name in names))
    assert [row["label"] for row in rows_of(plausi, log, tmp_path, marks)] == [*["new:Fußweg, frei"] * 2, "new:=1+1"]


@pytest.mark.parametrize(("logged", "weights"), [([None, None], [2, 6]), ([1, 19], [1, 19])])
def test_a_weight_is_the_logged_one_or_else_a_share_of_the_runs_verdicts(tmp_path, plausi, logged, weights):
    unsampled = [rejected(crop=None), *[accepted(crop=None)] * 5]
    log = written(tmp_path, [rejected(weight=logged[0]), accepted(weight=logged[1]), *unsampled])
    marks = marks_file(tmp_path / "m.json", run_of(log), (0, "new_sign"), (1, "new_sign"))
    assert [float(row["weight"]) for row in rows_of(plausi, log, tmp_path, marks)] == weights


def test_a_marked_box_is_written_with_its_place_in_the_crop(tmp_path, plausi):
    log = boxes(tmp_path)
    [row] = rows_of(plausi, log, tmp_path, marks_file(tmp_path / "m.json", run_of(log), (1, "new_sign")))
    assert (row["label"], [float(row[f"box_{part}"]) for part in ("x", "y", "width", "height")]) == ("-1", [4] * 4)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("class,severity", "not a file of marks"),
        ("[1]", "not a file of marks"),
        ('{"plausi_marks": 1, "marks": [{"run": "a", "sequence": "1", "mark": "new_sign"}]}', "not a file of marks"),
        ('{"plausi_marks": 2, "marks": [], "dropped": [{"run": "a", "sequence": 1}]}', "not a file of marks"),
        ('{"plausi_marks": 4}', "upgrade"),
        ('{"plausi_marks": 1, "marks": []}', "no mark gives a stored crop a class"),
    ],
)
def test_unusable_marks_are_refused_and_nothing_is_written(tmp_path, plausi, text, words):
    (tmp_path / "marks.json").write_text(text)
    status, _, err = plausi("log", "dataset", GOLDEN, "--marks", tmp_path / "marks.json", "-o", tmp_path / "data")
    assert (status, words in err, (tmp_path / "data").exists()) == (2, True, False)


def test_a_track_that_changes_its_label_has_one_card_and_its_mark_stays_with_that_label(tmp_path, plausi):
    with Guard(DETECTOR[1]) as guard:
        tapped = with_onnx_outputs(DETECTOR[0].read_bytes(), dict.fromkeys(guard.outputs, ""))
    session = onnxruntime.InferenceSession(tapped)
    with Guard(DETECTOR[1], log=tmp_path / "log") as guard:
        for number, (kind, class_id) in enumerate([("vehicle", 0), ("person", 1)]):
            frame, [(_, (x, y, _, _))] = toy_detector.scene(0, [kind])
            maps = session.run(guard.outputs, {"image": toy_detector.letterbox(frame)})
            box = [[x / 2, y / 2 + 8, 16, 16]]
            assert guard.boxes(box, [0.9], [class_id], *maps, frame=frame, tracks=[7], stamp=2.0 * number)[0]
    summary, page = reviewed(tmp_path / "log")
    [card] = page["events"]
    assert (summary["drive"]["pictures"], card["teaches"]) == (2, 2)
    marks = marks_file(tmp_path / "marks.json", card["run"], (card["sequence"], "new_sign", None))
    assert plausi("log", "dataset", tmp_path / "log", "--marks", marks, "-o", tmp_path / "field").status == 0
    assert sum(map(len, open_frames(tmp_path / "field").phantoms)) == 1
