import base64
import io
import json

import numpy as np
import pytest
import toy_detector
import toy_logs
from review_logs import accepted, boxes, look, marks_file, recognised, rejected, reviewed, run_of, written
from toy_logs import GOLDEN, chunk_spans, good, judged, messages, monitor, scripted, send, strange, writer

from plausi.data._images import read_image
from plausi.monitor import InputError, Log, attach_detector
from plausi.monitor._crops.verdict import CropVerdict
from plausi.monitor._format.codes import PACKED_RESULT
from plausi.review import _cards, _database
from plausi.review._report import read_severities


def drive(*names):
    """Every crop is stored, so every verdict is a sample, which has an embedding."""
    frames = toy_logs.drive(*names)
    return [(image, verdict, data | {"sample": "random" if verdict else "rejected"}) for image, verdict, data in frames]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drive")
    scripted(folder, drive())
    return reviewed(folder)


def test_the_summary_counts_frames_reasons_tracks_and_latency(report):
    summary, _ = report
    assert [summary[name] for name in ("complete", "frames", "rejected", "reject_rate")] == [True, 20, 11, 0.55]
    assert (summary["start"], summary["end"]) == ("2023-11-14T22:13:20.000Z", "2023-11-14T22:13:20.190Z")
    assert (summary["reasons"]["ok"], summary["reasons"]["bad_input"]) == (9, 1)
    assert summary["calibrated_reject_rate"] == pytest.approx(monitor()._contents.calibration.reject_rate)
    states = {"confirmed": 2, "pending": 1, "rejected": 2}
    assert summary["tracks"] == {"count": 5, "with_rejections": 4, "last_state": states}
    assert summary["latency_ms"] == {"p50": 10, "p90": 18, "p99": 20, "max": 20}
    assert [(row["camera"], row["rejected"]) for row in summary["cameras"]] == [("front", 8), ("rear", 2), (None, 1)]
    assert summary["events"] == {"rejections": 5, "sampled_accepts": 2}


def test_clusters_count_objects_and_say_what_differed(report):
    clusters = [(top["label"], top["finding"], top["signs"], top["frames"]) for top in report[0]["clusters"]]
    assert clusters == [
        ("green bar", "weak evidence", 3, 9),
        ("blue disc", "weak evidence", 1, 1),
        (None, "got bad input", 1, 1),
    ]


def test_without_embeddings_clusters_part_by_what_was_seen_clearly(tmp_path):
    def seen(*reading):
        record = PACKED_RESULT.pack(1, 0, 0, 0xFFFF, 5, 0.5) + np.array(reading, "f4").tobytes()
        return rejected(real=(strange()[0], CropVerdict(record, monitor()._contents.knowledge)))

    assert monitor()._contents.knowledge.values == (("red", "blue", "green"), ("disc", "ring", "bar"))
    blue, green = seen(0, 1, 0, 1, 0, 0), seen(0, 0, 1, 0, 0.1, 0)
    faint_blue, faint_green = seen(0, 0.29, 0, 1, 0, 0), seen(0, 0, 0.1, 1, 0, 0)
    written(tmp_path, [blue, blue, seen(0, 0.31, 0, 1, 0, 0), faint_blue, faint_green, green])
    clusters = [(top["finding"], top["signs"]) for top in reviewed(tmp_path)[0]["clusters"]]
    assert clusters == [("saw blue", 3), ("colour unclear", 2), ("saw green, shape unclear", 1)]


def test_an_event_has_its_crops_and_expected_beside_observed_attributes(report):
    verdict, events = strange()[1], report[1]["events"]
    [event] = [event for event in events if (event["camera"], event["track"]) == ("front", "1")]
    assert (event["verdicts"], event["rejected"], event["state"]) == (4, 4, "rejected")
    assert (event["score"], event["threshold"]) == (verdict.score, monitor().threshold)
    assert (event["expected"], event["attributes"]) == (verdict.label.split(), list(verdict.attributes.values()))
    assert len({picture["image"] for picture in event["pictures"]}) == 4
    [mixed] = [event for event in events if event["track"] == "3" and not event["accepted"]]
    assert [picture["accepted"] for picture in mixed["pictures"]] == [False, True, True, True]


def test_ids_that_differ_in_one_digit_stay_apart(tmp_path):
    ids = [{"camera": f"camera{camera}", "track": track, "stamp": 0} for camera in range(10) for track in range(100)]
    scripted(tmp_path, [(None, good()[1], each) for each in ids], chunk=500)
    assert reviewed(tmp_path)[0]["tracks"]["count"] == 1000


