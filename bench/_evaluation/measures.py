"""The evaluation from end to end: from a model, its monitor and labelled images to figures that are ready for JSON."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...data._dataset import open_dataset
from ...data._messages import warn
from ...export._fit.logistic import Mask
from ...export._labelled import Labelled, open_labelled
from ...export._labels import NO_CLASS, class_indices
from ...monitor._format.contents import Contents
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._session import require_same_model
from .baselines import fit_baselines
from .metrics import CONFIDENCE, REFERENCE, RESAMPLES, compare, finite, threshold_rejecting
from .scoring import MONITOR, Scored, Scorer, units_of
from .tracks import by_track

Report = dict[str, Any]

_FEW = 20  # tracks or frames with a wrong prediction
_NO_FRAMES: Report = {"frames": 0, "correct": 0, "wrong": 0, "scores": None}


class Evaluation(NamedTuple):
    report: Report
    clean: Scored
    degraded: dict[str, Scored]


class Decisions:
    """Which frames each score accepts. A baseline rejects as many correct predictions as the monitor does."""

    def __init__(self, scored: Scored, threshold: float) -> None:
        self._scored, self._wrong, self._units = scored, scored.wrong, units_of(scored.data)
        right = ~self._wrong
        self._thresholds = {MONITOR: threshold, "attributes": 0.0}  # the attribute check only says yes or no
        if right.any():
            lost = int((right & ~scored.accepted).sum())
            matched = {name: threshold_rejecting(values[right], lost) for name, values in scored.scores.items()}
            self._thresholds = matched | self._thresholds
        self.accepted = {name: self._accepts(name, limit) for name, limit in self._thresholds.items()}

    def _accepts(self, name: str, threshold: float) -> Mask:
        scores = self._scored.scores[name]
        return np.asarray((scores <= threshold) & np.isfinite(scores), np.bool_)

    def thresholds(self) -> Report:
        right, report = ~self._wrong, {}
        for name, values in self._scored.scores.items():
            keeping = threshold_rejecting(values[right], int(right.sum()) // 20)
            passed = int((self._accepts(name, keeping) & self._wrong).sum())
            report[name] = {
                "used": finite(self._thresholds.get(name, np.nan)),
                "keeps_95": finite(keeping),
                "wrong_accepted_at_95": passed if right.any() else None,
            }
        return report

    def section(self, rows: Mask | None = None, names: Collection[str] | None = None) -> Report:
        """The figures for some of the frames, at the thresholds of all."""
        chosen = slice(None) if rows is None else np.flatnonzero(rows)
        scores = {name: self._scored.scores[name][chosen] for name in names or self._scored.scores}
        accepted = {name: mask[chosen] for name, mask in self.accepted.items()}
        wrong = self._wrong[chosen]
        counts = {"frames": len(wrong), "correct": int((~wrong).sum()), "wrong": int(wrong.sum())}
        return counts | {"scores": compare(scores, accepted, wrong, self._units[chosen])}


def _classes(scored: Scored, decisions: Decisions, knowledge: Knowledge) -> list[Report]:
    labels = scored.data.labels
    impostors = np.bincount(scored.predicted[scored.wrong & scored.accepted], minlength=len(knowledge.ids))
    return [
        {"class_id": knowledge.ids[row], "label": knowledge.names[row], "others_accepted_as": int(impostors[row])}
        | (decisions.section(labels == row, (MONITOR, REFERENCE)) if row in labels else _NO_FRAMES)
        for row in np.union1d(labels[labels != NO_CLASS], np.flatnonzero(impostors))
    ]


def _figures(scored: Scored, decisions: Decisions, knowledge: Knowledge) -> Report:
    unknown = scored.data.labels == NO_CLASS
    mixed = unknown.any() and not unknown.all()
    return {
        "reasons": dict(Counter(verdict.reason for verdict in scored.verdicts).most_common()),
        "thresholds": decisions.thresholds(),
        "overall": decisions.section(),
        "known": decisions.section(~unknown) if mixed else None,
        "unknown": decisions.section(unknown | ~scored.wrong) if unknown.any() else None,
        "tracks": by_track(scored, knowledge),
    }


def _notes(scored: Scored, report: Report) -> list[str]:
    """A sentence for each figure that is missing, or that is easy to misread."""
    wrong, units, unit = scored.wrong, units_of(scored.data), report["resampling"]["unit"]
    failing, bad = len(np.unique(units[wrong])), report["reasons"].get("bad_input", 0)
    notes = {
        "No prediction is wrong, so there is no AUROC and no missed area: try --degrade.": not wrong.any(),
        "No prediction is correct, so there is no AUROC, and no threshold to give a baseline.": wrong.all(),
        "Softmax ranks these frames perfectly, so there is no missed area to compare with.": (
            report["overall"]["scores"][REFERENCE]["auroc"]["value"] == 1
        ),
        f"The wrong predictions come from too few {unit}s ({failing}) for firm figures.": 0 < failing < _FEW,
        "The data has no tracks, so there are no figures by track. The intervals assume independent frames, "
        "and are too narrow if several show one subject.": scored.data.tracks is None,
        f"The data is a single {unit}, so there are no intervals.": units.max() == 0,
        f"Bad input, which every score rejects and which counts as wrong where there is no prediction: {bad:,} of "
        f"{len(wrong):,} frames. The first is {_first_bad(scored)}.": bad,
        "The fused score was fitted on these kinds of degradation, so it may do worse on others.": (
            report["degraded"] and report["score"] == "fused"
        ),
    }
    return [note for note, applies in notes.items() if applies]


def _first_bad(scored: Scored) -> str:
    position = int(scored.scores[MONITOR].argmax())
    return f"{scored.data.dataset.source(scored.data.rows[position])} ({scored.verdicts[position].explain()})"


def evaluate(
    model: Path,
    contents: Contents,
    data_path: Path,
    *,
    training: Path | None = None,
    kinds: Sequence[str] = (),
    track_pattern: str | None = None,
) -> Evaluation:
    require_same_model(model, contents)
    knowledge, dataset = contents.knowledge, open_dataset(data_path, track_pattern)
    # Not sorted by name, since a manifest's order is the order of a track's frames.
    data = Labelled(dataset, np.arange(len(dataset)), class_indices(dataset, knowledge), dataset.tracks)
    if any("train" in part.casefold() for part in dataset.path.parts[len(data_path.parts) :]):
        warn(f"{data_path} means its training set, which flatters the figures: name the test set to use that")
    fitting = open_labelled(training, knowledge) if training else None
    if fitting and fitting.dataset.path.samefile(dataset.path):
        raise InputError(
            f"{training} is the data to evaluate on, where each image is its own neighbour: give --train other images"
        )
    with closing(Scorer(model, contents, fit_baselines(model, contents, fitting) if fitting else {})) as scorer:
        clean = scorer.score(data)
        if np.isinf(clean.scores[MONITOR]).all():
            raise InputError(f"every image of {dataset.path} is bad input, such as {_first_bad(clean)}: check them")
        degraded = {kind: scorer.score(data, kind) for kind in kinds}
        costs = scorer.costs()
    decisions = Decisions(clean, contents.threshold)
    unit = "frame" if data.tracks is None else "track"
    report: Report = {
        "model": str(model),
        "data": str(dataset.path),
        "score": contents.score,
        "resampling": {
            "unit": unit,
            "units": int(units_of(data).max()) + 1,
            "resamples": RESAMPLES,
            "confidence": CONFIDENCE,
        },
        "cost_us": costs,
        **_figures(clean, decisions, knowledge),
        "classes": _classes(clean, decisions, knowledge),
        "degraded": {
            kind: _figures(scored, Decisions(scored, contents.threshold), knowledge)
            for kind, scored in degraded.items()
        },
    }
    return Evaluation(report | {"notes": _notes(clean, report)}, clean, degraded)
