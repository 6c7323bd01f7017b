"""From what was judged to the report: the figures, the slices and the gate's decision, ready for JSON."""

import json
import platform
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data._datasets.dataset import Dataset
from ...data._splits import split_kind
from ...export._calibration.bounds import CONFIDENCE
from ...export._examples import NO_ROW
from ...monitor._format.contents import Mask
from ...monitor._format.errors import InputError
from .._latency.against import FORMAT as LATENCY_FORMAT
from .._latency.text import machine_name
from .._latency.timing import PERCENTILES
from .._saved import read_saved
from .against import FORMAT, Earlier, compare_with, record
from .gate import decide, percent
from .judged import MONITOR, RUN, TITLES, Judged, Report
from .measures import MEASURES, OF_SYSTEM, measure
from .metrics import RESAMPLES, compare, finite, threshold_rejecting
from .requirements import Requirement
from .slices import Names, Slices

_NO_ITEMS: Report = {"frames": 0, "correct": 0, "wrong": 0, "scores": None}
_MOST_BYTES = 64 << 20
_LISTED = 200  # parts of the data that could not be read
_FEW = 20  # tracks with a wrong prediction
_TRAINING = "The data calls these images its training split. Add a val or test split that the model has not met."
_REVIEWED = "A reviewer chose these images, so they are no fair sample. Use whole drives, or a random sample of tracks."
_PACKAGES = ("plausi", "numpy", "numba", "scipy", "pillow", "onnxruntime", "onnxruntime-gpu", "ai-edge-litert")


