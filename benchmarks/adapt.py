"""What labelled Belgian tracks buy, and what the monitors say about unknown signs without any. Needs $PLAUSI_DATA.

For each seed the tracks are split in half at random. The labelled tracks come from one half, and the other is judged.

example: python benchmarks/adapt.py build/monitors
"""

import argparse
import logging
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from _timing import microseconds
from graded import GTSRB, MODELS, ROOT, monitor_of
from numpy.typing import NDArray

from plausi.export import adapt
from plausi.export._crops.adapt import api
from plausi.export._crops.adapt.crops import Home, observe_home
from plausi.export._fitting.linear import auroc
from plausi.monitor import Monitor, Verdict
from plausi.monitor._crops.batch import as_logits, log_odds
from plausi.monitor._format.knowledge import OTHER, UNCLEAR
from plausi.monitor._session import Session

BELGIUM, TEST = dict(np.load(ROOT / "data/field/belgium.npz")), dict(np.load(GTSRB / "test.npz"))
KINDS, UNKNOWN = BELGIUM["source_class"], BELGIUM["labels"] < 0
NAMES = np.char.add("kind ", KINDS.astype(str))
LABELS = np.where(UNKNOWN, np.char.add("new:", NAMES), BELGIUM["labels"].astype(str))
# The shapes of the unknown kinds, model-labelled.
SQUARE = [*range(44, 53), 54, 55, 56, 57, 59]
SHAPES = {12: "triangle", 18: "triangle", 60: "diamond"} | dict.fromkeys(
    [20, 23, 24, 26, 27, 29, 30, 33, 38, 39], "round"
)


class Case(NamedTuple):
    tracks: int
    wrong_labels: float = 0.0
    withheld_kinds: float = 0.0
    rejected: bool = False


CASES = {
    "50 rejected tracks": Case(50, rejected=True),
    "50 tracks": Case(50),
    "200 tracks": Case(200),
    "200 tracks, 5% of them labelled wrongly": Case(200, wrong_labels=0.05),
    "200 tracks, none of half the unknown kinds": Case(200, withheld_kinds=0.5),
}


class Split(NamedTuple):
    field: dict[str, Any]
    judged: NDArray[np.bool_]
    never_labelled: NDArray[np.bool_]


def split(case: Case, seed: int, accepted: NDArray[np.bool_]) -> Split:
    """`accepted` says which crops the exported monitor accepts."""
    random, tracks, labels = np.random.default_rng(seed), BELGIUM["tracks"], LABELS.copy()
    pool, judged = np.array_split(random.permutation(np.unique(tracks)), 2)
    kinds = random.permutation(np.unique(KINDS[UNKNOWN]))
    withheld = UNKNOWN & np.isin(KINDS, kinds[: round(case.withheld_kinds * len(kinds))])
    chosen = pool[~np.isin(pool, tracks[withheld | accepted & case.rejected])][: case.tracks]
    rows = np.isin(tracks, chosen)
    for track in chosen[: round(case.wrong_labels * case.tracks)]:
        labels[tracks == track] = random.choice(np.setdiff1d(LABELS[rows], LABELS[tracks == track]))
    field = {"images": BELGIUM["images"][rows], "labels": labels[rows], "tracks": tracks[rows]}
    return Split(field, np.isin(tracks, judged), UNKNOWN & ~np.isin(KINDS, KINDS[rows & UNKNOWN]))


class Judged(NamedTuple):
    """Of one set of images."""

    wrong: NDArray[np.bool_]
    softmax: NDArray[np.float64]
    verdicts: list[list[Verdict]]
    """For each monitor."""

    def scores(self, monitor: int) -> NDArray[np.float64]:
        return np.array([np.inf if v.score is None else v.score for v in self.verdicts[monitor]])

    def accepted(self, monitor: int) -> NDArray[np.bool_]:
        return np.array([verdict.accepted for verdict in self.verdicts[monitor]])

    def missed_area(self, monitor: int, rows: Any = slice(None)) -> float:
        ours, theirs = (1 - auroc(scores[rows], self.wrong[rows]) for scores in (self.scores(monitor), self.softmax))
        return ours / theirs


def tensors_of(model: Path, monitor: Monitor, images: NDArray[np.uint8]) -> Iterator[tuple[NDArray[Any], ...]]:
    """What `check` takes, for each image."""
    session = Session(model, monitor._contents)
    with closing(session.backend):
        for image in images:
            session.judge([image])
            pairs = zip(session.backend.tensors[1:], monitor._contents.tensors, strict=True)
            yield tuple(raw.reshape(tensor.shape).copy() for raw, tensor in pairs)


def judge(model: Path, monitors: list[Monitor], data: dict[str, Any]) -> Judged:
    contents, logits, verdicts = monitors[0]._contents, [], []
    for tensors in tensors_of(model, monitors[0], data["images"]):
        logits.append(contents.rule.logits.decode(tensors[0]))
        verdicts.append([monitor.check(*tensors) for monitor in monitors])
    real = as_logits(np.array(logits), contents.rule.probabilities)
    wrong = np.array([row[0].class_id for row in verdicts]) != data["labels"]
    return Judged(wrong, -log_odds(real, real.argmax(axis=1)), [list(column) for column in zip(*verdicts, strict=True)])


