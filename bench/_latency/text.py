"""A latency result as text for a terminal. Plain ASCII, since a board's serial console may know no more."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

from .against import TOLERANCE
from .timing import PERCENTILES, fewest_samples

Result = dict[str, Any]
_WORDS = {"classifier": ("crop", "frames of {}"), "detector": ("frame", "whole frames")}

_BAR = 40
_NAME, _CELL = 28, 10
_SOAK_ROWS = 20


def figure(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def _row(name: str, *cells: str) -> str:
    return f"{name:<{_NAME}}" + "".join(f" {cell:>{_CELL - 1}}" for cell in cells)


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _times(title: str, rows: dict[str, Result]) -> Iterator[str]:
    yield ""
    yield _row(title, *PERCENTILES, "max seen", "count")
    for name, row in rows.items():
        yield _row(f"  {name}", *(figure(row[key]) for key in (*PERCENTILES, "max")), f"{row['count']:,}")


def _ratio_lines(rows: dict[str, Result]) -> Iterator[str]:
    for name, row in rows.items():
        yield _row(f"  {name}", *(figure(row[key], 3) for key in PERCENTILES))


def _drift(first: Result, last: Result, key: str, unit: str, digits: int = 1) -> str:
    if first[key] is None or last[key] is None:
        return "unknown"
    return f"{figure(first[key], digits)} -> {figure(last[key], digits)}{unit}"


def machine_name(board: Result) -> str:
    kind = " (EMULATED)" if board["emulated"] else " (virtual)" if board["virtual"] else ""
    return ", ".join(filter(None, [board["model"], board["cpu"], board["machine"]])) + kind


def unit(result: Result) -> str:
    """What one image is to the model."""
    return _WORDS[result["model"]["kind"]][0]


def frames_title(result: Result) -> str:
    return _WORDS[result["model"]["kind"]][1].format(_plural(result["settings"]["crops"], "crop"))


def _head(result: Result) -> Iterator[str]:
    board, settings, start = result["board"], result["settings"], result["start"]
    drift = partial(_drift, board["before"], board["after"])
    files = (f"{file['name']} ({file['sha256'][:12]})" for file in (result["model"], result["monitor"]))
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in result["reasons"].items())
    runtime = [_plural(settings["threads"], "thread"), *settings["providers"], *settings["delegates"]]
    yield f"files     {', '.join(files)}"
    yield f"board     {machine_name(board)}"
    yield f"          CPUs {','.join(map(str, board['affinity']))} of {board['cores']}, {', '.join(runtime)}"
    yield f"          governor {board['governor'] or 'unknown'}, frequency {drift('frequency_mhz', ' MHz', 0)}"
    yield f"          temperature {drift('temperature_c', ' C')}, load {drift('load', '', 2)}"
    yield "versions  " + ", ".join(f"{name} {version}" for name, version in board["versions"].items())
    yield f"{unit(result) + 's':<10}{settings['data'] or 'drawn'}: {reasons or 'no boxes'}"
    yield f"bare      resized by {settings['bare_resize']}"
    compiling = f"compile {start['compile_s']:.1f} s" if start["compile_s"] else "compile cached"
    yield (
        f"start     import {start['import_s']:.2f} s, {compiling}, load {start['load_s']:.2f} s, "
        f"first frame {start['first_frame_us']:,.0f} us"
    )


def _start(start: Result) -> Iterator[str]:
    yield ""
    yield _row("a new process", "bare", "monitored", "ratio")
    for name, key, digits in ("CPU to the first result, s", "cpu_s", 2), ("peak memory, MiB", "peak_memory_mib", 0):
        bare, own = start["bare"][key], start[key]
        yield _row(f"  {name}", figure(bare, digits), figure(own, digits), figure(own and bare and own / bare, 2))


def _histogram(result: Result) -> Iterator[str]:
    counts, paced = result["histogram"]["counts"], result["paced"] or {}
    yield ""
    yield f"{'logged' if 'logged' in paced else 'monitored'} frames, {'paced' if paced else 'back to back'}, us"
    for (low, high), count in zip(pairwise(result["histogram"]["edges"]), counts, strict=True):
        yield f"  {low:>11,.1f} to {high:>11,.1f} {count:>9,} {'#' * math.ceil(_BAR * count / max(counts))}".rstrip()


def _soak(windows: list[Result]) -> Iterator[str]:
    columns = {"p50": 1, "p99": 1, "max": 1, "memory_mib": 1, "temperature_c": 1, "frequency_mhz": 0}
    yield ""
    yield _row("soak, us", "p50", "p99", "max seen", "MiB", "C", "MHz")
    step = math.ceil(len(windows) / _SOAK_ROWS)
    for window in [*windows[:-1:step], windows[-1]]:
        yield _row(f"  until {window['seconds']:,.1f} s", *(figure(window[key], n) for key, n in columns.items()))
    drifts = ("p50", "p50", " us"), ("memory", "memory_mib", " MiB"), ("temperature", "temperature_c", " C")
    yield "  drift: " + ", ".join(f"{name} {_drift(windows[0], windows[-1], key, unit)}" for name, key, unit in drifts)
    slowest = max(windows, key=lambda window: window["max"])
    yield f"  slowest frame: {figure(slowest['max'])} us, shortly before {slowest['seconds']:,.1f} s"


def _against(against: Result) -> Iterator[str]:
    yield ""
    yield f"against {against['cpu']}{' (EMULATED)' if against['emulated'] else ''}"
    yield _row("this / that", *PERCENTILES)
    yield from _ratio_lines(against["ratios"])
    if others := against["other_settings"]:
        yield "  that run had other settings: " + ", ".join(
            f"{name} {value or 'none'}" for name, value in others.items()
        )
    if (verdicts := against["verdicts"]) is None:
        yield "  verdicts not compared: that run had another model or monitor"
    elif not verdicts["compared"]:
        yield "  verdicts not compared: no crop was in both runs; give both the same --data"
    else:
        yield (
            f"  verdicts {'DIFFER' if verdicts['different'] else 'agree'}: of {verdicts['compared']:,} compared, "
            f"{verdicts['different']:,} differ, and {verdicts['borderline']:,} flip within {TOLERANCE} of the "
            f"threshold; scores differ by up to {verdicts['largest_score_gap']:.2g}"
        )


def _foot(result: Result) -> Iterator[str]:
    tables = result["frame"], result["stages"], result["paced"] or {}
    withheld = [name for name in PERCENTILES if any(row[name] is None for rows in tables for row in rows.values())]
    yield ""
    if withheld:
        needs = ", ".join(f"{name} needs {fewest_samples(PERCENTILES[name]):,}" for name in withheld)
        yield f"- marks too few samples ({needs}); raise --frames."
    yield f"Each time includes {result['board']['timer_ns']:,} ns for reading the clock."
    if result["board"]["emulated"]:
        yield "EMULATED: these times say nothing about a real board."
    if budget := result["budget"]:
        yield (
            f"{'OVER BUDGET' if budget['misses'] else 'Within budget'}: "
            f"{budget['misses']:,} of {_plural(budget['frames'], 'frame')} took more than {budget['ms']:g} ms."
        )


def result_lines(result: Result) -> Iterator[str]:
    settings, ratios = result["settings"], result["ratios"]
    yield from _head(result)
    yield from _start(result["start"])
    yield from _times(f"{frames_title(result)}, us", result["frame"])
    yield from _ratio_lines({name: row for name, row in ratios.items() if name.endswith("bare")})
    yield from _times(f"stages of one {unit(result)}, us", result["stages"])
    if result["paced"]:
        yield from _times(f"paced at {settings['rate']:g} Hz, us", result["paced"])
        yield from _ratio_lines({name: row for name, row in ratios.items() if name.endswith("monitored")})
    if result["dropped_records"] is not None:
        yield f"  the log dropped {_plural(result['dropped_records'], 'record')}"
    yield from _histogram(result)
    if result["soak"]:
        yield from _soak(result["soak"])
    if result["against"]:
        yield from _against(result["against"])
    yield from _foot(result)
