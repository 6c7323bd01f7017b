"""`plausi run --video`, read back with PyAV."""

import sys
from itertools import combinations

import av
import numpy as np
import pytest
import recordings as ros
import toy_detector
from overlooked_boxes import overlook_in_every_frame
from PIL import Image, ImageColor

from plausi.cli._video import marks
from plausi.monitor import attach_detector
from plausi.monitor._tracking.watch import Watch

BAR = 64  # pixels above and below the picture, in a video that is 960 wide


@pytest.fixture
def detector(toy):
    return toy.GOLDEN / "v1-detector.onnx", toy.GOLDEN / "v1-detector.plausi"


@pytest.fixture
def film(plausi, tmp_path):
    def film(*arguments):
        """Gives each frame's time, the frames, and the video's length in seconds."""
        outcome = plausi("run", *arguments, "--video", tmp_path / "out: 1.mp4")
        assert outcome.status == 0, outcome.err
        with av.open(str(tmp_path / "out: 1.mp4")) as video:
            frames = list(video.decode(video=0))
            assert (video.streams.video[0].codec_context.name, frames[0].format.name) == ("h264", "yuv420p")
            pixels = [frame.to_ndarray(format="rgb24") for frame in frames]
            return [round(frame.time, 3) for frame in frames], pixels, video.duration / av.time_base

    return film


def share(pixels, colour):
    return (np.abs(pixels.astype(np.int16) - ImageColor.getrgb(colour)).max(-1) < 30).mean()


def test_each_box_is_outlined_in_its_place_and_in_the_style_of_its_verdict(film, detector, tmp_path, monkeypatch):
    overlook_in_every_frame(monkeypatch, (80, 60, 30, 20))
    frame = toy_detector.scene(1, ["vehicle", "lamp", "dog"])[0]
    with attach_detector(*detector) as attached:
        due = attached(frame)
    times, (shown, _), length = film(*detector, ros.write_video(tmp_path / "in.mkv", [frame] * 2))
    assert (times, length) == ([0, 0.1], 0.2)
    scale, seen = shown.shape[1] / frame.shape[1], set()
    styles = {"ok": marks.ACCEPTED, "unmonitored": marks.UNMONITORED, "overlooked": marks.OVERLOOKED}
    for verdict in (*due, *due.overlooked):
        style = styles.get(verdict.reason, marks.REJECTED)
        x, y, _, height = (round(value * scale) for value in verdict.box)
        edge = shown[BAR + y : BAR + y + height, x - 2 : x].astype(int)
        assert (np.abs(edge - ImageColor.getrgb(style.colour)).max(-1) < 70).mean() > 0.3
        seen.add(style)
    assert seen == set(marks.STYLES)


def test_cameras_stand_side_by_side_and_follow_their_stamps(film, toy, tmp_path):
    messages = []
    for tick in 0, 1, 2, 32, 33, 5000:
        for camera, colour in [("front", (0, 160, 0)), ("rear", (160, 0, 160))][: 2 if tick < 3 else 1]:
            pair = ros.bgr8(np.full((30, 90, 3), colour), tick), ros.boxes(tick, ("a", 9, 9, 6, 6), ("b", 500, 9, 6, 6))
            for message in pair:
                message.header.frame_id = camera
            messages += zip(("/image", "/boxes"), pair, strict=True)
    times, frames, _ = film(toy.model, toy.monitor, ros.write_bag(tmp_path / "bag", messages), "--boxes", "/boxes")
    assert times == [0, 0.1, 0.2, 3.2, 3.3, 3.4]
    front, rear = np.hsplit(frames[0], 2)
    assert min(share(front, "#00a000"), share(rear, "#a000a0")) > 0.4
    first, blind, last = (np.hsplit(frames[at][:BAR].astype(int), 2) for at in (0, 2, -1))
    assert [share(banner, "#c81e1e") > 0.5 for banner in (*first, *blind)] == [False, False, True, True]  # one colour
    has_new_words = [(np.abs(now - before) > 100).mean() > 0.005 for before, now in zip(blind, last, strict=True)]
    assert has_new_words == [False, True]  # since the rear camera has fallen silent


def test_crops_of_any_size_and_a_damaged_one_each_get_a_frame_with_their_verdict(film, toy, tmp_path):
    (folder := tmp_path / "crops").mkdir()
    (folder / "0 ü\n.png").write_text("no image")
    Image.fromarray(toy.images(1)[0][0]).save(folder / "1.png")
    for name, size in ("2.png", (1, 1)), ("3.png", (2001, 3)):
        Image.new("RGB", size).save(folder / name)
    times, frames, _ = film(toy.model, toy.monitor, folder)
    assert times == [0, 0.2, 0.4, 0.6]
    captions = [frame[-BAR - 100 : -BAR] for frame in frames]
    assert [share(caption, marks.REJECTED.paper) > 0.03 for caption in captions] == [True, False, True, True]
    assert share(captions[1], marks.ACCEPTED.paper) > 0.03


