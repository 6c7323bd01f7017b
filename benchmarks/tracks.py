"""Track verdicts beside "first accepted frame", on degraded tracks, summed over four models.

    python benchmarks/tracks.py MONITORS              the tracker as it is, on the tracks of calibration.npz
    python benchmarks/tracks.py MONITORS --settings   other settings, on the tracks of train.npz that no fit has met

MONITORS is a folder that keeps the monitors between runs. They are exported from train.npz alone. Each track is
driven twice, each time under one kind of degradation that stays the same for its whole length. "Vote" is the
classifier's commonest prediction over the whole track, with no monitor.
"""

import argparse
import statistics
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
from graded import GTSRB, MODELS, ROOT, Track, monitor_of, tracks_of

from plausi.bench._evaluation_tracks import follow
from plausi.export._calibrate import Request
from plausi.export._degrade import KINDS
from plausi.export._export import split
from plausi.export._labelled import open_labelled
from plausi.monitor import Monitor, Verdict, _track_rule, attach

USUAL = (0.3, 1)  # the severities that the export and `plausi evaluate` draw from
HEADINGS = (
    "Signs | Confirmed right | Median frames | Ever confirmed wrong | First accepted: right | Wrong | Vote: right"
)
Drives = list[tuple[list[Verdict], int]]  # each with its true class


def degraded(tracks: list[Track], least: float, most: float) -> list[Track]:
    kinds, drives = list(KINDS.values()), []
    for number, (label, images) in enumerate(tracks * 2):
        kind, severity = kinds[number % len(kinds)], np.random.default_rng([0, number]).uniform(least, most)
        drives.append(
            Track(label, np.stack([kind(image, severity, np.random.default_rng(number)) for image in images]))
        )
    return drives


def judged(tracks: list[Track], monitors: dict[str, Monitor]) -> dict[str, Drives]:
    drives = {}
    for model, monitor in monitors.items():
        with attach(ROOT / "models" / model, monitor) as classifier:
            drives[model] = [(classifier.batch(images), label) for label, images in tracks]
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


def compare_settings(monitors: dict[str, Monitor]) -> None:
    data = open_labelled(GTSRB / "train.npz", monitors[MODELS[0]]._knowledge)
    held_out = np.isin(np.unique(data.tracks), split(data, Request())[1].tracks)
    tracks = [track for track, held in zip(tracks_of("train.npz"), held_out, strict=True) if held]
    drives = judged(degraded(tracks, *USUAL), monitors)
    print(f"| Lead, doubt | {HEADINGS} |\n" + "|---" * 8 + "|")
    for lead, doubt in product((2, 3, 4, 5), (0, 0.125, 0.25, 0.5, 1)):
        with mock.patch.multiple(_track_rule, CONFIRM=lead, DOUBT=doubt):
            print(row(f"{lead}, {doubt}", *drives.values()))


def measure(monitors: dict[str, Monitor]) -> None:
    tracks = tracks_of("calibration.npz")
    print(f"| Tracks | {HEADINGS} |\n" + "|---" * 8 + "|")
    drives = judged(degraded(tracks, *USUAL), monitors)
    print(row("Severity 0.3 to 1", *drives.values()))
    for model in MODELS:
        print(row(f"of which `{model}`", drives[model]), flush=True)
    for severity in 0.5, 0.3:
        print(row(f"Severity {severity}", *judged(degraded(tracks, severity, severity), monitors).values()), flush=True)
    print(row("Clean", *judged(tracks, monitors).values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("monitors", type=Path, metavar="MONITORS")
    parser.add_argument("--settings", action="store_true")
    given = parser.parse_args()
    monitors = {model: monitor_of(model, given.monitors, calibrated=False) for model in MODELS}
    (compare_settings if given.settings else measure)(monitors)


if __name__ == "__main__":
    main()
