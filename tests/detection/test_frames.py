"""A detector's frame is a value: health, tracks and the caller see it, also where it has no box."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from toy_detector import scene

from plausi.monitor import BoxVerdict, Frame, FrameResult, Guard, Verdict
from plausi.monitor._monitor import Monitor, new_monitor
from plausi.monitor._tracking.health import RECOVERY

CAR = scene(7, ["vehicle"])[0]


def empty_road(seed):
    return scene(seed % 7, [])[0]


def test_a_result_is_the_list_of_verdicts_with_what_is_known_of_the_frame(golden, detector, node):
    frame = {"stamp": np.float32(2.5), "camera": "front"}
    for result in detector(CAR, **frame), Guard(golden.monitor).boxes(*node(CAR), **frame):
        for kept in result, copy.copy(result), pickle.loads(pickle.dumps(result)):
            assert (type(kept), kept.stamp, kept.camera, kept.problem) == (FrameResult, 2.5, "front", None)
            assert kept == [result[0]]
        assert isinstance(result[0], BoxVerdict)
        assert isinstance(result[0], Verdict)
    assert (detector(empty_road(0)).problem, detector(CAR[:0]).problem) == (None, "the frame is empty")


def test_one_nan_box_is_a_fault_however_many_good_ones_follow_in_its_frame(golden, node):
    guard, (*found, first, second) = Guard(golden.monitor), node(CAR)
    boxes, confidences, classes = (np.repeat(values, 100, axis=0) for values in found)
    boxes[0] = np.nan
    verdicts = guard.boxes(boxes, confidences, classes, first, second)
    assert [verdict.reason for verdict in verdicts] == ["bad_input"] + ["ok"] * 99
    guard.boxes(boxes[1:], confidences[1:], classes[1:], first, second)
    assert guard.health.state == "fault"
    assert guard.health.explain().startswith("its box or its confidence holds NaN or infinity; ")


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("spoilt", [0, 1])
def test_no_boxes_from_maps_that_are_not_finite_are_a_fault_and_no_empty_road(golden, node, spoilt, value):
    """NaN passes no threshold, so a node's own decoding finds nothing in it."""
    guard, maps = Guard(golden.monitor), node(empty_road(0))[3:]
    assert (guard.boxes([], [], [], *maps), guard.health.state) == ([], "unverified")
    maps[spoilt].flat[-1] = value
    for _ in range(RECOVERY + 1):
        result = guard.boxes([], [], [], *maps, tracks=[])
        assert ([(v.reason, v.box) for v in result], guard.health.state) == ([("bad_input", None)], "fault")
    assert result.problem == "the model's feature maps hold NaN or infinity"


@pytest.mark.parametrize("kinds", [[], ["dog"]], ids=["empty", "unmonitored"])
def test_a_fault_ends_after_30_frames_with_nothing_to_judge_but_not_after_blank_ones(detector, monkeypatch, kinds):
    with monkeypatch.context() as patch:
        patch.setattr(detector._session.backend, "run", lambda: 1 / 0)
        assert "ZeroDivisionError" in detector(CAR).problem
    for frame in range(RECOVERY):
        detector(np.zeros_like(CAR))
        assert detector.health.state == "fault"
        detector(scene(frame, kinds)[0])
    assert detector.health.state == "ok"


@pytest.mark.parametrize(("rate", "frames"), [(30, 300), (5, 50), (0.1, 10), (None, 300)])
def test_implausible_ends_after_10_seconds_of_empty_road(detector, monkeypatch, rate, frames):
    """Without stamps a frame counts for 1/30 s, and a gap between frames for at most 1 s."""
    monkeypatch.setattr("plausi.monitor._pipeline.monotonic", lambda: 0.0)
    for frame in range(-200, 0):
        detector(scene(frame % 7, ["lamp"] * 4)[0], stamp=rate and frame / rate)
    assert "of recent boxes are rejected" in detector.health.explain()
    for frame in range(frames):
        assert detector.health.state == "implausible"
        detector(empty_road(frame), stamp=rate and frame / rate)
    detector(CAR)
    assert (detector.health.state, detector.health.reject_rate) == ("ok", 0)


@pytest.mark.parametrize("track_rule", ["steady", "changing"])
def test_a_vehicle_that_flickers_between_car_and_truck_is_confirmed(golden, node, track_rule):
    contents = Monitor.load(golden.monitor)._contents
    knowledge = replace(contents.knowledge, names=("car", "person", "truck"))
    monitor = new_monitor(replace(contents, knowledge=knowledge).with_rule(label_of=(0, 1, 0)))
    guard, (boxes, confidences, _, *maps) = Guard(monitor, track_rule=track_rule), node(CAR)
    verdicts = [guard.boxes(boxes, confidences, [n % 2 * 2], *maps, tracks=[5], stamp=n / 30)[0] for n in range(12)]
    assert all(verdicts)
    assert [verdict.track.label for verdict in verdicts] == [None, None, *["car", "truck"] * 5]
    person = node(scene(7, ["person"])[0])
    later = [guard.boxes(*person, tracks=[5], stamp=(12 + n) / 30)[0].track for n in range(11)]
    assert later[-1].label == "person"


BLANK = {
    "array": np.full((96, 128, 3), (9, 20, 30), np.uint8),
    "rgb": Frame(np.full((96, 128, 3), (9, 20, 30), np.uint8), "rgb", 128, 96),
    "grey": Frame(bytes(96 * 128), "grey", 128, 96),
    "bgra with any alpha": Frame(np.uint8([[1, 2, 3, 0], [1, 2, 3, 255]] * 48 * 128), "bgra", 128, 96),
    "yuyv": Frame(bytes([90, 100, 90, 140] * 48 * 128), "yuyv", 128, 96),
    "nv12 with noise below black": Frame(bytes([0, 9] * 48 * 128 + [128] * 48 * 128), "nv12", 128, 96),
}


@pytest.mark.parametrize("frame", BLANK.values(), ids=BLANK)
def test_a_blank_frame_is_bad_input_in_any_format(golden, detector, node, frame):
    guard, (*found, first, second) = Guard(golden.monitor), node(CAR)
    for result in guard.boxes([], [], [], first, second, frame=frame, tracks=[]), detector(frame):
        assert (result.problem, [(v.reason, v.box) for v in result]) == ("the frame is blank", [("bad_input", None)])
    result = guard.boxes(*found, first, second, frame=frame)
    assert (result.problem, [v.explain() for v in result]) == (
        "the frame is blank",
        ["car rejected: the frame is blank"],
    )


@pytest.mark.parametrize("place", [(0, 0, 0), (3, 5, 1), (48, 64, 2), (95, 127, 2)])
def test_one_other_pixel_anywhere_makes_a_frame_not_blank(golden, node, place):
    guard, pixels = Guard(golden.monitor), np.zeros((96, 128, 3), np.uint8)
    pixels[place] = 1
    for frame in pixels, Frame(pixels, "bgr", 128, 96):
        result = guard.boxes([], [], [], *node(CAR)[3:], frame=frame)
        assert (result, result.problem) == ([], None)


def test_a_fisheyes_black_corners_do_not_make_the_whole_frame_be_compared(golden, node):
    compared = []

    class Watched(np.ndarray):
        def __eq__(self, other):
            compared.append(self.size)
            return np.asarray(self) == np.asarray(other)

    y, x = np.ogrid[-540:540, -960:960]
    fisheye = np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8)
    fisheye[x**2 + y**2 > 540**2] = 0
    assert Guard(golden.monitor).boxes(*node(CAR), frame=fisheye.view(Watched)).problem is None
    assert 0 < sum(compared) <= 1920 * 3