def figures(field: Judged, home: Judged, monitor: int, split: Split) -> dict[str, float]:
    scores, accepted = field.scores(monitor), field.accepted(monitor)
    right, wrong, unknown = split.judged & ~field.wrong, split.judged & field.wrong, split.judged & UNKNOWN
    subjects = np.array([verdict.subject or "" for verdict in field.verdicts[monitor]])
    return {
        "Error ratio": field.missed_area(monitor, split.judged),
        "on kinds never labelled": field.missed_area(monitor, right | split.judged & split.never_labelled),
        "on the GTSRB test set": home.missed_area(monitor),
        "Correct rejected where 1% of errors pass": (scores[right] > np.quantile(scores[wrong], 0.01)).mean(),
        "Correct rejected": 1 - accepted[right].mean(),
        "Errors accepted": accepted[wrong].mean(),
        "Unknown named right": (subjects == NAMES)[unknown].mean(),
        "named wrongly": ((subjects != NAMES) & (subjects != ""))[unknown].mean(),
        "GTSRB: correct rejected": 1 - home.accepted(monitor)[~home.wrong].mean(),
        "errors accepted": home.accepted(monitor)[home.wrong].mean(),
        "Runs with more errors in the field": accepted[wrong].sum() > field.accepted(0)[wrong].sum(),
        "on GTSRB": home.accepted(monitor)[home.wrong].sum() > home.accepted(0)[home.wrong].sum(),
        "Runs with fewer correct rejected": accepted[right].sum() > field.accepted(0)[right].sum(),
    }


def explanations(field: Judged, home: Judged) -> dict[str, float]:
    """Of the exported monitor."""

    def named(verdict: Verdict) -> dict[str, str]:
        clarity = verdict.clarity or {}
        return {g: value for g, value in (verdict.attributes or {}).items() if value != OTHER and clarity[g] >= UNCLEAR}

    shapes = np.array([named(verdict).get("shape", "") for verdict in field.verdicts[0]])
    fitting = np.array(["that fits" in verdict.explain() for verdict in field.verdicts[0]])
    novel = np.array(["like nothing" in verdict.explain() for verdict in field.verdicts[0]])
    whole = np.array([len(named(verdict)) == len(verdict.attributes or "?") for verdict in home.verdicts[0]])
    true, rejected = np.array([SHAPES.get(kind, "?") for kind in KINDS]), ~field.accepted(0)
    return {
        "Square signs given a known shape": (shapes != "")[np.isin(KINDS, SQUARE)].mean(),
        "Other unknown signs given their true shape": (shapes == true)[true != "?"].mean(),
        "Rejected unknown signs said to fit a class": fitting[UNKNOWN & rejected].mean(),
        "Correct Belgian signs said to be like nothing known": novel[~field.wrong].mean(),
        "Correct test crops with every attribute named": whole[~home.wrong].mean(),
    }


def measure(name: str, cache: Path, seeds: list[int]) -> dict[str, dict[str, float]]:
    """By the title of a row. Each figure is a mean over the seeds."""
    model, exported = ROOT / "models" / name, monitor_of(name, cache, calibrated=True)
    accepted, monitors, seconds = judge(model, [exported], BELGIUM).accepted(0), [exported], []
    splits = [split(case, seed, accepted) for case in CASES.values() for seed in seeds]
    homes: list[Home] = []

    def once(*arguments: Any) -> Any:
        """The pass over the training data is the same for every field."""
        homes.append(homes[0] if homes else observe_home(*arguments))
        return homes[0]

    with mock.patch.object(api, "observe_home", once):
        for each in splits:
            start = time.process_time()
            monitors.append(adapt(model, exported, each.field, train=GTSRB / "train.npz"))
            seconds.append(time.process_time() - start)
    field, home = judge(model, monitors, BELGIUM), judge(model, monitors, TEST)
    rows = {}
    for index, title in enumerate(CASES):
        numbers = range(index * len(seeds), (index + 1) * len(seeds))
        for when, runs in (
            (title, [(1 + n, splits[n]) for n in numbers]),
            (f"before {title}", [(0, splits[n]) for n in numbers]),
        ):
            results = [figures(field, home, *run) for run in runs]
            rows[when] = {key: float(np.mean([result[key] for result in results])) for key in results[0]}
    frames, adapted = list(tensors_of(model, exported, BELGIUM["images"][::200])), monitors[1 + 2 * len(seeds)]
    times = microseconds({"before": (exported.check, frames), "after": (adapted.check, frames)})
    rows["cost"] = {
        "Adapting, CPU seconds": seconds[0] - seconds[1] + seconds[2 * len(seeds)],
        "Check before, µs": times["before"],
        "after, µs": times["after"],
        "ratio": times["after"] / times["before"],
        "File after, KiB": len(adapted._bytes) / 1024,
    }
    return rows | {"explanations": explanations(field, home)}


def table(title: str, results: dict[str, dict[str, float]]) -> None:
    keys = list(next(iter(results.values())))
    areas = keys[:3] if keys[0] == "Error ratio" else []
    means = {key: (geometric_mean if key in areas else np.mean)([r[key] for r in results.values()]) for key in keys}
    print(f"\n| {title} |", " | ".join(keys), "|\n" + "|---" * (1 + len(keys)) + "|")
    for name, row in (results | {"mean": means}).items():
        cells = (
            f"{v:.3f}" if key in areas else f"{v:.2f}" if title == "cost" else f"{v:.1%}" for key, v in row.items()
        )
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="a folder for the monitors, which are exported where it lacks them")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102], help="two or more")
    given = parser.parse_args()
    logging.getLogger("plausi").setLevel(logging.ERROR)
    measured = {name: measure(name, given.cache, given.seeds) for name in given.models}
    for title in next(iter(measured.values())):
        table(title, {name: rows[title] for name, rows in measured.items()})
