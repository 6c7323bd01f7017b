"""A detector's boxes go to the user's tracker, and its ids come back as tracks."""

from collections import defaultdict

import numpy as np
import pytest
from overlooked_boxes import overlook_in_every_frame
from toy_detector import scene
from toy_logs import messages

from plausi.monitor import Guard, InputError, attach_detector

EMPTY, CAR = scene(0, [])[0], scene(7, ["vehicle"])[0]


def frame_of(number, *kinds):
    """The same places in every frame, but never the same pixels."""
    frame = scene(7, kinds)[0]
    return frame + np.random.default_rng(number).integers(0, 3, frame.shape, np.uint8)


def by_place(boxes):
    return [f"{left:.0f},{top:.0f}" for left, top, _, _ in boxes.xyxy]


@pytest.fixture
def tracked(golden):
    return lambda tracker, **options: attach_detector(golden.model, golden.monitor, tracker=tracker, **options)


@pytest.fixture
def bytetrack():
    return pytest.importorskip("trackers").ByteTrackTracker


def test_the_arrays_hold_the_boxes_and_then_the_overlooked_ones(detector, monkeypatch):
    overlook_in_every_frame(monkeypatch, (1, 2, 30, 40))
    result = detector(frame_of(0, "person", "dog"))
    xyxy, probabilities, classes, groups, verdicts = result.for_tracker()
    assert verdicts == [*result, *result.overlooked]
    assert np.c_[xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]].tolist() == [list(verdict.box) for verdict in verdicts]
    assert probabilities.tolist() == [verdict.probability for verdict in verdicts]
    assert dict(zip(classes.tolist(), groups, strict=True)) == {0: "vehicle", 1: "person", 2: "dog"}


def test_only_an_empty_road_gives_empty_arrays(detector, golden, node):
    assert [np.shape(part) for part in detector(EMPTY).for_tracker()] == [(0, 4), (0,), (0,), (0,), (0,)]
    assert detector(np.zeros_like(CAR)).for_tracker() is None
    (box,), (confidence,), _, *maps = node(CAR)
    guard, boxes = Guard(golden.monitor), [[np.nan] * 4, [9, 9, 0, 9], box, box, box]
    found = boxes, [0.9, 0.9, np.nan, 0.9, confidence], [0, 0, 0, 77, 0]
    result = guard.boxes(*found, *maps)
    assert result.for_tracker().verdicts == result[4:]
    assert guard.boxes(*(part[:4] for part in found), *maps).for_tracker() is None


def test_boxes_that_cannot_be_judged_still_go_to_the_tracker_with_their_confidence(golden, node):
    *found, first, second = node(CAR)
    result = Guard(golden.monitor).boxes(*found, first * np.nan, second)
    assert (result[0].reason, result.for_tracker().probabilities.tolist()) == ("bad_input", found[1].tolist())


def test_a_tracker_of_the_library_gives_tracks_that_reach_the_log(tracked, bytetrack, tmp_path):
    with tracked(tracker := bytetrack(), log=tmp_path) as detector:
        cars = [detector(frame_of(number, "vehicle"), stamp=number / 30)[0] for number in range(4)]
        assert detector.health
    assert [car.track_id for car in cars] == [None, 0, 0, 0]
    assert [car.track is not None and car.track.state for car in cars] == [False, "pending", "pending", "confirmed"]
    assert tracker.tracked_objects.tracker_id.tolist() == [0]
    assert messages(tmp_path)["verdict"][-1]["track"] == "0"


@pytest.mark.parametrize(("between", "last_id"), [(EMPTY, 1), (EMPTY * 0, 0)], ids=["empty", "failed"])
def test_empty_frames_age_the_tracks_and_failed_ones_are_not_taken_for_empty(tracked, bytetrack, between, last_id):
    detector = tracked(bytetrack(lost_track_buffer=3))
    *_, (car,) = map(detector, [CAR, CAR, *[between] * 5, CAR, CAR])
    assert car.track_id == last_id


@pytest.mark.parametrize(
    ("stamps", "last_id"),
    [([0, 0.1, 0.6, 0.7], 0), ([0, 0.1, 1.6, 1.7], 1), ([50, 50.1, 0, 0.1], 0)],
    ids=["a short gap", "a long gap", "a loop"],
)
def test_the_tracker_follows_the_stamps_unless_they_jump(tracked, bytetrack, stamps, last_id):
    detector = tracked(bytetrack())
    assert [detector(CAR, stamp=stamp)[0].track_id for stamp in stamps][-1] == last_id


