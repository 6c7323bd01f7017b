"""What export, calibrate and evaluate make of a detector's labels and splits."""

import numpy as np
import pytest
import toy_layouts
from PIL import Image
from toy_layouts import coco, renamed, yolo

from plausi.bench import evaluate
from plausi.export import calibrate
from plausi.export._boxes import export
from plausi.export._boxes.truth import Objects, compare
from plausi.monitor import InputError


def test_the_frames_that_made_a_monitor_are_refused(road):
    for data, verb in (road.train, "fitted"), (road.calibration, "calibrated"):
        with pytest.raises(InputError, match=f"was {verb} on about 100%"):
            evaluate(road.model, road.monitor, data)


def test_calibrate_takes_val_and_leaves_test_to_evaluate(road, tmp_path):
    for count, split in enumerate(["train", "val", "test"], 4):
        data = yolo(tmp_path, toy_layouts.frames(count, count), split)
    monitor = calibrate(road.model, road.monitor, data)
    assert monitor._contents.calibration.frames == 4 * 5
    assert evaluate(road.model, monitor, data)["tested"]["data"]["images"] == 6


def test_calibration_data_with_another_name_for_a_label_needs_a_match(road, tmp_path):
    items = toy_layouts.frames(1, 8)
    data = coco(tmp_path / "renamed", items[:4] + renamed(items[4:], "person", "pedestrian"))
    with pytest.raises(InputError, match="--match 'pedestrian='"):
        calibrate(road.model, road.monitor, data)
    with pytest.raises(InputError, match="--match 'pedestrian='"):
        road.export(calibration=data)
    wanted = calibrate(road.model, road.monitor, coco(tmp_path / "whole", items))._contents.rule.labels
    assert calibrate(road.model, road.monitor, data, match="pedestrian=person")._contents.rule.labels == wanted


class FitReached(Exception):
    pass


@pytest.fixture
def rows_to_fit(road, monkeypatch):
    """Runs an export up to the table of boxes."""

    def stop(*arguments, gather=export.gather):
        table, _ = gather(*arguments)
        raise FitReached(table.rows[table.rows["confident"] & ~table.rows["augmented"]])

    def rows(**flags):
        with pytest.raises(FitReached) as reached:
            road.export(**flags, scale="0-1", channels="rgb", fit="letterbox")
        return reached.value.args[0]

    monkeypatch.setattr(export, "gather", stop)
    return rows


def test_the_fit_learns_nothing_from_boxes_in_a_region(rows_to_fit, tmp_path):
    items = [(frame, [*objects, ("DontCare", [0, 0, 128, 96])]) for frame, objects in toy_layouts.frames(1, 6)]
    assert rows_to_fit(data=coco(tmp_path, items))["right"].tolist() == [True] * 18


def test_an_export_ignores_a_label_or_matches_one_of_the_calibration_data(rows_to_fit, tmp_path, caplog):
    others = coco(tmp_path, renamed(toy_layouts.frames(1, 4), "vehicle", "van"))
    rows = rows_to_fit(calibration=others, match=["vehicle=car", "van=car", "person="])
    assert np.unique(rows["label"]).tolist() == [0]
    assert "covers no class" not in caplog.text


def test_boxes_on_difficult_objects_count_neither_way(road, rows_to_fit, tmp_path):
    data = toy_layouts.voc(tmp_path, toy_layouts.frames(1, 8))
    before = evaluate(road.model, road.monitor, data)["boxes"]
    for file in data.glob("Annotations/*.xml"):
        file.write_text(file.read_text().replace("</name>", "</name><difficult>1</difficult>", 1))
    report = evaluate(road.model, road.monitor, data)
    assert (report["boxes"]["right"], report["boxes"]["phantom"]) == (before["right"] - 8, before["phantom"])
    assert report["labelled"] == {"boxes": 24, "ignored": 8, "tracks": 0}
    rows = rows_to_fit(data=data)
    assert (rows["right"].sum(), len(rows)) == (16, 16 + before["phantom"])


def test_a_box_belongs_to_the_object_that_it_overlaps_most():
    places = np.array([[0, 0, 10, 10], [2, 0, 10, 10]], np.float32)
    objects = Objects(places, np.zeros(2, int), np.zeros(2, bool), difficult=np.array([True, False]))
    found = compare(places, np.zeros(2, int), objects)
    assert (found.right.tolist(), found.phantom.any()) == ([False, True], False)


@pytest.mark.parametrize("on_stored", [False, True])
def test_the_model_tells_whether_boxes_on_half_turned_photos_are_upright(road, tmp_path, on_stored):
    items, exif = toy_layouts.frames(1, 8), Image.Exif()
    exif[0x0112] = 3
    for index, (frame, objects) in enumerate(items[:3] if on_stored else ()):
        height, width, _ = frame.shape
        items[index] = frame, [(label, [width - x - w, height - y - h, w, h]) for label, (x, y, w, h) in objects]
    data = coco(tmp_path, items)
    for index, (frame, _) in enumerate(items[:3]):
        Image.fromarray(frame[::-1, ::-1]).save(tmp_path / f"{index}.png", exif=exif)
    if not on_stored:
        assert evaluate(road.model, road.monitor, data)["boxes"]["right"] == 24
        return
    for command in evaluate, calibrate:
        with pytest.raises(InputError, match=r"labels of 3 photos.* EXIF orientation"):
            command(road.model, road.monitor, data)


def test_one_drive_gives_a_monitor_without_a_guarantee(road, tmp_path):
    data = coco(tmp_path, toy_layouts.frames(1, 20), lambda index: {"video_id": "one"})
    assert road.export(data=data, calibration=None)._contents.calibration.guarantee == "none"
