"""KITTI, MOTChallenge and BDD100K, and the frames of a video by their numbers."""

import json
import shutil

import av
import numpy as np
import pytest
from PIL import Image

from plausi.data._datasets.dataset import open_dataset, open_frames
from plausi.data._recordings.opening import open_recording
from plausi.monitor import InputError
from plausi.monitor._image.prepare import Unreadable

# Of each frame: the label, the track, and x, y, width and height.
OBJECTS = [[("car", "7", (4, 2, 10, 8)), ("traffic light", "8", (20, 5, 20, 15))], [], [("car", "7", (0, 0, 6, 4))], []]
ROWS = [(frame, *one) for frame, objects in enumerate(OBJECTS) for one in objects]
NAMES = ["car", "traffic light"]
IN_SPACE = "1.5 1.6 3.9 0 1.6 20 0"


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def pictures(folder, name="{:06}.png", first=0):
    """Each frame's level tells its place."""
    folder.mkdir(parents=True, exist_ok=True)
    for place in range(len(OBJECTS)):
        Image.new("RGB", (48, 32), (50 * place,) * 3).save(folder / name.format(first + place))


def film(path, frames, codec="libx264", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as video:
        stream = video.add_stream(codec, 25, options)
        stream.width, stream.height, stream.pix_fmt = 48, 32, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for pixels in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        video.mux(stream.encode())
    return path


def kitti_row(label, box):
    x, y, width, height = box
    return f"{label} 0.00 0 -1.5 {x} {y} {x + width} {y + height} {IN_SPACE}"


def kitti(root, images="image_2", labels="label_2", end="\n"):
    pictures(root / images)
    for frame, objects in enumerate(OBJECTS):
        write(root / labels / f"{frame:06}.txt", "".join(kitti_row(label, box) + end for label, _, box in objects))
    return root


def kitti_as_downloaded(root):
    kitti(root / "training")
    pictures(root / "testing/image_2")
    write(root / "devkit/readme.txt")
    return root


def kitti_tracking(root, name="0000"):
    pictures(root / "image_02" / name)
    rows = (f"{frame} {track} {kitti_row(label, box)}\n" for frame, label, track, box in ROWS)
    write(root / f"label_02/{name}.txt", "".join(rows))
    return root


def mot_labels(root, gap=",", start="", end="\n"):
    rows = (
        [frame + 1, track, x + 1, y + 1, *size, 1, NAMES.index(name) + 1, 1]
        for frame, name, track, (x, y, *size) in ROWS
    )
    write(root / "gt/gt.txt", start + "".join(gap.join(map(str, row)) + end for row in rows))
    write(root / "gt/labels.txt", "\n".join(NAMES))
    return root


def mot(root, name="{:06}.png", first=1, **text):
    pictures(root / "img1", name, first)
    return mot_labels(root, **text)


def mot_video(root):
    film(root / "video.mp4", [np.full((32, 48, 3), 50 * place, np.uint8) for place in range(4)])
    write(root / "seqinfo.ini", "[Sequence]\nseqLength=4\nimWidth=48\nimHeight=32\n")
    return mot_labels(root)


def bdd_frames(video=None):
    def label(name, track, box):
        corners = {"x1": box[0], "y1": box[1], "x2": box[0] + box[2] - 1, "y2": box[1] + box[3] - 1}
        return {"id": track, "category": name, "attributes": {"crowd": False}, "box2d": corners}

    lane = {"id": "9", "category": "lane", "poly2d": [{"vertices": [[0, 0], [5, 5]]}]}
    return [
        {"name": f"{frame:06}.png", "attributes": {"weather": "rainy"}}
        | ({"labels": [*(label(*one) for one in objects), lane]} if objects else {})
        | ({"videoName": video, "frameIndex": frame} if video else {})
        for frame, objects in enumerate(OBJECTS)
    ]


def bdd(root, name="labels/det_20/det_train.json", images="images/100k/train", wrap=lambda frames: frames):
    pictures(root / images)
    return write(root / name, json.dumps(wrap(bdd_frames())))


def bdd_tracking(root, video="b1c66a42"):
    pictures(root / "images/track/train" / video)
    return write(root / f"labels/box_track_20/train/{video}.json", json.dumps(bdd_frames(video))).parent


def bdd_file_for_each_image(root):
    pictures(root / "images/100k/train")
    for frame in bdd_frames():
        document = frame | {"attributes": {"timeofday": "night"}, "frames": [{"objects": frame.pop("labels", [])}]}
        write(root / f"labels/100k/train/{frame['name']}.json", json.dumps(document))
    return root


STILLS = {
    "kitti": kitti,
    "kitti as downloaded": kitti_as_downloaded,
    "kitti with scores": lambda root: kitti(root, end=" 0.9\r\n\r\n") / "label_2",
    "kitti in images and labels": lambda root: kitti(root, "images", "labels"),
    "bdd of 2018": lambda root: bdd(root, "labels/bdd100k_labels_images_train.json"),
    "bdd's root": lambda root: bdd(root) and root,
    "bdd under frames": lambda root: bdd(root, "labels.json", "data", lambda frames: {"frames": frames}).parent,
    "bdd with a file for each image": bdd_file_for_each_image,
}
SEQUENCES = {
    "kitti": kitti_tracking,
    "kitti's label file": lambda root: kitti_tracking(root) / "label_02/0000.txt",
    "mot": mot,
    "mot's label file": lambda root: mot(root) / "gt/gt.txt",
    "mot from cvat": lambda root: mot(root, "frame_{:06}.PNG", 0),
    "mot with spaces": lambda root: mot(root, gap=" "),
    "mot from a spreadsheet": lambda root: mot(root, gap=",0;", start="\ufeff", end=";;\r\n;;;\r\n"),
    "mot with a header": lambda root: mot(root, start="Drive 1\nframe, id, bb_left, bb_top, bb_width, bb_height\n"),
    "mot with a video": mot_video,
    "bdd": bdd_tracking,
    "bdd's root with videos": lambda root: bdd_tracking(root) and root,
}


@pytest.mark.parametrize(("name", "tracked"), [*((n, False) for n in STILLS), *((n, True) for n in SEQUENCES)])
def test_every_form_gives_the_same_frames_boxes_and_tracks(name, tracked, tmp_path):
    path = (SEQUENCES if tracked else STILLS)[name](tmp_path)
    frames, crops = open_frames(path), open_dataset(path)
    wanted = [[(label, track if tracked else None, box) for label, track, box in objects] for objects in OBJECTS]
    assert [[(box.label, box.track, box.box) for box in boxes] for boxes in frames.boxes] == wanted
    assert [round(frame.mean() / 50) for frame in frames.images.read()] == [0, 1, 2, 3]
    assert [(crop.shape[:2], round(crop.mean() / 50)) for crop in crops.read()] == [
        ((8, 10), 0),
        ((15, 20), 0),
        ((4, 6), 2),
    ]
    assert (frames.images.tracks is not None) == tracked
    assert not frames.images.left_out


@pytest.mark.parametrize(
    ("add", "first", "rate"),
    [(kitti_tracking, 0, "10"), (lambda root, name: mot_video(root / name).parent, 1, "25"), (bdd_tracking, 0, "5")],
)
def test_each_sequence_is_a_drive_with_its_own_tracks_order_and_rate(add, first, rate, tmp_path):
    add(tmp_path, "a")
    frames = open_frames(path := add(tmp_path, "b"))
    assert frames.images.tracks.tolist() == [0] * 4 + [1] * 4
    assert frames.images.column("frame_id") == tuple(map(str, range(first, first + 4))) * 2
    assert set(frames.images.column("frame_rate")) == {rate}
    assert open_dataset(path).tracks.tolist() == [0, 1, 0, 2, 3, 2]
    whole, cut = (list(open_recording(path, whole_frames=whole)) for whole in (True, False))
    for captures in whole, cut:
        assert [(one.origin.source[-2:], one.origin.number, one.stamp) for one in captures] == [
            (f":{drive}", number, number / int(rate)) for drive in "ab" for number in range(4)
        ]
    assert [len(one.observations) for one in cut] == [2, 0, 1, 0] * 2
    for frame, crops in zip(whole, cut, strict=True):
        assert crops.origin.file == frame.origin.file == frame.observations[0].source
        np.testing.assert_array_equal(crops.frame, frame.observations[0].pixels)


def test_a_pattern_names_the_drives_of_frames_and_the_tracks_of_crops(tmp_path):
    for drive in "north", "south":
        pictures(tmp_path, f"{drive}_{{}}.png")
    frames, crops = (list(open_recording(tmp_path, whole_frames=w, track_pattern="[a-z]+")) for w in (True, False))
    assert frames[5].origin == (f"{tmp_path}:south", 1, str(tmp_path / "south_1.png"))
    assert crops[5].origin == (str(tmp_path), 5, str(tmp_path / "south_1.png"))
    assert [one[5].observations[0].track for one in (frames, crops)] == [None, 1]


def test_a_folder_of_splits_gives_the_sequences_of_one(tmp_path):
    for name in "train/a", "train/b", "test/c":
        mot(tmp_path / name)
    assert (len(open_frames(tmp_path)), len(open_frames(tmp_path, purpose="evaluate"))) == (8, 4)


def test_the_three_copies_of_a_mot17_sequence_are_read_once(tmp_path):
    for name in "02-DPM", "02-FRCNN", "02-SDP", "04-SDP":
        mot(tmp_path / f"MOT17-{name}")
    assert open_frames(tmp_path).images.tracks.tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize(
    ("ends", "wanted"),
    [
        (["1,-1,-1,-1", "0,-1,-1,-1"], [False, True]),
        (["1,4.4852,5.5016,0", "1,3,7.1,0"], [False, False]),
        (["1,1,0.8", "0,1,1", "0,7,1", "1,12,1", "0,3,1", "0,9,1"], [False, True, True, True]),
    ],
)
def test_motchallenge_labels_pedestrians_and_what_is_not_to_be_considered(ends, wanted, tmp_path):
    (mot(tmp_path) / "gt/labels.txt").unlink()
    write(tmp_path / "gt/gt.txt", "".join(f"1,{track},5,5,9,9,{end}\n" for track, end in enumerate(ends)))
    frames = open_frames(tmp_path)
    assert (frames.labels, [box.difficult for box in frames.boxes[0]]) == (("pedestrian",), wanted)


def test_regions_and_crowds_are_kept(tmp_path):
    write(kitti_tracking(tmp_path) / "label_02/0000.txt", f"1 -1 {kitti_row('DontCare', (1, 2, 3, 4))}")
    assert [(box.region, box.track) for box in open_frames(tmp_path).boxes[1]] == [(True, None)]
    frames = bdd_frames()
    car, light, _ = frames[0]["labels"]
    car["attributes"], light["attributes"] = {"Crowd": True}, {"ignored": True}
    frames[2]["labels"][0]["category"] = "other vehicle"
    found = open_frames(bdd(tmp_path / "bdd", wrap=lambda _: frames))
    flags = [(box.crowd, box.region) for boxes in found.boxes for box in boxes]
    assert flags == [(True, False), (False, True), (False, True)]
    assert found.images.column("weather") == ("rainy",) * 4


def test_what_has_lost_its_labels_is_named(tmp_path):
    (kitti(tmp_path / "kitti") / "label_2/000001.txt").unlink()
    pictures(kitti_tracking(tmp_path / "tracking") / "image_02/0001")
    pictures(mot(tmp_path / "mot/a").parent / "b/img1")
    for name, lost in ("kitti", "000001.png has no label"), ("tracking", "0001 has no label"), ("mot", "b has no gt/"):
        (sentence,) = open_frames(tmp_path / name).images.left_out
        assert lost in sentence


@pytest.mark.parametrize(
    ("form", "name", "text", "cause"),
    [
        (kitti, "label_2/000002.txt", "\ncar 0 0 0 1 2 3 4", "000002.txt, row 2 has 7 numbers"),
        (kitti, "label_2/000002.txt", f"car 0 0 0 9 2 3 4 {IN_SPACE}", "before it starts"),
        (kitti, "image_2", None, "no images lie beside it"),
        (kitti_tracking, "image_02/0000", None, "needs its frames in"),
        (mot, "gt/gt.txt", "0,1,5,5,9,9,1,1,1", "row 1: there is no frame 0"),
        (mot, "gt/gt.txt", "1,1,5,5,9,9,1,3,1", "class 3 has no name"),
        (mot, "gt/gt.txt", "1,1,5,5,9", "has 5 values"),
        (mot, "gt/gt.txt", "1,1,5,five,9,9", "'five' is not a clear number"),
        (mot, "gt/gt.txt", '1,1,"1,013.5",5,9,9,1,1,1', "'1,013.5' is not a clear number"),
        (mot, "gt/gt.txt", "1,1,5,5,9,9,1,1,1\n2,1,1,013.5,5,9,9,1,1,1", "row 2 has 10 values"),
        (mot, "gt/gt.txt", "frame,id,x1,y1,x2,y2\n1,1,5,5,9,9", "row 1: 'frame id' is not"),
        (mot, "gt/labels.txt", "", "labels.txt is empty"),
        (mot, "img1", None, "has MOT labels and no frames"),
        (lambda root: mot(root, first=0), "seqinfo.ini", "", "counts from 0"),
        (mot_video, "seqinfo.ini", "seqLength=2", "holds 4 frames, but seqinfo.ini says 2"),
        (mot_video, "video.mp4", "text", "not a whole video"),
        (mot_video, "other.mov", "", "several videos"),
        (bdd, "labels/det_20/det_train.json", '[{"name": "a", "labels": [{"box2d": {"x1": 1}}]}]', "x1, y1, x2, y2"),
        (bdd, "labels/det_20/det_train.json", '[{"name": "a", "labels": [{"poly2d": []}]}]', "no label with a 'box2d'"),
        (bdd_tracking, "labels/box_track_20/train/cut.json", '[{"na', "cut.json is not valid JSON"),
        (lambda root: pictures(root) or root, "a.json", '[{"data": {}, "annotations": []}]', "COCO from Label Studio"),
        (lambda root: pictures(root) or root, "a.xml", "<annotations>\n<version>1.1</version>", "COCO from CVAT"),
    ],
)
def test_a_refusal_names_its_cause(form, name, text, cause, tmp_path):
    path = form(tmp_path)
    if text is None:
        shutil.rmtree(tmp_path / name)
    else:
        write(tmp_path / name, text)
    with pytest.raises(InputError, match=cause):
        open_frames(path)


def moving(path, codec="libx264", **options):
    texture = np.random.default_rng(0).integers(0, 256, (8, 40, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    frames = [np.ascontiguousarray(texture[:, shift : shift + 48]) for shift in range(30)]
    write(path.parent / "gt/gt.txt")
    return film(path, frames, codec, g="6", **options)


def played(path):
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


WITH_B_FRAMES = {"x264-params": "b-adapt=0:bframes=2:scenecut=0:open-gop=1"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, WITH_B_FRAMES) for name in ("a.mp4", "a.mkv", "a.ts", "a.avi", "a.h264")),
        ("a.avi", {"codec": "mjpeg"}),
        ("a.mpg", {"codec": "mpeg2video", "bf": "2"}),
    ],
)
def test_frames_in_any_order_are_those_that_a_player_shows(name, options, tmp_path):
    wanted, images = played(moving(tmp_path / name, **options)), open_frames(tmp_path).images
    assert len(images) == len(wanted) == 30
    for order in range(30), np.random.default_rng(0).permutation(30).tolist():
        np.testing.assert_array_equal(list(images.where(order).read()), [wanted[row] for row in order])