def test_stamps_in_milliseconds_are_reported(tracked, bytetrack):
    detector = tracked(bytetrack())
    with pytest.warns(RuntimeWarning, match="in seconds"):
        [detector(CAR, stamp=number * 33) for number in range(5)]


class Counting:
    def __init__(self):
        self.frames = 0

    def ids(self, boxes):
        self.frames += 1
        return by_place(boxes)


@pytest.mark.parametrize(
    "given", [lambda one: one.ids, lambda one: {"front": one.ids}, lambda one: {"front": one.ids, "rear": one.ids}]
)
def test_two_cameras_never_share_a_tracker(tracked, given):
    detector = tracked(given(one := Counting()))
    assert detector(CAR, camera="front")[0].track_id
    with pytest.warns(RuntimeWarning, match="no tracker of its own"):
        (car,) = detector(CAR, camera="rear")
    assert (car.accepted, car.track_id, one.frames, detector.health.cameras) == (True, None, 1, {"rear": "misused"})


def test_a_mapping_gives_each_camera_its_own_tracker_or_none(tracked, bytetrack):
    detector = tracked(defaultdict(bytetrack, side=None))
    frames = {"front": CAR, "rear": frame_of(0, "dog", "person"), "side": CAR}
    for _ in range(2):
        ids = [{verdict.track_id for verdict in detector(frame, camera=name)} for name, frame in frames.items()]
    assert (ids, detector.health.state) == ([{0}, {0, 1}, {None}], "ok")


@pytest.mark.parametrize(
    ("tracker", "cause"),
    [
        (lambda boxes: 1 / 0, "ZeroDivisionError"),
        (lambda boxes: None, "TypeError"),
        (lambda boxes: [1], "1 ids for 2 boxes"),
        (lambda boxes: boxes.xyxy, "ValueError"),
        (lambda boxes: boxes.probabilities, "no whole number"),
        (lambda boxes: [[1], [2]], "no whole number"),
        (lambda boxes: [5, 5], "repeats"),
    ],
)
def test_a_broken_tracker_costs_only_the_tracks_and_shows_in_health(tracked, detector, tracker, cause):
    broken, frame = tracked(tracker), frame_of(0, "vehicle", "lamp")
    with pytest.warns(RuntimeWarning, match=cause):
        result = broken(frame)
    assert (result, [verdict.track for verdict in result]) == (detector(frame), [None, None])
    assert (broken.health.state, cause in broken.health.explain()) == ("misused", True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ids", [[7, None], np.array([7, -1]), np.array([7.0, -1.0])])
def test_ids_may_come_in_any_plain_form(tracked, ids):
    assert [repr(v.track_id) for v in tracked(lambda boxes: ids)(frame_of(0, "vehicle", "dog"))] == ["7", "None"]


@pytest.mark.parametrize(("tracker", "cause"), [(Counting, "is a class"), ({"a": "bytetrack"}, "of the type str")])
def test_what_is_no_tracker_is_refused_at_once(tracked, tracker, cause):
    with pytest.raises(InputError, match=cause):
        tracked(tracker)


def test_overlooked_boxes_confirm_no_track_and_count_for_nothing_in_health(tracked, monkeypatch):
    overlook_in_every_frame(monkeypatch, (1, 2, 30, 40))
    detector = tracked(by_place)
    for number in range(12):
        (car,) = detector(frame_of(number), stamp=number / 10).overlooked
    assert (car.track_id, car.track.state, detector.health.reject_rate) == ("1,2", "pending", None)


def test_overlooked_boxes_keep_a_confirmed_track_alive(tracked, monkeypatch):
    detector = tracked(by_place)
    for number in range(3):
        (car,) = detector(frame_of(number, "vehicle"), stamp=number)
    overlook_in_every_frame(monkeypatch, car.box)
    states = [detector(EMPTY, stamp=stamp).overlooked[0].track.state for stamp in range(3, 10)]
    assert states == ["confirmed"] * 7


@pytest.mark.parametrize(("tracks_all", "rate"), [(False, 240 / 480), (True, 60 / 300)])
def test_tracks_never_raise_the_reject_rate_and_one_track_supplies_30_rejections(tracked, tracks_all, rate):
    def tracker(boxes):
        return [id if tracks_all or v else None for id, v in zip(by_place(boxes), boxes.verdicts, strict=True)]

    detector = tracked(tracker)
    for number in range(120):
        result = detector(frame_of(number, "vehicle", "vehicle", "person", "lamp"))
        assert sorted(map(bool, result)) == [False, False, True, True]
    assert detector.health.reject_rate == pytest.approx(rate)
