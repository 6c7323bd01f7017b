"""From what was judged to the report: the figures, the slices and the gate's decision, ready for JSON."""

import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from typing import NamedTuple

import numpy as np

from ...export._calibration.bounds import CONFIDENCE
from ...export._crops.labels import NO_CLASS
from ...monitor._format.errors import InputError
from .against import FORMAT, Earlier, compare_with, record
from .decisions import Decisions
from .gate import decide, percent
from .judged import MONITOR, TITLES, Judged, Report
from .measures import MEASURES, measure
from .metrics import RESAMPLES
from .requirements import Requirement
from .slices import Names, Slices

_FEW = 20  # tracks with a wrong prediction
_PACKAGES = ("plausi", "numpy", "numba", "scipy", "pillow", "onnxruntime", "onnxruntime-gpu", "ai-edge-litert")


class Questions(NamedTuple):
    """What the user asks of the data, read before the long work."""

    by: Sequence[str] = ()
    requirements: Sequence[Requirement] = ()
    earlier: Earlier | None = None
    latency: Report | None = None

    def require_known(self, names: Names) -> None:
        for requirement in self.requirements:
            if requirement.column is None:
                continue
            try:
                names.require(requirement.column, requirement.value)
            except InputError as error:
                raise requirement.refusal(error) from None
        for column in self.by:
            names.require(column)


class Tested(NamedTuple):
    model_sha256: str
    monitor_sha256: str
    score: str
    threshold: float
    guarantee: str
    """In words."""
    calibration: Report
    """As `plausi inspect --json` gives it."""


class Findings(NamedTuple):
    """All that one pass over the data gives."""

    judged: Judged
    data: str
    """Its path."""
    figures: Report
    """Further keys of the report, which only this kind of model has."""
    notes: Sequence[str] = ()
    degraded: Mapping[str, Judged] = {}


def _versions() -> dict[str, str]:
    found = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {"python": platform.python_version()}


def _confusions(judged: Judged) -> list[Report]:
    """Each kind of error, with how often the model makes it and how often the monitor accepts it."""
    errors = judged.wrong & (judged.predicted != NO_CLASS)
    made, passed = (
        Counter(zip(judged.truth[rows].tolist(), judged.predicted[rows].tolist(), strict=True))
        for rows in (errors, errors & judged.accepted)
    )
    return [
        {"true_label": judged.class_name(truth), "label": judged.class_name(predicted)}
        | {"wrong": made[truth, predicted], "accepted": passed[truth, predicted]}
        for truth, predicted in sorted(made, key=lambda pair: (-passed[pair], -made[pair], pair))
    ]


def _notes(judged: Judged, tested: Tested, report: Report) -> list[str]:
    """A sentence for each figure that is missing, or that is easy to misread."""
    wrong, (item, items, track, _), made = judged.wrong, judged.words, tested.calibration
    failing, bad = len(np.unique(judged.units[wrong])), report["reasons"].get("bad_input", 0)
    worst = int(judged.scores[MONITOR].argmax())
    rejects = measure(judged, "false_rejects")
    broken = made["promise"] == "false-reject" and rejects.of and rejects.shares.lower() > made["bound"]
    notes = {
        f"More correct predictions are rejected than the {percent(made['bound'])} of the guarantee, beyond chance. "
        "This data is not like the calibration data, so the guarantee does not cover it.": broken,
        "The calibration data looked like the model's training set, so the guarantee may not hold.": (
            made.get("seen_in_training") and made["promise"] != "none"
        ),
        "No prediction is wrong, so there is no AUROC and no missed area: add harder data.": not wrong.any(),
        "No prediction is correct, so there is no AUROC, and no threshold to give a baseline.": wrong.all(),
        f"{TITLES.get(judged.reference, judged.reference).capitalize()} ranks these {items} perfectly, so there is no "
        "missed area to compare with.": report["overall"]["scores"][judged.reference]["auroc"]["value"] == 1,
        f"The wrong predictions come from too few {track}s ({failing}) for firm figures.": 0 < failing < _FEW,
        f"The data has no tracks, so the bounds and intervals assume independent {track}s. They are too narrow if "
        "several show one object.": judged.tracks is None,
        f"The data is a single {track}, so there is no resampling.": judged.units.max() == 0,
        f"Bad input, which every score rejects: {bad:,} of {len(wrong):,} {items}. A {item} with no prediction counts "
        "as wrong in the comparison of scores, but not in the requirements and slices. "
        f"The first is {judged.source(worst)} ({judged.explain(worst)}).": bad,
    }
    return [note for note, applies in notes.items() if applies]


def assess(model: str, tested: Tested, findings: Findings, questions: Questions) -> Report:
    judged = findings.judged
    comparison = compare_with(questions.earlier, judged) if questions.earlier else None
    slices, decisions = Slices(judged), Decisions(judged, tested.threshold)
    gate = decide(judged, slices, questions.requirements, comparison, questions.latency)
    measures = {name: measure(judged, name).as_json() for name in MEASURES}
    report = {
        "format": FORMAT,
        "model": model,
        "data": findings.data,
        "score": tested.score,
        "gate": gate,
        "tested": {
            "model": {"sha256": tested.model_sha256},
            "monitor": {"sha256": tested.monitor_sha256, "threshold": tested.threshold}
            | {"guarantee": tested.guarantee, "calibration": tested.calibration},
            "data": {"sha256": judged.identity.sha256, "images": len(judged.identity.order)},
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
        **findings.figures,
        "against": comparison and comparison.report,
        "bench": questions.latency,
    }
    return report | {"notes": [*_notes(judged, tested, report), *findings.notes], "outcomes": record(judged)}
