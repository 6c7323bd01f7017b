"""What export, calibrate and evaluate make of a detector's labels and splits."""

import numpy as np
import pytest
import toy_layouts
from toy_layouts import coco, renamed, yolo

from plausi.bench import evaluate
from plausi.export import calibrate
from plausi.export._boxes import export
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

    def stop(binding, knowledge, maps, table, options):
        raise FitReached(table.rows[table.rows["confident"] & ~table.rows["augmented"]])

    def rows(**flags):
        with pytest.raises(FitReached) as reached:
            road.export(**flags, scale="0-1", channels="rgb", fit="letterbox")
        return reached.value.args[0]

    monkeypatch.setattr(export, "_fitted", stop)
    return rows


def test_the_fit_learns_nothing_from_boxes_in_a_region(rows_to_fit, tmp_path):
    items = [(frame, [*objects, ("DontCare", [0, 0, 128, 96])]) for frame, objects in toy_layouts.frames(1, 6)]
    assert rows_to_fit(data=coco(tmp_path, items))["right"].tolist() == [True] * 18


def test_an_export_ignores_a_label_or_matches_one_of_the_calibration_data(rows_to_fit, tmp_path, caplog):
    others = coco(tmp_path, renamed(toy_layouts.frames(1, 4), "vehicle", "van"))
    rows = rows_to_fit(calibration=others, match=["vehicle=car", "van=car", "person="])
    assert np.unique(rows["label"]).tolist() == [0]
    assert "covers no class" not in caplog.text
