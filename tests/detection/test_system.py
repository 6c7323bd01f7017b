"""The gate judges the detector and its monitor together: missed objects, phantoms, the probability and tracks."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import toy
import toy_layouts
from overlooked_boxes import overlooked
from toy_detector import scene
from toy_layouts import coco

from plausi.bench import evaluate
from plausi.bench._evaluation import metrics
from plausi.bench._evaluation.gate import decision
from plausi.bench._evaluation.measures import Measured
from plausi.bench._evaluation.tables import report_lines
from plausi.monitor import InputError, Monitor
from plausi.monitor._boxes.contents import BoxRule
from plausi.monitor._boxes.task import FrameJudge
from plausi.monitor._file import encode
from plausi.monitor._format.codes import NO_CLASS

MODEL, RELEASED = toy.GOLDEN / "v1-detector.onnx", toy.GOLDEN / "v1-detector.plausi"
UNSEEN = [112, 80, 10, 12]  # where no frame shows anything
LAX = "false_rejects<=90%"


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    monkeypatch.setattr(metrics, "RESAMPLES", 40)


def frame(seed, kinds, *more):
    """A frame with its labels. Bins are labelled as persons, which the monitor rejects. Lamps are phantoms."""
    pixels, squares = scene(seed, kinds)
    return pixels, [*((kind.replace("bin", "person"), box) for kind, box in squares if kind != "lamp"), *more]


def street(count=8):
    """In each frame, the model misses one person of three, and the monitor rejects another."""
    return [frame(seed, ["vehicle", "person", "bin", "lamp"], ("person", UNSEEN)) for seed in range(count)]


def monitor(threshold=5.0, **rule):
    """The usual threshold lies between the scores of the real squares and those of the bins and lamps."""
    contents = replace(Monitor.load(RELEASED)._contents, threshold=threshold).with_rule(**rule)
    tests = contents.rule.self_tests
    monitored = np.take(contents.rule.label_of, tests[:, 5].astype(int)) != NO_CLASS
    return Monitor(encode(contents.with_rule(self_tests=tests[monitored])), "changed")


def counts(of):
    return [stage["count"] for name, stage in of.items() if name != "value"]


def by(report, column):
    return {row["value"]: counts(row) for row in report["system"]["slices"][column]}


def results(report):
    return [(result["slice"], result["status"], result["value"]) for result in report["gate"]["results"]]


@pytest.fixture
def with_overlooked(monkeypatch):
    """The monitor has a probability, and offers the unseen person and a false alarm in each frame."""
    check = FrameJudge.check

    def offering(self, rows, pixels):
        result = check(self, rows, pixels)
        result.overlooked = [overlooked(self._contents, box, 1, 0.9) for box in (UNSEEN, [0, 0, 6, 6])]
        return result

    monkeypatch.setattr(FrameJudge, "check", offering)
    monkeypatch.setattr(BoxRule, "has_probability", True)


def test_missed_objects_and_phantoms_are_counted_at_each_stage(with_overlooked, tmp_path):
    report = evaluate(MODEL, monitor(), coco(tmp_path, street()), require="missed_objects[class=person]<=50%")
    assert by(report, "class") == {"person": [8, 16, 8], "vehicle": [0, 0, 0]}
    assert by(report, "size") == {"0-15": [8, 8, 0], "32-47": [0, 8, 8]}
    assert counts(report["system"]["phantoms_per_frame"]) == [8, 0, 8]
    assert report["system"]["overlooked"] == {"boxes": 16, "found": 8, "false_alarms": 8}
    assert results(report) == [("class=person", "failed", pytest.approx(2 / 3))]
    assert "find 8 of the missed objects, at 1.000 false alarms a frame" in "".join(report_lines(report))


def test_one_box_finds_one_object_and_crowds_and_regions_are_no_objects(tmp_path):
    pixels, [(_, box)] = frame(0, ["person"])
    data = coco(tmp_path, [(pixels, [("person", box), ("person", box), ("person", UNSEEN), ("DontCare", UNSEEN)])])
    document = json.loads(data.read_text())
    document["annotations"][2]["iscrowd"] = 1
    data.write_text(json.dumps(document))
    missed = evaluate(MODEL, monitor(), data)["system"]["missed_objects"]["with_monitor"]
    assert (missed["count"], missed["of"]) == (1, 2)


def test_frames_with_no_box_and_frames_that_failed_count(tmp_path):
    data = coco(tmp_path, [*street(2), frame(9, [], ("vehicle", UNSEEN))])
    (tmp_path / "0.png").unlink()
    report = evaluate(MODEL, monitor(), data)
    assert by(report, "class") == {"person": [4, 5, 5], "vehicle": [2, 2, 2]}
    assert report["system"]["phantoms_per_frame"]["without_monitor"]["share"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("limits", "verdict"),
    [
        ([], "No decision"),
        (["missed_objects[class=vehicle]<=90%"], "No decision"),
        (["missed_objects[class=person,size=32+]<=90%"], "No decision"),
        (["missed_objects[class=person]<=20%"], "Do not ship"),
        (["missed_objects[class=person]<=90%"], "Ready to ship"),
    ],
)
def test_missing_most_people_is_ready_to_ship_only_if_a_requirement_allows_it(plausi, tmp_path, limits, verdict):
    flags = [word for limit in (LAX, *limits) for word in ("--require", limit)]
    outcome = plausi("evaluate", MODEL, RELEASED, coco(tmp_path, street()), *flags)
    assert outcome.out.splitlines()[-1].startswith(verdict)
    assert outcome.status == (verdict == "Do not ship")
    assert "missed: person" in outcome.out


def test_many_vehicles_do_not_hide_the_missed_people_on_the_first_page(tmp_path):
    items = [frame(seed, ["vehicle"] * 3 + ["bin"]) for seed in range(12)]
    report = evaluate(MODEL, monitor(), coco(tmp_path, items), require="missed_objects<=50%", out=tmp_path)
    assert (report["gate"]["passed"], report["gate"]["ready"]) == (True, False)
    first_page = (tmp_path / "evaluation.html").read_text("utf-8").partition("</article>")[0]
    assert "Ready to ship" not in first_page
    assert "<td>missed: person</td><td>12</td><td>0 = 0.0%</td><td>12 = 100.0%</td>" in first_page


def test_a_class_is_a_label_of_the_data_also_where_the_monitor_joins_two(tmp_path):
    vehicle, person = monitor()._contents.rule.labels
    joined = monitor(labels=(vehicle, person._replace(name="person or cyclist")))
    items = [frame(seed, ["vehicle", "person"], ("cyclist", UNSEEN)) for seed in range(8)]
    limits = [f"missed_objects[class={name}]<=40%" for name in ("person", "cyclist", "person or cyclist")]
    limits += ["phantoms_per_frame[cyclist]<=0.5", "false_rejects[person]<=90%"]
    report = evaluate(MODEL, joined, coco(tmp_path, items), require=limits)
    assert [value for *_, value in results(report)[:4]] == [0, 1, 0.5, 0]
    assert results(report)[4][0] == "class=person or cyclist"
    assert decision(report["gate"])[0] == "Do not ship"


def test_a_label_that_stayed_unmonitored_counts(tmp_path):
    data = coco(tmp_path, street(2))
    assert by(evaluate(MODEL, monitor(label_of=(0, NO_CLASS, NO_CLASS)), data), "class")["person"] == [2, 2, 2]
    for_persons = monitor(label_of=(NO_CLASS, 1, NO_CLASS))
    unknown = evaluate(MODEL, for_persons, data)
    assert by(unknown, "class")["vehicle"] == [2, 2, 2]
    assert "--match 'vehicle=CLASS'" in unknown["notes"][-1]
    named = evaluate(MODEL, for_persons, data, match="vehicle=car")
    assert (by(named, "class")["vehicle"], counts(named["system"]["phantoms_per_frame"])) == ([0, 0, 0], [2, 2, 2])


def test_phantoms_are_sliced_by_the_frames_and_by_the_boxes(tmp_path):
    items = [frame(seed, ["vehicle", "person", "lamp", "lamp"][: 4 if seed < 2 else 2]) for seed in range(8)]
    data = coco(tmp_path, items, lambda index: {"light": "night" if index < 4 else "day"})
    limits = [f"phantoms_per_frame{where}<=0.6" for where in ("", "[light=*]", "[class=*]", "[vehicle,light=night]")]
    assert results(evaluate(MODEL, monitor(50.0), data, require=limits)) == [
        (None, "not enough data", pytest.approx(0.5)),
        ("light=day", "passed", 0),
        ("light=night", "failed", pytest.approx(1)),
        ("class=vehicle", "not enough data", pytest.approx(0.5)),
        ("class=person", "passed", 0),
        ("class=vehicle, light=night", "failed", pytest.approx(1)),
    ]


def test_the_frames_of_a_drive_and_its_copies_are_one_sample(tmp_path):
    data = coco(tmp_path, street(4) * 2, lambda index: {"video_id": index // 2})
    whole = evaluate(MODEL, monitor(), data)["system"]
    assert [whole[name]["with_monitor"]["tracks"] for name in ("missed_objects", "phantoms_per_frame")] == [2, 2]


def test_the_bound_on_a_rate_holds_for_drives_that_differ_widely():
    random = np.random.default_rng(0)
    drives = (random.poisson(20 * random.gamma(0.5, 1, 15)) for _ in range(100))
    assert np.mean([Measured.of_rate(events, np.full(15, 20)).as_json()["bound"] >= 0.5 for events in drives]) >= 0.95


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("missed_objects[persn]<=1%", "did you mean 'person'"),
        ("phantoms_per_frame[whether=rain]<=2", "no column 'whether'"),
        ("hota<=0.3", "higher hota is better"),
        ("hota[person]>=0.3", "remove the brackets"),
    ],
)
def test_a_bad_requirement_is_refused_before_the_detector_runs(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr("plausi.bench._boxes.evaluation.score_boxes", lambda *_: pytest.fail("the model ran"))
    with pytest.raises(InputError, match=cause):
        evaluate(MODEL, monitor(), coco(tmp_path, street(1)), require=limit)


def test_a_classifier_has_no_missed_objects(tmp_path):
    with pytest.raises(InputError, match="is for a detector"):
        evaluate(toy.model, toy.monitor, coco(tmp_path, toy_layouts.crops(0, 6)), require="missed_objects<=1%")


def test_the_calibration_error_weighs_each_bin_by_its_boxes():
    chances, right = np.array([0.12, 0.18, 0.95, 1.0, 0.9]), np.array([False, True, True, True, False])
    assert metrics.calibration_error(chances, right, np.arange(5))["value"] == pytest.approx((0.7 + 0.85) / 5)


def test_the_probability_counts_a_loose_box_as_wrong_and_can_be_required(with_overlooked, tmp_path):
    items = street(30)
    for _, objects in items:
        objects[0][1][2] = 12  # so that the vehicle's box is loose
    report = evaluate(
        MODEL, monitor(), coco(tmp_path, items), require=["calibration_error<=0.9", "calibration_error<=1%"]
    )
    assert [report["system"]["probability"][key] for key in ("right", "wrong")] == [60, 60]
    assert [status for _, status, _ in results(report)] == ["passed", "failed"]


def test_a_monitor_without_a_probability_says_so_and_meets_no_limit_on_it(tmp_path):
    report = evaluate(MODEL, RELEASED, coco(tmp_path, street(2)), require="probability_error_ratio<=100")
    assert (report["system"]["probability"], report["gate"]["passed"]) == (None, False)
    assert "has no probability" in report["gate"]["results"][0]["cause"]


def video(folder, drives=1):
    """Six frames a drive, listed last first. A lamp and a vehicle have no label, and one person is unseen."""
    shots = [frame(drive, ["person", "lamp", "vehicle"], ("person", UNSEEN)) for drive in range(drives)]
    items = [(pixels, [one for one in objects if one[0] == "person"]) for pixels, objects in shots]
    data = coco(folder, [item for item in items for _ in range(6)], lambda n: {"video_id": n // 6, "frame_id": -n})
    document = json.loads(data.read_text())
    for index, box in enumerate(document["annotations"]):
        box["track_id"] = index % 2
    data.write_text(json.dumps(document))
    return data


@pytest.mark.slow
def test_tracks_are_judged_with_the_confidence_and_with_the_probability(with_overlooked, tmp_path):
    pytest.importorskip("trackers")
    limits = ["hota>=0.3", "hota>=0.9", "track_recall>=80%", "phantom_tracks<=30%", "tracked_phantoms_per_frame<=3"]
    report = evaluate(MODEL, monitor(), video(tmp_path, 6), match="vehicle=", require=limits)
    keys, tracks = ("objects", "found", "tracks", "phantom_tracks", "phantom_boxes"), report["system"]["tracks"]
    # ByteTrack names a track in its second frame.
    assert [tracks["confidence"][key] for key in keys] == [72, 30, 6, 0, 0]
    assert [tracks["probability"][key] for key in keys] == [72, 60, 18, 6, 30]
    assert tracks["confidence"]["hota"] == pytest.approx((5 / 12 * 5 / 6) ** 0.5)
    assert tracks["probability"]["hota"] == pytest.approx((10 / 17 * 5 / 6) ** 0.5)
    assert [status for _, status, _ in results(report)] == ["passed", "failed", "not enough data", "failed", "passed"]
    assert "6 of 18" in "".join(report_lines(report))


def test_no_limit_on_tracks_is_met_without_the_extra_or_without_track_ids(with_overlooked, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "trackers", None)
    for data, cause in (video(tmp_path / "video"), "pip install"), (coco(tmp_path, street(2)), "a track id"):
        gate = evaluate(MODEL, monitor(), data, match="vehicle=", require="hota>=0")["gate"]
        assert gate["passed"] is False
        assert cause in gate["results"][0]["cause"]
