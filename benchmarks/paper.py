"""Reproduces the experiment of Brunner et al. (2019): the AUROC of four scores at finding GTSRB's misclassifications.

Needs plausi[export] and torch. Without TRAIN and TEST it reads train.npz and test.npz from $PLAUSI_DATA/data/gtsrb.

example: python benchmarks/paper.py GTSRB/Final_Training GTSRB/Final_Test --plot paper.png
"""

import argparse
import os
import time
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import numpy as np
from _dropout import MonteCarloDropout

from plausi.bench._crops.baselines import fit_baselines
from plausi.bench._crops.scoring import Scorer, units_of
from plausi.bench._evaluation.judged import TITLES
from plausi.bench._evaluation.metrics import compare
from plausi.bench._evaluation.plots import roc_plot, save
from plausi.bench._evaluation.tables import figure, table
from plausi.cli._arguments import count
from plausi.export._crops.export import fit_monitor
from plausi.export._crops.labels import open_examples
from plausi.export._examples import Examples
from plausi.export._knowledge.sheet import read_knowledge
from plausi.export._options import Options
from plausi.monitor._format.contents import Doubles
from plausi.monitor._format.errors import InputError
from plausi.monitor._format.files import require_writable
from plausi.monitor._format.preprocessing import Preprocessing
from plausi.monitor._image.prepare import filler

PASSES = 100
DROPOUT = f"MC-Dropout, {PASSES} passes"


def dropout_scores(dropout: MonteCarloDropout, preprocessing: Preprocessing, data: Examples) -> Doubles:
    image, scores = np.empty(preprocessing.input.shape, np.float32), np.full(len(data), np.inf)
    fill = filler(preprocessing, image)
    for position, crop in data.images(DROPOUT):
        if not fill(crop):
            scores[position] = dropout.variance(image, PASSES)
    return scores


def reproduce(model: Path, train: Path, test: Path, frames: int | None, plot: Path | None) -> None:
    if plot:
        require_writable(plot)
    dropout, knowledge = MonteCarloDropout(model), read_knowledge("gtsrb")
    training, data = open_examples(train, knowledge), open_examples(test, knowledge)
    data = data.where(np.sort(np.random.default_rng(0).permutation(len(data))[:frames]))
    contents = fit_monitor(model, train, knowledge, Options(score="distance", int8=False))
    with closing(Scorer(model, contents, fit_baselines(model, contents, training))) as scorer:
        scored, costs = scorer.score(data), scorer.costs()
    start = time.perf_counter()
    scores = {DROPOUT: dropout_scores(dropout, contents.model.preprocessing, data)}
    costs[DROPOUT] = 1e6 * (time.perf_counter() - start) / len(data)
    scores |= {name: scored.scores[name] for name in ("distance", "nn_distance", "softmax")}

    wrong, unit = scored.wrong, "frames" if data.tracks is None else "tracks"
    print(f"{model.name}: {wrong.sum():,} errors in {len(data):,} frames, {1 - wrong.mean():.2%} accuracy")
    rows = [
        (TITLES.get(name, name), figure(of["auroc"], 4), figure(of["missed_area"], 2), f"{costs[name]:,.1f} µs")
        for name, of in compare(scores, {}, wrong, units_of(data)).items()
    ]
    print(*table(("", "AUROC", "error ratio", "cost a frame"), *rows), sep="\n")
    print(f"In brackets: 95% intervals from paired resamples of the {unit}.")
    if plot:
        save(roc_plot(scores, wrong, None, f"{model.name} on {test.name}"), plot)


def main() -> None:
    gtsrb, reference = Path(os.environ.get("PLAUSI_DATA", ""), "data/gtsrb"), files("plausi.bench") / "reference"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path, nargs="?", default=gtsrb / "train.npz", metavar="TRAIN")
    parser.add_argument("test", type=Path, nargs="?", default=gtsrb / "test.npz", metavar="TEST")
    parser.add_argument("--model", type=Path, default=reference / "signs.onnx", help="default: the bundled classifier")
    parser.add_argument("--frames", type=count, metavar="N", help="score only N random frames of TEST")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="write the ROC curves")
    try:
        reproduce(**vars(parser.parse_args()))
    except (InputError, OSError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
