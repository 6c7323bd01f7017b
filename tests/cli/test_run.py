import json
import sqlite3
from contextlib import closing

import av
import cv2
import numpy as np
import pytest
import recordings as ros
from mcap.reader import make_reader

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


def write_video(path, images, codec="ffv1", pixels="bgr0", **options):
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, rate=10)
        stream.height, stream.width, stream.pix_fmt = *images[0].shape[:2], pixels
        for image in images:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        file.mux(stream.encode())
    return path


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
    assert "add --boxes /boxes" in run(bag).err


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
    bag = ros.write_bag(tmp_path / "drive", [("/raw", ros.raw(np.zeros(16), 4, 4, "bayer_rggb8", 4))])
    assert "'bayer_rggb8' is not supported" in refusal(run(bag))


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
