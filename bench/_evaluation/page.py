"""An evaluation's report as one HTML file, to read, print and sign."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...review._page.render import render, thumbnail
from . import tables
from .examples import SIDE, accepted_errors, rejections, short_source, thumbnails
from .gate import FAILED, NOT_ENOUGH, STATUSES, decision, percent, subject
from .judged import MONITOR, Judged, Report
from .measures import MEASURES
from .requirements import parse
from .slices import Slices

_ON_FIRST_PAGE, _BESIDE_MISSED = 6, 3  # requirements, and those beside the table of missed objects
_MATRIX_CLASSES = 12
_EXAMPLES, _OF_A_SLICE = 18, 6
_FAILED_SLICES = 4  # that get pictures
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


def _examples(judged: Judged, items: Sequence[int], data: str) -> Iterable[Report]:
    for item, picture in zip(items, thumbnails(judged, items), strict=True):
        yield {
            "picture": thumbnail(picture, SIDE),
            "true": judged.class_name(judged.truth[item]),
            "predicted": judged.class_name(judged.predicted[item]),
            "score": f"{judged.scores[MONITOR][item]:.3g}",
            "source": short_source(judged.source(item), data),
        }


def _failed_slices(judged: Judged, results: Sequence[Report]) -> Iterator[tuple[str, list[int]]]:
    """Gives a title and examples for each slice that fails a limit on errors or on rejections."""
    slices = Slices(judged)
    failed = [(one, parse(one["requirement"])) for one in results if one["status"] == FAILED and one["slice"]]
    for result, requirement in [pair for pair in failed if pair[1].name in MEASURES][:_FAILED_SLICES]:
        rows = next(part.rows for part in slices.find(requirement.where) if str(part) == result["slice"])
        among = np.isin(np.arange(len(judged)), rows)
        if requirement.name in ("errors_accepted", "risk"):
            yield f"Accepted errors where {result['slice']}", accepted_errors(judged, _OF_A_SLICE, among)
        elif requirement.name in ("false_rejects", "rejects"):
            yield f"False rejects where {result['slice']}", rejections(judged, among & ~judged.wrong, _OF_A_SLICE)


def _first_page(results: Sequence[Report]) -> list[Report]:
    """Gives the rows of the first page, where the slices of one requirement that lack data share a row."""
    rows: dict[object, list[Report]] = {}
    for place, result in enumerate(results):
        rows.setdefault(result["requirement"] if result["status"] == NOT_ENOUGH else place, []).append(result)
    return [
        first | {"subject": first["requirement"], "cause": f"{1 + len(more):,} slices have too little data"}
        if more
        else first
        for first, *more in rows.values()
    ]


def page(report: Report, judged: Judged, command: str, *plots: bytes) -> bytes:
    ranked = sorted(report["gate"]["results"], key=lambda result: STATUSES.index(result["status"]))
    results, data = [result | {"subject": subject(result)} for result in ranked], report["data"]
    folder = resources.files(__package__)
    return render(
        folder.joinpath("evaluation.html").read_text("utf-8"),
        style=folder.joinpath("evaluation.css").read_text("utf-8"),
        report=report,
        names={name: Path(report[name]).name for name in ("model", "data")},
        date=datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M UTC"),
        command=command,
        decision=decision(report["gate"]),
        results=results,
        first=_first_page(results)[: _BESIDE_MISSED if report["system"] else _ON_FIRST_PAGE],
        tables=tables,
        share=percent,
        matrix=_matrix(report["confusions"]),
        examples=list(_examples(judged, accepted_errors(judged, _EXAMPLES), data)),
        rejected=list(_examples(judged, rejections(judged, ~judged.wrong, _EXAMPLES), data)),
        failures=[(title, list(_examples(judged, items, data))) for title, items in _failed_slices(judged, results)],
        plots=[*map(_embedded, plots)],
    )
