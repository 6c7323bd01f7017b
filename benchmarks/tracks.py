"""Track verdicts beside "first accepted frame", on degraded tracks, summed over four models.

    python benchmarks/tracks.py MONITORS              the tracker as it is, on the tracks of calibration.npz
    python benchmarks/tracks.py MONITORS --halves     the same, with each half's threshold set on the other half
    python benchmarks/tracks.py MONITORS --settings   other settings, on the tracks of train.npz that no fit has met

MONITORS is a folder that keeps the monitors between runs. They are fitted on train.npz, which also sets their
thresholds except with --halves. Each track is driven twice, each time under one kind of degradation that stays the
same for its whole length. "Vote" is the classifier's commonest prediction over the whole track, with no monitor.
"""

import argparse
import statistics
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
from graded import GTSRB, MODELS, ROOT, Track, monitor_of, tracks_of

from plausi.bench._crops.evaluation import follow
from plausi.export._calibration.request import Request
from plausi.export._crops.augment.degrade import KINDS
from plausi.export._crops.calibrate import calibrate
from plausi.export._crops.labels import open_examples
from plausi.export._crops.split import split_crops
from plausi.monitor import Monitor, Verdict, attach
from plausi.monitor._file import encode
from plausi.monitor._tracking.rule import RULES

USUAL = (0.3, 1)  # the severities that the export and `plausi evaluate` draw from
HEADINGS = (
    "Signs | Confirmed right | Median frames | Ever confirmed wrong | First accepted: right | Wrong | Vote: right"
)
CONDITIONS = {"Severity 0.3 to 1": USUAL, "Severity 0.3": (0.3, 0.3), "Severity 0.5": (0.5, 0.5), "Clean": None}
Monitors = dict[str, Monitor]  # by model
Drives = list[tuple[list[Verdict], int]]  # each with its true class


def degraded(tracks: list[Track], least: float, most: float) -> list[Track]:
    kinds, drives = list(KINDS.values()), []
    for number, (label, images) in enumerate(tracks * 2):
        kind, severity = kinds[number % len(kinds)], np.random.default_rng([0, number]).uniform(least, most)
        drives.append(
            Track(label, np.stack([kind(image, severity, np.random.default_rng(number)) for image in images]))
        )
    return drives


def judged(tracks: list[Track], monitors: Monitors) -> dict[str, Drives]:
    drives = {}
    for model, monitor in monitors.items():
        with attach(ROOT / "models" / model, monitor) as classifier:
            drives[model] = [(list(classifier.batch(images)), label) for label, images in tracks]
    return drives


def row(name: str, *models: Drives) -> str:
    signs = [follow(*drive) for drives in models for drive in drives]
    right = [sign.frames for sign in signs if sign.outcome == "confirmed_right"]
    firsts = [sign.first_accepted for sign in signs]
    votes = [statistics.mode(v.class_id for v in frames) == label for drives in models for frames, label in drives]
    return (
        f"| {name} | {len(signs):,} | {len(right) / len(signs):.1%} | {statistics.median(right):g} "
        f"| {sum(sign.ever_wrong for sign in signs)} | {firsts.count(True) / len(signs):.1%} | {firsts.count(False)} "
        f"| {statistics.mean(votes):.1%} |"
    )


def compare_settings(monitors: Monitors) -> None:
    data = open_examples(GTSRB / "train.npz", monitors[MODELS[0]]._contents.knowledge)
    held_out = np.isin(np.unique(data.tracks), split_crops(data, None, Request().rate)[1].tracks)
    tracks = [track for track, held in zip(tracks_of("train.npz"), held_out, strict=True) if held]
    drives = judged(degraded(tracks, *USUAL), monitors)
    print(f"| Lead, doubt | {HEADINGS} |\n" + "|---" * 8 + "|")
    for lead, doubt in product((2, 3, 4, 5), (0, 0.125, 0.25, 0.5, 1)):
        with mock.patch.dict(RULES, steady=replace(RULES["steady"], confirm=lead, doubt=doubt)):
            print(row(f"{lead}, {doubt}", *drives.values()))


def by_halves(cache: Path) -> list[Monitors]:
    """For the even and for the odd tracks of calibration.npz, monitors whose thresholds come from the others."""
    halves: list[Monitors] = [{}, {}]
    for model, half in product(MODELS, (0, 1)):
        contents = monitor_of(model, cache, calibrated=True)._contents
        data = open_examples(GTSRB / "calibration.npz", contents.knowledge)
        others = data.where(np.unique(data.tracks, return_inverse=True)[1] % 2 != half)
        halves[half][model] = Monitor(encode(calibrate(ROOT / "models" / model, contents, others, Request())), model)
    return halves


def measure(parts: list[Monitors]) -> None:
    """The tracks are dealt out in turn to the `parts`."""
    tracks = tracks_of("calibration.npz")
    print(f"| Tracks | {HEADINGS} |\n" + "|---" * 8 + "|")
    for name, severities in CONDITIONS.items():
        drives: dict[str, Drives] = {model: [] for model in MODELS}
        for first, monitors in enumerate(parts):
            own = tracks[first :: len(parts)]
            for model, found in judged(degraded(own, *severities) if severities else own, monitors).items():
                drives[model] += found
        print(row(name, *drives.values()), flush=True)
        if severities == USUAL:
            print(*(row(f"of which `{model}`", drives[model]) for model in MODELS), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("monitors", type=Path, metavar="MONITORS")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--halves", action="store_true")
    modes.add_argument("--settings", action="store_true")
    given = parser.parse_args()
    if given.halves:
        return measure(by_halves(given.monitors))
    monitors = {model: monitor_of(model, given.monitors, calibrated=False) for model in MODELS}
    return compare_settings(monitors) if given.settings else measure([monitors])


if __name__ == "__main__":
    main()
