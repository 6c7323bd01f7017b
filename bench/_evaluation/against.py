"""Compares a result with an earlier one on the same data, track by track."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...export._calibration.bounds import CONFIDENCE, Shares
from ...export._examples import NO_ROW
from ...monitor._format.contents import Doubles, Indices
from ...monitor._format.errors import InputError
from .._saved import read_saved
from .judged import Judged, Report

FORMAT = "plausi evaluate 1"
# From best to worst. An item's code is its outcome's place.
OUTCOMES = ("correct and accepted", "correct and rejected", "wrong and rejected", "wrong and accepted")
_HARM = np.array([0, 1, 1, 2])  # a rejection does the same harm, whatever was predicted
_DRAWS = 20_000
_MOST_BYTES = 256 << 20
_LISTED = 200  # crops that got worse


class Change(NamedTuple):
    counted: str
    codes: tuple[int, ...]
    sign: int
    """1 where more is worse."""


CHANGES = {
    "added_errors": Change("wrong predictions accepted", (3,), 1),
    "lost_correct": Change("correct predictions accepted", (0,), -1),
    "added_model_errors": Change("wrong predictions of the model", (2, 3), 1),
}
_LEVEL = (1 - CONFIDENCE) / len(CHANGES)


class Outcomes(NamedTuple):
    """Of each item, in an order that follows from the data's content."""

    codes: Indices
    tracks: Indices
    class_ids: Indices

    def where(self, class_id: int) -> "Outcomes":
        return Outcomes(*(field[self.class_ids == class_id] for field in self))


class Earlier(NamedTuple):
    path: Path
    model: str
    monitor: str
    data: str
    outcomes: dict[str, Indices]


def _outcomes(judged: Judged) -> Outcomes:
    codes = np.where(judged.wrong, 2 + judged.accepted, 1 - judged.accepted)
    ids = np.array([*(class_id for class_id, _ in judged.classes), NO_ROW])[judged.counted_under]
    if judged.paired:
        order = judged.identity.order
        return Outcomes(codes[order], judged.identity.tracks[order], ids[order])
    return Outcomes(codes, judged.identity.tracks[judged.images], ids)


def record(judged: Judged) -> dict[str, str]:
    """What a later comparison needs. Crops are the same for every model, so only boxes need a track and a class."""
    fields = _outcomes(judged)._asdict()
    return {name: " ".join(map(str, fields[name].tolist())) for name in (["codes"] if judged.paired else fields)}


def read_earlier(path: Path) -> Earlier:
    def take(result: Report) -> Earlier:
        model, monitor, data = (str(result["tested"][name]["sha256"]) for name in ("model", "monitor", "data"))
        outcomes = {name: np.array(text.split(), np.int64) for name, text in result["outcomes"].items()}
        return Earlier(path, model, monitor, data, outcomes)

    due = "this version's evaluate: run `plausi evaluate --json` on the earlier monitor"
    return read_saved(path, FORMAT, _MOST_BYTES, take, due)


def _earlier_outcomes(earlier: Earlier, judged: Judged, now: Outcomes) -> Outcomes:
    if earlier.data != judged.identity.sha256:
        raise InputError(
            f"{earlier.path} was made on different data (SHA-256 {earlier.data[:12]}, not "
            f"{judged.identity.sha256[:12]}): evaluate both monitors on the same images, labels and tracks"
        )
    if earlier.outcomes.keys() == ({"codes"} if judged.paired else set(Outcomes._fields)):
        then = now._replace(**earlier.outcomes)
        in_range = (
            np.isin(then.codes, range(len(OUTCOMES))).all() and np.isin(then.tracks, judged.identity.tracks).all()
        )
        if in_range and len(set(map(len, then))) == 1:
            return then
    raise InputError(f"the outcomes in {earlier.path} are damaged: evaluate the earlier monitor again")