class Decisions:
    """Which items each score accepts. A baseline rejects as many correct ones as the monitor does."""

    def __init__(self, judged: Judged, threshold: float) -> None:
        self._judged, right = judged, ~judged.wrong
        fixed = {MONITOR: threshold, "attributes": 0.0}  # the attribute check only says yes or no
        lost = int((right & ~judged.accepted).sum())
        self._thresholds = {
            name: fixed[name] if name in fixed else threshold_rejecting(values[right], lost)
            for name, values in judged.scores.items()
            if name in fixed or right.any()
        }
        self._accepted = {name: self._accepts(name, limit) for name, limit in self._thresholds.items()}
        self._accepted[MONITOR] = judged.accepted

    def _accepts(self, name: str, threshold: float) -> Mask:
        scores = self._judged.scores[name]
        return np.asarray((scores <= threshold) & np.isfinite(scores), np.bool_)

    def _thresholds_of_scores(self) -> Report:
        right, report = ~self._judged.wrong, {}
        for name, values in self._judged.scores.items():
            keeping = threshold_rejecting(values[right], int(right.sum()) // 20)
            passed = int((self._accepts(name, keeping) & ~right).sum())
            report[name] = {
                "used": finite(self._thresholds.get(name, np.nan)),
                "keeps_95": finite(keeping),
                "wrong_accepted_at_95": passed if right.any() else None,
            }
        return report

    def section(self, rows: Mask | None = None, names: Collection[str] | None = None) -> Report:
        """The figures for some of the items, at the thresholds of all."""
        judged, chosen = self._judged, slice(None) if rows is None else np.flatnonzero(rows)
        scores = {name: judged.scores[name][chosen] for name in names or judged.scores}
        accepted = {name: mask[chosen] for name, mask in self._accepted.items()}
        wrong = judged.wrong[chosen]
        counts = {"frames": len(wrong), "correct": int((~wrong).sum()), "wrong": int(wrong.sum())}
        return counts | {"scores": compare(scores, accepted, wrong, judged.units[chosen], judged.reference)}

    def figures(self) -> Report:
        judged = self._judged
        unknown = judged.counted_under == NO_ROW
        mixed = unknown.any() and not unknown.all()
        return {
            "reasons": dict(Counter(judged.reasons).most_common()),
            "thresholds": self._thresholds_of_scores(),
            "overall": self.section(),
            "known": self.section(~unknown) if mixed else None,
            "unknown": self.section(unknown | ~judged.wrong) if unknown.any() else None,
        }

    def classes(self) -> list[Report]:
        judged, under = self._judged, self._judged.counted_under
        passed = np.bincount(judged.predicted[judged.wrong & judged.accepted], minlength=len(judged.classes))
        return [
            {
                "class_id": judged.classes[row][0],
                "label": judged.classes[row][1],
                "others_accepted_as": int(passed[row]),
            }
            | (self.section(under == row, (MONITOR, judged.reference)) if row in under else _NO_ITEMS)
            for row in np.union1d(under[under != NO_ROW], np.flatnonzero(passed))
        ]


def _essentials(result: Report) -> Report:
    rows = {name: result["frame"][name] for name in ("bare", "monitored")}
    rows |= {f"paced {name}": row for name, row in (result["paced"] or {}).items() if name in ("monitored", "logged")}
    budget = result["budget"]
    return {
        "date": str(result["date"]),
        "machine": machine_name(result["board"]),
        "emulated": bool(result["board"]["emulated"]),
        "threads": int(result["settings"]["threads"]),
        "frame_us": {
            name: {key: None if row[key] is None else float(row[key]) for key in (*PERCENTILES, "max")}
            for name, row in rows.items()
        },
        "budget": budget
        and {"ms": float(budget["ms"]), "frames": int(budget["frames"]), "misses": int(budget["misses"])},
    }


def read_latency(path: Path, model_sha256: str, monitor_sha256: str) -> Report:
    def take(result: Report) -> tuple[Report, dict[str, str]]:
        found = _essentials(result)
        json.dumps(found, allow_nan=False)
        return found, {name: str(result[name]["sha256"]) for name in ("model", "monitor")}

    due = "the benchmark: write one with `plausi bench ... --json`"
    found, digests = read_saved(path, LATENCY_FORMAT, _MOST_BYTES, take, due)
    for (name, theirs), ours in zip(digests.items(), (model_sha256, monitor_sha256), strict=True):
        if theirs != ours:
            raise InputError(
                f"{path} timed another {name} (SHA-256 {theirs[:12]}, not {ours[:12]}): run `plausi bench` on this one"
            )
    return found


class Questions(NamedTuple):
    """What the user asks of the data, read before the long work."""

    by: Sequence[str] = ()
    requirements: Sequence[Requirement] = ()
    earlier: Earlier | None = None
    latency: Report | None = None

    def require_known(self, names: Names) -> None:
        for requirement in self.requirements:
            if requirement.name in OF_SYSTEM:
                raise InputError(f"{requirement.text!r} is for a detector, and this monitor is a classifier's")
            try:
                names.require(where=requirement.where)
            except InputError as error:
                raise requirement.refusal(error) from None
        names.require(self.by)


class Tested(NamedTuple):
    model_sha256: str
    monitor_sha256: str
    score: str
    threshold: float
    guarantee: str
    """In words."""
    calibration: Report
    """As `plausi inspect --json` gives it."""
    knows_its_data: bool = True


class Source(NamedTuple):
    """The data as it was given, and what of it was not tested."""

    path: str
    split: str | None = None
    unread: Sequence[str] = ()
    """A sentence for each image or folder that could not be read or judged."""
    ignored: Mapping[str, int] = {}
    """How many objects each label has that the user has chosen to ignore."""
    reviewed: bool = False

    @classmethod
    def of(cls, dataset: Dataset, problems: Sequence[str], ignored: Mapping[str, int]) -> "Source":
        return cls(str(dataset.path), dataset.split, [*problems, *dataset.left_out], ignored, dataset.is_from_a_review)


class Findings(NamedTuple):
    """All that one pass over the data gives."""

    judged: Judged
    source: Source
    figures: Report
    """Further keys of the report, which only this kind of model has."""
    notes: Sequence[str] = ()
    degraded: Mapping[str, Judged] = {}
    blocked: Sequence[str] = ()
    """Why this data cannot support a decision, besides what could not be read."""
    answered: Mapping[Requirement, Sequence[Report]] = {}
    withheld: str | None = None
    """As `decide` takes them."""


def _versions() -> dict[str, str]:
    found = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {"python": platform.python_version()}


def _confusions(judged: Judged) -> list[Report]:
    """Each kind of error, with how often the model makes it and how often the monitor accepts it."""
    made, passed = (
        Counter(zip(judged.truth[rows].tolist(), judged.predicted[rows].tolist(), strict=True))
        for rows in (judged.wrong, judged.wrong & judged.accepted)
    )
    return [
        {"true_label": judged.class_name(truth), "label": judged.class_name(predicted)}
        | {"wrong": made[truth, predicted], "accepted": passed[truth, predicted]}
        for truth, predicted in sorted(made, key=lambda pair: (-passed[pair], -made[pair], pair))
    ]


def _notes(judged: Judged, tested: Tested, report: Report) -> list[str]:
    """A sentence for each figure that is missing, or that is easy to misread."""
    wrong, (_, items, track, _), made = judged.wrong, judged.words, tested.calibration
    failing, bad = len(np.unique(judged.units[wrong])), judged.reasons.count("bad_input")
    ignored = ", ".join(f"{label!r} ({count:,})" for label, count in report["tested"]["data"]["ignored"].items())
    worst = int(judged.scores[MONITOR].argmax())
    rejects = measure(judged, "false_rejects")
    broken = made["promise"] == "false-reject" and rejects.of and rejects.shares.lower() > made["bound"]
    notes = {
        f"More correct predictions are rejected than the {percent(made['bound'])} of the guarantee, beyond chance. "
        "This data is not like the calibration data, so the guarantee does not cover it.": broken,
        f"The objects of these labels were ignored with --match, and the decision does not cover them: {ignored}.": (
            ignored
        ),
        "The monitor has no record of the images that it was fitted and calibrated on, so nothing has checked that "
        "this data is new to it. Export it again to have that checked.": not tested.knows_its_data,
        "No prediction is wrong, so there is no AUROC and no error ratio: add harder data.": not wrong.any(),
        "No prediction is correct, so there is no AUROC, and no threshold to give a baseline.": wrong.all(),
        f"{TITLES.get(judged.reference, judged.reference).capitalize()} ranks these {items} perfectly, so there is no "
        "AUROC error ratio.": report["overall"]["scores"][judged.reference]["auroc"]["value"] == 1,
        f"The wrong predictions come from too few {track}s ({failing}) for firm figures.": 0 < failing < _FEW,
        f"The data has no tracks, so the bounds and intervals assume independent {track}s. They are too narrow if "
        "several show one object.": judged.tracks is None,
        "The data has no tracks or drives, but neighbouring images are alike. So each run of neighbours counts as one "
        "sample. That is an estimate: name the tracks or drives for exact bounds.": track == RUN,
        f"The data is a single {track}, so there is no resampling.": judged.units.max() == 0,
        f"Bad input, which every score rejects: {bad:,} of {len(wrong):,} {items}. "
        f"The first is {judged.source(worst)} ({judged.explain(worst)}).": bad,
    }
    return [note for note, applies in notes.items() if applies]


def _blocked(findings: Findings) -> list[str]:
    unread, images = findings.source.unread, len(findings.judged.identity.order)
    causes = [*findings.blocked, *([_REVIEWED] if findings.source.reviewed else [])]
    causes += [_TRAINING] if split_kind(findings.source.split or "") == "train" else []
    if not unread:
        return causes
    counts = f"{len(unread):,} of {len(unread) + images:,} images could not be read, or are blank, and were not tested"
    return [f"{counts}. The first: {unread[0]}.", *causes]


def assess(model: str, tested: Tested, findings: Findings, questions: Questions) -> Report:
    judged, source = findings.judged, findings.source
    comparison = compare_with(questions.earlier, judged) if questions.earlier else None
    slices, decisions = Slices(judged), Decisions(judged, tested.threshold)
    own = _blocked(findings), findings.answered, findings.withheld
    gate = decide(judged, slices, questions.requirements, comparison, questions.latency, *own)
    measures = {name: measure(judged, name).as_json() for name in MEASURES}
    report = {
        "format": FORMAT,
        "model": model,
        "data": source.path,
        "score": tested.score,
        "gate": gate,
        "tested": {
            "model": {"sha256": tested.model_sha256},
            "monitor": {"sha256": tested.monitor_sha256, "threshold": tested.threshold}
            | {"guarantee": tested.guarantee, "calibration": tested.calibration},
            "data": {"sha256": judged.identity.sha256, "images": len(judged.identity.order), "split": source.split}
            | {"unread": {"count": len(source.unread), "first": list(source.unread[:_LISTED])}}
            | {"ignored": dict(source.ignored)},
            "versions": _versions(),
        },
        "words": judged.words._asdict() | {"reference": judged.reference},
        "resampling": {
            "unit": "frame" if judged.tracks is None else "track",
            "units": int(judged.units.max()) + 1,
            "resamples": RESAMPLES,
            "confidence": CONFIDENCE,
        },
        "measures": measures,
        "by": list(dict.fromkeys(map(slices.name, questions.by))),
        **slices.figures(questions.by, measures),
        **decisions.figures(),
        "classes": decisions.classes(),
        "confusions": _confusions(judged),
        "cost_us": None,
        "tracks": None,
        "degraded": {},
        "system": None,
        **findings.figures,
        "against": comparison and comparison.report,
        "bench": questions.latency,
    }
    return report | {"notes": [*_notes(judged, tested, report), *findings.notes], "outcomes": record(judged)}
