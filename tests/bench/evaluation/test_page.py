import re

import numpy as np
import pytest
from toy_evaluation import judged, report

from plausi.bench._evaluation.examples import accepted_errors
from plausi.bench._evaluation.page import page
from plausi.bench._evaluation.tables import slices
from plausi.monitor import InputError


def part(items, name, *requirements):
    html = page(report(items, *requirements), items, "", b"", b"").decode()
    return re.search(f'id="{name}">(.*?)</article>', html, re.DOTALL)[1]


@pytest.fixture
def night():
    """Of each class, one track of three crops by day and one of a single crop at night. "yield" is lost at night."""
    truth, light = np.repeat([0, 1], 4), ["day", "day", "day", "night"] * 2
    tracks = [0, 0, 0, 1, 2, 2, 2, 3]
    return judged(np.zeros(8), np.arange(8) != 7, tracks, truth=truth, predicted=truth, columns={"light": light})


def test_failures_lead_the_first_page_and_slices_without_data_share_a_row():
    classes, truth = [(number, f"sign {number}") for number in range(20)], np.arange(20)
    items = judged(truth >= 18, np.ones(20), classes=classes, truth=truth, predicted=truth % 18)
    first = part(items, "summary", "errors_accepted[class=*]<=10%")
    assert re.findall("<strong>(failed|not enough data)", first) == ["failed", "failed", "not enough data"]
    assert "18 slices have too little data" in first


def test_the_worst_accepted_errors_include_a_repeated_confusion():
    scores = {"monitor": np.arange(4.0), "softmax": np.zeros(4)}
    assert accepted_errors(judged(np.ones(4), np.ones(4), scores=scores, predicted=np.array([1, 1, 1, 2])), 3) == [
        0,
        1,
        2,
    ]


def test_false_rejects_are_pictured_also_for_the_slice_that_fails(night):
    assert "7.png" in part(night, "rejected")
    assert re.search("where light=night.*7.png", part(night, "failures", "false_rejects[light=*]<=10%"), re.DOTALL)


def test_a_slice_shows_its_tracks_and_their_mean(night):
    table = slices(report(night), "class")
    assert table.header[1:3] + table.header[6:8] == ["crops", "tracks", "correct rejected", "by track"]
    assert table.rows[1][:3] + table.rows[1][6:8] == ["yield", "4", "2", "1 of 4 = 25.0%", "50.0%"]


def test_two_columns_combine_in_a_table_and_in_a_requirement(night):
    figures = report(night, "false_rejects[yield, light=*]<=96%", by=["Class,light"])
    lost = {row["value"]: row["false_rejects"]["count"] for row in figures["slices"]["class, light"]}
    assert lost == {"stop, day": 0, "stop, night": 0, "yield, day": 0, "yield, night": 1}
    results = {result["slice"]: result["status"] for result in figures["gate"]["results"]}
    assert results == {"class=yield, light=day": "passed", "class=yield, light=night": "failed"}
    with pytest.raises(InputError, match="did you mean 'light'"):
        report(night, "false_rejects[yield, ligth=day]<=10%")
