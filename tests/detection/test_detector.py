"""`attach_detector` and `Guard.boxes`, with health and the log, on the released toy monitor."""

import base64
import io
import json
import pickle
import subprocess

import numpy as np
import pytest
import toy_detector
from mcap.reader import make_reader
from PIL import Image
from toy_detector import scene
from toy_node import letterbox

from plausi.monitor import Frame, Guard, InputError, Monitor, Tracker, attach, attach_detector

FRAME, SQUARES = scene(7, ["vehicle", "lamp", "person", "dog"])


def in_order(verdicts):
    return sorted(verdicts, key=lambda verdict: verdict.box[1::-1])


def messages(folder, topic):
    (path,) = folder.glob("*.mcap")
    with path.open("rb") as file:
        return [json.loads(message.data) for *_, message in make_reader(file).iter_messages([topic])]


def test_the_released_monitor_keeps_its_verdicts(detector):
    """Never change these values or the files."""
    verdicts = in_order(detector(FRAME))
    assert [list(verdict.box) for verdict in verdicts] == [box for _, box in SQUARES]
    assert [verdict.explain() for verdict in verdicts] == [
        "car accepted: it looks like vehicle",
        "car rejected: it looks like background; its appearance weighed most",
        "person accepted: it looks like person",
        "dog not judged: the monitor's data has no label for this class",
    ]
    vehicle, person = (label.limit for label in detector._session.task.contents.rule.labels)
    released = [-9.375 - vehicle, 9.126 - vehicle, -10.175 - person, None]  # the release gave the log-odds themselves
    assert [verdict.score for verdict in verdicts] == pytest.approx(released, abs=2e-3)
    assert [verdict.attributes for verdict in verdicts[:2]] == [{"kind": "vehicle", "legs": "none"}, {}]


def test_bgr_arrays_and_frames_give_the_same_verdicts(golden, detector):
    with attach_detector(golden.model, pickle.loads(pickle.dumps(Monitor.load(golden.monitor))), channels="bgr") as bgr:
        assert bgr(FRAME[..., ::-1]) == bgr(Frame(FRAME, "rgb", 128, 96)) == detector(FRAME)


def test_a_node_that_decodes_by_itself_gets_the_same_scores(golden, detector, node):
    with Guard(golden.monitor) as guard:
        guard.verify(letterbox, node.maps)
        for seed in range(5):
            frame, _ = scene(seed)
            ours, theirs = guard.boxes(*node(frame)), detector(frame)
            assert [v.reason for v in ours] == [v.reason for v in theirs]
            assert [v.score for v in ours] == pytest.approx([v.score for v in theirs], abs=0.02)
            assert [(2 * v.box[0], 2 * v.box[1] - 16) for v in ours] == [v.box[:2] for v in theirs]


def test_a_node_with_another_pipeline_is_refused_at_the_start(golden, node):
    guard = Guard(golden.monitor)
    with pytest.raises(InputError, match="another scale"):
        guard.verify(lambda frame: 255 * letterbox(frame), node.maps)
    with pytest.raises(InputError, match="differs from what the monitor's model makes"):
        guard.verify(letterbox, lambda values: node.maps(values[:, ::-1].copy()))


@pytest.mark.parametrize(
    ("frame", "problem"),
    [
        (np.zeros((0, 0, 3), np.uint8), "is empty"),
        (np.zeros((96, 128, 3), np.uint8), "is blank"),
        (np.full((96, 128, 3), np.nan), "float64"),
        (None, "NoneType"),
    ],
)
def test_a_bad_frame_is_never_taken_for_a_clear_road(detector, frame, problem):
    (verdict,) = detector(frame)
    assert (verdict.reason, verdict.box, verdict.confidence, verdict.label) == ("bad_input", None, None, None)
    assert verdict.explain().startswith("frame rejected: the frame")
    assert problem in verdict.explain()


def test_a_clear_road_has_no_verdict_and_keeps_the_camera_alive(detector):
    assert detector(scene(1, [])[0], camera="front") == []
    assert detector.health.state == "ok"


