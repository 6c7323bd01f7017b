from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from plausi.data._datasets.dataset import open_dataset
from plausi.monitor._format.errors import InputError
from plausi.monitor._image.prepare import Unreadable


def write_images(root, *names):
    """One-pixel images, each with its place in the list as its value."""
    for index, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"P5 1 1 255 " + bytes([index]))


def manifest(root, text):
    (root / "list.csv").write_text(text, encoding="utf-8")
    return root / "list.csv"


def pixels(dataset, rows=None):
    return [int(image[0, 0, 0]) for image in dataset.read(rows)]


def test_a_folder_per_class_is_read_in_natural_order_without_its_stray_files(tmp_path):
    write_images(tmp_path, "2/f2.PNG", "2/f10.JPG", "10/drive/a.png", "arrêt total/é 1.ppm")
    write_images(tmp_path, ".DS_Store", "2/Thumbs.db", "2/._f2.PNG", "__MACOSX/2/f2.png", ".cache/a.png", "notes.txt")
    (tmp_path / "2/loop").symlink_to(tmp_path)
    dataset = open_dataset(tmp_path)
    assert dataset.labels == ("2", "2", "10", "arrêt total")
    assert pixels(dataset) == [0, 1, 2, 3]
    assert pixels(dataset, np.array([1, 3])) == [1, 3]
    assert dataset.source(3) == str(tmp_path / "arrêt total/é 1.ppm")
    assert dataset.tracks is None


def test_a_flat_folder_and_a_single_image_have_no_labels(tmp_path):
    write_images(tmp_path, "7/a.png", "7/b.png")
    folder, image = open_dataset(tmp_path / "7"), open_dataset(tmp_path / "7/b.png")
    assert (pixels(folder), folder.labels) == ([0, 1], None)
    assert (pixels(image), image.labels) == ([1], None)


def test_an_unreadable_image_takes_its_own_row_and_no_other(tmp_path):
    write_images(tmp_path, "a.png", "b.png", "c.png")
    (tmp_path / "b.png").write_bytes(b"")
    first, error, last = open_dataset(tmp_path).read()
    assert (first[0, 0, 0], last[0, 0, 0]) == (0, 2)
    assert isinstance(error, Unreadable)
    assert "b.png" in str(error)


@pytest.mark.parametrize("rows", [[1, 0], [0, 0], [-1], [2]])
def test_rows_that_do_not_ascend_within_the_data_are_a_programming_error(tmp_path, rows):
    write_images(tmp_path, "a.png", "b.png")
    with pytest.raises(ValueError, match="must ascend"):
        open_dataset(tmp_path).read(rows)


@pytest.mark.parametrize(("name", "message"), [("gone", "No such file"), ("", "no images"), ("a.zip", "not a kind")])
def test_a_path_without_images_is_refused(tmp_path, name, message):
    (tmp_path / "a.zip").touch()
    with pytest.raises(InputError, match=message):
        open_dataset(tmp_path / name)


def test_a_root_of_splits_means_its_training_set_but_train_can_be_a_class(tmp_path):
    write_images(tmp_path, "s/train/0/a.png", "s/val/0/a.png", "s/test/a.png", "v/bus/a.png", "v/train/a.png")
    splits = open_dataset(tmp_path / "s")
    assert (splits.path, pixels(splits)) == (tmp_path / "s/train", [0])
    assert open_dataset(tmp_path / "v").labels == ("bus", "train")


def test_a_manifest_keeps_its_order_and_track_numbers(tmp_path):
    write_images(tmp_path, "x/a.png", "x/b  c.png")
    text = f"Track_ID;File name;Label\n17.0;x\\b  c.png;stop\n4;{tmp_path}/x/a.png;\n"
    dataset = open_dataset(manifest(tmp_path, text))
    assert (pixels(dataset), dataset.labels, dataset.tracks.tolist()) == ([1, 0], ("stop", ""), [17, 4])


def test_in_name_order_a_manifest_is_the_same_whatever_the_order_of_its_rows(tmp_path):
    write_images(tmp_path, "a.png", "b.png", "c.png")
    rows = ["b.png,1,north", "c.png,1,North", "a.png,0,south"]
    for order in (rows, rows[::-1]):
        dataset = open_dataset(manifest(tmp_path, "\n".join(["path,label,track", *order]))).in_name_order()
        assert (pixels(dataset), dataset.labels, dataset.tracks.tolist()) == ([0, 1, 2], ("0", "1", "1"), [1, 0, 0])


