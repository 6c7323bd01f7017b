import numpy as np
import pytest
from toy_evaluation import judged, report

from plausi.monitor import InputError


def sliced(column, count, **fields):
    rows = report(judged(np.zeros(count), np.ones(count), **fields), by=[column])["slices"][column]
    return {row["value"]: row["frames"] for row in rows}


def test_spellings_of_one_value_share_a_slice():
    cells = ["cam 10", "Cam 2", "cam  2", "", "CAM_2"]
    assert list(sliced("camera", 5, columns={"camera": cells}).items()) == [("(empty)", 1), ("Cam 2", 3), ("cam 10", 1)]


def test_size_and_brightness_need_no_column():
    numbers = np.array([15, 16, 23.9, 255, np.nan])
    assert sliced("size", 5, sizes=numbers) == {"0-15": 1, "16-23": 2, "128-255": 1, "(empty)": 1}
    assert sliced("brightness", 5, brightness=numbers) == {"0-31": 3, "192+": 1, "(empty)": 1}
    assert sliced("size", 2, columns={"size": ["big", "small"]}) == {"big": 1, "small": 1}


def test_a_quantity_is_cut_into_ranges_and_ids_are_not():
    ranges = sliced("metres", 101, columns={"metres": [f"{n},5" for n in range(100)] + ["NA"]})
    assert list(ranges) == ["0.5 to 19.5", "19.5 to 39.5", "39.5 to 59.5", "59.5 to 79.5", "79.5 to 99.5", "(empty)"]
    assert sum(ranges.values()) == 101
    assert len(sliced("drive", 33, columns={"drive": [*map(str, range(33))]})) == 33
    with pytest.raises(InputError, match="501 values"):
        sliced("note", 501, columns={"note": [f"a{n}" for n in range(501)]})


def test_a_bad_class_and_a_bad_camera_are_named_unasked():
    place = np.arange(2000)
    truth, rear = (place < 100).astype(int), place % 20 == 7
    rejected = np.where(truth, place % 2, rear & (place % 60 == 7))
    columns = {"camera": np.where(rear, "rear", "front").tolist()}
    worst = report(judged(np.zeros(2000), rejected == 0, truth=truth, predicted=truth, columns=columns))["worst"]
    assert [(e["column"], e["value"], e["count"], e["certain"]) for e in worst] == [
        ("class", "yield", 50, True),
        ("camera", "rear", 37, True),
    ]


def test_one_bad_track_is_named_but_not_called_certain():
    track = np.arange(1200) // 30
    truth = (track == 0).astype(int)
    rejected = np.arange(1200) % np.where(truth, 2, 20) == 0
    [worst] = report(judged(np.zeros(1200), ~rejected, track, truth=truth, predicted=truth))["worst"]
    assert (worst["value"], worst["share"], worst["certain"]) == ("yield", 0.5, False)