def test_crops_form_objects_by_track_by_time_and_by_run(tmp_path):
    reused = [(*strange(), {"track": "1", "stamp": stamp}) for stamp in (0.0, 1.9, 4.0, 0.5)]
    timed = [(*strange(), {"stamp": stamp}) for stamp in (9.0, 9.4, 9.8, 10.4)]
    other = (*judged("blue bar", False), {"stamp": 9.9})
    scripted(tmp_path, [*reused, *timed, other, (*strange(), {}), (*strange(), {})])
    [second] = scripted(tmp_path, reused[-1:])
    summary, data = reviewed(tmp_path)
    events = sorted(data["events"], key=lambda event: (event["run"] in second.name, event["object"]))
    assert [event["verdicts"] for event in events] == [2, 1, 1, 3, 1, 1, 1, 1, 1]
    assert (summary["runs"], summary["tracks"]["count"]) == (2, 4)


def test_the_timeline_shows_when_the_rate_rose_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(_database, "_BATCH_BYTES", 5000)
    scripted(tmp_path, [(None, (strange() if 40 <= index < 70 else good())[1], {}) for index in range(100)])
    timeline = reviewed(tmp_path)[0]["timeline"]
    assert [bar["reject_rate"] for bar in timeline] == [0, 0, 1, 0.5, 0]
    assert timeline[2]["start"] == "2023-11-14T22:13:20.400Z"


def test_a_page_with_little_room_shows_each_cluster_and_counts_all(tmp_path, monkeypatch):
    monkeypatch.setitem(_cards.MAX_EVENTS, False, 4)
    monkeypatch.setattr(_cards, "_PICTURE_BYTES", 3000)
    scripted(tmp_path, drive())
    summary, data = reviewed(tmp_path)
    shown = [event["cluster"] for event in data["events"] if not event["accepted"]]
    assert (len(shown), set(shown)) == (4, {top["id"] for top in summary["clusters"]})
    assert data["totals"]["rejections"] == 5
    assert 0 < sum(map(len, data["images"])) <= 3000


def test_severity_ranks_clusters(tmp_path):
    scripted(tmp_path, drive())
    label = judged("blue bar", False)[1].label
    (tmp_path / "severity.csv").write_text(f"Hazards\n\nClass;Severity\n{label.upper()};2,5\n")
    summary, data = reviewed(tmp_path, tmp_path / "severity.csv")
    assert [(top["label"], top["severity"]) for top in summary["clusters"]][:2] == [
        (label, 2.5),
        (strange()[1].label, 0),
    ]
    assert {event["severity"] for event in data["events"] if event["label"] == label} == {2.5}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("stop,1", "no monitor in the logs has"),
        ("0,high", "no plain number"),
        ("0,-1", "no plain number"),
        ("0,1.000", "no plain number"),
        ("0,1\nred disc,2", "another severity"),
        ("0,", "no severities"),
    ],
)
def test_a_doubtful_severity_table_is_refused(tmp_path, rows, words):
    (tmp_path / "severity.csv").write_text(f"class,severity\n{rows}\n")
    with pytest.raises(InputError, match=words):
        read_severities(tmp_path / "severity.csv", [monitor()._contents.knowledge])


def test_logs_of_two_monitors_and_a_name_that_looks_like_markup(tmp_path):
    names = [f"</script><img src=x>{index}" for index in range(6)]
    scripted(tmp_path, drive())
    scripted(tmp_path, drive(*names), names)
    summary, data = reviewed(tmp_path)
    assert (len(summary["monitors"]), len(summary["clusters"])) == (2, 6)
    assert names[0] in {event["label"] for event in data["events"]}
    assert "<img src=x>" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_empty_log_and_one_without_crops_give_pages(tmp_path):
    writer(tmp_path).close()
    summary, data = reviewed(tmp_path)
    assert (summary["complete"], summary["frames"], summary["reject_rate"], data["events"]) == (True, 0, None, [])
    log = writer(Log(tmp_path, crops=False))
    send(log, strange())
    log.close()
    assert [event["pictures"] for event in reviewed(tmp_path)[1]["events"]] == [[]]


def test_a_log_without_its_start_and_monitor_still_gives_a_page(tmp_path):
    [log] = scripted(tmp_path, drive())
    first = chunk_spans(log)[1].start
    log.write_bytes(bytes(first) + log.read_bytes()[first:])
    summary, data = reviewed(tmp_path)
    assert (summary["complete"], summary["frames"], summary["monitors"][0]["sha256"]) == (False, 20, None)
    assert {event["expected"] for event in data["events"]} == {None}


