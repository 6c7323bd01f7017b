"""Chooses the items to show: the errors that the monitor let through, and its rejections."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ...monitor._format.contents import Indices, Mask, Pixels
from ...monitor._format.errors import InputError
from ...monitor._image.prepare import Unreadable
from .judged import MONITOR, Judged

SIDE = 192  # of a thumbnail


def _first(judged: Judged, order: Indices, among: Mask, most: int) -> list[int]:
    """The first in `order`, with no track twice."""
    ranked = order[(among & np.isfinite(judged.scores[MONITOR]))[order]]
    return [int(ranked[place]) for place in np.sort(np.unique(judged.units[ranked], return_index=True)[1])[:most]]


def accepted_errors(judged: Judged, most: int, among: Mask | bool = True) -> list[int]:
    """The least suspect first."""
    order = np.argsort(judged.scores[MONITOR], kind="stable")
    return _first(judged, order, among & judged.wrong & judged.accepted, most)


def rejections(judged: Judged, among: Mask, most: int) -> list[int]:
    """The most suspect first."""
    return _first(judged, np.argsort(-judged.scores[MONITOR], kind="stable"), among & ~judged.accepted, most)


def thumbnails(judged: Judged, items: Sequence[int]) -> list[Pixels]:
    pictures = {}
    for item, image in zip(sorted(items), judged.pictures(sorted(items)), strict=True):
        if isinstance(image, Unreadable):  # the file has changed since it was judged
            raise InputError(image.problem)
        picture = Image.fromarray(image)
        picture.thumbnail((SIDE, SIDE))
        pictures[item] = np.asarray(picture)
    return [pictures[item] for item in items]


def short_source(source: str, data: str) -> str:
    return source.removeprefix(f"{Path(data).parent}/")
