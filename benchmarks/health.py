"""How soon health warns, and whether it warns without cause.

    python benchmarks/health.py MONITORS [--train-only]

MONITORS is a folder that keeps the monitors between runs. They are calibrated on calibration.npz, or with --train-only
come from train.npz alone. Verdicts are computed once and replayed in 100 orders.
"""

import argparse
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from graded import GTSRB, MODELS, ROOT, monitor_of, tracks_of

from plausi.monitor import FrameResult, Monitor, Verdict, attach
from plausi.monitor._tracking.health import TRACK, WINDOW
from plausi.monitor._tracking.watch import Watch

ORDERS = 100
Frames = list[tuple[int | None, Verdict]]  # each with its track


def first_warning(monitor: Monitor, frames: Frames) -> float:
    """The number of frames up to it, or infinity."""
    watch = Watch(monitor._task)
    for number, (track, verdict) in enumerate(frames, 1):
        result = FrameResult([verdict])
        result.stamp, result.camera, result._pixel_sample = number / 30, None, None
        watch.add(result, [track], 0.0)
        if watch._cameras[None].window.implausible:
            return number
    return math.inf


def shuffled(tracks: Sequence[list[Verdict]], seed: int, first: int = 0) -> Frames:
    order = np.random.default_rng(seed).permutation(len(tracks)).tolist()
    return [(first + track, verdict) for track in order for verdict in tracks[track]]


def delays(monitor: Monitor, clean: Sequence[list[Verdict]], troubles: Iterable[Frames], unit: int) -> str:
    """Every second trouble follows a window of clean tracks, and the others start cold."""
    found = []
    for seed, trouble in enumerate(troubles):
        history = shuffled(clean, seed, first=10_000)[: WINDOW * (seed % 2)]
        found.append(np.ceil((first_warning(monitor, history + trouble) - len(history)) / unit))
    return f"{np.median(found):.0f}, at most {max(found):.0f}".replace("inf", "never")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("monitors", type=Path, metavar="MONITORS")
    parser.add_argument("--train-only", action="store_true")
    given = parser.parse_args()
    tracks = tracks_of("calibration.npz")
    road, test = (np.load(path)["images"] for path in (ROOT / "data/field/road-background.npz", GTSRB / "test.npz"))
    print("| Model | Road: frames | Swapped: tracks | Clean orders that warn | `test.npz` warns |")
    print("|---|---|---|---|---|")
    for model in MODELS:
        monitor = monitor_of(model, given.monitors, calibrated=not given.train_only)
        with attach(ROOT / "models" / model, monitor) as classifier:
            clean = [classifier.batch(track.images) for track in tracks]
            swapped = [classifier.batch(track.images[..., ::-1]) for track in tracks]
            background: Frames = [(None, verdict) for verdict in classifier.batch(road)]
            tested: Frames = [(None, verdict) for verdict in classifier.batch(test)]
        roads = delays(monitor, clean, (background[16 * order :] for order in range(ORDERS)), 1)
        swaps = delays(monitor, clean, (shuffled(swapped, seed) for seed in range(ORDERS)), TRACK)
        warnings = sum(first_warning(monitor, shuffled(clean, seed)) < math.inf for seed in range(ORDERS))
        print(
            f"| `{model}` | {roads} | {swaps} "
            f"| {warnings} of {ORDERS} | {'yes' if first_warning(monitor, tested) < math.inf else 'no'} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
