import json
import re
import shlex
import subprocess
import sys

import pytest


@pytest.mark.parametrize("runs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_demo_catches_errors_reports_its_own_drive_and_learns_a_sign(plausi, tmp_path, runs):
    folder = tmp_path / "my démo"
    for _ in range(runs):
        status, out, err = plausi("demo", "--out", folder)
        assert (status, "warning" in err, out.split()[-1]) == (0, False, (folder / "report.html").as_uri())
        assert "160 verdicts read" in (folder / "report.html").read_text("utf-8")
    caught, wrong, kept, right = map(
        int, re.search(r"rejected (\d+) of (\d+) .* accepted (\d+) of (\d+)", out).groups()
    )
    assert (wrong + right, caught > wrong / 2, kept > right * 0.8) == (160, True, True)

    rows = plausi("run", folder / "signs.onnx", folder / "signs.plausi", folder / "frames.csv", "--json").out
    assert sum(json.loads(row)["accepted"] for row in rows.splitlines()) == wrong - caught + kept

    before, after = (list(map(int, found)) for found in re.findall(r"(\d+) are named and (\d+) .* (\d+) are acc", out))
    assert (before[0], before[1] > 10, after[0] >= 27, after[1], after[2] >= 27) == (0, True, True, 0, True)
    assert "rejected: this is 'speed limit 40', which the model does not know" in out
    [replay] = [shlex.split(line)[1:] for line in out.splitlines() if line.startswith("  plausi log replay")]
    counts = json.loads(plausi(*replay, "--json").out)
    assert counts["fixes"] > counts["regressions"]


@pytest.mark.parametrize("package", ["duckdb", "scipy"])
def test_without_the_review_extra_it_writes_the_log_and_names_the_extra(plausi, tmp_path, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    status, out, _ = plausi("demo", "--out", tmp_path)
    assert (status, "'.[review]'" in out) == (0, True)
    assert (len(list(tmp_path.glob("log/*.mcap"))), (tmp_path / "report.html").exists()) == (1, False)


def test_the_review_extra_is_enough_to_teach_the_monitor(tmp_path):
    absent = dict.fromkeys(["onnx", "tflite", "matplotlib", "yaml"])
    code = f"import sys; sys.modules.update({absent}); from plausi.cli._main import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", code, "demo", "--out", tmp_path], capture_output=True, text=True)
    assert (done.returncode, (tmp_path / "adapted.plausi").exists()) == (0, True), done.stderr


@pytest.mark.parametrize("name", ["signs.onnx", "report.html", "adapted.plausi"])
def test_it_overwrites_no_file_of_the_users(plausi, tmp_path, name):
    (tmp_path / name).write_text("mine")
    for out, words in (tmp_path, "would overwrite"), (tmp_path / name, "is a file"):
        status, _, err = plausi("demo", "--out", out)
        assert (status, words in err) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
