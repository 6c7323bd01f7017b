"""The record of each frame, and the sample of whole pictures."""

import base64
import errno
import io
import os
import threading
from collections import Counter

import numpy as np
import pytest
import toy_detector
from PIL import Image
from toy_logs import DETECTOR, filmed, foggy_drive, good, messages, monitor, overlooked_people, seen

from plausi.data._recordings.encodings import Mosaic
from plausi.monitor import Frame, FrameResult, Guard, Log, attach, attach_detector
from plausi.monitor._boxes.task import BoxTask
from plausi.monitor._image.frame import FORMATS
from plausi.monitor._log import writer as _log
from plausi.monitor._log.crops import REJECTED, BoxSampler
from plausi.monitor._log.frames import Frames
from plausi.review._integrity import audit
from plausi.review._logs import open_logs
from plausi.review._reading import Coverage, batches

ROAD, _ = toy_detector.scene(0, ())


@pytest.fixture(autouse=True)
def never_late(monkeypatch):
    monkeypatch.setattr(_log, "_LATE_NS", 10**12)


def pixels(message):
    return np.array(Image.open(io.BytesIO(base64.b64decode(message["data"])))).astype(int)


def column(records, name):
    return [record.get(name) for record in records]


def integrity(folder):
    coverages = [Coverage(file) for file in open_logs([folder]).files]
    for coverage in coverages:
        list(batches(coverage))
    return audit(coverages)


def test_every_frame_has_a_record_that_its_verdicts_name(tmp_path):
    busy, _ = seen("vehicle", "lamp")
    with attach_detector(*DETECTOR, log=tmp_path) as detector:
        for number, (frame, camera) in enumerate([(busy, "front"), (ROAD, "rear"), (ROAD, "front"), (None, "front")]):
            detector(frame, stamp=number / 10, camera=camera)
    frames, verdicts = (messages(tmp_path)[topic] for topic in ("frame", "verdict"))
    assert [column(frames, name) for name in ("frame", "camera", "number", "stamp", "width", "height")] == [
        *([0, 1, 2, 3], ["front", "rear", "front", "front"], [0, 0, 1, 2], [0, 0.1, 0.2, 0.3]),
        *([128, 128, 128, None], [96, 96, 96, None]),
    ]
    assert column(verdicts, "frame") == [0, 0, 3]
    assert frames[0]["latency_ns"] // 2 == verdicts[0]["latency_ns"] > 0
    assert column(frames, "problem") == [None, None, None, verdicts[2]["problem"]]


def test_health_is_the_cameras_own_and_is_explained_where_it_changes(tmp_path):
    with attach_detector(*DETECTOR, log=tmp_path) as detector:
        for number in range(35):
            detector(ROAD, stamp=number / 30, camera="stuck")
            detector(toy_detector.scene(number, ())[0], stamp=number / 30, camera="moving")
    frames = messages(tmp_path)["frame"]
    assert column(frames[::2], "health") == ["ok"] * 30 + ["frozen"] * 5
    assert set(column(frames[1::2], "health")) == {"ok"}
    [change] = (frame for frame in frames if "explanation" in frame)
    assert (change["number"], change["picture"], "same picture" in change["explanation"]) == (30, "health", True)


def test_a_guard_that_was_not_verified_says_so_in_its_frames(tmp_path):
    with Guard(monitor(), log=tmp_path) as guard:
        guard.batch()
    [frame] = messages(tmp_path)["frame"]
    assert (frame["health"], "verify()" in frame["explanation"]) == ("unverified", True)


@pytest.mark.parametrize(
    ("stamps", "milliseconds", "frames"),
    [
        ([1.0, 1.0, 1.0, 1.1, 1.1, 1.1], 30, [0, 0, 0, 1, 1, 1]),
        ([1.0, 1.001, 1.002, 1.03, 1.031, 1.032], 1, [0, 0, 0, 1, 1, 1]),
        ([None] * 6, 40, [0, 0, 0, 1, 1, 1]),
        ([7.0] * 6, 400, [0, 0, 0, 1, 1, 1]),
        ([None, None, 1.0, 1.0, None, None], 1, [0, 0, 1, 1, 2, 2]),
    ],
    ids=["one stamp", "a clock read for each crop", "no stamp", "a stamp that never moves", "mixed"],
)
def test_crops_that_come_one_by_one_share_a_frame(tmp_path, toy, monkeypatch, stamps, milliseconds, frames):
    crop, now = good()[0], 0
    monkeypatch.setattr(_log, "monotonic_ns", lambda: now)
    with attach(toy.model, monitor(), log=tmp_path) as classifier:
        for stamp in stamps:
            now += milliseconds * 10**6
            for camera in "ab":
                classifier(crop, stamp=stamp, camera=camera)
    found = messages(tmp_path)
    assert column(found["verdict"], "frame") == [2 * frame + camera for frame in frames for camera in (0, 1)]
    assert len(found["frame"]) == 2 * len(set(frames))


