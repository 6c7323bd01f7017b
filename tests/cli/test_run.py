import errno
import json
import re
import sqlite3
import struct
import sys
from contextlib import closing

import cv2
import numpy as np
import pytest
import recordings as ros
import toy_detector
from mcap.reader import make_reader
from mcap.writer import IndexType, Writer
from overlooked_boxes import overlook_in_every_frame
from PIL import Image
from recordings import write_video

from plausi.monitor import attach_detector
from plausi.monitor._tracking.watch import Watch

VERDICT = "class_id", "accepted", "reason", "score", "distance", "attributes"


@pytest.fixture
def run(plausi, toy):
    return lambda *arguments: plausi("run", toy.model, toy.monitor, *arguments)


@pytest.fixture
def rows(run):
    def rows(*arguments):
        outcome = run(*arguments, "--json")
        assert outcome.status == 0, outcome.err
        return [json.loads(line) for line in outcome.out.splitlines()]

    return rows


@pytest.fixture
def images(toy):
    return toy.images(12)[0]


@pytest.fixture
def due(rows, toy, tmp_path):
    """The verdicts of `images`, from an .npz."""
    return verdicts(rows(toy.save(tmp_path / "due.npz", 12)))


def verdicts(rows):
    return [[row[name] for name in VERDICT] for row in rows]


def crops(images, topic="/crops"):
    return [(topic, ros.bgr8(image, tick)) for tick, image in enumerate(images)]


def refusal(outcome):
    assert outcome.status == 2
    return outcome.err.splitlines()[-1]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_of_padded_bgr8_gives_the_verdicts_of_an_npz(rows, images, due, tmp_path, storage):
    bag = ros.write_bag(tmp_path / "drive", crops(images), storage)
    (file,) = bag.glob("drive*")
    for path in (bag, file, bag / "metadata.yaml"):
        found = rows(path)
        assert verdicts(found) == due
    assert (found[3]["source"], found[3]["stamp"], found[3]["camera"]) == (f"{bag}:/crops[3]", 100.3, "front")


def test_so_does_a_bag_of_real_signs(plausi, real, tmp_path):
    from plausi import bench

    signs = np.load(real / "data/gtsrb/calibration.npz")["images"][::40]
    np.savez(tmp_path / "signs.npz", images=signs)
    files = [f"{next(iter(bench.__path__))}/reference/signs.{suffix}" for suffix in ("onnx", "plausi")]
    outputs = [
        plausi("run", *files, path, "--json").out.splitlines()
        for path in (tmp_path / "signs.npz", ros.write_bag(tmp_path / "drive", crops(signs)))
    ]
    assert len(outputs[0]) == len(signs)
    assert verdicts(map(json.loads, outputs[0])) == verdicts(map(json.loads, outputs[1]))


def test_a_bag_of_compressed_images_is_read(rows, images, due, tmp_path):
    files = [cv2.imencode(".png", image[..., ::-1])[1].tobytes() for image in images]
    bag = ros.write_bag(tmp_path / "drive", [("/crops", ros.compressed(file, "png")) for file in files])
    assert verdicts(rows(bag)) == due


@pytest.mark.parametrize("defines_types", [True, False])
def test_boxes_are_cut_from_frames_and_followed_by_track(rows, run, images, due, tmp_path, defines_types):
    messages = []
    for tick in range(6):
        frame = np.hstack([images[tick % 3], images[3 + tick % 3]])
        both = [
            ("/image", ros.bgr8(frame, tick)),
            ("/boxes", ros.boxes(tick, ("a", 6, 6, 12, 12), ("b", 18, 6, 12, 12))),
        ]
        messages += both[:: (-1) ** tick]
    messages += [("/boxes", ros.boxes(7)), ("/boxes", ros.boxes(8, ("c", 6, 6, 12, 12)))]
    bag = ros.write_bag(tmp_path / "drive", messages, "sqlite3")
    if not defines_types:  # as Humble records
        with closing(sqlite3.connect(next(bag.glob("*.db3")))) as database, database:
            database.execute("DELETE FROM message_definitions")
    *found, orphan = rows(bag, "--boxes", "boxes")
    assert verdicts(found) == [due[tick % 3 + side] for tick in range(6) for side in (0, 3)]
    assert [(row["track"], row["track_label"], row["box"]) for row in found[-2:]] == [
        ("a", "red disc", [0, 0, 12, 12]),
        ("b", "red ring", [12, 0, 12, 12]),
    ]
    assert "no image has the stamp" in orphan["explanation"]
    assert "give --boxes /boxes" in refusal(run(bag))
    assert not any(row.get("box") for row in rows(bag, "--boxes", ""))