def test_a_damaged_frame_does_not_shift_those_after_it(tmp_path):
    wanted = played(path := moving(tmp_path / "a.mp4", bf="0", sc_threshold="0"))
    with av.open(str(path)) as video:
        start, size = [(packet.pos, packet.size) for packet in video.demux(video=0)][11]
    whole = path.read_bytes()
    path.write_bytes(whole[:start] + b"\xff" * size + whole[start + size :])
    found = list(open_frames(tmp_path).images.read())
    assert isinstance(found.pop(11), Unreadable)
    np.testing.assert_array_equal(found, wanted[:11] + wanted[12:])


@pytest.mark.slow
@pytest.mark.parametrize("split", ["train", "test"])
def test_every_box_and_track_of_the_real_clips_is_read(real, split):
    root = real / "data/road/jaad" / split
    tables = [np.loadtxt(file, delimiter=",") for file in sorted(root.glob("*/gt/gt.txt")) if file.stat().st_size]
    boxes = [box for found in open_frames(root).boxes for box in found]
    rows = np.concatenate([table[np.argsort(table[:, 0], kind="stable")] for table in tables])
    found = [(int(box.track), *box.box, not box.difficult) for box in boxes]
    np.testing.assert_array_equal(found, rows[:, 1:7] - [0, 1, 1, 0, 0, 0])