def as_frame(rgb, format):
    """With padded rows. A YUV frame gets grey's colour."""
    height, width, _ = rgb.shape
    grey, half, full = rgb[..., 0], np.full((height, width), 128, np.uint8), np.full((height, width, 1), 255, np.uint8)
    rows = {
        **{
            "rgb": rgb,
            "bgr": rgb[..., ::-1],
            "rgba": np.dstack([rgb, full]),
            "bgra": np.dstack([rgb[..., ::-1], full]),
        },
        **{"grey": grey, "yuyv": np.dstack([grey, half]), "uyvy": np.dstack([half, grey])},
        **dict.fromkeys(("nv12", "nv21", "i420"), np.r_[grey, half[::2]]),
    }[format]
    padded = np.pad(rows.reshape(len(rows), -1), ((0, 0), (0, 8)), constant_values=128 * (format == "i420"))
    return Frame(padded, format, width, height, padded.shape[1]), padded


@pytest.mark.parametrize("channels", ["rgb", "bgr"])
def test_a_picture_is_stored_as_it_was_given_in_every_format_though_the_caller_overwrites_it(tmp_path, toy, channels):
    rgb = np.dstack([*np.mgrid[40:200:4, 30:222:4], np.full((40, 48), 90)]).astype(np.uint8)
    order = -1 if channels == "bgr" else 1
    arrays = [rgb[..., ::order].copy(), rgb[..., ::-order].copy()[..., ::-1], rgb[..., 0].copy(), rgb[..., :1].copy()]
    arrays += [np.dstack([rgb[..., ::-order], rgb[..., 0]])[..., 2::-1], rgb[..., ::order].repeat(3, axis=0)[::3]]
    given = [*((array, array) for array in arrays), *(as_frame(rgb, format) for format in FORMATS)]
    due = [rgb, rgb, rgb[..., 0], rgb[..., 0], rgb, rgb, *(frame.cut().copy() for frame, _ in given[len(arrays) :])]
    for index, (image, buffer) in enumerate(given):  # each in a log of its own, as its first frame
        with attach(toy.model, monitor(), channels=channels, log=tmp_path / str(index)) as classifier:
            classifier.frame(image, [])
            buffer[:] = 0
        [picture] = messages(tmp_path / str(index))["picture"]
        assert np.abs(pixels(picture) - due[index]).mean() < 2


def test_a_bayer_frame_is_stored_in_colour_though_the_caller_overwrites_it(tmp_path, toy):
    samples = np.tile(np.uint8([[200, 120], [120, 30]]), (20, 24))
    with attach(toy.model, monitor(), log=tmp_path) as classifier:
        classifier.frame(Mosaic(samples, "rggb"), [])
        samples[:] = 0
    [picture] = messages(tmp_path)["picture"]
    assert np.abs(pixels(picture) - [200, 120, 30]).max() <= 2


def test_overlooked_boxes_go_with_their_frame_which_counts_those_that_it_leaves_out(tmp_path):
    filmed(tmp_path, [{"kinds": ("vehicle", "lamp"), "overlooked": 11}, {"overlooked": 8}, {}])
    found, person = messages(tmp_path), seen("person")[1][0]
    assert [len(frame.get("overlooked", ())) for frame in found["frame"]] == [8, 8, 0]
    assert column(found["frame"], "overlooked_left_out") == [3, None, None]
    first, *_, last = found["frame"][0]["overlooked"]
    same = {"class_id": person.class_id, "label": person.label, "confidence": 0.03}
    assert first == same | {"track": "7", "probability": 0.6, "box": [20, 40, 8, 24]}
    assert last == same | {"probability": 0.53, "box": [41, 40, 8, 24]}
    assert column(found["verdict"], "probability") == [round(v.probability, 3) for v in seen("vehicle", "lamp")[1]]
    drawn = found["annotations"][0]
    colours = Counter(str(line["outline_color"]) for line in drawn["points"])
    assert colours[str(drawn["texts"][0]["text_color"])] == 11 == len(drawn["points"]) - 2
    assert drawn["texts"][0]["text"] == f"{person.label}: overlooked"


