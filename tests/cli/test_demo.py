import json
import re
import sys

import pytest


def test_the_demo_catches_errors_and_ends_with_a_report_of_its_own_drive(plausi, tmp_path):
    folder = tmp_path / "my démo"
    for _ in range(2):
        status, out, _ = plausi("demo", "--out", folder)
        assert (status, out.split()[-1]) == (0, (folder / "report.html").as_uri())
        assert "160 verdicts read" in (folder / "report.html").read_text("utf-8")
    caught, wrong, kept, right = map(
        int, re.search(r"rejected (\d+) of (\d+) .* accepted (\d+) of (\d+)", out).groups()
    )
    assert (wrong + right, caught > wrong / 2, kept > right * 0.8) == (160, True, True)

    rows = plausi("run", folder / "signs.onnx", folder / "signs.plausi", folder / "frames.csv", "--json").out
    assert sum(json.loads(row)["accepted"] for row in rows.splitlines()) == wrong - caught + kept


def test_without_the_review_extra_it_writes_the_log_and_names_the_extra(plausi, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    status, out, _ = plausi("demo", "--out", tmp_path)
    assert (status, "'.[review]'" in out) == (0, True)
    assert (len(list(tmp_path.glob("log/*.mcap"))), (tmp_path / "report.html").exists()) == (1, False)


@pytest.mark.parametrize("name", ["signs.onnx", "report.html"])
def test_it_overwrites_no_file_of_the_users(plausi, tmp_path, name):
    (tmp_path / name).write_text("mine")
    for out, words in (tmp_path, "would overwrite"), (tmp_path / name, "is a file"):
        status, _, err = plausi("demo", "--out", out)
        assert (status, words in err) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
