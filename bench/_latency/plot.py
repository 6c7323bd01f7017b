"""A latency result as a picture. Needs matplotlib, which the plain install lacks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ...monitor._format.errors import InputError
from ...monitor._format.files import replacing, require_writable
from .text import frames_title, machine_name, unit
from .timing import Timings

_COLOURS = {"bare": "#444444", "control": "#aaaaaa", "monitored": "#0072b2", "logged": "#d55e00"}
_SUFFIXES = (".png", ".svg", ".pdf")
_MOST_POINTS = 2000


def require_plottable(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"cannot tell the format of {path}: end the name in {', '.join(_SUFFIXES)}")
    require_writable(path)


def _plain_ticks(axes: Axes) -> None:
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _tails(axes: Axes, lanes: dict[str, Sequence[int]], title: str, budget: dict[str, Any] | None) -> None:
    for name, samples in lanes.items():
        slowest_first = np.sort(samples)[::-1] / 1000
        ranks = np.unique(np.geomspace(1, len(samples), _MOST_POINTS).round().astype(int))
        axes.loglog(slowest_first[ranks - 1], ranks / len(samples), color=_COLOURS[name], label=name)
    if budget:
        axes.axvline(budget["ms"] * 1000, color="#cc0000", linestyle="--", label="budget")
    _plain_ticks(axes)
    axes.set(title=title, xlabel="latency, µs", ylabel="share of frames at least this slow")
    axes.legend(frameon=False)


def _stages(axes: Axes, stages: dict[str, dict[str, Any]], title: str) -> None:
    rows = {name: row for name, row in stages.items() if row["count"]}
    for key, marker in ("p50", "o"), ("p99", "|"), ("max", "x"):
        values = [row[key] or np.nan for row in rows.values()]
        axes.semilogx(values, list(rows), marker, color=_COLOURS["monitored"], label=key)
    _plain_ticks(axes)
    axes.set(title=title, xlabel="µs", ylim=(len(rows) - 0.5, -1.5))
    axes.legend(loc="upper center", ncols=3)


def _timeline(axes: Axes, lanes: dict[str, Sequence[int]]) -> None:
    for name, samples in lanes.items():
        axes.plot(np.divide(samples, 1000), ".", markersize=3, color=_COLOURS[name], rasterized=True)
    axes.set(title="paced frames in order", xlabel="frame", ylabel="µs after the frame was due", ylim=(0, None))


def _soak(left: Axes, right: Axes, windows: list[dict[str, Any]]) -> None:
    minutes = [window["seconds"] / 60 for window in windows]
    latencies = {"p50": "p50", "p99": "p99", "max": "max"}
    for axes, labels in (left, latencies), (right, {"memory_mib": "memory, MiB", "temperature_c": "temperature, °C"}):
        for key, label in labels.items():
            values = np.array([window[key] for window in windows], float)
            axes.plot(minutes, values, ".-", label=label + (" (unknown)" if np.isnan(values).all() else ""))
        axes.set(title="soak", xlabel="minutes", ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.legend(frameon=False)
    left.set(ylabel="µs")


def plot(measured: Timings, path: Path) -> None:
    result = measured.result
    rows = 1 + bool(measured.paced) + bool(result["soak"])
    figure = Figure(figsize=(11, 0.4 + 3.4 * rows), layout="constrained")
    figure.suptitle(f"{result['model']['name']} on {machine_name(result['board'])}", parse_math=False)
    grid = figure.subplots(rows, 2, squeeze=False)
    title = f"{frames_title(result)}, back to back"
    _tails(grid[0, 0], measured.back_to_back, title, None if measured.paced else result["budget"])
    _stages(grid[0, 1], result["stages"], f"stages of one {unit(result)}")
    if measured.paced:
        _tails(grid[1, 0], measured.paced, f"paced at {result['settings']['rate']:g} Hz", result["budget"])
        _timeline(grid[1, 1], measured.paced)
    if result["soak"]:
        _soak(grid[-1, 0], grid[-1, 1], result["soak"])
    for axes in grid.flat:
        axes.grid(alpha=0.3)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=120)