def test_a_model_that_fails_or_gives_nan_shows_in_the_verdict_and_in_health(detector):
    backend = detector._session.backend
    detector(FRAME)
    backend.run = lambda: backend.tensors[0].fill(np.nan)
    assert {verdict.reason for verdict in detector(FRAME)} == {"bad_input"}
    assert detector.health.state == "fault"
    backend.run = lambda: 1 / 0
    assert [(verdict.reason, verdict.box) for verdict in detector(FRAME)] == [("fault", None)]


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [
        (0, np.nan, "NaN"),
        (2, np.inf, "infinity"),
        (2, 0, "is empty"),
        (3, -5, "is empty"),
        (0, 64, "outside the frame"),
        (1, -16, "outside the frame"),
        (4, np.nan, "NaN"),
        (4, 1.5, "outside 0 to 1"),
        (5, 3, "not one of the model's"),
        (5, 0.5, "not one of the model's"),
    ],
)
def test_a_bad_box_is_rejected_and_its_neighbours_keep_their_verdicts(golden, node, column, value, problem):
    guard, (boxes, confidences, classes, *maps) = Guard(golden.monitor), node(FRAME)
    rows, due = np.c_[boxes, confidences, classes], guard.boxes(boxes, confidences, classes, *maps)
    rows[0, column] = value
    first, *others = guard.boxes(rows[:, :4], rows[:, 4], rows[:, 5], *maps)
    assert (first.reason, first.score, others) == ("bad_input", None, due[1:])
    assert problem in first.explain()
    json.dumps(first._fields(), allow_nan=False)


@pytest.mark.parametrize("spoil", [lambda m: m * np.nan, np.zeros_like, lambda m: m[..., 1:], lambda m: None])
def test_bad_maps_reject_every_box_and_are_a_fault(golden, node, spoil):
    guard, (*found, first, second) = Guard(golden.monitor), node(scene(7, ["vehicle", "person"])[0])
    assert [(v.reason, v.box is None) for v in guard.boxes(*found, first, spoil(second))] == [("bad_input", False)] * 2
    assert guard.health.state == "fault"


def test_boxes_that_do_not_match_their_confidences_get_one_rejection(golden, node):
    guard, (boxes, confidences, classes, *maps) = Guard(golden.monitor), node(FRAME)
    (verdict,) = guard.boxes(boxes, confidences[1:], classes, *maps, tracks=range(4))
    assert verdict.reason == "bad_input"
    assert "3 confidences" in verdict.explain()
    assert guard.boxes([], [], [], *maps) == []
    with pytest.raises(TypeError, match="takes 2 feature maps"):
        guard.boxes(boxes, confidences, classes, maps[0])


def test_boxes_past_the_limit_are_rejected_and_none_is_removed(golden, node):
    boxes, confidences, classes, *maps = node(scene(7, ["vehicle"])[0])
    verdicts = Guard(golden.monitor).boxes(*(np.repeat(a, 3000, axis=0) for a in (boxes, confidences, classes)), *maps)
    assert [verdict.reason for verdict in verdicts] == ["ok"] * 1000 + ["bad_input"] * 2000
    assert "more than 1,000 boxes" in verdicts[-1].explain()


def test_tracks_follow_boxes(golden, node):
    guard = Guard(golden.monitor)
    for step in range(12):
        boxes, *rest = node(scene(step, ["vehicle", "lamp", "person", "dog"])[0])
        verdicts = guard.boxes(boxes, *rest, tracks=(boxes[:, 0] > 30) + 2 * (boxes[:, 1] > 30), stamp=step / 10)
    by_slot = sorted(verdicts, key=lambda verdict: (verdict.box[1], verdict.box[0]))
    assert [v.track.state for v in by_slot] == ["confirmed", "rejected", "confirmed", "unmonitored"]


def test_a_box_of_an_unmonitored_class_passes_in_the_verdict_the_track_and_the_log(golden, node, tmp_path):
    with Guard(golden.monitor, log=tmp_path) as guard:
        (dog,) = guard.boxes(*node(scene(7, ["dog"])[0]), tracks=[4])
    assert (bool(dog), dog.accepted, dog.reason, dog.score) == (True, True, "unmonitored", None)
    assert (bool(dog.track), dog.track.state, dog.track.label) == (True, "unmonitored", "dog")
    assert guard.health.reject_rate is None
    (record,) = messages(tmp_path, "/plausi/verdict")
    assert (record["accepted"], record["reason"], record["track_state"]) == (True, "unmonitored", "unmonitored")
    assert not record.keys() & {"sample", "crop"}


@pytest.mark.parametrize(
    ("kinds", "due"),
    [
        ("vvvvvdvvv", "..cccu..c"),
        ("vvvddv", "..cuu."),
        ("dddv", "uuu."),
        ("dddl", "uuu."),
        ("vvvvvdl", "..cccu."),
    ],
)
def test_an_unmonitored_box_confirms_nothing_and_lends_its_class_to_no_other_box(golden, node, kinds, due):
    found = {kind[0]: node(scene(7, [kind])[0]) for kind in ("vehicle", "dog", "lamp")}
    guard, tracker = Guard(golden.monitor), Tracker()
    verdicts = [guard.boxes(*found[kind], tracks=[1], stamp=step / 30)[0] for step, kind in enumerate(kinds)]
    letters = {("pending", None): ".", ("confirmed", "car"): "c", ("unmonitored", "dog"): "u"}
    assert "".join(letters[verdict.track.state, verdict.track.label] for verdict in verdicts) == due
    assert [tracker.update(1, verdict) for verdict in verdicts] == [verdict.track for verdict in verdicts]


