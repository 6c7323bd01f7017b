"""An evaluation's report as one HTML file, to read, print and sign."""

import base64
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from ...review._page.render import render, thumbnail
from . import tables
from .examples import SIDE, accepted_errors, short_source, thumbnails
from .gate import PASSED, decision, percent, subject
from .judged import MONITOR, Judged, Report

_ON_FIRST_PAGE = 6  # requirements
_MATRIX_CLASSES = 12
_EXAMPLES = 18
_OTHERS = "all others"


class Matrix(NamedTuple):
    predicted: list[str]
    rows: list[tuple[str, list[tuple[int, int]]]]
    """A true class, and for each predicted one the errors and how many of them are accepted."""


def _leading(confusions: Sequence[Report], key: str) -> list[str]:
    """The classes with the most accepted errors, and then with the most errors."""
    accepted, wrong = Counter[str](), Counter[str]()
    for entry in confusions:
        accepted[entry[key]] += entry["accepted"]
        wrong[entry[key]] += entry["wrong"]
    names = sorted(wrong, key=lambda name: (-accepted[name], -wrong[name]))
    return names if len(names) <= _MATRIX_CLASSES + 1 else [*names[:_MATRIX_CLASSES], _OTHERS]


def _matrix(confusions: Sequence[Report]) -> Matrix:
    true, predicted = _leading(confusions, "true_label"), _leading(confusions, "label")
    cells = [[(0, 0)] * len(predicted) for _ in true]
    for entry in confusions:
        row = true.index(entry["true_label"]) if entry["true_label"] in true else -1
        column = predicted.index(entry["label"]) if entry["label"] in predicted else -1
        wrong, accepted = cells[row][column]
        cells[row][column] = wrong + entry["wrong"], accepted + entry["accepted"]
    return Matrix(predicted, list(zip(true, cells, strict=True)))


def _embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _examples(judged: Judged, data: str) -> Iterable[Report]:
    items = accepted_errors(judged, _EXAMPLES)
    for item, picture in zip(items, thumbnails(judged, items), strict=True):
        yield {
            "picture": thumbnail(picture, SIDE),
            "true": judged.class_name(judged.truth[item]),
            "predicted": judged.class_name(judged.predicted[item]),
            "score": f"{judged.scores[MONITOR][item]:.3g}",
            "source": short_source(judged.source(item), data),
        }


def page(report: Report, judged: Judged, command: str, *plots: bytes) -> bytes:
    results = sorted(report["gate"]["results"], key=lambda result: result["status"] == PASSED)
    folder = resources.files(__package__)
    return render(
        folder.joinpath("evaluation.html").read_text("utf-8"),
        style=folder.joinpath("evaluation.css").read_text("utf-8"),
        report=report,
        names={name: Path(report[name]).name for name in ("model", "data")},
        date=datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M UTC"),
        command=command,
        decision=decision(report["gate"]),
        results=[result | {"subject": subject(result)} for result in results],
        first=_ON_FIRST_PAGE,
        tables=tables,
        share=percent,
        matrix=_matrix(report["confusions"]),
        examples=list(_examples(judged, report["data"])),
        plots=[*map(_embedded, plots)],
    )