@pytest.mark.parametrize("frame", [None, ROAD])
def test_a_guards_overlooked_boxes_are_logged_in_the_space_of_its_other_boxes(tmp_path, monkeypatch, frame):
    def judge(*arguments, judge=BoxTask.judge, **options):
        result = judge(*arguments, **options)
        result.overlooked = overlooked_people(1)
        return result

    monkeypatch.setattr(BoxTask, "judge", judge)
    with Guard(DETECTOR[1], log=tmp_path) as guard:
        guard.boxes([[20, 40, 8, 24]], [0.9], [0], *[None] * len(guard.outputs), frame=frame)
    [record], [verdict] = (messages(tmp_path)[topic] for topic in ("frame", "verdict"))
    assert record["box_space"] == verdict["box_space"] == ("input" if frame is None else "frame")
    assert record["overlooked"][0]["box"] == verdict["box"]
    assert (verdict["box"] == [20, 40, 8, 24]) == (frame is None)


def test_a_large_picture_is_reduced_to_its_limit_in_bytes_and_the_annotations_follow(tmp_path, toy):
    noise = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    with attach(toy.model, monitor(), log=tmp_path) as classifier:
        boxes = [[100, 200, 40, 60], [np.nan] * 4]
        verdict, _ = classifier.frame(noise, boxes)
        boxes[0][0] = 0
    [frame], [picture], [drawn] = (messages(tmp_path)[topic] for topic in ("frame", "picture", "annotations"))
    assert (frame["width"], pixels(picture).shape) == (1920, (540, 960, 3))
    assert 30_000 < len(base64.b64decode(picture["data"])) <= 64_000
    [line], [text] = drawn["points"], drawn["texts"]
    assert [(point["x"], point["y"]) for point in line["points"]] == [(50, 100), (70, 100), (70, 130), (50, 130)]
    assert line["timestamp"] == text["timestamp"] == drawn["timestamp"] == picture["timestamp"]
    assert text["text"].startswith(verdict.label)


@pytest.mark.parametrize("crops", [True, False])
def test_a_guards_frame_is_stored_unless_crops_are_off(tmp_path, crops):
    with Guard(DETECTOR[1], log=Log(tmp_path, crops=crops)) as guard:
        guard.boxes([[4, 12, 16, 16]], [0.9], [0], *[None] * len(guard.outputs), frame=ROAD)
    found = messages(tmp_path)
    assert [len(found[topic]) for topic in ("frame", "picture", "annotations", "crop")] == [1, crops, crops, crops]
    assert ("picture" in found["frame"][0]) == crops


def test_pictures_are_taken_at_changes_of_health_at_doubtful_boxes_and_at_random(tmp_path):
    filmed(tmp_path, foggy_drive())
    found = messages(tmp_path)
    kept = {frame["frame"]: frame["picture"] for frame in found["frame"] if "picture" in frame}
    assert column(found["picture"], "frame") == list(kept)
    assert [number for number, kind in kept.items() if kind == "health"] == [30, 50]
    assert [kept[0], kept[1]] == ["random", "doubtful"]
    assert {kind for number, kind in kept.items() if 30 < number < 50} == {"random"}


