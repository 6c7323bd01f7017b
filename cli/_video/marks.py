"""How a verdict looks: its outline, its sign, its words, and the place of its label."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ...data._messages import one_line
from ...monitor._capture import Sighting

Corners = tuple[float, float, float, float]  # left, top, right, bottom


class Style(NamedTuple):
    """Line, sign and brightness all differ, so that the styles can be told apart without colour."""

    name: str
    colour: str
    ink: str
    paper: str
    sign: tuple[tuple[float, ...], ...]  # strokes in a unit square
    dash: float  # in font sizes; 0 is a solid line


REJECTED = Style("rejected", "#ffa01e", "black", "#ffa01e", ((0.1, 0.1, 0.9, 0.9), (0.1, 0.9, 0.9, 0.1)), 0.55)
ACCEPTED = Style("accepted", "#5ac8ff", "white", "#0b3c5d", ((0.05, 0.55, 0.38, 0.88, 0.95, 0.12),), 0)
UNMONITORED = Style("unmonitored", "#d0d0d0", "#e0e0e0", "#404040", ((0.1, 0.5, 0.9, 0.5),), 0.15)
_PLUS = (0.1, 0.5, 0.9, 0.5), (0.5, 0.1, 0.5, 0.9)
OVERLOOKED = Style("overlooked", "#ff78e6", "black", "#ffc8f5", _PLUS, 0.3)
STYLES = REJECTED, ACCEPTED, OVERLOOKED, UNMONITORED  # in the order in which they get room for their labels
_REASONS = {
    "invalid_attributes": "looks like no known class",
    "other_class": "looks like another class",
    "low_confidence": "weak evidence",
    "bad_input": "cannot be judged",
    "fault": "the model failed",
    "background": "looks like background",
    "implausible_size": "odd size for its place",
}


def style_of(seen: Sighting) -> Style:
    unjudged = {"unmonitored": UNMONITORED, "overlooked": OVERLOOKED}
    return unjudged.get(seen.verdict.reason, ACCEPTED if seen.verdict else REJECTED)


def label_of(seen: Sighting) -> str:
    verdict = seen.verdict
    other = getattr(verdict, "looks_like", None) if verdict.reason == "other_class" else verdict.subject
    reason = "" if verdict else f"looks like {other}" if other else _REASONS.get(verdict.reason, verdict.reason)
    track = seen.track_in_words().removesuffix(f" as {verdict.label}")
    chance = getattr(verdict, "probability", None)
    name = (verdict.label or "box") + ("" if chance is None else f" {chance:.0%}")
    return "\n".join(line for line in (name, reason, track) if line)


@lru_cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)  # Pillow's own font has few letters beyond English
    except OSError:
        return ImageFont.load_default(size)


def wrapped(text: str, size: int, width: float, most: int) -> list[str]:
    """Breaks a text into at most so many lines, and ends it with dots if it is longer."""
    lines, measure = list[str](), font(size).getlength
    for paragraph in text.encode(errors="backslashreplace").decode().split("\n"):
        rest = one_line(paragraph)[: most * 300]
        while measure(rest) > width and len(lines) < most:
            end = int(len(rest) * width / measure(rest)) + 1
            while end > 1 and measure(f"{rest[:end]}...") > width:
                end -= 1
            lines.append(line := rest[:end].rpartition(" ")[0] or rest[:end])
            rest = rest[len(line) :].lstrip()
        lines.append(rest)
    return lines if len(lines) <= most else [*lines[: most - 1], f"{lines[most - 1]}..."]


@lru_cache(256)
def tag(text: str, style: Style, size: int, width: int, most: int = 4) -> Image.Image:
    """Draws a style's sign and a text, at most `width` wide."""
    lines, indent, step = wrapped(text, size, width - 2 * size, most), round(1.3 * size), round(1.25 * size)
    length = max(font(size).getlength(line) for line in lines)
    image = Image.new("RGB", (indent + round(length + 0.3 * size if text else 0), step * len(lines) + 2), style.paper)
    pen = ImageDraw.Draw(image)
    for stroke in style.sign:
        pen.line([size * (0.3 + 0.7 * value) for value in stroke], style.ink, max(size // 7, 2))
    for row, line in enumerate(lines):
        pen.text((indent, row * step + size), line, style.ink, font(size), "ls")
    return image


def outline(pen: ImageDraw.ImageDraw, box: Corners, style: Style, size: int) -> None:
    """A black edge keeps the line visible on any ground."""
    left, top, right, bottom = map(round, box)
    thick = max(round(size / (5 if style is REJECTED else 9)), 2)
    pen.rectangle((left - thick - 1, top - thick - 1, right + thick + 1, bottom + thick + 1), None, "black", thick + 2)
    left, top, right, bottom = left - thick, top - thick, right + thick, bottom + thick
    dash = max(round(style.dash * size), 2) if style.dash else max(right - left, bottom - top) + 1
    for x in range(left, right, dash + max(dash // 2, 3)):
        for y in top, bottom - thick + 1:
            pen.rectangle((x, y, min(x + dash, right), y + thick - 1), style.colour)
    for y in range(top, bottom, dash + max(dash // 2, 3)):
        for x in left, right - thick + 1:
            pen.rectangle((x, y, x + thick - 1, min(y + dash, bottom)), style.colour)


def place(
    size: tuple[int, int], box: Corners, area: tuple[int, int], taken: Sequence[Corners], boxes: Sequence[Corners]
) -> tuple[Corners, Corners] | None:
    """Finds room for a label inside the area and on nothing that is `taken`: near its box, and on few small boxes.

    Gives its corners, and the ends of a line from the box to it.
    """
    (width, height), (left, top, right, bottom) = size, box
    if width > area[0] or height > area[1]:
        return None
    steps = np.arange(8) * (height / 2 + 2) + 5
    beside = [right + 10, left - 10 - width, right + width / 2, left - 1.5 * width, right + width, left - 2 * width]
    across = np.clip([left - 3, right + 3 - width, *beside], 0, area[0] - width)
    down = np.clip([*(top - height - steps), *(bottom + steps), top + 2], 0, area[1] - height)
    x, y = (values.ravel().round() for values in np.meshgrid(across, down))
    spots = np.array([x, y, x + width, y + height])
    end = np.clip([[(left + right) / 2], [(top + bottom) / 2]], spots[:2], spots[2:])
    start = np.clip(end, [[left], [top]], [[right], [bottom]])
    lines = np.concatenate([np.minimum(start, end) - 1, np.maximum(start, end) + 1])
    cost = np.hypot(*(end - start)) / height + 40 * _hidden(boxes, spots)
    # A small preference for the first places keeps a label from jumping about from frame to frame.
    cost = np.where(_hidden(taken, spots) + _hidden(taken, lines) > 0, np.inf, cost + 0.005 * np.arange(len(x)))
    best = int(cost.argmin())
    return (tuple(spots[:, best]), (*start[:, best], *end[:, best])) if np.isfinite(cost[best]) else None


def _hidden(things: Sequence[Corners], places: NDArray[np.float64]) -> NDArray[np.float64]:
    """Adds up, for each column of corners, the shares of the things that it covers."""
    x0, y0, x1, y1 = np.reshape(things, (-1, 4)).T[..., None]
    wide = np.minimum(places[2], x1) - np.maximum(places[0], x0)
    tall = np.minimum(places[3], y1) - np.maximum(places[1], y0)
    return np.asarray((wide.clip(0) * tall.clip(0) / np.maximum((x1 - x0) * (y1 - y0), 1)).sum(0))
