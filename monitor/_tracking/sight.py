"""Whether a camera is blind, where, and what that looks like. Does no I/O and reads no clock."""

import math
from typing import Any

from .._format.codes import CAUSES, GRID
from .._format.contents import Floats
from .._image.frame import flat_level
from .._verdict import FrameResult

BLIND_BELOW, CLEAR_FROM = 0.45, 0.55  # of the recent visibility
_AT_START = 0.6  # so that a camera which starts covered is soon blind, but not for one frame
_MEMORY = 0.4  # seconds: the time constant of the recent visibility
_LONGEST_STEP = 0.2  # seconds that one frame counts for, so that a single frame does not blind a clear camera
_PIXEL_PERIOD = 0.24  # seconds between two looks at the pixels, while they show something
_LOST, _KEPT = 0.3, 0.6  # the visibility up to which a row or column of regions is lost, and from which it is kept
_UNFAMILIAR = 0.5  # the familiarity under which plausi says that a scene is unlike the fit
_DARK, _WHITE = 40, 215  # levels
ALWAYS_NAMED = "swapped"  # the cause that seldom blinds a detector, so that a low visibility would not bring it up
_LOOKS = {
    "dark": "it looks dark",
    "fog": "it looks like fog",
    "blur": "it looks blurred",
    "blocked": "it looks blocked",
    "swapped": "the red and blue channels look swapped",
}


def _side(strips: Floats, first: str, last: str) -> str | None:
    """Names the end at which the strips are lost, if the other end is kept."""
    if strips[0] <= _LOST and strips[-1] >= _KEPT:
        return first
    return last if strips[-1] <= _LOST and strips[0] >= _KEPT else None


def place_of(regions: Floats) -> str | None:
    """Gives the side of the picture that is lost, if there is just one."""
    grid = regions.reshape(GRID, GRID)
    across = _side(grid.mean(axis=0), "on the left", "on the right")
    down = _side(grid.mean(axis=1), "at the top", "at the bottom")
    return None if across and down else across or down


def cause_of(chances: Floats, named_from: Floats) -> str | None:
    return next((cause for cause, is_sure in zip(CAUSES, chances >= named_from, strict=True) if is_sure), None)


def is_unfamiliar(familiarity: float | None) -> bool:
    return familiarity is not None and familiarity < _UNFAMILIAR


class Sight:
    """One camera's recent visibility. A picture with nothing in it counts as 0, whether or not there is an estimate."""

    def __init__(self, named_from: Floats | None) -> None:
        self._named_from = named_from
        self.blind, self._level = False, _AT_START
        self._recent: Floats | None = None  # like a result's `_sight`
        self._flat: float | None = None  # the brightness of the picture, while there is nothing in it
        self._since_pixels = math.inf
        self._familiarity: float | None = None

    def add(self, result: FrameResult[Any], frame: Any, seconds: float) -> None:
        """Takes a frame that came so many seconds after the last. One that shows neither way changes nothing."""
        self._since_pixels += seconds
        if frame is not None and (self._flat is not None or self._since_pixels >= _PIXEL_PERIOD):
            self._since_pixels, self._flat = 0.0, flat_level(frame)
        sight, weight = result._sight, 1 - math.exp(-min(seconds, _LONGEST_STEP) / _MEMORY)
        if (now := result.familiarity) is not None:
            self._familiarity = now if (before := self._familiarity) is None else before + weight * (now - before)
        if sight is not None:
            self._recent = sight if self._recent is None else self._recent + weight * (sight - self._recent)
        elif self._flat is not None:  # a blank frame, which the model did not see
            self._recent = None
        if frame is not None and self._flat is not None:
            visibility = 0.0
        elif sight is not None:
            visibility = sight.item(0)
        elif frame is not None and not result.problem:
            visibility = 1.0
        else:
            return
        self._level += weight * (visibility - self._level)
        self.blind = self._level < (CLEAR_FROM if self.blind else BLIND_BELOW)

    @property
    def is_unfamiliar(self) -> bool:
        return is_unfamiliar(self._familiarity)

    def in_words(self) -> str | None:
        """Says what is known of the view, or gives None if that is nothing."""
        flat, recent, place, cause = self._flat, self._recent, None, None
        if recent is not None and self._named_from is not None:
            place, cause = place_of(recent[1 : -len(CAUSES)]), cause_of(recent[-len(CAUSES) :], self._named_from)
        if self.blind and flat is not None and not cause:
            looks = "dark" if flat < _DARK else "white" if flat > _WHITE else "uniform"
            return f"the picture is {looks}, with nothing in it"
        if recent is None:
            return "the picture had nothing in it until a moment ago" if self.blind else None
        visibility = min(float(recent[0]), self._level) if self.blind else float(recent[0])
        text = f"the recent visibility is {visibility:.2f}" + (f", and lost {place}" if place else "")
        return f"{text}: {_LOOKS[cause]}" if cause and (self.blind or place or cause == ALWAYS_NAMED) else text