def two_boxes(path, frames, *ids):
    """A bag whose frames each hold two crops side by side."""
    messages = []
    for tick, pair in enumerate(frames):
        places = [(name, x, 6, 12, 12) for name, x in zip(ids, (6, 18), strict=True)]
        messages += [("/image", ros.bgr8(np.hstack(pair), tick)), ("/boxes", ros.boxes(tick, *places))]
    return ros.write_bag(path, messages)


@pytest.mark.parametrize(("ids", "flags"), [(("sign", "sign"), []), (("-1", "-1"), []), (("a", "b"), ["--ignore-ids"])])
def test_ids_that_are_no_tracks_leave_each_box_its_own_verdict(run, images, tmp_path, ids, flags):
    outcome = run(two_boxes(tmp_path / "drive", [images[[0, 3]]] * 8, *ids), "--boxes", "/boxes", "--json", *flags)
    found = [json.loads(line) for line in outcome.out.splitlines()]
    assert [(row["label"], row["track_state"]) for row in found] == [("red disc", None), ("red ring", None)] * 8
    assert outcome.err.count("warning") == (not flags)
    assert "16 boxes in 8 frames" in outcome.err


def test_no_rule_reports_the_old_state_and_the_changing_one_confirms_the_new_one_sooner(rows, images, tmp_path):
    bag = two_boxes(tmp_path / "drive", [images[[0, 0]]] * 12 + [images[[3, 0]]] * 3, "light", "other")
    for rule, last in ("steady", None), ("changing", "red ring"):
        light = rows(bag, "--boxes", "/boxes", "--track-rule", rule)[-8::2]
        assert [row["track_label"] for row in light] == ["red disc", None, None, last]


def test_a_camera_that_stops_is_named_while_another_goes_on(run, toy, tmp_path):
    messages = crops(toy.images(40)[0])
    for _, message in messages[:6:2]:
        message.header.frame_id = "rear"
    (warning,) = [line for line in run(ros.write_bag(tmp_path / "d", messages)).err.splitlines() if "rear" in line]
    assert warning.startswith("warning: at ")


def test_the_boxes_of_a_manifest_are_cut_out(rows, images, due, tmp_path):
    Image.fromarray(np.hstack(images[[0, 3]])).save(tmp_path / "scene.png")
    (tmp_path / "a.csv").write_text("filename,xmin,ymin,xmax,ymax\nscene.png,12,0,24,12\nscene.png,0,0,12,12\n")
    found = rows(tmp_path / "a.csv")
    assert verdicts(found) == [due[3], due[0]]
    assert (found[0]["source"], found[0]["box"]) == (str(tmp_path / "scene.png"), [12, 0, 12, 12])


def test_a_plain_array_needs_its_channel_order(run, rows, images, due, tmp_path):
    bag = ros.write_bag(tmp_path / "d", [("/crops", ros.raw(image[..., ::-1], 12, 12, "8UC3", 36)) for image in images])
    assert "give --channels bgr" in refusal(run(bag))
    assert verdicts(rows(bag, "--channels", "BGR")) == due


OTHER_TYPES = [("demo/srv/Add_Event", "ros2msg", "int64 a\n---\nint64 sum\n"), ("demo/msg/Custom", "unknown", "")]


@pytest.mark.parametrize(
    "layout", [{}, {"use_chunking": False}, {"index_types": IndexType.NONE, "use_statistics": False}]
)
def test_topics_that_are_not_read_do_not_matter_in_mcap(rows, images, due, tmp_path, layout):
    with (tmp_path / "drive.mcap").open("wb") as file:
        writer = Writer(file, **layout)
        writer.start("ros2")
        kind = "sensor_msgs/msg/Image"
        types = [(kind, "ros2msg", ros.STORE.generate_msgdef(kind, ros_version=2)[0]), *OTHER_TYPES]
        schemas = [writer.register_schema(name, encoding, text.encode()) for name, encoding, text in types]
        first, *others = (writer.register_channel(f"/topic{schema}", "cdr", schema) for schema in [*schemas, 0])
        for time, (_, message) in enumerate(crops(images)):
            writer.add_message(first, time, bytes(ros.STORE.serialize_cdr(message, kind)), time)
            for other in others:
                writer.add_message(other, time, b"?", time)
        writer.finish()
    assert verdicts(rows(tmp_path / "drive.mcap")) == due


