"""A detector's fit takes a bounded sample of videos, bags and folders."""

import av
import numpy as np
import pytest
import toy_detector
from PIL import Image
from recordings import bgr8, raw, write_bag, write_video

from plausi.data._recordings import footage
from plausi.data._recordings.footage import open_footage
from plausi.monitor import InputError


def flat(levels):
    return [np.full((16, 16, 3), level, np.uint8) for level in levels]


def sampled(*paths, topic=None):
    """The grey level and the drive of each frame."""
    with open_footage(paths, None, topic) as frames:
        assert set(frames.images.label_kinds) == {"none"}
        return [round(frame.mean()) for frame in frames.images.read()], frames.images.tracks.tolist()


@pytest.fixture(autouse=True)
def few(monkeypatch):
    monkeypatch.setattr(footage, "MOST_FRAMES", 6)


def test_sources_share_the_frames_by_their_length(tmp_path):
    video = write_video(tmp_path / "a.mkv", flat(range(30)))
    bag = write_bag(tmp_path / "bag", [("/front", bgr8(image)) for image in flat(range(100, 120))])
    (folder := tmp_path / "frames").mkdir()
    for number, image in enumerate(flat(range(200, 210))):
        Image.fromarray(image).save(folder / f"{number}.png")
    assert sampled(video, bag, folder, video) == ([5, 15, 25, 105, 115, 205], [0, 0, 0, 1, 1, 2])


def test_a_folder_of_videos_is_those_videos(tmp_path):
    videos = [write_video(tmp_path / f"{start}.mkv", flat(range(start, start + 9))) for start in (10, 100)]
    assert sampled(tmp_path) == sampled(*videos) == ([11, 14, 17, 101, 104, 107], [0, 0, 0, 1, 1, 1])


def test_a_long_video_gives_keyframes(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        stream = file.add_stream("libx264", rate=10, options={"g": "10", "sc_threshold": "0"})
        stream.height = stream.width = 16
        for image in flat(range(120)):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        file.mux(stream.encode())
    with open_footage([tmp_path / "a.mp4"], None, None) as frames:
        assert [file.rpartition("[")[2] for file in frames.images.files.files] == [f"{n}]" for n in range(10, 120, 20)]


def test_a_bag_with_several_cameras_needs_a_topic_and_leaves_no_file(tmp_path):
    bag = write_bag(tmp_path / "bag", [(topic, bgr8(flat([level])[0])) for topic, level in (("/a", 1), ("/b", 2))])
    with pytest.raises(InputError, match="give --topic with one of /a, /b"):
        sampled(bag)
    with open_footage([bag], None, "/b") as frames:
        assert next(frames.images.read()).mean() == 2
    assert "Unreadable" in repr(next(frames.images.read()))


def test_a_bag_of_unknown_channel_order_is_not_guessed(tmp_path):
    bag = write_bag(tmp_path / "bag", [("/a", raw(flat([1])[0], 16, 16, "8UC3", 48))])
    with pytest.raises(InputError, match=r"no frame of .* is usable \([^-]*\): save some"):
        sampled(bag)


def test_labelled_frames_all_stay_and_a_damaged_label_file_is_no_reason_to_do_without(tmp_path):
    data, video = toy_detector.write_drives(tmp_path, "train", range(3)), write_video(tmp_path / "a.mkv", flat([1, 2]))
    with open_footage([data, video], None, None) as frames:
        assert frames.images.label_kinds == ("none",) * 2 + ("",) * 12
        assert len(np.unique(frames.images.tracks)) == 4
    data.write_text(data.read_text()[:-9])
    with pytest.raises(InputError, match="not valid JSON"):
        sampled(tmp_path)