@pytest.mark.parametrize(
    ("kinds", "seeds", "state"),
    [
        (["vehicle", "dog", "dog", "dog"], range(200), "ok"),
        (["lamp"] * 4, range(200), "implausible"),
        ([], [1] * 200, "frozen"),
    ],
)
def test_health_counts_phantoms_and_a_frozen_picture_but_not_unmonitored_boxes(detector, kinds, seeds, state):
    for step, seed in enumerate(seeds):
        detector(scene(seed, kinds)[0], stamp=step / 30, camera="front")
    assert detector.health.state == state


@pytest.mark.parametrize("way", ["attached", "guard"])
def test_the_log_holds_each_box_and_shows_a_rejected_one_in_its_surroundings(golden, node, tmp_path, way):
    if way == "attached":
        with attach_detector(golden.model, golden.monitor, log=tmp_path) as detector:
            verdicts = detector(FRAME, stamp=3.0, camera="front")
    else:
        with Guard(golden.monitor, log=tmp_path) as guard:
            verdicts = guard.boxes(*node(FRAME), frame=FRAME, stamp=3.0, camera="front")
    assert messages(tmp_path, "/plausi/start")[0]["task"] == "detector"
    records, names = (
        messages(tmp_path, "/plausi/verdict"),
        ("reason", "score", "evidence", "looks_like"),
    )
    assert [record["confidence"] for record in records] == [round(verdict.confidence, 3) for verdict in verdicts]
    assert [[r.get(name) for name in names] for r in records] == [
        [v._fields()[name] for name in names] for v in verdicts
    ]
    assert sorted(record["box"] for record in records) == sorted(box for _, box in SQUARES)
    assert {record["box_space"] for record in records} == {"frame"}
    assert not any("crop" in record for record in records if record["reason"] == "unmonitored")
    (record,) = (record for record in records if record["reason"] == "background")
    (crop,) = (crop for crop in messages(tmp_path, "/plausi/crop") if crop["sequence"] == record["sequence"])
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(crop["data"]))))
    (x, y, width, height), (left, top, *_) = map(int, record["crop_box"]), SQUARES[1][1]
    error = pixels[y : y + height, x : x + width] - FRAME[top : top + 32, left : left + 32].astype(int)
    assert np.abs(error).mean() < 5  # it is a JPEG
    assert min(pixels.shape[:2]) > 48


def test_without_its_frame_a_logged_box_stays_in_the_inputs_pixels_and_says_so(golden, node, tmp_path):
    with Guard(golden.monitor, log=tmp_path) as guard:
        verdicts = guard.boxes(*node(FRAME))
        guard.boxes([[np.nan] * 4], [0.5], [0], *node(FRAME)[3:], frame=FRAME)
    logged = [(record.get("box"), record.get("box_space")) for record in messages(tmp_path, "/plausi/verdict")]
    assert logged == [*((list(verdict.box), "input") for verdict in verdicts), (None, None)]


def test_each_kind_of_monitor_is_refused_where_the_other_is_needed(golden, tmp_path):
    classifier = golden.monitor.with_name("v1-fused.plausi")
    with pytest.raises(InputError, match="a detector's monitor"):
        attach(golden.model, golden.monitor)
    with pytest.raises(InputError, match="a classifier's monitor"):
        attach_detector(golden.model, classifier)
    with pytest.raises(InputError, match="not the model that the monitor was fitted on"):
        attach_detector(toy_detector.write_model(tmp_path / "other.onnx", bgr=True), golden.monitor)


def test_the_tapped_model_gives_the_same_verdicts(plausi, golden, detector, tmp_path):
    assert "Guard.boxes" in plausi("tap", golden.model, golden.monitor, "-o", tmp_path / "tapped.onnx").out
    with attach_detector(tmp_path / "tapped.onnx", golden.monitor) as tapped:
        assert tapped(FRAME) == detector(FRAME)


def test_the_c_folder_builds_and_passes_its_self_test(plausi, golden, tmp_path):
    assert plausi("export-c", golden.monitor, "-o", tmp_path).status == 0
    subprocess.run(["cc", "-std=c99", *tmp_path.glob("*.c"), "-lm", "-o", tmp_path / "example"], check=True)
    lines = subprocess.run([tmp_path / "example"], check=True, capture_output=True, text=True).stdout.splitlines()
    assert (lines[0], lines[-1][:13]) == ("self-test passed", "made-up box (")