def chance_of(differences: Doubles) -> float:
    """How often the sum would be this high if each track were as likely to get better as worse."""
    sizes, counts = np.unique(np.abs(differences[differences != 0]), return_counts=True)
    rng, sums = np.random.default_rng(0), np.zeros(_DRAWS)
    for size, count in zip(sizes, counts, strict=True):
        sums += size * (2 * rng.binomial(count, 0.5, _DRAWS) - count)
    return float((1 + (sums >= differences.sum() - 1e-9).sum()) / (1 + _DRAWS))


def _compare(change: Change, then: Outcomes, now: Outcomes, level: float = _LEVEL) -> tuple[Report, Doubles]:
    """Gives the change, and how much worse each track got as a share of its items, from -1 to 1."""
    tracks = 1 + max(side.tracks.max(initial=0) for side in (then, now))
    before, after = (np.bincount(side.tracks, np.isin(side.codes, change.codes), tracks) for side in (then, now))
    items = np.maximum(*(np.bincount(side.tracks, minlength=tracks) for side in (then, now)))
    differences = change.sign * (after - before)[items > 0] / items[items > 0]
    return {
        "before": int(before.sum()),
        "after": int(after.sum()),
        "tracks_worse": int((differences > 0).sum()),
        "tracks_better": int((differences < 0).sum()),
        "by_track": float(differences.mean()),
        "significant": bool(differences.sum() > 0 and chance_of(differences) <= level),
    }, differences


def _worse_classes(judged: Judged, then: Outcomes, now: Outcomes) -> list[Report]:
    names, found = dict(judged.classes) | {NO_ROW: judged.class_name(NO_ROW)}, []
    class_ids = np.union1d(then.class_ids, now.class_ids).tolist()
    for class_id in class_ids:
        sides = then.where(class_id), now.where(class_id)
        changes = {
            name: _compare(CHANGES[name], *sides, _LEVEL / len(class_ids))[0]
            for name in ("added_errors", "lost_correct")
        }
        harm = max(CHANGES[name].sign * (of["after"] - of["before"]) for name, of in changes.items())
        if harm > 0:
            rank = any(of["significant"] for of in changes.values()), harm
            found.append((rank, {"class_id": class_id, "label": names.get(class_id, str(class_id))} | changes))
    return [entry for _, entry in sorted(found, key=lambda pair: pair[0], reverse=True)]


def _worse_crops(judged: Judged, then: Outcomes, now: Outcomes) -> Report:
    worse = np.flatnonzero(_HARM[now.codes] > _HARM[then.codes])
    items = judged.identity.order
    listed = worse[np.lexsort((items[worse], -now.codes[worse]))][:_LISTED]
    return {
        "count": len(worse),
        "first": [
            {
                "source": judged.source(items[place]),
                "true_label": judged.class_name(judged.truth[items[place]]),
                "label": judged.class_name(judged.predicted[items[place]]),
                "before": OUTCOMES[then.codes[place]],
                "after": OUTCOMES[now.codes[place]],
            }
            for place in listed
        ],
    }


class Comparison(NamedTuple):
    report: Report
    shares: dict[str, Shares]
    """For each change, the tracks' differences, moved from -1..1 to 0..1."""


def compare_with(earlier: Earlier, judged: Judged) -> Comparison:
    now = _outcomes(judged)
    then = _earlier_outcomes(earlier, judged, now)
    changes, shares = {}, {}
    for name, change in CHANGES.items():
        figures, differences = _compare(change, then, now)
        shares[name] = Shares.of_tracks((differences + 1) / 2)
        changes[name] = figures | {"bound": 2 * shares[name].upper() - 1}
    report = {
        "file": str(earlier.path),
        "model_sha256": earlier.model,
        "monitor_sha256": earlier.monitor,
        "changes": changes,
        "classes": _worse_classes(judged, then, now),
        "crops": _worse_crops(judged, then, now) if judged.paired else None,
    }
    return Comparison(report, shares)
