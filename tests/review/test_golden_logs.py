"""Logs of every released version keep opening, whole. Never change these values or the files."""

import csv
import json
import shutil

import pytest
from review_logs import reviewed
from toy_logs import GOLDEN, messages

from plausi.data._datasets.dataset import open_frames
from plausi.monitor._log.format import TOPICS


def test_each_field_of_the_log_is_in_a_golden_file(tmp_path):
    for path in GOLDEN.parent.glob("*.mcap"):
        shutil.copy(path, tmp_path / f"plausi-{path.name}")
    found = messages(tmp_path)
    for topic in TOPICS:
        assert set().union(*found[topic.name.rpartition("/")[2]]) == set(topic.fields)


@pytest.mark.parametrize(
    ("name", "crops", "reasons", "sequence", "fields"),
    [
        (
            "boxes",
            10,
            {"background": 8, "ok": 7, "implausible_size": 1},
            6,
            {"label": "car", "evidence": "size", "looks_like": "vehicle", "confidence": "0.7604064345359802"},
        ),
        (
            "spaces",
            2,
            {"ok": 2, "background": 2},
            2,
            {"box_space": "input", "box_x": "12.0", "box_width": "16.0"},
        ),
        ("scores", 2, {"ok": 2, "background": 1, "unmonitored": 1}, 3, {"accepted": "true", "threshold": "-0.25"}),
        ("familiarity", 1, {"ok": 2, "unmonitored": 38}, 31, {"probability": "0.839", "label": "car"}),
        ("overlooked", 2, {"ok": 2, "background": 2}, 0, {"probability": "0.9312", "track": "0"}),
        ("subjects", 4, {"ok": 2, "invalid_attributes": 1, "unknown_subject": 1}, 2, {"subject": "green disc"}),
    ],
)
def test_a_golden_log_is_reviewed_and_tabled(plausi, tmp_path, name, crops, reasons, sequence, fields):
    log = GOLDEN.with_name(f"v1-log-{name}.mcap")
    summary = json.loads(plausi("review", log, "-o", tmp_path / "report.html", "--json").out)
    assert (summary["complete"], summary["crops"], summary["reasons"]) == (True, crops, reasons)
    assert plausi("log", "table", log, "--csv", "-o", tmp_path / "table").status == 0
    [table] = (tmp_path / "table").rglob("*.csv")
    with table.open(encoding="utf-8-sig") as file:
        row = list(csv.DictReader(file))[sequence]
    assert {key: row[key] for key in fields} == fields


def test_overlooked_boxes_are_shown_with_their_frame_and_are_no_verdicts(plausi, tmp_path):
    shutil.copy(GOLDEN.with_name("v1-log-overlooked.mcap"), tmp_path)
    summary, page = reviewed(tmp_path)
    assert (summary["frames"], summary["reject_rate"], summary["events"]["rejections"]) == (4, 0.5, 1)
    assert {card["reason"] for card in page["events"] if card["sequence"] < 0} == {"overlooked"}
    reported = [card for card in page["events"] if card["sequence"] >= 0]
    assert {(card["accepted"], card["probability"], card["expected"]) for card in reported} == {
        (False, 0.0625, None),
        (True, 0.9312, None),
    }
    assert [(len(overlooked), left_out) for *_, overlooked, left_out, _ in page["frames"]] == [(2, None), (8, 2)]
    replayed = json.loads(plausi("log", "replay", tmp_path, "--threshold", "99", "--json").out)
    assert [change["probability"] for change in replayed["changes"]] == [0.0625] * 2


def test_marks_of_version_3_give_overlooked_boxes_a_label(plausi, tmp_path):
    log, marks = GOLDEN.with_name("v1-log-looks.mcap"), GOLDEN.with_name("v3-marks.json")
    assert plausi("log", "dataset", log, "--marks", marks, "-o", tmp_path).status == 0
    frames = open_frames(tmp_path)
    assert sorted((box.label, *box.box[:2]) for box in frames.boxes[0]) == [
        ("person", 88, 8),
        ("vehicle", 8, 8),
        ("vehicle", 72, 56),
    ]
    assert [(box.label, *box.box[:2]) for box in frames.phantoms[0]] == [("vehicle", 24, 56)]