def test_empty_label_and_track_columns_count_as_absent(tmp_path):
    write_images(tmp_path, "a.png")
    dataset = open_dataset(manifest(tmp_path, "path,label,track\na.png,,\n"))
    assert (dataset.labels, dataset.tracks) == (None, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path\n", "lists no images"),
        ("picture,kind\na.png,1\n", "no header row with 'path'"),
        ("a.png 1\nb 2\n", "row 2: 'b 2' does not start with the path of an image"),
        ("path,label\na.png,1\n,2\n", "row 3: 'path' is empty"),
        ("path,track\na.png,1\na.png,\n", "row 3: 'track' is empty"),
        ("path\nelsewhere/a.png\n", "relative to the manifest's folder"),
    ],
)
def test_a_faulty_manifest_is_refused(tmp_path, text, message):
    write_images(tmp_path, "a.png")
    with pytest.raises(InputError, match=message):
        open_dataset(manifest(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        "filename, Stop, No entry, Unlabeled\na.png, 1, 0, 0\nb c.png, 0, 1, 0\n",
        "filename;Stop;No entry;weight\na.png;TRUE;FALSE;3\nb c.png;0,0;1,0;2\n",
        "filename,Stop,No entry,notes\na.png,1,,bent\nb c.png,,1,dirty\n",
        "image_name,label_name\na.png,Stop\nb c.png,No entry\n",
        "a.png Stop\r\n\r\n# a comment\r\nb c.png   No entry \r\n",
        'My signs;\na.png;Stop;\n"b c.png";"No entry";\n',
        "path label\na.png\tStop\nb c.png\tNo entry",
    ],
)
def test_one_hot_tables_and_lists_without_a_header_are_manifests(tmp_path, text):
    write_images(tmp_path, "a.png", "b c.png")
    dataset = open_dataset(manifest(tmp_path, text))
    assert (pixels(dataset), dataset.labels) == ([0, 1], ("Stop", "No entry"))


def test_a_one_hot_row_with_several_classes_or_none_has_no_label(tmp_path, caplog):
    write_images(tmp_path, "a.png", "b.png", "c.png", "d.png")
    (tmp_path / "_classes.csv").write_text("filename,red,blue\na.png,1,0\nb.png,1,1\nc.png,0,0\nd.png,0,1\n")
    assert open_dataset(tmp_path).labels == ("red", "", "", "blue")
    assert "2 rows do not mark exactly one class with 1, such as row 3" in caplog.text


def test_other_columns_stay_with_their_rows(tmp_path):
    write_images(tmp_path, "a.png", "b.png")
    dataset = open_dataset(manifest(tmp_path, "path,Time of day,Weight\nb.png,night,\na.png,day,2\n")).in_name_order()
    assert dataset.columns == {"time of day": ("day", "night"), "weight": ("2", "")}
    assert (dataset.column("time_of_day"), dataset.column("weather")) == (("day", "night"), None)


def test_further_arrays_are_columns_if_they_have_one_value_for_each_image(tmp_path):
    arrays = {"images": np.zeros((2, 1, 1, 3), np.uint8), "labels": [0, 1], "mean": [1, 2, 3], "boxes": np.eye(2)}
    arrays |= {"weight": np.array([[0.5], [2]]), "place": [b"north", b"south"]}
    np.savez(tmp_path / "a.npz", **arrays)
    for data in arrays, tmp_path / "a.npz":
        assert open_dataset(data).columns == {"weight": ("0.5", "2.0"), "place": ("north", "south")}


def test_a_line_of_4_gb_is_refused_without_reading_it(tmp_path):
    with manifest(tmp_path, "path,label\n").open("r+b") as file:
        file.truncate(4 << 30)  # sparse, so it takes no room on the disk
    with pytest.raises(InputError, match="row 2 has over 1,000,000 characters"):
        open_dataset(tmp_path / "list.csv")


