"""Draws one camera: its health above, its picture with the verdicts, and the legend and visibility below."""

import re
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from PIL import Image, ImageDraw

from ...monitor._capture import Outcome, Sighting
from ...monitor._format.contents import Pixels
from ...monitor._image.frame import Frame
from ...monitor._image.prepare import Unreadable
from .marks import ACCEPTED, STYLES, Corners, font, label_of, outline, place, style_of, tag, wrapped

DARK, _GREY, _RED, _YELLOW = "#14171a", "#aab2ba", "#c81e1e", "#ffd23c"
_PLOTTED, _TRAIL = 10.0, 0.7  # seconds
_MOST_COVERED = 0.2  # of the picture, by labels with words


class Layout(NamedTuple):
    """In pixels. The width and the height are those of the picture's area."""

    width: int
    height: int
    unit: int  # the font's size

    @classmethod
    def around(cls, frame: tuple[int, int], is_one_of_several: bool) -> "Layout":
        """`frame` is a height and a width, or zeros. Small frames are enlarged, so that the text is legible."""
        height, width = frame if all(frame) else (540, 960)
        scale = min(max(960 / width, 1), (960 if is_one_of_several else 1920) / width, 1080 / height)
        width, height = (max(round(side * scale / 2) * 2, least) for side, least in ((width, 960), (height, 280)))
        return cls(width, height, round(width / 120) * 2)

    @property
    def bar(self) -> int:
        return 4 * self.unit

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height + 2 * self.bar


def picture_of(outcome: Outcome) -> Pixels | Frame | None:
    frame, observations = outcome.capture.frame, outcome.capture.observations
    if frame is None and observations and not isinstance(pixels := observations[0].pixels, Unreadable):
        return pixels
    return frame


