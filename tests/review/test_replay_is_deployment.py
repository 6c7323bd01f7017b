"""`log replay --threshold` predicts what the monitor of `calibrate --threshold` does, for both kinds of model."""

import json
import shutil

import numpy as np
import pytest
import toy_detector
from review_logs import reviewed
from toy_logs import messages

from plausi.export import calibrate
from plausi.monitor import Monitor, attach, attach_detector
from plausi.review._logs import open_logs
from plausi.review._reading import score_converter
from plausi.review._replay import Replay

FRAMES = [toy_detector.scene([77, seed])[0] for seed in range(10)]
# Objects that fade into phantoms, so that some boxes lie between the two labels' limits.
REAL, FALSE = (toy_detector.scene(1, kinds * 2)[0] for kinds in (["person", "vehicle"], ["bin", "lamp"]))
FRAMES += [np.uint8(share * FALSE + (1 - share) * REAL) for share in np.linspace(0, 1, 30)]


def drive(toy, name, monitor=None, log=None):
    monitor = monitor or toy.GOLDEN / f"v1-{name}.plausi"
    if name in ("detector", "margin"):
        with attach_detector(toy.GOLDEN / "v1-detector.onnx", monitor, log=log) as detector:
            return [verdict for frame in [*FRAMES, 0 * FRAMES[0]] for verdict in detector(frame)]
    with attach(toy.model, monitor, log=log) as classifier:
        return classifier.batch(
            [*toy.images(30, seed=5)[0], *toy.images(30, seed=6)[0] // 2, np.zeros((9, 9, 3), "u1")]
        )


@pytest.mark.parametrize("name", ["fused", "distance", "adapted", "detector", "margin"])
def test_replay_predicts_the_calibrated_monitor_and_a_lower_threshold_never_accepts_more(toy, tmp_path, name):
    model = toy.GOLDEN / "v1-detector.onnx" if name in ("detector", "margin") else toy.model
    monitor, logged = Monitor.load(toy.GOLDEN / f"v1-{name}.plausi"), drive(toy, name, log=tmp_path)
    scores = np.float32(sorted(verdict.score for verdict in logged if verdict.score is not None))
    ties = scores[[3, len(scores) // 2, -2]]
    thresholds = [
        -1e30,
        1e30,
        monitor.threshold,
        monitor.threshold - 0.05,
        *ties,
        *np.nextafter(ties, np.float32(-1e9)),
    ]
    lower = np.zeros(len(logged), bool)
    for threshold in sorted(map(float, thresholds)):
        monitor = calibrate(model, monitor, threshold=threshold)  # from the last one, so that nothing may add up
        deployed, predicted = np.array([v.accepted for v in drive(toy, name, monitor)]), [v.accepted for v in logged]
        for change in Replay([tmp_path]).by_threshold(threshold):
            predicted[change["sequence"]] = change["after"]["accepted"]
        assert deployed.tolist() == predicted
        assert (deployed >= lower).all()
        lower = deployed
    assert deployed.sum() == len(logged) - 1


def test_every_labels_boxes_end_at_the_threshold_and_are_sampled_near_it(toy, tmp_path):
    monitor = Monitor.load(toy.GOLDEN / "v1-detector.plausi")
    drive(toy, "detector", log=tmp_path)
    judged = [verdict for verdict in messages(tmp_path)["verdict"] if "score" in verdict]
    assert monitor.threshold == 0
    assert all(verdict["accepted"] == (verdict["score"] <= 0) for verdict in judged)
    assert {verdict["label"] for verdict in judged if verdict.get("sample") == "near"} == {"car", "person"}


def test_a_released_log_of_boxes_is_replayed_and_reviewed_with_todays_scores(toy, tmp_path):
    shutil.copy(toy.GOLDEN / "v1-log-boxes.mcap", tmp_path / "plausi-old.mcap")
    limits = {"car": -7.770138, "person": -8.882601}
    due = [verdict["score"] - limits[verdict["label"]] for verdict in messages(tmp_path)["verdict"]]
    assert not list(Replay([tmp_path]).by_threshold(0))
    changes = [*Replay([tmp_path]).by_threshold(-99), *Replay([tmp_path]).by_threshold(99)]
    assert [c["before"]["score"] for c in sorted(changes, key=lambda c: c["sequence"])] == pytest.approx(due, abs=1e-4)
    for event in reviewed(tmp_path)[1]["events"]:
        assert (event["score"], event["threshold"]) == (pytest.approx(due[event["sequence"]], abs=1e-2), 0)


def test_a_released_score_that_was_lifted_past_the_threshold_is_brought_back(toy):
    logs = open_logs([toy.GOLDEN / "v1-log-boxes.mcap"])
    convert = score_converter(logs.files[0], *logs.monitors.values())
    person = {"sequence": 0, "wall_us": 0, "monotonic_us": 0, "accepted": False, "reason": "background", "class_id": 1}
    lifted = -7.770138 + 0.001 + 0.5 / 16
    assert json.loads(convert(json.dumps(person | {"score": lifted}).encode()))["score"] == pytest.approx(0.5, abs=1e-4)


def test_replay_refuses_a_threshold_where_calibrate_does(plausi, toy, tmp_path):
    drive(toy, "attributes", log=tmp_path)
    status, _, err = plausi("log", "replay", tmp_path, "--threshold", 1)
    assert (status, "has no threshold" in err) == (2, True)
