"""A sheet of examples: the errors that the monitor let through, and its rejections with their reasons."""

import textwrap
from collections.abc import Hashable
from itertools import islice

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ...export._fit.features import Indices
from ...export._fit.logistic import Mask
from ...export._labels import NO_CLASS
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from .plots import printable
from .scoring import MONITOR, Scored, units_of

_COLUMNS = 6
_CELL, _PICTURE, _CAPTION, _HEADING = 2.0, 1.15, 1.3, 0.45  # inches
_LETTERS, _LINES = 31, 7  # of a caption, in which the explanation takes what is left
_THUMBNAIL = 192, 192


def _varied(scored: Scored, ranked: Indices, most: int) -> list[int]:
    """The first of `ranked`, with no track twice. A confusion comes twice only if there are too few others."""
    units, fresh, repeats = units_of(scored.data), list[int](), list[int]()
    seen: set[Hashable] = set()
    for frame in ranked.tolist():
        confusion = scored.data.labels[frame], scored.predicted[frame]
        if units[frame].item() not in seen:
            (repeats if confusion in seen else fresh).append(frame)
            seen |= {units[frame].item(), confusion}
    chosen = set(islice(fresh + repeats, most))
    return [frame for frame in ranked.tolist() if frame in chosen]


def examples(scored: Scored) -> dict[str, list[int]]:
    """The frames under each heading."""
    scores, wrong, accepted = scored.scores[MONITOR], scored.wrong, scored.accepted
    rising = np.argsort(scores, kind="stable")
    explained = np.array([verdict.consistent is False for verdict in scored.verdicts])
    # Rejections whose attributes disagree have the most to tell, so they come first.
    falling = np.lexsort((-scores, ~explained))

    def pick(order: Indices, among: Mask, rows: int) -> list[int]:
        return _varied(scored, order[(among & np.isfinite(scores))[order]], rows * _COLUMNS)

    passed, caught, lost = wrong & accepted, wrong & ~accepted, ~wrong & ~accepted
    return {
        f"Wrong and accepted: {passed.sum():,} frames, the least suspect first": pick(rising, passed, 2),
        f"Wrong and rejected: {caught.sum():,} frames, the most suspect mismatches first": pick(falling, caught, 2),
        f"Correct and rejected: {lost.sum():,} frames, the most suspect mismatches first": pick(falling, lost, 1),
    }


def _caption(scored: Scored, frame: int, knowledge: Knowledge) -> str:
    row, verdict, data = scored.data.labels[frame], scored.verdicts[frame], scored.data
    truth = f"true: {'none of the classes' if row == NO_CLASS else knowledge.names[row]}"
    lines = textwrap.wrap(truth, _LETTERS, max_lines=2)
    lines += textwrap.wrap(verdict.explain(), _LETTERS, max_lines=_LINES - len(lines))
    source = data.dataset.source(data.rows[frame]).removeprefix(f"{data.dataset.path.parent}/")
    return "\n".join([*lines, f"score {verdict.score:.3g}", source if len(source) < 30 else f"…{source[-28:]}"])


def sheet(scored: Scored, knowledge: Knowledge) -> Figure:
    groups = examples(scored)
    heights = [_HEADING + -(-len(frames) // _COLUMNS) * (_PICTURE + _CAPTION) for frames in groups.values()]
    width, height = _COLUMNS * _CELL + 0.3, sum(heights) + 0.1
    figure, top = Figure((width, height)), height
    for (heading, frames), room in zip(groups.items(), heights, strict=True):
        figure.text(0.15 / width, (top - 0.3) / height, heading, weight="bold", fontsize=11)
        shown = sorted(frames)
        for frame, image in zip(shown, scored.data.dataset.read(scored.data.rows[shown]), strict=True):
            if isinstance(image, InputError):  # the file has changed since it was judged
                raise image
            down, across = divmod(frames.index(frame), _COLUMNS)
            left, bottom = (0.15 + across * _CELL) / width, top - _HEADING - down * (_PICTURE + _CAPTION) - _PICTURE
            picture = Image.fromarray(image)
            picture.thumbnail(_THUMBNAIL)
            axes = figure.add_axes((left, bottom / height, _PICTURE / width, _PICTURE / height))
            axes.imshow(picture, interpolation="nearest")
            axes.set_axis_off()
            caption = printable(_caption(scored, frame, knowledge))
            figure.text(left, (bottom - 0.05) / height, caption, va="top", fontsize=7.5, parse_math=False)
        top -= room
    return figure
