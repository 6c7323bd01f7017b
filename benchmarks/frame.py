"""A monitored frame of one crop, with its track and health, against Pillow and NumPy preprocessing plus the bare model.

Each pair is timed on GTSRB crops at their original sizes, and on the same crops already at the model's size. The
latter is the harder case, since the bare side then has no resize to do. Needs $PLAUSI_DATA.

usage: python benchmarks/frame.py MODEL MONITOR [MODEL MONITOR ...] [--resnet18 FOLDER] [--seconds 10]
"""

import argparse
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from timeit import repeat

from plausi.bench._latency.board import describe_board
from plausi.bench._latency.crops import frames_of, read_crops
from plausi.bench._latency.rig import Rig
from plausi.bench._latency.text import figure, machine_name
from plausi.bench._latency.timing import Clock, fewest_samples, ratios, summarise
from plausi.bench._measure import against_bare, rig_for
from plausi.monitor import Monitor
from plausi.monitor._format.contents import Pixels
from plausi.monitor._image.prepare import resized

COLUMNS = (
    "Model",
    "Crops",
    "Frames",
    "Bare p50, µs",
    "Monitored p50, µs",
    "p50 ratio",
    "Control",
    "p99 ratio",
    "Control",
)


def crops_for(rig: Rig) -> dict[str, list[Pixels]]:
    originals = read_crops(Path(os.environ["PLAUSI_DATA"]) / "data/layouts/official")
    return {"original": originals, "model's size": [resized(c, *rig.preprocessing.input.extent[1:]) for c in originals]}


def frames_in(seconds: float, rig: Rig, frame: list[Pixels]) -> int:
    return max(round(seconds / min(repeat(partial(rig.bare(), frame), number=1))), fewest_samples(0.9))


def report(model: Path, monitor: Path, seconds: float) -> None:
    rig = rig_for(model, Monitor.load(monitor))
    with rig.open() as classifier:
        for kind, crops in crops_for(rig).items():
            count = frames_in(seconds, rig, crops[:1])
            timed = against_bare(rig, classifier, frames_of(crops, 1), count, Clock())
            bare, control, monitored = (summarise(timed[lane]) for lane in ("bare", "control", "monitored"))
            cells = [f"`{model.name}`", kind, f"{count:,}", figure(bare["p50"]), figure(monitored["p50"])]
            cells += [figure(ratios(lane, bare)[p], 3) for p in ("p50", "p99") for lane in (monitored, control)]
            print("|", " | ".join(cells), "|", flush=True)


def tabulate(usage: str | None, columns: Sequence[str], report: Callable[[Path, Path, float], None]) -> None:
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawDescriptionHelpFormatter)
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
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for model, monitor in pairs:
        report(model, monitor, given.seconds)


if __name__ == "__main__":
    tabulate(__doc__, COLUMNS, report)
