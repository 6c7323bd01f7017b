"""Scores each model's monitor and every baseline on the GTSRB test set and the Belgian signs of $PLAUSI_DATA.

example: python benchmarks/detection.py build/monitors --plots docs/images
"""

import argparse
from contextlib import closing
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from graded import GTSRB, MODELS, ROOT, monitor_of
from matplotlib.figure import Figure

from plausi.bench._crops.baselines import fit_baselines
from plausi.bench._crops.scoring import Scored, Scorer, units_of
from plausi.bench._evaluation.judged import MONITOR, TITLES
from plausi.bench._evaluation.metrics import compare, curve, threshold_rejecting
from plausi.bench._evaluation.plots import _PERCENT, _style, save
from plausi.export._crops.labels import open_examples
from plausi.export._examples import NO_ROW

OTHERS = ("mobile-qdq.onnx", "mobile-qoperator.onnx", "keras-narrow.onnx")
SETS = {"GTSRB test": GTSRB / "test.npz", "Belgium": ROOT / "data/field/belgium.npz"}


class Result(NamedTuple):
    size: int
    taps: int
    sets: list[Scored]


def measure(model: str, cache: Path, trained: bool) -> Result:
    monitor, path = monitor_of(model, cache, calibrated=True), ROOT / "models" / model
    contents = monitor._contents
    baselines = fit_baselines(path, contents, open_examples(GTSRB / "train.npz", contents.knowledge)) if trained else {}
    with closing(Scorer(path, contents, baselines)) as scorer:
        sets = [scorer.score(open_examples(data, contents.knowledge)) for data in SETS.values()]
    return Result(len(monitor._bytes), len(monitor.taps), sets)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def missed_areas(results: dict[str, Result], index: int) -> None:
    rivals = [name for name in next(iter(results.values())).sets[index].scores if name not in (MONITOR, "softmax")]
    header(list(SETS)[index], "Wrong", "AUROC: softmax", "plausi", "Error ratio: plausi", *map(TITLES.get, rivals))
    graded = []
    for model, result in results.items():
        scored = result.sets[index]
        figures = compare(scored.scores, {}, scored.wrong, units_of(scored.data))
        areas = [figures[name]["missed_area"]["value"] for name in (MONITOR, *rivals)]
        ours = "**{:.2f}** ({:.2f}–{:.2f})".format(areas[0], *figures[MONITOR]["missed_area"]["interval"])
        aurocs = (f"{figures[name]['auroc']['value']:.4f}" for name in ("softmax", MONITOR))
        row(f"`{model}`", f"{scored.wrong.sum():,}", *aurocs, ours, *(f"{area:.2f}" for area in areas[1:]))
        graded += [areas] * (model in MODELS)
    ours, *theirs = (f"{geometric_mean(column):.2f}" for column in zip(*graded, strict=True))
    row("Geometric mean of the first four", "", "", "", f"**{ours}**", *theirs)


def at_thresholds(results: dict[str, Result]) -> None:
    names = MONITOR, "softmax", "distance"
    header("Model", "Taps", "File", "Correct rejected", "Attributes right", "Belgium: correct rejected")
    for model, (size, taps, (test, field)) in results.items():
        read = np.mean(
            [verdict.consistent for verdict, wrong in zip(test.verdicts, test.wrong, strict=True) if not wrong]
        )
        lost = [f"{1 - scored.accepted[~scored.wrong].mean():.1%}" for scored in (test, field)]
        row(f"`{model}`", taps, f"{size / 1024:.0f} KiB", lost[0], f"{read:.1%}", lost[1])
    header(
        "Belgium", "Wrong accepted: plausi", "softmax", "distance", "Correct accepted: plausi", "softmax", "distance"
    )
    for model, (_, _, (test, field)) in results.items():
        limits = {
            name: threshold_rejecting(test.scores[name][~test.wrong], (~test.wrong).sum() // 20) for name in names
        }
        passed = [field.scores[name] <= limits[name] for name in names]
        kept = (f"{mask[~field.wrong].mean():.0%}" for mask in passed)
        row(f"`{model}`", *(f"{mask[field.wrong].sum():,}" for mask in passed), *kept)
    header("Belgium", "Error ratio: mistakes on known signs", "unknown signs")
    for model, (_, _, (_, field)) in results.items():
        cells, unknown = [], field.data.labels == NO_ROW
        for rows in (~unknown, unknown | ~field.wrong):
            scores = {name: field.scores[name][rows] for name in names[:2]}
            area = compare(scores, {}, field.wrong[rows], units_of(field.data)[rows])[MONITOR]["missed_area"]
            cells.append("{:.2f} ({:.2f}–{:.2f})".format(area["value"], *area["interval"]))
        row(f"`{model}`", *cells)


def plot(results: dict[str, Result], folder: Path) -> None:
    roc, risk = (Figure((11, 5.6), layout="constrained") for _ in range(2))
    grids = [figure.subplots(len(SETS), len(MODELS), sharex="row", sharey="row") for figure in (roc, risk)]
    for (line, column), axes in np.ndenumerate(grids[0]):
        scored, other = results[MODELS[column]].sets[line], grids[1][line, column]
        for name, scores in scored.scores.items():
            rights, wrongs = curve(scores, scored.wrong)
            style = _style(name) | {"label": "plausi" if name == MONITOR else TITLES[name]}
            if name != "attributes":  # it has too few levels for a curve
                axes.plot(1 - rights / rights[-1], 1 - wrongs / wrongs[-1], **style)
                other.plot((rights + wrongs)[1:] / len(scores), wrongs[1:] / (rights + wrongs)[1:], **style)
        axes.set(xscale="log", xlim=(0.001, 1), ylim=(0, 1.01))
        other.set(yscale="log", xlim=(0.2 if line else 0.5, 1 - 0.3 * line), ylim=(1e-4 * 10**line, 0.15 + 0.25 * line))
        for panel in (axes, other):
            panel.set_title(f"{MODELS[column]}, {list(SETS)[line]}", fontsize=10)
            panel.grid(color="0.9")
            panel.xaxis.set_major_formatter(_PERCENT)
            panel.yaxis.set_major_formatter(_PERCENT)
    labels = ("correct predictions rejected", "wrong predictions rejected"), ("frames accepted", "wrong among them")
    for figure, grid, (across, up), name in zip((roc, risk), grids, labels, ("roc", "risk-coverage"), strict=True):
        figure.supxlabel(across)
        figure.supylabel(up)
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
        save(figure, folder / f"{name}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="a folder for the monitors, which are exported where it lacks them")
    parser.add_argument("--models", nargs="+", default=MODELS + OTHERS)
    parser.add_argument("--quick", action="store_true", help="leaves out NN-Distance and Mahalanobis")
    parser.add_argument("--plots", type=Path, metavar="DIR")
    given = parser.parse_args()
    results = {model: measure(model, given.cache, not given.quick) for model in given.models}
    for index in range(len(SETS)):
        missed_areas(results, index)
    at_thresholds(results)
    if given.plots:
        plot(results, given.plots)