def test_a_track_pattern_searches_names_or_paths_and_keeps_classes_apart(tmp_path):
    write_images(tmp_path, "0/d1/t1_0.png", "0/d1/t2_0.png", "0/d2/t2_1.png", "1/d1/t1_0.png")
    assert open_dataset(tmp_path, r"^t(\d+)_").tracks.tolist() == [0, 1, 1, 2]
    assert open_dataset(tmp_path, r"d\d/").tracks.tolist() == [0, 0, 1, 2]
    with pytest.raises(InputError, match=r"finds no track in 't2_0\.png'"):
        open_dataset(tmp_path, "t1")
    with pytest.raises(InputError, match="not a regular expression"):
        open_dataset(tmp_path, "(")


@pytest.fixture(scope="module")
def gtsrb(tmp_path_factory):
    root = tmp_path_factory.mktemp("gtsrb")
    frames = [(2, "00000_00000"), (2, "00000_00001"), (2, "00001_00000"), (10, "00000_00000")]
    official = [f"GTSRB/Final_Training/Images/{label:05}/{name}.ppm" for label, name in frames]
    write_images(root / "official", *official, "GTSRB/Final_Test/Images/00000.ppm", "plots/a.png")
    (root / "official/GT-final_test.csv").write_text("Filename;Width;ClassId\n00000.ppm;1;7\n")
    kaggle = [f"Train/{label}/{label:05}_{name}.png" for label, name in frames]
    write_images(root / "kaggle", *kaggle, "Test/00000.png", "Meta/2.png", "plots/a.png")
    (root / "kaggle/Train.csv").write_text("ClassId,Path\n" + "".join(f"{f.split('/')[1]},{f}\n" for f in kaggle))
    (root / "kaggle/Test.csv").write_text("ClassId,Path\n7,Test/00000.png\n")
    (root / "kaggle/Meta.csv").write_text("Path,ClassId\nMeta/2.png,2\n")
    return root


@pytest.mark.parametrize(
    "part", ["official", "official/GTSRB", "official/GTSRB/Final_Training", "kaggle", "kaggle/Train.csv"]
)
def test_gtsrb_means_its_training_set_with_tracks_that_do_not_span_classes(gtsrb, part):
    dataset = open_dataset(gtsrb / part)
    assert pixels(dataset) == [0, 1, 2, 3]
    assert [int(label) for label in dataset.labels] == [2, 2, 2, 10]
    assert dataset.tracks.tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    "part", ["official/GTSRB/Final_Test", "official/GT-final_test.csv", "kaggle/Test", "kaggle/Test.csv"]
)
def test_gtsrbs_test_set_finds_its_labels(gtsrb, part):
    dataset = open_dataset(gtsrb / part)
    assert (pixels(dataset), dataset.labels, dataset.tracks) == ([4], ("7",), None)


def test_one_class_of_gtsrb_is_labelled_by_its_folder(gtsrb, monkeypatch):
    monkeypatch.chdir(gtsrb / "kaggle/Train/10")
    assert open_dataset(Path()).labels == ("10",)


@pytest.mark.parametrize(("official", "kaggle", "count"), [("", "", 344), ("GTSRB/Final_Test", "Test", 200)])
def test_both_real_layouts_hold_the_same_data(real, official, kaggle, count):
    first = open_dataset(real / "data/layouts/official" / official)
    second = open_dataset(real / "data/layouts/kaggle" / kaggle)
    assert len(first) == count
    assert list(map(int, first.labels)) == list(map(int, second.labels))
    np.testing.assert_array_equal(first.tracks, second.tracks)
    rows = range(0, count, 7)
    for one, other in zip(first.read(rows), second.read(rows), strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("name", ["a.xml", "a.txt", "_annotations.coco.json"])
def test_boxes_inside_a_class_folder_are_not_passed_over_silently(tmp_path, caplog, name):
    for label in "red", "green":
        (tmp_path / label).mkdir()
        Image.new("RGB", (4, 4)).save(tmp_path / label / "a.png")
    assert (len(open_dataset(tmp_path)), caplog.text) == (2, "")
    (tmp_path / "red" / name).write_text("boxes")
    assert len(open_dataset(tmp_path)) == 2
    assert f"{name} is not read" in caplog.text