def test_the_command_reviews_what_run_logged(tmp_path, toy, plausi):
    data = toy.save(tmp_path / "frames.npz", 30)
    ran = plausi("run", toy.model, toy.monitor, data, "--log", tmp_path / "log", "--json")
    rejected = sum(not json.loads(line)["accepted"] for line in ran.out.splitlines())
    status, out, _ = plausi("review", tmp_path / "log", "-o", tmp_path / "report.html", "--json")
    summary = json.loads(out)
    assert (status, summary["frames"], summary["rejected"], summary["tracks"]["count"]) == (0, 30, rejected, 10)
    assert summary["crops"] == len(messages(tmp_path / "log")["crop"])


def test_the_command_exits_with_1_on_a_gap_and_writes_the_page(tmp_path, plausi):
    status, out, err = plausi("review", GOLDEN, "-o", tmp_path / "report.html")
    assert status == 1
    assert "INCOMPLETE (2 verdicts dropped, 0 missing): 20 verdicts" in out
    assert "dropped 2 verdicts of run 0123456789abcdef (9 to 10)" in err
    assert "Incomplete" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_run_without_its_end_has_an_unknown_loss(tmp_path, plausi):
    [log] = scripted(tmp_path, drive())
    log.write_bytes(log.read_bytes()[: chunk_spans(log)[2].stop])
    assert "0 verdicts dropped, an unknown number missing" in plausi("review", log, "-o", tmp_path / "report.html").out


def test_the_command_never_overwrites_a_log(tmp_path, plausi):
    [log] = scripted(tmp_path, drive())
    status, _, err = plausi("review", tmp_path, "-o", log)
    assert (status, "would be overwritten" in err, len(messages(tmp_path)["verdict"])) == (2, True, 20)


def test_recognised_subjects_are_counted_apart_and_their_groups_come_last(tmp_path, plausi):
    named = [recognised("parking", embedding=look(1))] * 5 + [rejected(embedding=look(1))]
    contested = [recognised("parking", embedding=look(2)), *[accepted(embedding=look(2))] * 3]
    written(tmp_path, named + contested)
    summary, _ = reviewed(tmp_path)
    assert [(top["signs"], top["recognised"]) for top in summary["clusters"]] == [(1, False), (6, True)]
    assert summary["clusters"][1]["finding"] == "recognised as parking"
    assert [summary[name] for name in ("reject_rate", "recognised", "unrecognised_rate")] == [0.7, 6, 0.25]
    assert "25.0% of the other crops, against" in plausi("review", tmp_path, "-o", tmp_path / "report.html").out


@pytest.mark.parametrize("logged_as_accepted", [False, True])
def test_an_unmonitored_box_is_neither_an_accept_nor_a_rejection(tmp_path, plausi, logged_as_accepted):
    log = boxes(tmp_path, logged_as_accepted)
    summary, data = reviewed(tmp_path)
    for part in summary, *summary["timeline"], *summary["cameras"]:
        assert (part["rejected"], part["reject_rate"]) == (2, pytest.approx(2 / 3))
    assert summary["events"] == {"rejections": 2, "sampled_accepts": 1}
    assert sorted(event["sequence"] for event in data["events"]) == [0, 1, 2]
    marks = marks_file(tmp_path / "m.json", run_of(log), *((at, "new_sign") for at in range(4)))
    plausi("log", "dataset", log, "--marks", marks, "-o", tmp_path / "data")
    weights = [line.split(",")[4] for line in (tmp_path / "data/labels.csv").read_text().splitlines()]
    assert weights == ["weight", "1", "1", "1"]


def test_a_detectors_log_shows_each_box_outlined_in_its_surroundings(tmp_path):
    model, monitor = (GOLDEN.with_name(f"v1-detector.{suffix}") for suffix in ("onnx", "plausi"))
    with attach_detector(model, monitor, log=tmp_path) as detector:
        found = [box for seed in range(6) for box in detector(toy_detector.scene(seed)[0], stamp=seed)]
    summary, data = reviewed(tmp_path)
    assert summary["rejected"] == sum(not box and box.reason != "unmonitored" for box in found) > 0
    assert summary["events"]["rejections"] == summary["rejected"]
    for event in data["events"]:
        jpeg = base64.b64decode(data["images"][event["pictures"][0]["image"]].partition(",")[2])
        pixels = read_image(io.BytesIO(jpeg)).astype(int)
        rows, columns = np.nonzero(np.abs(pixels - (255, 230, 0)).max(axis=2) < 40)
        assert np.ptp(columns) / np.ptp(rows) == pytest.approx(event["box"][2] / event["box"][3], rel=0.2)
        assert np.ptp(columns) < 0.8 * pixels.shape[1]
