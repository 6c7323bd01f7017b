"""The folder that an evaluation writes."""

import csv
import json
import math
from collections.abc import Iterator
from pathlib import Path

from ...data._messages import say
from ...data._table import without_formula
from ...export._examples import NO_ROW
from ...monitor._format.errors import InputError
from ...monitor._format.files import replacing, require_writable, write_atomically
from .judged import Judged, Report
from .report import Findings

_FILES = ("evaluation.html", "evaluation.json", "scores.csv", "roc.png", "risk-coverage.png", "sheet.png")
_COLUMNS = ("source", "degradation", "track", "true_id", "true_label", "class_id", "label", "correct", "accepted")


def prepare_folder(folder: Path) -> list[Path]:
    """The files that will be written. Refuses a bad folder before the long work."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: name a folder for --out")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        require_writable(folder / name)
    return [folder / name for name in _FILES]


def _rows(judged: Judged, kind: str) -> Iterator[list[object]]:
    classes = [(class_id, without_formula(name)) for class_id, name in judged.classes]
    for item in range(len(judged)):
        truth = (NO_ROW, "") if judged.truth[item] == NO_ROW else classes[judged.truth[item]]
        predicted = (None, "") if judged.predicted[item] == NO_ROW else classes[judged.predicted[item]]
        outcome = int(not judged.wrong[item]), int(judged.accepted[item]), judged.reasons[item]
        scores = (float(values[item]) if math.isfinite(values[item]) else None for values in judged.scores.values())
        track = None if judged.tracks is None else judged.tracks[item]
        yield [without_formula(judged.source(item)), kind, track, *truth, *predicted, *outcome, *scores]


def write_files(folder: Path, report: Report, findings: Findings, command: str) -> None:
    # Only now, since matplotlib takes a second to load.
    from .page import page
    from .plots import risk_coverage_plot, roc_plot, save, sheet

    html, figures, scores, roc, risk, examples = prepare_folder(folder)
    judged = findings.judged
    write_atomically(figures, json.dumps(report, indent=2, allow_nan=False).encode() + b"\n")
    with (
        replacing(scores) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow([*_COLUMNS, "reason", *judged.scores])
        for kind, items in {"": judged, **findings.degraded}.items():
            writer.writerows(_rows(items, kind))
    title = " on ".join(Path(report[name]).name for name in ("model", "data"))
    save(roc_plot(judged.scores, judged.wrong, judged.accepted, title), roc)
    save(risk_coverage_plot(judged.scores, judged.wrong, judged.accepted, title), risk)
    save(sheet(judged, report["data"]), examples)
    write_atomically(html, page(report, judged, command, roc.read_bytes(), risk.read_bytes()))
    say(f"wrote {', '.join(_FILES)} in {folder}")
