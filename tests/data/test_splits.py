import json
import shutil

import numpy as np
import pytest
import toy_layouts
from toy_layouts import coco, folders, manifest, voc, yolo

from plausi.data._datasets.dataset import open_dataset, open_frames
from plausi.monitor import InputError

SIZES = {"train": 6, "val": 7, "test": 8}


def yolo_yaml(root, splits):
    return [yolo(root, toy_layouts.crops(0, SIZES[split]), split) for split in splits][-1]


def yolo_folders(root, splits):
    yolo_yaml(root, splits).unlink()
    for folder in [*root.glob("*/*")]:
        folder.rename(f"{folder}2017")
    return root


def darknet_lists(root, splits):
    for split in splits:
        yolo(root / "all", toy_layouts.crops(0, 8), "obj").unlink()
        (root / f"all/{split}.txt").write_text("".join(f"images/obj/{n}.png\n" for n in range(SIZES[split])))
    return root / "all"


def class_folders(root, splits):
    for split in splits:
        folders(root / split.title(), toy_layouts.crops(0, SIZES[split]))
    return root


def roboflow(root, splits):
    for split in splits:
        coco(root / split.replace("val", "valid"), toy_layouts.crops(0, SIZES[split]))
    return root


def coco_files(root, splits):
    for split in splits:
        coco(root, toy_layouts.crops(0, SIZES[split])).rename(root / f"instances_{split}2017.json")
    return root


def voc_sets(root, splits):
    (voc(root, toy_layouts.crops(0, 8)) / "ImageSets/Main").mkdir(parents=True)
    for split in splits:
        (root / f"ImageSets/Main/{split}.txt").write_text("\n".join(map(str, range(SIZES[split]))))
    return root


def column(splits):
    return [split for split in splits for _ in range(SIZES[split])]


def manifest_column(root, splits):
    cells = column(splits)
    rows = (path := manifest(root, toy_layouts.crops(0, len(cells)))).read_text().splitlines()
    path.write_text("\n".join(map(",".join, zip(rows, ["Split", *cells], strict=True))))
    return path


def array_column(root, splits):
    root.mkdir()
    np.savez(root / "a.npz", images=np.zeros((len(column(splits)), 2, 2, 3), np.uint8), split=column(splits))
    return root / "a.npz"


ROOTS = [yolo_yaml, yolo_folders, darknet_lists, class_folders, roboflow, coco_files, voc_sets]


@pytest.mark.parametrize("form", [*ROOTS, manifest_column, array_column])
def test_calibration_and_evaluation_take_different_held_out_splits_where_there_are_two(form, tmp_path):
    for splits, chosen in ("train val test", "val test"), ("train val", "val val"), ("train test", "test test"):
        data = form(tmp_path / splits, splits.split())
        for purpose, split in zip(("calibrate", "evaluate"), chosen.split(), strict=True):
            dataset = open_dataset(data, purpose=purpose)
            assert (len([*dataset.read()]), dataset.left_out) == (SIZES[split], ())
            assert split in dataset.split.lower()


@pytest.mark.parametrize("form", ROOTS)
@pytest.mark.parametrize("purpose", ["calibrate", "evaluate"])
def test_a_lone_training_split_is_refused(form, purpose, tmp_path):
    with pytest.raises(InputError, match=f"no held-out split to {purpose} on"):
        open_dataset(form(tmp_path, ["train"]), purpose=purpose)


def test_the_training_split_is_read_for_a_fit_or_when_it_is_named(tmp_path):
    assert len(open_frames(yolo_yaml(tmp_path, SIZES))) == 6
    assert len(open_frames(tmp_path / "images/train", purpose="evaluate")) == 6


def test_a_val_split_that_is_the_training_split_is_refused(tmp_path):
    data = yolo_yaml(tmp_path, ["train"])
    data.write_text(f"val: ./images/../images/train\n{data.read_text()}")
    with pytest.raises(InputError, match="6 of the 6 images of 'val' are in the training split too"):
        open_frames(data, purpose="evaluate")


def test_a_lost_or_damaged_test_split_does_not_quietly_make_way_for_another(tmp_path):
    data = yolo_yaml(tmp_path / "yolo", SIZES)
    shutil.rmtree(tmp_path / "yolo/images/test")
    assert "the split 'test' does not exist" in open_dataset(data, purpose="evaluate").left_out[0]
    (coco_files(tmp_path / "coco", SIZES) / "instances_test2017.json").write_text("")
    with pytest.raises(InputError, match="not valid JSON"):
        open_dataset(tmp_path / "coco", purpose="evaluate")


def test_yolo_reports_a_lost_image_and_takes_a_lost_label_file_as_empty_only_for_a_fit(tmp_path):
    data = yolo_yaml(tmp_path, ["val"])
    (tmp_path / "images/val/0.png").unlink(), (tmp_path / "labels/val/1.txt").unlink()
    (tmp_path / "labels/val/2.txt").write_text(""), (tmp_path / "labels/val/classes.txt").write_text("a\nb\n")
    frames = open_frames(data, purpose="evaluate")
    assert (len(open_frames(data)), len(frames)) == (6, 5)
    unlabelled, lost = frames.images.left_out
    assert "1.png has no label file" in unlabelled
    assert "0.txt has no image" in lost


def test_gtsrbs_test_set_is_found_from_the_root_and_checked_against_its_labels(tmp_path):
    manifest(tmp_path / "GTSRB/Final_Test/Images", toy_layouts.crops(0, 4)).rename(tmp_path / "GT-final_test.csv")
    folders(tmp_path / "GTSRB/Final_Training/Images", toy_layouts.crops(1, 6))
    (tmp_path / "GTSRB/Final_Test/Images/2.png").unlink()
    dataset = open_dataset(tmp_path, purpose="evaluate")
    assert (len(dataset), dataset.split, len(dataset.left_out)) == (3, "Final_Test", 1)


def test_a_class_folder_that_is_a_broken_link_is_refused(tmp_path):
    (folders(tmp_path, toy_layouts.crops(0, 6)) / "blue disc").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="blue disc is a link that leads nowhere"):
        open_dataset(tmp_path)


def test_a_region_to_ignore_is_no_crop(tmp_path):
    items = toy_layouts.renamed(toy_layouts.crops(0, 6), "red ring", "DontCare")
    document = json.loads((path := coco(tmp_path, items)).read_text())
    document["annotations"][0]["ignore"] = 1
    path.write_text(json.dumps(document))
    assert open_dataset(path).labels == ("red disc",) * 2
