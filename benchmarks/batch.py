"""`batch` of 8 crops, with tracks and health, against a node that runs them as one batch without plausi.

"One by one" is plausi with a call for each crop. "First time" is the highest ratio of the first frame with some number
of crops to the later ones, straight after `attach`. "Growth" is that of the resident memory over one call with
thousands of crops, whose verdicts are included. Needs $PLAUSI_DATA.

usage: python benchmarks/batch.py MODEL MONITOR [MODEL MONITOR ...] [--resnet18 FOLDER] [--seconds 10]
"""

import time
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat

from frame import crops_for, frames_in, tabulate

from plausi.bench._crops.rig import ClassifierRig
from plausi.bench._latency.board import memory_mib
from plausi.bench._latency.crops import frames_of
from plausi.bench._latency.text import figure
from plausi.bench._latency.timing import Clock, interleave, summarise
from plausi.monitor import Classifier, Monitor
from plausi.monitor._format.contents import Pixels

EACH, MANY = 8, 2000
COLUMNS = "Model", "Crops", "Frames", "Bare p50, µs", "`batch`", "Control", "One by one", "First time", "Growth, MiB"


def first_time(classifier: Classifier, crops: list[Pixels]) -> float:
    """In CPU time, so that another process is not taken for a stall."""
    timed = [
        repeat(partial(classifier.batch, crops[:n]), timer=time.thread_time, number=1, repeat=4) for n in range(2, 17)
    ]
    return max(first / median(later) for first, *later in timed)


def growth(classifier: Classifier, crops: list[Pixels]) -> float:
    before = memory_mib() or 0
    verdicts = classifier.batch([crops[index % len(crops)] for index in range(MANY)])
    after = memory_mib() or 0
    del verdicts
    return after - before


def one_by_one(classifier: Classifier, frame: list[Pixels]) -> object:
    stamp = time.monotonic()
    return [classifier(crop, track=track, stamp=stamp, camera="singles") for track, crop in enumerate(frame)]


def report(model: Path, monitor: Path, seconds: float) -> None:
    rig = ClassifierRig(model, Monitor.load(monitor), EACH, None)
    for kind, crops in crops_for(rig).items():
        with rig.open() as classifier:
            stall, count = first_time(classifier, crops), frames_in(seconds, rig, crops[:EACH])
            lanes = {"bare": rig.bare(), "batch": rig.monitored(classifier), "control": rig.bare()}
            lanes["one by one"] = partial(one_by_one, classifier)
            timed = interleave(lanes, frames_of(crops, EACH), count, Clock())
            bare, *others = (summarise(samples)["p50"] for samples in timed.values())
            cells = [f"`{model.name}`", kind, f"{count:,}", figure(bare), *(figure(p50 / bare, 3) for p50 in others)]
            print("|", " | ".join([*cells, figure(stall, 2), figure(growth(classifier, crops))]), "|", flush=True)


if __name__ == "__main__":
    tabulate(__doc__, COLUMNS, report)