class Panel:
    image: Image.Image

    def __init__(self, layout: Layout, whole_frames: bool) -> None:
        self._layout, self._whole_frames = layout, whole_frames
        self._past = deque[tuple[float, float | None, bool]]()  # the time, the visibility, and whether it was blind
        self._trails = deque[tuple[float, Hashable, tuple[float, float]]]()
        self._first_stamp: float | None = None

    def show(self, outcome: Outcome, time: float) -> None:
        self.image = Image.new("RGB", self._layout.size, DARK)
        self.image.paste(self._scene(outcome, time), (0, self._layout.bar))
        self._banner(outcome.state, (outcome.explanation or "").removeprefix(f"{outcome.state}, "))
        self._legend(outcome)
        self._plot(outcome, time)

    def fall_silent(self) -> None:
        self._banner("silent", "this camera sends nothing, and its last picture is shown")

    def _scene(self, outcome: Outcome, time: float) -> Image.Image:
        width, height, unit = self._layout
        scene, picture = Image.new("RGB", (width, height), "black"), picture_of(outcome)
        pen, boxed, captioned = ImageDraw.Draw(scene), list[tuple[Sighting, Corners]](), list(outcome.sightings)
        if picture is None:
            pen.text((width / 2, height / 3), "no picture", _GREY, font(2 * unit), "mm")
        else:
            image = Image.fromarray(picture.cut() if isinstance(picture, Frame) else picture)
            is_crop = outcome.capture.frame is None and not self._whole_frames
            room = (width - 2 * unit, height - 10 * unit) if is_crop else (width, height)
            scale = min(room[0] / image.width, room[1] / image.height)
            image = image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)))
            x, y = (width - image.width) // 2, unit if is_crop else (height - image.height) // 2
            scene.paste(image, (x, y))
            if is_crop:
                outline(pen, (x, y, x + image.width, y + image.height), style_of(captioned[0]), 2 * unit)
            captioned = []
            for seen in (*outcome.sightings, *outcome.overlooked):
                left, top, wide, tall = (value * scale for value in seen.box or (0, 0, -1, -1))
                right, bottom = min(left + wide, image.width), min(top + tall, image.height)
                if (left := max(left, 0)) <= right and (top := max(top, 0)) <= bottom:
                    boxed.append((seen, (x + left, y + top, x + right, y + bottom)))
                else:
                    captioned.append(seen)
        self._follow(pen, boxed, time)
        self._mark(scene, boxed, captioned)
        return scene

    def _follow(self, pen: ImageDraw.ImageDraw, boxed: Sequence[tuple[Sighting, Corners]], time: float) -> None:
        """Draws the path that each track's foot has just taken."""
        tracked = {seen.track: (seen, box) for seen, box in boxed if seen.verdict.track is not None}
        self._trails += ((time, track, ((box[0] + box[2]) / 2, box[3])) for track, (_, box) in tracked.items())
        while self._trails and self._trails[0][0] < time - _TRAIL:
            self._trails.popleft()
        for track, (seen, _) in tracked.items():
            points = [point for _, own, point in self._trails if own == track]
            pen.line(points, style_of(seen).colour, self._layout.unit // 8)

    def _mark(self, scene: Image.Image, boxed: list[tuple[Sighting, Corners]], captioned: list[Sighting]) -> None:
        """A verdict with no box in the picture gets a caption. In a crowd, the last labels shrink to their signs."""
        (width, height, unit), pen, taken = self._layout, ImageDraw.Draw(scene), list[Corners]()
        boxed.sort(key=lambda one: (STYLES.index(style_of(one[0])), one[1][1] - one[1][3]))
        for seen, box in reversed(boxed):
            outline(pen, box, style_of(seen), unit)
        labels, bottom = list[tuple[Image.Image, float, float]](), height - unit
        for seen in captioned[:3]:
            text = f"{seen.verdict.explain()}\n{seen.track_in_words()}".strip()
            caption = tag(text, style_of(seen), unit * 5 // 4, width - 2 * unit)
            left, bottom = (width - caption.width) // 2, bottom - caption.height - 2
            labels.append((caption, left, bottom))
            taken.append((left, bottom, left + caption.width, bottom + caption.height))
        boxes, room = [box for _, box in boxed], _MOST_COVERED * width * height
        for seen, box in boxed:
            for text in (label_of(seen), "") if room > 0 else ("",):
                label = tag(text, style_of(seen), unit * 7 // 8, width // 2)
                if found := place(label.size, box, scene.size, taken, boxes):
                    spot, (x0, y0, x1, y1) = found
                    pen.line((x0, y0, x1, y1), style_of(seen).colour, unit // 8)
                    taken += spot, (min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1) + 1, max(y0, y1) + 1)
                    labels.append((label, spot[0], spot[1]))
                    room -= label.width * label.height
                    break
        for label, x, y in labels:
            scene.paste(label, (int(x), int(y)))

    def _banner(self, state: str, explanation: str) -> None:
        (width, height, unit), bar, pen = self._layout, self._layout.bar, ImageDraw.Draw(self.image)
        if state == "ok":
            pen.text((unit, bar / 2), "health: ok", _GREY, font(unit * 5 // 4), "lm")
            return
        paper, ink = (_RED, "white") if state in ("fault", "silent", "blind", "frozen") else (_YELLOW, "black")
        pen.rectangle((0, 0, width, bar - 1), paper)
        pen.rectangle((0, 0, width - 1, bar + height + unit // 4 - 1), None, paper, unit // 4)
        pen.text((unit, bar / 2), state.upper(), ink, font(2 * unit), "lm")
        left = 2 * unit + font(2 * unit).getlength(state.upper())
        lines = wrapped(explanation, unit, width - left - unit, 3)
        for row, line in enumerate(lines):
            pen.text((left, bar / 2 + (row - (len(lines) - 1) / 2) * 1.2 * unit), line, ink, font(unit), "lm")

    def _legend(self, outcome: Outcome) -> None:
        (width, _, unit), pen = self._layout, ImageDraw.Draw(self.image)
        origin, stamp, top = outcome.origin, outcome.result.stamp, self.image.height - self._layout.bar
        self._first_stamp = stamp if self._first_stamp is None else self._first_stamp
        parts = [
            f"frame {origin.number}",
            stamp is not None and f"{stamp - (self._first_stamp or 0):.2f} s",
            outcome.capture.camera and f"camera {outcome.capture.camera}",
            re.sub("^[^:]*/", "", origin.file if origin.file and stamp is None else origin.source),
        ]
        (line,) = wrapped("   ".join(part for part in parts if part), unit, 0.6 * width, 1)
        pen.text((unit, top + 1.2 * unit), line, _GREY, font(unit), "lm")
        counts, left, top = (
            Counter(map(style_of, outcome.sightings + outcome.overlooked)),
            unit,
            top + round(2.3 * unit),
        )
        for style in STYLES if self._whole_frames else STYLES[:2]:
            outline(pen, (left + 3, top + 3, left + 1.6 * unit, top + unit), style, unit)
            self.image.paste(tag(f"{counts[style]} {style.name}", style, unit * 7 // 8, width), (left + 2 * unit, top))
            left += tag(f"00 {style.name}", style, unit * 7 // 8, width).width + 5 * unit // 2

    def _plot(self, outcome: Outcome, time: float) -> None:
        (width, _, unit), pen, visibility = self._layout, ImageDraw.Draw(self.image), outcome.result.visibility
        self._past.append((time, visibility, outcome.state == "blind"))
        while self._past[0][0] < time - _PLOTTED:
            self._past.popleft()
        if all(value is None for _, value, _ in self._past):
            return
        left, right, bottom, tall = width - 15 * unit, width - unit, self.image.height - unit / 2, 3 * unit
        pen.text((left - unit / 2, bottom - tall), "visibility", _GREY, font(unit), "ra")
        pen.text(
            (left - unit / 2, bottom),
            "?" if visibility is None else f"{visibility:.0%}",
            "white",
            font(unit * 3 // 2),
            "rs",
        )
        pen.rectangle((left, bottom - tall, right, bottom), "black", "#50565c")
        points = [(right - (time - at) / _PLOTTED * (right - left), value, blind) for at, value, blind in self._past]
        for (x0, _, _), (x1, _, is_blind) in pairwise(points):
            if is_blind:
                pen.rectangle((x0, bottom - tall, x1, bottom), "#701414")
        for (x0, before, _), (x1, value, _) in pairwise(points):
            if before is not None and value is not None:
                pen.line((x0, bottom - before * tall, x1, bottom - value * tall), ACCEPTED.colour, unit // 8)
        pen.text((left + unit / 4, bottom - unit / 4), f"last {_PLOTTED:.0f} s", _GREY, font(unit * 3 // 4), "ls")
