"""The ROC and risk-coverage plots, and the sheet of examples.

Each plot has a logarithmic axis, since good scores differ only near 0.
"""

import math
import textwrap
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from ...export._fitting.linear import auroc
from ...monitor._format.contents import Doubles, Mask
from ...monitor._format.files import replacing
from .examples import accepted_errors, rejections, short_source, thumbnails
from .judged import MONITOR, TITLES, Judged
from .metrics import REFERENCE, curve

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = dict(zip(TITLES, ("#0072b2", "k", "#999999", "#d55e00", "#e69f00", "#009e73", "#cc79a7"), strict=False))
_OTHER_COLOUR = "#56b4e9"
_PERCENT = FuncFormatter(lambda share, _: f"{100 * share:g}%")
_POINTS = 4000  # along a curve
_COLUMNS = 6
_CELL, _PICTURE, _CAPTION, _HEADING = 2.0, 1.15, 1.3, 0.45  # inches
_LETTERS, _LINES = 31, 7  # of a caption, in which the explanation takes what is left


def printable(text: str) -> str:
    """A file's name may hold bytes that are no text, which the font engine refuses."""
    return text.encode(errors="backslashreplace").decode()


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # drawn as a box
        figure.savefig(scratch, dpi=130, metadata={"Software": None})


def _canvas(title: str, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((8.6, 4.6), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.set_title(printable(title), parse_math=False)
    axes.grid(color="0.9")
    return figure, axes


def _style(name: str) -> dict[str, Any]:
    name = REFERENCE if name == "confidence" else name  # a detector's own, as softmax is a classifier's
    rank = {MONITOR: 2, REFERENCE: 1}.get(name, 0)
    return {"color": _COLOURS.get(name, _OTHER_COLOUR), "linewidth": 1.1 + 0.55 * rank, "zorder": 2 + rank}


def _finish(axes: Axes, point: tuple[float, float] | None) -> None:
    if point:
        axes.plot(
            *point,
            "o",
            mfc="white",
            mec=_COLOURS[MONITOR],
            mew=2,
            zorder=5,
            label="the monitor's threshold",
            clip_on=False,
        )
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), fontsize=9, frameon=False)


def roc_plot(scores: Mapping[str, Doubles], wrong: Mask, accepted: Mask | None, title: str) -> Figure:
    """`accepted` is the monitor's decision, to be marked."""
    figure, axes = _canvas(title, "correct predictions rejected", "wrong predictions rejected")
    if wrong.all() or not wrong.any():
        axes.text(0.5, 0.5, "A ROC curve needs both correct and wrong predictions.", ha="center")
        return figure
    for name, values in scores.items():
        rights, wrongs = curve(values, wrong)
        # A tie is a straight line, which a logarithmic axis bends: so it needs points along it.
        crops = rights + wrongs
        along = np.union1d(crops, crops[-1] - np.geomspace(0.1, crops[-1], _POINTS))
        rejected = [1 - np.interp(along, crops, counts) / counts[-1] for counts in (rights, wrongs)]
        axes.plot(*rejected, label=f"{TITLES.get(name, name)}, AUROC {auroc(values, wrong):.4f}", **_style(name))
    axes.set_xscale("symlog", linthresh=0.001, linscale=0.3)
    axes.set(xlim=(0, 1), ylim=(0, 1.01))
    point = None if accepted is None else (1 - accepted[~wrong].mean(), 1 - accepted[wrong].mean())
    _finish(axes, point)
    return figure


def risk_coverage_plot(scores: Mapping[str, Doubles], wrong: Mask, accepted: Mask, title: str) -> Figure:
    figure, axes = _canvas(title, "coverage: predictions accepted", "risk: wrong among the accepted")
    for name, values in scores.items():
        rights, wrongs = curve(values, wrong)
        crops = np.linspace(1, len(wrong), min(len(wrong), _POINTS))
        risk = np.interp(crops, rights + wrongs, wrongs) / crops
        axes.plot(crops / len(wrong), risk, label=TITLES.get(name, name), **_style(name))
    if wrong.any():
        axes.set_yscale("symlog", linthresh=10.0 ** np.floor(np.log10(wrong.mean() / 20)), linscale=0.5)
    # With few errors the curves part only near full coverage.
    axes.set(xlim=(max(0, 1 - max(0.25, 4 * wrong.mean(), 2 * (~accepted).mean())), 1), ylim=(0, None))
    _finish(axes, (accepted.mean(), wrong[accepted].mean()) if accepted.any() else None)
    return figure


def _groups(judged: Judged) -> dict[str, list[int]]:
    """The items under each heading."""
    wrong, accepted, items = judged.wrong, judged.accepted, judged.words.items
    passed, caught, lost = (int(rows.sum()) for rows in (wrong & accepted, wrong & ~accepted, ~wrong & ~accepted))
    order = "the most suspect first"
    return {
        f"Wrong and accepted: {passed:,} {items}, the least suspect first": accepted_errors(judged, 2 * _COLUMNS),
        f"Wrong and rejected: {caught:,} {items}, {order}": rejections(judged, wrong, 2 * _COLUMNS),
        f"Correct and rejected: {lost:,} {items}, {order}": rejections(judged, ~wrong, _COLUMNS),
    }


def _caption(judged: Judged, item: int, data: str) -> str:
    lines = textwrap.wrap(f"true: {judged.class_name(judged.truth[item])}", _LETTERS, max_lines=2)
    lines += textwrap.wrap(judged.explain(item), _LETTERS, max_lines=_LINES - len(lines))
    source, score = short_source(judged.source(item), data), judged.scores[MONITOR][item]
    return "\n".join([*lines, f"score {score:.3g}", source if len(source) < 30 else f"…{source[-28:]}"])


def sheet(judged: Judged, data: str) -> Figure:
    """Shows the errors that the monitor let through, and its rejections with their reasons. `data` is a path."""
    groups = _groups(judged)
    heights = [_HEADING + math.ceil(len(items) / _COLUMNS) * (_PICTURE + _CAPTION) for items in groups.values()]
    width, height = _COLUMNS * _CELL + 0.3, sum(heights) + 0.1
    figure, top = Figure((width, height)), height
    for (heading, items), room in zip(groups.items(), heights, strict=True):
        figure.text(0.15 / width, (top - 0.3) / height, heading, weight="bold", fontsize=11)
        for place, (item, picture) in enumerate(zip(items, thumbnails(judged, items), strict=True)):
            down, across = divmod(place, _COLUMNS)
            left, bottom = (0.15 + across * _CELL) / width, top - _HEADING - down * (_PICTURE + _CAPTION) - _PICTURE
            axes = figure.add_axes((left, bottom / height, _PICTURE / width, _PICTURE / height))
            axes.imshow(picture, interpolation="nearest")
            axes.set_axis_off()
            caption = printable(_caption(judged, item, data))
            figure.text(left, (bottom - 0.05) / height, caption, va="top", fontsize=7.5, parse_math=False)
        top -= room
    return figure
