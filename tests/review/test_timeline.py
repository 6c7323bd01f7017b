"""The lanes, bins and frames that a page gets. check_timeline.py looks at them in a browser."""

import pytest
import toy
from review_logs import accepted, boxes, rejected, reviewed, written
from toy_logs import filmed, foggy_drive, good

from plausi.monitor import attach
from plausi.review import _cards, _report, _timeline
from plausi.review._summary import health_in_words, summary_lines

BLIND = {"health": "blind", "visibility": 0.1}


def health(summary):
    return health_in_words(summary["drive"], summary["detector"])


def test_the_summary_has_the_blind_time_and_the_latency_of_a_frame(tmp_path):
    filmed(tmp_path, foggy_drive() + foggy_drive(source="clear.mp4", health="ok"))
    summary, data = reviewed(tmp_path)
    assert summary["drive"]["health"] == {"blind": {"frames": 20, "seconds": 2}, "ok": {"frames": 100, "seconds": 10}}
    assert summary_lines(summary)[1].startswith("health    blind for 2 s; 20 of 120 frames, in 1 of 2 timelines")
    assert summary["latency_ms"]["p50"] == 12
    assert [(lane["source"], lane["length"]) for lane in data["lanes"]] == [("drive.mp4", 6), ("clear.mp4", 6)]


def test_a_pause_in_the_frames_is_not_called_ok(tmp_path):
    filmed(tmp_path, [{"stamp": stamp} for stamp in (0, 0.1, 0.2, 0.3, 5.3, 5.4)])
    assert health(reviewed(tmp_path)[0])[:2] == (True, "no frames for 5 s")


def test_a_classifier_that_gets_only_crops_may_wait_for_the_next_sign(tmp_path):
    with attach(toy.model, toy.monitor, log=tmp_path) as classifier:
        for stamp in 0, 0.1, 0.2, 0.3, 5.3, 5.4:
            classifier(good()[0], stamp=stamp)
    assert health(reviewed(tmp_path)[0]) == (False, "ok in 6 frames", [])


def test_a_camera_that_stops_early_is_not_called_ok(tmp_path):
    filmed(tmp_path, [{"camera": "front"}, {"camera": "rear"}] * 10 + [{"camera": "front"}] * 30)
    summary, data = reviewed(tmp_path)
    assert health(summary).headline == "no frames for 3 s"
    assert [(lane["camera"], lane["length"]) for lane in data["lanes"]] == [("rear", 4), ("front", 4)]


def test_files_without_stamps_are_measured_in_frames(tmp_path):
    filmed(tmp_path, foggy_drive(stamp=None))
    summary, data = reviewed(tmp_path)
    assert health(summary).headline == "blind for 20 frames"
    assert (data["lanes"][0]["timed"], data["lanes"][0]["length"]) == (False, 60)


def test_a_log_without_frame_records_has_no_health_and_joins_the_verdicts_of_a_call(tmp_path):
    written(tmp_path, [rejected(stamp=stamp, latency_ns=10**6) for stamp in (1, 1, 1, 2, 2, 2)])
    summary, data = reviewed(tmp_path)
    assert health(summary).headline == "not logged"
    assert (summary["latency_ms"]["max"], [len(frame[-1]) for frame in data["frames"]]) == (3, [3, 3])


def test_a_log_without_health_is_not_hidden_by_one_that_is_ok(tmp_path):
    boxes(tmp_path)
    filmed(tmp_path, [{}] * 3)
    assert health(reviewed(tmp_path)[0]).details == [
        "not logged in 1 timeline",
        "no estimate of visibility, so fog may go unnoticed",
    ]


@pytest.mark.parametrize("stamps", [(0, 5, 1), (1, 1, 1), (-1e308, 1e308, 1e308)])
def test_a_clock_that_makes_no_sense_is_not_used(tmp_path, stamps):
    written(tmp_path, [accepted(stamp=stamp, latency_ns=at, crop=None) for at, stamp in enumerate(stamps)])
    [lane] = reviewed(tmp_path)[1]["lanes"]
    assert (lane["timed"], len(lane["bins"])) == (False, 3)


def test_a_page_keeps_to_its_size_and_gives_up_the_healthy_lanes_first(tmp_path, monkeypatch):
    monkeypatch.setattr(_report, "_PAGE_BYTES", 200_000)
    monkeypatch.setattr(_timeline, "_PICTURE_BYTES", 10_000)
    monkeypatch.setattr(_timeline, "_LANE_BYTES", 20_000)
    frames = [{"source": f"{number}{'<' * 250}", "kinds": ("lamp",)} for number in range(100)]
    filmed(tmp_path, [*frames, BLIND])
    summary, data = reviewed(tmp_path)
    assert 190_000 < (tmp_path / "report.html").stat().st_size <= 200_000
    assert (summary["drive"]["timelines"], data["lanes"][0]["source"]) == (101, "drive.mp4")
    assert len(data["lanes"]) < 101


def test_a_full_page_keeps_a_detectors_tracks_before_its_single_boxes(tmp_path, monkeypatch):
    monkeypatch.setitem(_cards._MAX_BOX_EVENTS, False, 2)
    box = dict.fromkeys(["attributes", "clarity"]) | {"confidence": 0.4, "reason": "background"}
    written(tmp_path, [rejected(**box, track=track) for track in [*[None] * 10, "a", "b"] * 3], task="detector")
    summary, data = reviewed(tmp_path)
    assert summary["events"]["rejections"] == 32
    assert sorted((card["track"], card["rejected"]) for card in data["events"]) == [("a", 3), ("b", 3)]
