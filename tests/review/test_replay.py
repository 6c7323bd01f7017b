import json

import numpy as np
import pytest
from review_logs import accepted, boxes, marks_file, rejected, run_of, written
from toy_logs import drive, good, monitor, scripted, strange

from plausi.monitor import attach


def replayed(plausi, folder, *options):
    status, out, _ = plausi("log", "replay", folder, "--json", *options)
    assert status == 0
    return json.loads(out)


def test_the_logs_own_threshold_or_monitor_changes_nothing(tmp_path, toy, plausi):
    scripted(tmp_path, drive())
    for options in ["--threshold", monitor().threshold], ["--model", toy.model, "--monitor", toy.monitor]:
        result = replayed(plausi, tmp_path, *options)
        assert (result["changes"], result["replayed"], result["frames"]) == ([], 20, 20)


def test_a_score_equal_to_the_threshold_is_accepted_and_bad_input_never_is(tmp_path, plausi):
    scripted(tmp_path, [(*strange(), {}), (*good(), {"track": "4"}), drive()[-1]])
    score = np.float32(strange()[1].score)
    assert replayed(plausi, tmp_path, f"--threshold={np.nextafter(score, -np.inf, dtype='f4')}")["changes"] == []
    for threshold in score, 1e30:
        [change] = replayed(plausi, tmp_path, f"--threshold={threshold}")["changes"]
        assert (change["sequence"], change["before"]["accepted"], change["after"]["accepted"]) == (0, False, True)
    first, last = plausi("log", "replay", tmp_path, "--threshold", -1000).out.splitlines()
    assert "verdict 1, track 4: red disc accepted" in first
    assert last == "replayed 3 of 3 verdicts: 0 now accepted, 1 now rejected"


def test_another_monitor_judges_the_stored_crops(tmp_path, toy, plausi):
    images = toy.images(90, seed=5)[0] // 2
    with attach(toy.model, monitor()) as old, attach(toy.model, toy.distance_monitor) as new:
        before, after = old.batch(images), new.batch(images)
    scripted(tmp_path, [*((*pair, {}) for pair in zip(images, before, strict=True)), (None, before[0], {})])
    result = replayed(plausi, tmp_path, "--model", toy.model, "--monitor", toy.distance_monitor)
    due = {index: after[index].score for index in range(90) if bool(before[index]) != bool(after[index])}
    assert due
    assert {change["sequence"]: change["after"]["score"] for change in result["changes"]} == due
    assert (result["replayed"], result["frames"], result["now_accepted"] + result["now_rejected"]) == (90, 91, len(due))


@pytest.mark.parametrize(
    ("threshold", "effects"),
    [(99, ["fix", "fix", "regression", "regression", None, None]), (-99, ["regression", "fix", "fix"])],
)
def test_marks_separate_fixes_from_regressions(tmp_path, plausi, threshold, effects):
    tracks = [("right", 1), ("right", 1), ("new", 1), ("wrong", 1), ("wrong", 2), ("unmarked", 1)]
    records = [rejected(track=track, class_id=predicted) for track, predicted in tracks]
    log = written(tmp_path, records + [accepted(class_id=1)] * 3)
    marks = [(0, "false_reject"), (2, "new_sign", None, "parking"), (3, "correct_reject")]
    marks += [(6, "correct_accept"), (7, "missed_error"), (8, "missed_error", 0)]
    options = "--threshold", threshold, "--marks", marks_file(tmp_path / "marks.json", run_of(log), *marks)
    result = replayed(plausi, log, *options)
    assert [change["effect"] for change in result["changes"]] == effects
    fixes, regressions = effects.count("fix"), effects.count("regression")
    assert (result["marked"], result["fixes"], result["regressions"]) == (8, fixes, regressions)
    lines = plausi("log", "replay", log, *options).out.splitlines()
    assert (lines[0].endswith(f": a {effects[0]}"), f"fixes: {fixes}" in lines[-1]) == (True, True)


def test_a_detectors_log_is_replayed_by_threshold_and_by_no_classifier(tmp_path, toy, plausi):
    log = boxes(tmp_path)
    assert replayed(plausi, log, "--threshold", 99)["now_accepted"] == 2
    status, _, err = plausi("log", "replay", log, "--model", toy.model, "--monitor", toy.monitor)
    assert (status, "a detector's logs" in err) == (2, True)


@pytest.mark.parametrize(
    "options", [[], ["--model", "m"], ["--threshold", "nan"], ["--threshold", 1, "--monitor", "m"]]
)
def test_unclear_options_are_refused(tmp_path, plausi, options):
    scripted(tmp_path, drive())
    status, out, err = plausi("log", "replay", tmp_path, "--json", *options)
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_one_threshold_is_refused_for_scores_of_two_kinds(tmp_path, toy, plausi):
    for path in toy.monitor, toy.distance_monitor:
        attach(toy.model, path, log=tmp_path).close()
    status, _, err = plausi("log", "replay", tmp_path, "--threshold", 0)
    assert (status, "one at a time" in err) == (2, True)
