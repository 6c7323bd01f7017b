"""A sheet of examples: the errors that the monitor let through, and its rejections with their reasons."""

import math
import textwrap

from matplotlib.figure import Figure

from .examples import accepted_errors, rejections, short_source, thumbnails
from .judged import MONITOR, Judged
from .plots import printable

_COLUMNS = 6
_CELL, _PICTURE, _CAPTION, _HEADING = 2.0, 1.15, 1.3, 0.45  # inches
_LETTERS, _LINES = 31, 7  # of a caption, in which the explanation takes what is left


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
    """`data` is the data's path."""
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
