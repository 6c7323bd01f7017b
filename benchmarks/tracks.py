"""Track verdicts beside "first accepted frame", on the degraded tracks of calibration.npz, summed over four models.

    python benchmarks/tracks.py MONITORS

MONITORS is a folder that keeps the monitors between runs. They are exported from train.npz alone. Each track is
driven twice, each time under one kind of degradation that stays the same for its whole length.
"""

import statistics
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from graded import MODELS, ROOT, Track, calibration_tracks, monitor_of

from plausi.bench._evaluation_tracks import Sign, follow
from plausi.export._degrade import KINDS
from plausi.monitor import attach

# The last is the range that the export and `plausi evaluate` draw from.
SEVERITIES = {"none": (0, 0), "0.3": (0.3, 0.3), "0.5": (0.5, 0.5), "0.7": (0.7, 0.7), "0.3 to 1": (0.3, 1)}


def degraded(tracks: list[Track], least: float, most: float) -> list[Track]:
    if not most:
        return tracks
    kinds, drives = list(KINDS.values()), []
    for number, (label, images) in enumerate(tracks * 2):
        kind, severity = kinds[number % len(kinds)], np.random.default_rng([0, number]).uniform(least, most)
        drives.append(
            Track(label, np.stack([kind(image, severity, np.random.default_rng(number)) for image in images]))
        )
    return drives


def row(severity: str, signs: list[Sign]) -> str:
    right = [sign.frames for sign in signs if sign.outcome == "confirmed_right"]
    firsts = [sign.first_accepted for sign in signs]
    return (
        f"| {severity} | {len(signs):,} | {len(right) / len(signs):.1%} | {statistics.median(right):g} "
        f"| {sum(sign.ever_wrong for sign in signs)} | {firsts.count(True) / len(signs):.1%} | {firsts.count(False)} |"
    )


def main(cache: Path) -> None:
    tracks, monitors = calibration_tracks(), {model: monitor_of(model, cache, calibrated=False) for model in MODELS}
    print(
        "| Severity | Signs | Confirmed right | Median frames | Ever confirmed wrong | First accepted: right | Wrong |"
    )
    print("|---|---|---|---|---|---|---|")
    with ExitStack() as stack:
        classifiers = [stack.enter_context(attach(ROOT / "models" / model, monitors[model])) for model in MODELS]
        for severity, bounds in SEVERITIES.items():
            drives = degraded(tracks, *bounds)
            signs = [follow(classifier.batch(images), label) for classifier in classifiers for label, images in drives]
            print(row(severity, signs), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
