"""An evaluation's report, for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from ...data._messages import one_line
from . import tables
from .gate import FAILED, PASSED, decision, subject
from .judged import Report

_WIDTH = 110


def table(*rows: Sequence[str]) -> Iterator[str]:
    rows = tuple([*map(one_line, row)] for row in rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def gate_lines(gate: Report) -> Iterator[str]:
    """The unmet requirements come last, where the log of a CI job ends."""
    for result in sorted(gate["results"], key=lambda result: result["status"] != PASSED):
        status = result["status"] if result["status"] != FAILED else FAILED.upper()
        yield one_line(f"{status}: {subject(result)}")
        yield f"  {result['cause']}."
    if gate["results"]:
        yield ": ".join(decision(gate))


def report_lines(report: Report) -> Iterator[str]:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in report["reasons"].items())
    yield f"{report['overall']['frames']:,} {report['words']['items']} of {report['data']}: {reasons}"
    yield f"The monitor accepts its {report['score']} score up to {report['tested']['monitor']['threshold']:.4g}."
    for part in (
        *tables.baselines(report),
        *tables.risks_and_costs(report),
        *tables.classes(report),
        *tables.tracks(report),
        *tables.degraded(report),
        tables.measures(report),
        *(tables.slices(report, column) for column in report["by"]),
        *tables.worst(report),
        *tables.against(report),
        *tables.latency(report),
    ):
        yield from ("", part.title, *table(part.header, *part.rows))
        if part.footer:
            yield f"  {part.footer}"
    yield ""
    for note in (tables.legend(report), *report["notes"]):
        yield from textwrap.wrap(note, _WIDTH, break_long_words=False, break_on_hyphens=False)
    if report["gate"]["results"]:
        yield from ("", *gate_lines(report["gate"]))
