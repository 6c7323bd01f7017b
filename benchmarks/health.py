"""How soon health warns, and whether it warns without cause.

usage: python benchmarks/health.py MONITORS, a folder that holds MODEL.plausi for each graded model
"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from crossed import CALIBRATION, MODELS, ROOT, crossed, tracks_of

from plausi.monitor import Monitor, Verdict, attach
from plausi.monitor._watch import Watch

ORDERS = 100
Frames = list[tuple[int | None, Verdict]]  # each with its track


def first_warning(monitor: Monitor, frames: Frames) -> tuple[int | None, float]:
    """The number of frames up to it, and the highest reject rate of a full window. Verdicts are replayed."""
    watch, highest = Watch(monitor._contents.calibration), 0.0
    for number, (track, verdict) in enumerate(frames, 1):
        watch.add(verdict, track, number / 30, None)
        window = watch._cameras[None][1]
        highest = max(highest, window.reject_rate or 0) if number > 600 else 0
        if window.implausible:
            return number, highest
    return None, highest


def shuffled(tracks: Sequence[list[Verdict]], seed: int, first: int = 0) -> Frames:
    order = np.random.default_rng(seed).permutation(len(tracks)).tolist()
    return [(first + track, verdict) for track in order for verdict in tracks[track]]


def delays(monitor: Monitor, clean: Sequence[list[Verdict]], troubles: Iterable[Frames]) -> list[float]:
    """Frames to the warning: from the start for every second trouble, and else after 20 clean tracks."""
    found = []
    for seed, trouble in enumerate(troubles):
        history = shuffled(clean, seed, first=10_000)[: 600 * (seed % 2)]
        number, _ = first_warning(monitor, history + trouble)
        found.append(np.inf if number is None else number - len(history))
    return found


def main(monitors: Path, models: Sequence[str]) -> None:
    tracks = tracks_of(CALIBRATION)
    road = np.load(ROOT / "data/field/road-background.npz")["images"]
    print(
        "| Model | Road, frames | Swapped channels, tracks | Clean orders that warn | test.npz warns | Highest rate |"
    )
    for model in models:
        path, whole = ROOT / "models" / model, Monitor.load(monitors / f"{model}.plausi")
        swaps, warnings, highest, everything = [], 0, 0.0, []
        for monitor, half in crossed(model, monitors):
            with attach(path, monitor) as classifier:
                clean = [classifier.batch(track.images) for track in tracks[half]]
                swapped = [classifier.batch(track.images[..., ::-1]) for track in tracks[half]]
            everything += clean
            swaps += delays(monitor, clean, (shuffled(swapped, seed) for seed in range(ORDERS // 2)))
            for seed in range(ORDERS // 2):
                number, rate = first_warning(monitor, shuffled(clean, seed))
                warnings, highest = warnings + (number is not None), max(highest, rate)
        with attach(path, whole) as classifier:
            background: Frames = [(None, verdict) for verdict in classifier.batch(road)]
            test = classifier.batch(np.load(ROOT / "data/gtsrb/test.npz")["images"])
        roads = delays(whole, everything, (background[start:] for start in range(0, 1600, 16)))
        number, rate = first_warning(whole, [(None, verdict) for verdict in test])
        print(
            f"| {model} | {np.median(roads):.0f}, at most {max(roads):.0f} "
            f"| {np.ceil(np.median(swaps) / 30):.0f}, at most {np.ceil(max(swaps) / 30):.0f} "
            f"| {warnings} of {ORDERS} | {'no' if number is None else 'yes'} | {max(highest, rate):.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or MODELS)