def pictures_of(stamps, live=False, cameras=1):
    """By kind, where every frame has a rejection and health flaps. The machine takes 1 ms a frame."""
    frames, kept, result = Frames(live), Counter(), FrameResult(seen("lamp")[1])
    for number, stamp in enumerate(stamps):
        result.stamp, result.camera = stamp, number // 5 % cameras
        frames.begin(number, result, None, ("blind" if number // 20 % 2 else "ok", None), 0, 0, number * 10**6)
        kept[frames.picture_kind(result, 0)] += 1
    return [kept[kind] for kind in ("health", "doubtful", "random")], frames.elapsed


@pytest.mark.parametrize("live", [True, False])
def test_the_rate_of_pictures_is_in_seconds_of_the_drive_after_a_burst_of_five_minutes(live):
    assert pictures_of(np.arange(6000) / 10, live)[0] == pytest.approx([900 / 30, 900 / 12, 900 / 30], abs=1)


@pytest.mark.parametrize(
    ("stamps", "options", "seconds"),
    [
        ([None] * 301, {}, 10),
        ([None] * 301, {"live": True}, 0.3),
        (np.arange(301) * 33.0, {}, 10),
        ([5.0] * 301, {}, 10),
        ([number // 10 * 0.5 + number % 5 / 10 for number in range(200)], {"cameras": 2}, 10.3),
    ],
    ids=["files", "live", "milliseconds", "stuck", "two cameras in bursts"],
)
def test_the_drives_clock_survives_stamps_that_are_lacking_or_senseless(stamps, options, seconds):
    assert pictures_of(stamps, **options)[1] == pytest.approx(seconds)


def test_a_detectors_crops_keep_their_rate_and_come_from_every_place_in_the_frame():
    sampler, kept = BoxSampler(limited=True), []
    for sequence in range(600 * 5 * 8):
        if sampler.takes(REJECTED, None, None, now := sequence // 8 / 5, sequence):
            sampler.took(REJECTED, None, None, now, None)
            kept.append(sequence % 8)
    assert len(kept) == pytest.approx(0.75 * (300 + 600), abs=2)
    assert set(kept[-100:]) == set(range(8))


def test_every_short_rejected_track_gets_a_crop_among_a_flood_of_other_rejections():
    sampler, kept = BoxSampler(limited=True), []
    for sequence in range(600 * 5 * 8):
        frame, place = divmod(sequence, 8)
        track = "long" if place == 0 else frame if place == 7 and not frame % 25 else None
        if sampler.takes(REJECTED, None, track, frame / 5, sequence):
            sampler.took(REJECTED, None, track, frame / 5, None)
            kept.append(track)
    assert set(kept) == {None, "long", *range(0, 3000, 25)}
    assert len(kept) <= 0.75 * (300 + 600)


@pytest.mark.parametrize("trouble", ["stalls", "is full"])
def test_frames_without_a_box_that_are_lost_are_counted_and_make_the_log_incomplete(tmp_path, monkeypatch, trouble):
    met, freed = threading.Event(), threading.Event()

    def sync(_):
        met.set()
        if trouble == "stalls":
            freed.wait(30)
        elif not freed.is_set():
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(_log, "_MAX_RECORDS", 4)
    monkeypatch.setattr(_log, "_PERIOD", 0.01)
    with attach_detector(*DETECTOR, log=tmp_path) as detector:
        met.wait(30)
        for _ in range(10):
            detector(ROAD)
        while trouble == "is full" and detector.health.dropped < 10:
            freed.wait(0.002)
        freed.set()
    found, lost = integrity(tmp_path), 6 if trouble == "stalls" else 10
    assert (found.complete, found.frames, found.frames_dropped, found.dropped) == (False, 10 - lost, lost, 0)
    assert detector.health.dropped == lost


def test_the_smallest_cap_leaves_out_the_picture_and_keeps_the_frame(tmp_path, toy, caplog):
    least = 4 * len(monitor()._bytes) + (256 << 10)
    with attach(toy.model, monitor(), log=Log(tmp_path, max_bytes=least)) as classifier:
        classifier.frame(np.random.default_rng(0).integers(0, 256, (540, 960, 3), np.uint8), [])
    found = messages(tmp_path)
    assert (column(found["frame"], "picture"), found["picture"], found["annotations"]) == ([None], [], [])
    assert "leaving pictures out" in caplog.text


def test_a_detectors_recorded_stills_keep_more_pictures_but_not_without_bound():
    def kept(count, **kind):
        frames, result, pictures = Frames(**kind), FrameResult(), 0
        result.camera = result.stamp = None
        for index in range(count):
            frames.begin(index, result, None, ("ok", None), 0, 0, index * 10**7)
            pictures += frames.picture_kind(result, 0) is not None
        return pictures

    assert kept(200, live=False, of_boxes=True) == 200
    assert 500 < kept(20_000, live=False, of_boxes=True) < 650
    assert max(kept(200, live=True, of_boxes=True), kept(200, live=False)) < 12