def test_frames_of_odd_and_changing_sizes_are_fitted_in_whole(film, detector, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for name, size in ("0.png", (961, 333)), ("1.png", (33, 111)):
        Image.new("RGB", size, "#00a000").save(folder / name)
    _, (wide, tall), _ = film(*detector, folder)
    assert wide.shape == (332 + 2 * BAR, 960, 3)
    rows = slice(BAR, BAR + 100)
    assert [share(frame[rows], "#00a000") for frame in (wide, tall)] == pytest.approx([1, 99 / 960], abs=0.02)


def test_visibility_is_plotted_only_where_there_is_one(film, detector, tmp_path, monkeypatch):
    video = ros.write_video(tmp_path / "in.mkv", [toy_detector.scene(1, [])[0]] * 6)
    corner = np.s_[-BAR:, -60:]
    assert film(*detector, video)[1][-1][corner].max() < 50
    add = Watch.add

    def with_visibility(watch, result, *rest):
        result.visibility = 0.9
        return add(watch, result, *rest)

    monkeypatch.setattr(Watch, "add", with_visibility)
    red, _, blue = film(*detector, video)[1][-1][corner].astype(int).sum(1).T
    assert (blue - red).argmax() == pytest.approx(56 - 0.9 * 48, abs=2)


def test_labels_stay_in_the_picture_and_off_each_other():
    corners = np.random.default_rng(0).uniform(0, (380, 180), (60, 2))
    boxes, labels = [(x, y, x + 20, y + 20) for x, y in corners], []
    for box in boxes:
        if found := marks.place((90, 20), box, (400, 200), labels, boxes):
            labels.append(found[0])
    assert 15 < len(labels) < 60
    assert np.min(labels) >= 0
    assert (np.max(labels, 0)[2:] <= (400, 200)).all()
    assert all(a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1] for a, b in combinations(labels, 2))


@pytest.mark.parametrize("text", ["many short words " * 30, "x" * 500])
def test_a_long_text_is_broken_and_cut_to_fit(text):
    lines = marks.wrapped(text, 16, 200, 3)
    assert (len(lines), lines[-1][-3:]) == (3, "...")
    assert all(100 < marks.font(16).getlength(line) <= 200 for line in lines)


@pytest.mark.parametrize(
    ("given", "output", "cause"),
    [
        ("clip/in.mp4", "clip/in.mp4", "is an input"),
        ("clip/in.mp4", "link.mp4", "is an input"),
        ("clip", "clip/in.mp4", "is an input"),
        ("clip", "no/out.mp4", "create the folder"),
        ("clip", "clip/gt", "is a folder"),
        ("clip", "out.avi", "writes MP4"),
    ],
)
def test_a_bad_path_is_refused_before_the_model_is_loaded(plausi, toy, tmp_path, given, output, cause):
    (tmp_path / "clip/gt").mkdir(parents=True)
    (tmp_path / "clip/gt/gt.txt").write_text("1,1,1,1,5,5")
    video = ros.write_video(tmp_path / "clip/in.mp4", toy.images(2)[0], "libx264", "yuv420p")
    (tmp_path / "link.mp4").symlink_to(video)
    before = video.read_bytes()
    outcome = plausi("run", tmp_path / "no.onnx", toy.monitor, tmp_path / given, "--video", tmp_path / output)
    assert (outcome.status, cause in outcome.err, video.read_bytes()) == (2, True, before)


def test_so_is_a_missing_extra(plausi, toy, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.delitem(sys.modules, "plausi.cli._video.film", raising=False)
    outcome = plausi("run", tmp_path / "no.onnx", toy.monitor, tmp_path, "--video", tmp_path / "out.mp4")
    assert (outcome.status, "[recordings]" in outcome.err) == (2, True)


def test_a_run_that_is_interrupted_leaves_the_old_video_and_no_other(plausi, toy, tmp_path, monkeypatch):
    def interrupt(outcome, *_):
        if outcome.origin.number == 17:
            assert len(list(tmp_path.iterdir())) == 3
            raise KeyboardInterrupt

    monkeypatch.setattr("plausi.cli._run._print", interrupt)
    data, old = toy.save(tmp_path / "in.npz", 18), tmp_path / "out.mp4"
    old.write_text("old")
    assert plausi("run", toy.model, toy.monitor, data, "--video", old).status == 130
    assert (sorted(tmp_path.iterdir()), old.read_text()) == ([data, old], "old")