@pytest.mark.parametrize("other", OTHER_TYPES)
def test_nor_do_they_in_sqlite(rows, images, due, tmp_path, other):
    bag = ros.write_bag(tmp_path / "drive", [*crops(images), ("/other", ros.header(0))], "sqlite3")
    with closing(sqlite3.connect(file := next(bag.glob("*.db3")))) as database, database:
        database.execute("UPDATE topics SET type = ? WHERE name = '/other'", other[:1])
        columns = "topic_type = ?, encoding = ?, encoded_message_definition = ?"
        database.execute(f"UPDATE message_definitions SET {columns} WHERE topic_type LIKE '%Header'", other)
    assert verdicts(rows(file)) == due


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("mode", ["file", "message"])
def test_a_compressed_bag_is_read(rows, images, due, tmp_path, storage, mode):
    assert verdicts(rows(ros.write_bag(tmp_path / "drive", crops(images), storage, mode))) == due


def test_a_topic_must_be_named_among_several(run, rows, images, tmp_path):
    bag = ros.write_bag(tmp_path / "drive", crops(images[:2], "/left") + crops(images[:3], "/right"))
    assert "give --topic with one of /left, /right" in refusal(run(bag))
    assert "no Image or CompressedImage message on /rear" in refusal(run(bag, "--topic", "/rear"))
    assert "no Detection2DArray" in refusal(run(bag, "--topic", "/left", "--boxes", "/right"))
    assert len(rows(bag, "--topic", "right")) == 3


def test_a_bad_message_is_one_rejection(rows, images, tmp_path):
    short = ros.raw(np.zeros(5), 4, 4, "rgb8", 12)
    messages = [*crops(images[:1]), ("/crops", short), ("/crops", b"\0\1\0\0abc"), *crops(images[:1])]
    reasons = [row["reason"] for row in rows(ros.write_bag(tmp_path / "drive", messages))]
    assert reasons == ["ok", "bad_input", "bad_input", "ok"]


def test_a_bag_in_another_encoding_is_refused_by_name(run, tmp_path):
    bag = ros.write_bag(tmp_path / "drive", [("/raw", ros.raw(np.zeros(64), 4, 4, "32FC1", 16))])
    assert "'32FC1' is not supported" in refusal(run(bag))


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_broken_bag_is_refused(run, images, tmp_path, storage):
    bag = ros.write_bag(tmp_path / "drive", crops(images), storage)
    (file,) = bag.glob("drive*")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert "not a whole ROS 2 bag" in refusal(run(bag))
    (bag / "metadata.yaml").unlink()
    assert "no metadata.yaml" in refusal(run(bag))


def test_a_lossless_video_gives_the_verdicts_of_an_npz(rows, images, due, tmp_path):
    found = rows(write_video(tmp_path / "drive 12:30.MKV", images))
    assert verdicts(found) == due
    assert [row["stamp"] for row in found[:3]] == [0, 0.1, 0.2]


def test_an_mp4_is_read_whole_and_a_cut_one_is_reported(run, rows, toy, tmp_path):
    images, labels, _ = toy.images(18, side=48)
    video = write_video(tmp_path / "drive.mp4", images, "libx264", "yuv420p", movflags="faststart")
    assert np.mean([row["class_id"] for row in rows(video)] == labels) > 0.8
    video.write_bytes(video.read_bytes()[:-1500])
    assert "may be cut short" in run(video).err


