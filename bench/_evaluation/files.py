"""The folder that an evaluation writes."""

import csv
import json
import math
from collections.abc import Iterator
from pathlib import Path

from ...data._messages import say
from ...export._labels import NO_CLASS
from ...monitor._format.contents import Contents
from ...monitor._format.errors import InputError
from ...monitor._format.files import replacing, require_writable, write_atomically
from ...monitor._format.knowledge import Knowledge
from .measures import Evaluation
from .scoring import Scored

_FILES = ("evaluation.json", "scores.csv", "roc.png", "risk-coverage.png", "sheet.png")
_FRAME_COLUMNS = ("source", "degradation", "track", "true_id", "true_label", "class_id", "label", "correct", "accepted")


def prepare_folder(folder: Path) -> list[Path]:
    """The files that will be written. Refuses a bad folder before the long work."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: name a folder for --out")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        require_writable(folder / name)
    return [folder / name for name in _FILES]


def _text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _rows(scored: Scored, kind: str, knowledge: Knowledge) -> Iterator[list[object]]:
    data, wrong = scored.data, scored.wrong
    for i, verdict in enumerate(scored.verdicts):
        row, track = data.labels[i], None if data.tracks is None else data.tracks[i]
        truth = (NO_CLASS, "") if row == NO_CLASS else (knowledge.ids[row], _text(knowledge.names[row]))
        outcome = verdict.class_id, _text(verdict.label or ""), int(not wrong[i]), int(verdict.accepted), verdict.reason
        scores = (float(values[i]) if math.isfinite(values[i]) else None for values in scored.scores.values())
        yield [_text(data.dataset.source(data.rows[i])), kind, track, *truth, *outcome, *scores]


def write_files(folder: Path, evaluation: Evaluation, contents: Contents) -> None:
    # Only now, since matplotlib takes a second to load.
    from .plots import risk_coverage_plot, roc_plot, save
    from .sheet import sheet

    report, scores, roc, risk, examples = prepare_folder(folder)
    clean, knowledge = evaluation.clean, contents.knowledge
    write_atomically(report, json.dumps(evaluation.report, indent=2, allow_nan=False).encode() + b"\n")
    with (
        replacing(scores) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow([*_FRAME_COLUMNS, "reason", *clean.scores])
        for kind, scored in ({"": clean} | evaluation.degraded).items():
            writer.writerows(_rows(scored, kind, knowledge))
    title = " on ".join(Path(evaluation.report[name]).name for name in ("model", "data"))
    save(roc_plot(clean.scores, clean.wrong, clean.accepted, title), roc)
    save(risk_coverage_plot(clean.scores, clean.wrong, clean.accepted, title), risk)
    save(sheet(clean, knowledge), examples)
    say(f"wrote {', '.join(_FILES)} in {folder}")
