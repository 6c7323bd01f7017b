"""Runs every block of docs/tutorial.md as it is printed, on drawn traffic lights."""

import csv
import os
import re
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from plausi.monitor import Monitor

DOCS = Path(__file__).parents[1] / "docs"
LAMPS = {"red": (255, 40, 30), "yellow": (255, 200, 20), "green": (20, 230, 150)}


def crop(name, rng):
    if name == "unknown":
        return Image.fromarray(rng.integers(0, 256, (3, 3, 3), np.uint8)).resize((30, 40))
    image = Image.new("RGB", (24, 56), tuple(rng.integers(120, 230, 3).tolist()))
    pen, (x, y) = ImageDraw.Draw(image), rng.integers(1, 6, 2).tolist()
    pen.rectangle((x, y, x + 17, y + 49), fill=(int(rng.integers(10, 60)),) * 3)
    for place, (lamp, colour) in enumerate(LAMPS.items()):
        top = y + 2 + 16 * place
        pen.ellipse((x + 2, top, x + 15, top + 13), fill=colour if lamp == name else (70, 70, 70))
    return Image.fromarray(np.clip(np.asarray(image) + rng.normal(0, 8, (56, 24, 3)), 0, 255).astype(np.uint8))


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_tutorial_leads_from_crops_to_a_monitor_and_a_report(tmp_path):
    pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    for part in ("train", "calibration", "test"):
        for name in (*LAMPS, "unknown") if part == "test" else LAMPS:
            (folder := tmp_path / "lights" / part / name).mkdir(parents=True)
            for number in range(25):
                crop(name, rng).save(folder / f"{number}.png")
    shutil.copy(DOCS / "train_classifier.py", tmp_path)
    (tmp_path / "lights.csv").write_text(*blocks("csv"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    printed = run("sh", "-exc", "".join(blocks("sh")))
    assert re.search(r"rejected: seen as .*\(learned attributes\)", printed)
    assert re.search(r"rejected: seen as \w+, \w+ lamp", printed)
    assert Monitor.load(tmp_path / "worded.plausi")._contents.knowledge.groups == ("colour", "lamp")
    assert "like green" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "results/sheet.png").exists()
    rows = list(csv.DictReader((tmp_path / "results/scores.csv").read_text(encoding="utf-8-sig").splitlines()))
    lights, others = ([int(row["accepted"]) for row in rows if row["correct"] == flag] for flag in "10")
    assert (len(lights), len(others)) == (75, 25)
    assert np.mean(lights) > 0.85 > 0.15 > np.mean(others)
    told = [line.split()[0] for line in run(sys.executable, "-c", *blocks("python")).splitlines()]
    assert [word for word, _ in groupby(told)] == ["unknown", "green", "unknown", "red"]
    assert "green" not in told[6:]