@pytest.mark.parametrize("name", ["drive.mkv", "drive.ts", "drive.m2ts", "drive.flv", "drive.avi"])
def test_a_cut_video_is_reported_and_a_whole_one_is_not(run, toy, tmp_path, name):
    video = write_video(tmp_path / name, toy.images(18, side=48)[0], "libx264", "yuv420p")
    assert "cut short" not in run(video).err
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 3 // 4 | 1])
    assert "may be cut short" in run(video).err


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((-1, 0, 0, -1), lambda frame: np.rot90(frame, 2)),
        ((0, 1, -1, 0), lambda frame: np.rot90(frame, -1)),  # a phone held upright
        ((0, -1, 1, 0), np.rot90),
        ((0, 1, 1, 0), lambda frame: frame.swapaxes(0, 1)),
    ],
)
def test_a_video_is_turned_and_mirrored_as_its_header_says(images, tmp_path, matrix, shown):
    from plausi.data._recordings.video import read_video

    frame = np.hstack(images[[0, 9]])
    data = write_video(tmp_path / "a.mov", [frame], "png", "rgb24").read_bytes()
    at, (a, b, c, d) = data.index(b"tkhd") + 44, (value << 16 for value in matrix)
    (tmp_path / "a.mov").write_bytes(data[:at] + struct.pack(">5i", a, b, 0, c, d) + data[at + 20 :])
    (capture,) = read_video(tmp_path / "a.mov")
    np.testing.assert_array_equal(capture.observations[0].pixels, shown(frame))


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("drive.mp4", [], "not a whole video"),
        ("drive.mcap", [], "not a whole ROS 2 bag"),
        ("drive.db3", [], "not a whole ROS 2 bag"),
        ("drive.bag", [], "ROS 1 bag"),
        ("drive.mp4", ["--topic", "x"], "has no topics"),
        ("drive.mcap", ["--track-pattern", "x"], "no file names"),
    ],
)
def test_what_cannot_be_read_is_refused(run, tmp_path, name, flags, cause):
    assert "No such file" in refusal(run(tmp_path / name))
    (tmp_path / name).write_text("not a recording")
    assert cause in refusal(run(tmp_path / name, *flags))


def test_tracks_are_reported(run, toy, tmp_path):
    images, labels, _ = toy.images(36)
    path = tmp_path / "tracks.npz"
    np.savez(path, images=np.concatenate([images[labels == 0], np.zeros_like(images[:20])]), tracks=[7] * 6 + [8] * 20)
    outcome = run(path)
    lines = outcome.out.splitlines()
    assert lines[0].endswith("[track 7 pending]")
    assert lines[5].endswith("[track 7 confirmed as red disc]")
    assert "2 tracks: 1 confirmed, 1 rejected" in outcome.err


def test_a_blind_camera_gets_one_warning(run, tmp_path):
    np.savez(tmp_path / "dark.npz", images=np.zeros((600, 4, 4, 3), np.uint8))
    assert run(tmp_path / "dark.npz").err.count("check the lens") == 1


def test_the_log_holds_every_verdict_with_its_track(run, toy, tmp_path):
    assert run(toy.save(tmp_path / "data.npz", 600), "--log", tmp_path / "log").status == 0
    (file,) = (tmp_path / "log").glob("*.mcap")
    with file.open("rb") as stream:
        messages = make_reader(stream).iter_messages()
        records = [json.loads(message.data) for _, channel, message in messages if "verdict" in channel.topic]
    assert [record["track"] for record in records] == [str(row // 3) for row in range(600)]
    assert records[0]["track_state"] == "pending"


@pytest.fixture
def detector(toy):
    return toy.GOLDEN / "v1-detector.onnx", toy.GOLDEN / "v1-detector.plausi"


def as_coco(folder, frames):
    images = [{"id": index, "file_name": f"{index}.png"} for index in range(len(frames))]
    for image, frame in zip(images, frames, strict=True):
        Image.fromarray(frame).save(folder / image["file_name"])
    labelled = {
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [0, 0, 9, 9]}],
    }
    (folder / "frames.json").write_text(json.dumps({"images": images} | labelled))
    return folder / "frames.json"


@pytest.mark.parametrize(
    ("write", "source"),
    [
        (as_coco, "2.png"),
        (lambda folder, frames: write_video(folder / "drive.mkv", frames), "drive.mkv[2]"),
        (lambda folder, frames: ros.write_bag(folder / "drive", crops(frames, "/image")), "drive:/image[2]"),
    ],
)
def test_a_detector_gives_one_line_for_each_box_of_the_whole_frames(plausi, detector, tmp_path, write, source):
    frames = [toy_detector.scene(1, kinds)[0] for kinds in (["vehicle", "lamp"], [], ["person", "dog"])]
    with attach_detector(*detector) as attached:
        due = [verdict for frame in frames for verdict in attached(frame)]
    assert {"ok", "unmonitored"} < {verdict.reason for verdict in due}
    outcome = plausi("run", *detector, write(tmp_path, frames), "--json")
    found = [json.loads(line) for line in outcome.out.splitlines()]
    names = "confidence", "label", "reason", "score"
    assert [[row[name] for name in names] for row in found] == [[getattr(v, name) for name in names] for v in due]
    assert [tuple(row["box"]) for row in found] == [verdict.box for verdict in due]
    assert found[-1]["source"] == str(tmp_path / source)
    assert f"{len(due)} boxes in 3 frames" in outcome.err


