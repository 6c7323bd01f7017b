"""An evaluation's report, for a person."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from .measures import Report
from .metrics import REFERENCE
from .scoring import MONITOR, TITLES
from .tracks import OUTCOMES

_WORST_CLASSES = 8
_WIDTH = 110


def table(*rows: Sequence[str]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def figure(estimate: dict[str, Any], digits: int, scale: float = 1, unit: str = "") -> str:
    if estimate["value"] is None:
        return "-"
    value, *bounds = (f"{scale * number:.{digits}f}" for number in (estimate["value"], *(estimate["interval"] or ())))
    return value + unit + (f" ({'-'.join(bounds)})" if bounds else "")


def _share(estimate: dict[str, Any]) -> str:
    return "-" if estimate["value"] is None else f"{estimate['count']:,} = {figure(estimate, 1, 100, '%')}"


_COLUMNS = ("AUROC", "missed area", "wrong accepted", "correct rejected")


def _cells(of: Report) -> list[str]:
    shares = [_share(of[name]) for name in ("wrong_accepted", "correct_rejected")]
    return [figure(of["auroc"], 4), figure(of["missed_area"], 2), *shares]


def _section(title: str, section: Report) -> Iterator[str]:
    yield f"\n{title}: {section['correct']:,} correct and {section['wrong']:,} wrong predictions"
    yield from table(("", *_COLUMNS), *((TITLES[name], *_cells(of)) for name, of in section["scores"].items()))


def _risks_and_costs(report: Report) -> Iterator[str]:
    costs = report["cost_us"]
    yield f"\nRisk over coverage, and cost a frame (the classifier takes {costs['classifier']:,.0f} µs)"
    rows = [
        (TITLES[name], figure(of["aurc"], 2, 1000), figure(of["augrc"], 2, 1000), f"{costs[name]:,.1f} µs")
        for name, of in report["overall"]["scores"].items()
    ]
    yield from table(("", "AURC x 1000", "AUGRC x 1000", "cost"), *rows)


def _classes(classes: Sequence[Report]) -> Iterator[str]:
    def failures(entry: Report) -> tuple[int, int]:
        ours = entry["scores"][MONITOR]
        return ours["wrong_accepted"]["count"], ours["correct_rejected"]["count"]

    failing = sorted((c for c in classes if c["frames"] and any(failures(c))), key=failures, reverse=True)
    if failing:
        yield "\nThe classes where the monitor fails most (--json has all)"
        rows = [(c["label"], f"{c['frames']:,}", *_cells(c["scores"][MONITOR])) for c in failing[:_WORST_CLASSES]]
        yield from table(("", "frames", *_COLUMNS), *rows)


def _tracks(title: str, tracks: Report) -> Iterator[str]:
    def row(outcome: str) -> tuple[str, ...]:
        count, median, most = tracks[outcome].values()
        frames = f"median {median:g}, at most {most:,}" if count else "-"
        return outcome.replace("_", " "), f"{count:,}", f"{count / tracks['signs']:.1%}", frames

    first = tracks["first_accepted_frame"]
    yield f"\n{title}, after the last frame of each of {tracks['signs']:,} tracks"
    yield from table(("", "tracks", "", "frames taken"), *map(row, OUTCOMES))
    yield (
        f"  A wrong class was confirmed at some time for {tracks['ever_confirmed_wrong']:,}. "
        f"The first accepted frame is right for {first['right']:,} and wrong for {first['wrong']:,}."
    )


def _degraded(degraded: dict[str, Report]) -> Iterator[str]:
    def row(kind: str, overall: Report) -> tuple[str, ...]:
        ours, theirs = (overall["scores"][name] for name in (MONITOR, REFERENCE))
        passed = theirs["wrong_accepted"]["count"]
        return kind, f"{overall['wrong']:,}", *_cells(ours), "-" if passed is None else f"{passed:,}"

    yield "\nThe monitor on degraded copies (--json has every score)"
    yield from table(
        ("", "wrong", *_COLUMNS, "softmax accepts"), *(row(k, of["overall"]) for k, of in degraded.items())
    )
    if tracked := {kind: of["tracks"] for kind, of in degraded.items() if of["tracks"]}:
        yield "\nDegraded tracks"
        rows = [(kind, *(f"{tracks[o]['count']:,}" for o in OUTCOMES)) for kind, tracks in tracked.items()]
        yield from table(("", *(outcome.replace("_", " ") for outcome in OUTCOMES)), *rows)


def report_lines(report: Report) -> Iterator[str]:
    resampling, threshold = report["resampling"], report["thresholds"][MONITOR]["used"]
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in report["reasons"].items())
    yield f"{report['overall']['frames']:,} frames of {report['data']}: {reasons}"
    yield f"The monitor accepts its {report['score']} score up to {threshold:.4g}."
    yield from _section("All frames", report["overall"])
    if report["known"]:
        yield from _section("Known classes", report["known"])
        yield from _section("Unknown signs, against the correct predictions", report["unknown"])
    yield from _risks_and_costs(report)
    yield from _classes(report["classes"])
    if tracks := report["tracks"]:
        yield from _tracks("Signs", tracks)
        if tracks["unknown"] and tracks["unknown"]["signs"] < tracks["signs"]:
            yield from _tracks("The unknown signs among them", tracks["unknown"])
    if report["degraded"]:
        yield from _degraded(report["degraded"])
    legend = (
        "Missed area is (1 - AUROC) / (1 - AUROC of softmax): below 1 beats softmax. Each baseline has the threshold "
        "that rejects as many correct predictions as the monitor does, or fewer where scores tie; the attribute check "
        f"has none to set. In brackets: {resampling['confidence']:.0%} intervals from {resampling['resamples']:,} "
        f"paired resamples of the {resampling['unit']}s."
    )
    yield ""
    for note in (legend, *report["notes"]):
        yield textwrap.fill(note, _WIDTH, break_long_words=False, break_on_hyphens=False)
