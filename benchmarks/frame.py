"""A monitored frame, from uint8 crop to verdict, against Pillow and NumPy preprocessing plus the bare model.

Each pair is timed on GTSRB crops at their original sizes, and on the same crops already at the model's size. The
latter is the harder case, since the bare side then has no resize to do. Needs $PLAUSI_DATA.

usage: python benchmarks/frame.py MODEL MONITOR [MODEL MONITOR ...] [--resnet18 FOLDER] [--seconds 10]
"""

import argparse
import os
from pathlib import Path
from timeit import timeit

from plausi.bench._latency.board import describe_board
from plausi.bench._latency.crops import frames_of, read_crops
from plausi.bench._latency.measure import against_bare
from plausi.bench._latency.stages import time_stages
from plausi.bench._latency.statistics import fewest_samples, ratios, summarise
from plausi.bench._latency.text import figure, machine_name
from plausi.bench._latency.timing import Clock
from plausi.monitor import attach

COLUMNS = (
    *("model", "crops", "frames", "bare p50, µs", "monitored p50, µs"),
    *("p50 ratio", "control", "p99 ratio", "control", "preprocess, µs", "classifier, µs", "check, µs"),
)


def report(model: Path, monitor: Path, seconds: float) -> None:
    originals = read_crops(Path(os.environ["PLAUSI_DATA"]) / "data/layouts/official")
    with attach(model, monitor) as classifier:
        resize = classifier._monitor._contents.model.preprocessing.resizer()
        each = timeit(lambda: classifier(originals[0]), number=10) / 10
        count = max(round(seconds / each), fewest_samples(0.99))
        for kind, crops in ("original", originals), ("model's size", [resize(crop) for crop in originals]):
            timed = against_bare(classifier, model, {}, frames_of(crops, 1), count, Clock())
            bare, control, monitored = (summarise(timed[lane]) for lane in ("bare", "control", "monitored"))
            stages = time_stages(classifier, crops, count // 5, Clock())
            stages["check"] = [*stages["check, accepted"], *stages["check, rejected"]]
            cells = [model.name, kind, f"{count:,}", figure(bare["p50"]), figure(monitored["p50"])]
            cells += [figure(ratios(lane, bare)[p], 3) for p in ("p50", "p99") for lane in (monitored, control)]
            cells += [figure(summarise(stages[name])["p50"]) for name in ("preprocess", "classifier", "check")]
            print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="*", metavar="MODEL MONITOR")
    parser.add_argument("--resnet18", type=Path, metavar="FOLDER", help="also time a ResNet-18, made in this folder")
    parser.add_argument("--seconds", type=float, default=10, help="for each lane")
    given = parser.parse_args()
    if len(given.files) % 2:
        parser.error("give a monitor after each model")
    pairs = list(zip(given.files[::2], given.files[1::2], strict=True))
    if given.resnet18:
        from resnet18 import make

        pairs.append(make(given.resnet18))
    print(f"{machine_name(describe_board())}, one thread. A control is a second bare session against the first.\n")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for model, monitor in pairs:
        report(model, monitor, given.seconds)


if __name__ == "__main__":
    main()
