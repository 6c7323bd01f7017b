"""Follows docs/tutorial.md on the real traffic lights of $PLAUSI_DATA. Needs plausi[all] and torch.

example: python benchmarks/tutorial.py build/tutorial
"""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from plausi.export._fitting.linear import auroc

DATA, DOCS = Path(os.environ["PLAUSI_DATA"], "data"), Path(__file__).parents[1] / "docs"
UNKNOWN = {"signs": "gtsrb/test.npz", "background": "field/road-background.npz"}
OF_EACH = 500


def save(folder: Path, name: str, image: np.ndarray) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(folder / f"{name}.png")


def sort_crops(lights: Path) -> None:
    rng, data = np.random.default_rng(0), dict(np.load(DATA / "field/traffic-lights.npz"))
    for label, name in enumerate(("red", "yellow", "green")):
        for turn, row in enumerate(rng.permutation(np.flatnonzero(data["labels"] == label))):
            save(lights / ("train", "calibration", "train", "test")[turn % 4] / name, str(row), data["images"][row])
    for kind, file in UNKNOWN.items():
        for number, image in enumerate(rng.permutation(np.load(DATA / file)["images"])[:OF_EACH]):
            save(lights / "test/unknown", f"{kind}{number}", image)


def follow(folder: Path) -> None:
    page = (DOCS / "tutorial.md").read_text()
    shutil.copy(DOCS / "train_classifier.py", folder)
    (folder / "lights.csv").write_text(re.findall(r"```csv\n(.*?)```", page, re.DOTALL)[0])
    with (folder / "output.txt").open("w") as output:
        commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
        subprocess.run(["sh", "-exc", commands], cwd=folder, stdout=output, check=True)


def print_table(scores: Path) -> None:
    rows = list(csv.DictReader(scores.read_text(encoding="utf-8-sig").splitlines()))
    monitor, softmax, right, accepted = (
        np.array([float(row[name] or "inf") for row in rows]) for name in ("monitor", "softmax", "correct", "accepted")
    )
    right, accepted = right == 1, accepted == 1
    confident = softmax <= np.sort(softmax[right])[accepted[right].sum() - 1]
    kinds = np.array([Path(row["source"]).stem.rstrip("0123456789") for row in rows])
    sets = {"Lights, classified right": right, "Lights, classified wrong": ~right & (kinds == "")}
    sets |= {"Traffic signs": kinds == "signs", "Road background": kinds == "background"}
    print("| Test crops | Number | Monitor accepts | Softmax accepts | Monitor's AUROC | Softmax's AUROC |")
    print("|---|---|---|---|---|---|")
    for name, chosen in sets.items():
        both, judged = chosen | right, chosen is not right and chosen.any()
        areas = (f"{auroc(score[both], ~right[both]):.3f}" if judged else "" for score in (monitor, softmax))
        print(
            f"| {name} | {chosen.sum()} | {accepted[chosen].sum()} | {confident[chosen].sum()} |",
            " | ".join(areas),
            "|",
        )


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit(f"name a new folder to work in\n\n{__doc__}")
    sort_crops(Path(sys.argv[1], "lights"))
    follow(Path(sys.argv[1]))
    print_table(Path(sys.argv[1], "results/scores.csv"))