def test_a_frame_that_a_detector_cannot_read_is_one_rejection(plausi, detector, tmp_path):
    (tmp_path / "broken.png").write_text("no image")
    row = json.loads(plausi("run", *detector, tmp_path, "--json").out)
    assert (row["reason"], row["box"]) == ("bad_input", None)
    assert "broken.png is not a readable image" in row["explanation"]


def test_frames_adds_a_line_for_each_frame_and_leaves_those_of_the_boxes(plausi, detector, tmp_path):
    video = write_video(tmp_path / "a.mkv", [toy_detector.scene(1, kinds)[0] for kinds in (["vehicle"], [])])
    (box,) = plausi("run", *detector, video, "--json").out.splitlines()
    first, between, empty = plausi("run", *detector, video, "--json", "--frames").out.splitlines()
    assert (json.loads(first)["verdicts"], between) == (1, box)
    assert json.loads(empty) == {
        **{"kind": "frame", "source": str(video), "number": 1, "stamp": 0.1, "verdicts": 0, "health": "ok"},
        "overlooked": [],
        **dict.fromkeys(["file", "camera", "problem", "visibility", "familiarity", "explanation"]),
    }
    assert plausi("run", *detector, video, "--frames").out.endswith(f"{video}, frame 1: health ok\n")


def squares(count):
    return [toy_detector.scene(7, ["vehicle"])[0] + number for number in range(count)]


def tracks_in(outcome):
    return [json.loads(line)["track"] for line in outcome.out.splitlines()]


def test_a_detectors_boxes_get_tracks_in_a_video_but_not_in_loose_images(plausi, detector, tmp_path):
    pytest.importorskip("trackers")
    video = write_video(tmp_path / "a.mkv", squares(4))
    outcome = plausi("run", *detector, video, "--json")
    assert (tracks_in(outcome), "1 track: 1 confirmed" in outcome.err) == ([None, 0, 0, 0], True)
    assert re.search(r"\[confidence \S+, track 0 confirmed as car]\n$", plausi("run", *detector, video).out)
    assert tracks_in(plausi("run", *detector, video, "--json", "--ignore-ids")) == [None] * 4
    assert tracks_in(plausi("run", *detector, as_coco(tmp_path, squares(4)), "--json")) == [None] * 4


