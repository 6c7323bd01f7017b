"""How pure the review page's groups are, and what a reviewer with 100 actions teaches the monitor.

    python benchmarks/review_loop.py CACHE [--models NAME ...] [--seeds 0 1 2]

CACHE keeps the exported monitors. The groups are measured on the log of all of belgium.npz. For each seed, half of its
tracks are then logged, reviewed and adapted on, and the other half is judged.

The simulated reviewer takes the groups in the page's order, and looks only at the first 16 members of each, which the
page calls the oddest. Dropping one of those that differs from the group's commonest kind is one action. Naming the rest
is another. Odd members further back get the wrong label.
"""

import argparse
import json
import logging
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from graded import GTSRB, MODELS, ROOT, monitor_of

from plausi.bench import evaluate
from plausi.export import adapt
from plausi.monitor import Monitor
from plausi.monitor._attached import Classifier
from plausi.review._dataset import write_dataset
from plausi.review._report import write_report

TOP, ACTIONS, LOOKED_AT, FIRST_ACCEPTS = 60, 100, 16, 50
FIGURES = ("missed_area", "correct_rejected", "wrong_accepted")
Event = dict[str, Any]
Field = dict[str, Any]


def reviewed(model: Path, monitor: Monitor, field: Field, folder: Path) -> list[list[Event]]:
    """The groups and their members in the page's order. Each event gets its true `kind` and `truth`."""
    with Classifier(model, monitor, log=folder / "log", live=False) as classifier:
        for image, track in zip(field["images"], field["tracks"], strict=True):
            classifier(image, track=track)
    write_report([folder / "log"], folder / "report.html")
    page = re.search(r'id="data">(.*?)</script>', (folder / "report.html").read_text(encoding="utf-8"))
    assert page
    data, groups = json.loads(page[1]), defaultdict(list)
    for event in sorted(data["events"], key=lambda event: -(event["oddness"] or 0)):
        known = {
            "kind": int(field["source_class"][event["sequence"]]),
            "truth": int(field["labels"][event["sequence"]]),
        }
        groups[data["clusters"][event["cluster"]]["place"]].append(event | known)
    return [groups[place] for place in sorted(groups)]


def commonest(group: list[Event]) -> int:
    return int(Counter(event["kind"] for event in group).most_common(1)[0][0])


def seen_as(event: Event) -> tuple[int, int]:
    """What a reviewer tells apart. One `source_class` holds all the speed limits, so the label counts too."""
    return event["kind"], event["truth"]


def grouping(groups: list[list[Event]]) -> str:
    rejections = [[event for event in group if not event["accepted"]] for group in groups]
    top, total = rejections[:TOP], sum(map(len, rejections))
    odd = [[event["kind"] != commonest(group) for event in group] for group in groups[:TOP]]
    pure = sum(event["kind"] == commonest(group) for group in top for event in group) / sum(map(len, top))
    early = sum(sum(flags[: -(-len(flags) // 4)]) for flags in odd) / max(1, sum(map(sum, odd)))
    accepts = sorted((event for group in groups for event in group if event["accepted"]), key=lambda e: -e["doubt"])
    errors = [event["class_id"] != event["truth"] for event in accepts]
    return (
        f"top {TOP} groups: {sum(map(len, top)) / total:.0%} of {total:,} rejected objects, {pure:.1%} pure "
        f"({1 - sum(map(sum, odd)) / sum(map(len, odd)):.1%} with their accepts), "
        f"{early:.0%} of the odd members in the first quarter; "
        f"{sum(errors[:FIRST_ACCEPTS])} of {sum(errors)} errors in the first {FIRST_ACCEPTS} of {len(errors):,} accepts"
    )


def marks_of(groups: list[list[Event]]) -> tuple[list[dict[str, Any]], int]:
    """The marks that the page would save, and how many of them are wrong."""
    marks, wrong, left = [], 0, ACTIONS
    for group in groups:
        kind, truth = usual = Counter(map(seen_as, group)).most_common(1)[0][0]
        odd = [event for event in group[:LOOKED_AT] if seen_as(event) != usual]
        if (left := left - len(odd) - 1) < 0:
            break
        for event in (event for event in group if event not in odd):
            kinds = ("missed_error", "correct_accept") if event["accepted"] else ("correct_reject", "false_reject")
            known = {"mark": kinds[event["class_id"] == truth], "true_class": truth}
            new = {"mark": "new_sign", "name": f"kind {kind}"}
            marks.append({"run": event["run"], "sequence": event["sequence"]} | (new if truth < 0 else known))
            wrong += seen_as(event) != usual
    return marks, wrong


def outcome(model: Path, monitor: Monitor, field: Field) -> tuple[float, ...]:
    """Error ratio, and the shares of false rejects and of errors accepted."""
    overall = evaluate(model, monitor, {name: field[name] for name in ("images", "labels", "tracks")})["overall"]
    return tuple(overall["scores"]["monitor"][name]["value"] for name in FIGURES)


def loop(model: Path, monitor: Monitor, belgium: Field, seed: int, folder: Path) -> str:
    tracks = np.random.default_rng(seed).permutation(np.unique(belgium["tracks"]))
    in_pool = np.isin(belgium["tracks"], tracks[: len(tracks) // 2])
    pool, other = ({name: values[rows] for name, values in belgium.items()} for rows in (in_pool, ~in_pool))
    marks, wrong = marks_of(reviewed(model, monitor, pool, folder))
    (folder / "marks.json").write_text(json.dumps({"plausi_marks": 2, "marks": marks}))
    written = write_dataset([folder / "log"], [folder / "marks.json"], folder / "field")
    adapted = adapt(model, monitor, written.manifest, train=GTSRB / "train.npz")
    changes = zip(outcome(model, monitor, other), outcome(model, adapted, other), strict=True)
    return (
        f"{written.tracks:,} objects labelled, {wrong / len(marks):.1%} of the marks wrong; error ratio {{:.3f}} -> "
        "{:.3f}, false rejects {:.1%} -> {:.1%}, errors accepted {:.1%} -> {:.1%}"
    ).format(*(figure for change in changes for figure in change))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    given, belgium = parser.parse_args(), dict(np.load(ROOT / "data/field/belgium.npz"))
    logging.getLogger("plausi").setLevel(logging.ERROR)
    for name in given.models:
        model, monitor = ROOT / "models" / name, monitor_of(name, given.cache, calibrated=True)
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {grouping(reviewed(model, monitor, belgium, Path(folder)))}", flush=True)
        for seed in given.seeds:
            with tempfile.TemporaryDirectory() as folder:
                print(f"{name}, seed {seed}: {loop(model, monitor, belgium, seed, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