def test_no_track_passes_from_one_clip_or_camera_to_the_next(plausi, detector, tmp_path):
    pytest.importorskip("trackers")
    for clip in "ab":
        (tmp_path / f"clips/{clip}/gt").mkdir(parents=True)
        (tmp_path / f"clips/{clip}/gt/gt.txt").write_text("1,1,1,1,5,5")
        write_video(tmp_path / f"clips/{clip}/video.mkv", squares(3))
    assert tracks_in(plausi("run", *detector, tmp_path / "clips", "--json")) == [None, 0, 0, None, 1, 1]
    messages = [("/image", ros.bgr8(frame, number // 2)) for number, frame in enumerate(squares(4))]
    for (_, message), camera in zip(messages, ["front", "rear"] * 2, strict=True):
        message.header.frame_id = camera
    assert tracks_in(plausi("run", *detector, ros.write_bag(tmp_path / "bag", messages), "--json")) == [
        None,
        None,
        0,
        0,
    ]


def test_without_the_extra_it_says_once_that_there_are_no_tracks(plausi, detector, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "trackers", None)
    outcome = plausi("run", *detector, write_video(tmp_path / "a.mkv", squares(3)), "--json")
    assert (outcome.status, tracks_in(outcome), outcome.err.count("[trackers]")) == (0, [None] * 3, 1)
    assert "tracks" not in plausi("run", *detector, as_coco(tmp_path, squares(3))).err


def test_overlooked_boxes_are_counted_and_come_only_with_their_frames_line(plausi, detector, tmp_path, monkeypatch):
    overlook_in_every_frame(monkeypatch, (70, 50, 30, 20))
    frames = as_coco(tmp_path, squares(2))
    plain = plausi("run", *detector, frames, "--json")
    assert [json.loads(line)["reason"] for line in plain.out.splitlines()] == ["ok", "ok"]
    assert "2 overlooked boxes" in plain.err
    frame, *_ = lines = plausi("run", *detector, frames, "--json", "--frames").out.splitlines()
    (found,) = json.loads(frame)["overlooked"]
    assert (len(lines), found["box"], found["probability"]) == (4, [70, 50, 30, 20], 0.25)
    assert plausi("run", *detector, frames, "--frames").out.count("[probability 0.25]") == 2


def covered(count, shape):
    return list(np.random.default_rng(0).integers(0, 6, (count, *shape), np.uint8))


def test_each_blind_stretch_is_reported_also_one_that_lasts_to_the_end(plausi, detector, tmp_path):
    clear = [toy_detector.scene(seed, ["vehicle"])[0] for seed in range(30)]
    dark = covered(15, clear[0].shape)
    video = write_video(tmp_path / "a.mkv", clear[:5] + dark + clear + dark)
    outcome = plausi("run", *detector, video, "--json", "--frames")
    frames = [row for row in map(json.loads, outcome.out.splitlines()) if "kind" in row]
    pattern = r"^blind: .*a\.mkv, (\S+) s to (\S+) s, frames (\d+) to (\d+)( \(the end\))?: (.+)$"
    found = re.findall(pattern, outcome.err, re.MULTILINE)
    first, second = (range(int(start), int(end) + 1) for _, _, start, end, _, _ in found)
    assert [*first, *second] == [row["number"] for row in frames if row["health"] == "blind"]
    assert 5 <= first[0] < 19 <= first[-1] < 50 <= second[0] < second[-1] == 64
    for (since, until, _, _, end, why), numbers in zip(found, (first, second), strict=True):
        assert (float(since), float(until), bool(end)) == (numbers[0] / 10, numbers[-1] / 10, numbers is second)
        assert why in {frames[number]["explanation"] for number in numbers}


def test_a_classifier_notices_the_covered_camera_among_two_although_it_has_no_box(run, tmp_path):
    messages = []
    for tick, dark in enumerate(covered(15, (48, 64, 3))):
        for camera, frame in ("front", toy_detector.scene(tick, ["vehicle"])[0]), ("rear", dark):
            image, boxes = ros.bgr8(frame, tick), ros.boxes(tick)
            image.header.frame_id = boxes.header.frame_id = camera
            messages += [("/image", image), ("/boxes", boxes)]
    (stretch,) = re.findall("(?m)^blind: .*", run(ros.write_bag(tmp_path / "d", messages), "--boxes", "/boxes").err)
    assert re.search(r"d:/image, camera rear, \S+ s to 1.40 s, frames \d+ to 14 \(the end\)", stretch)


def test_a_blind_stretch_ends_with_its_drive(plausi, detector, tmp_path):
    clear = toy_detector.scene(1, ["vehicle"])[0]
    for number, frame in enumerate(covered(30, clear.shape)):
        Image.fromarray(frame).save(tmp_path / f"a{number}.bmp")
    Image.fromarray(clear).save(tmp_path / "b0.bmp")
    (stretch,) = re.findall("(?m)^blind: .*", plausi("run", *detector, tmp_path, "--track-pattern", "^[ab]").err)
    assert re.search(r":a, frames \d+ to 29 \(the end\)", stretch)


def test_the_summary_has_the_mean_visibility_and_the_worst_drive(plausi, detector, tmp_path, monkeypatch):
    for name in "a1", "a2", "a3", "b1":
        Image.fromarray(toy_detector.scene(1, [])[0]).save(tmp_path / f"{name}.png")
    assert "visibility" not in plausi("run", *detector, tmp_path).err
    add, values = Watch.add, [0.6, 1.0, 0.9, 0.7]

    def with_visibility(watch, result, *rest):
        result.visibility = values.pop()
        return add(watch, result, *rest)

    monkeypatch.setattr(Watch, "add", with_visibility)
    summary = plausi("run", *detector, tmp_path, "--track-pattern", "^[ab]").err
    assert f"mean visibility: 0.80; the lowest is 0.60, in {tmp_path}:b" in summary


def test_flags_for_the_other_kind_of_model_are_refused(plausi, run, detector, tmp_path):
    assert "--boxes is for a classifier" in refusal(plausi("run", *detector, tmp_path, "--boxes", "/boxes"))
    assert "--decode is for a detector" in refusal(run(tmp_path, "--decode", f"{toy_detector.__file__}:decode"))


def test_a_run_whose_log_lost_verdicts_does_not_end_as_done(run, toy, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("plausi.monitor._log.files.LogFiles.add", full)
    Image.fromarray(toy.images(1)[0][0]).save(tmp_path / "crop.png")
    outcome = run(tmp_path / "crop.png", "--log", tmp_path / "log")
    assert (outcome.status, len(outcome.out.splitlines())) == (2, 1)
    assert "lacks 1 record:" in outcome.err
