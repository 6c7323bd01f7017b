"""Chooses the items to show: the errors that the monitor let through, and its rejections."""

from collections.abc import Hashable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from ...monitor._format.contents import Indices, Mask, Pixels
from ...monitor._format.errors import InputError
from ...monitor._image.prepare import Unreadable
from .judged import MONITOR, Judged

SIDE = 192  # of a thumbnail


def _varied(judged: Judged, order: Indices, among: Mask, most: int) -> list[int]:
    """The first in `order`, with no track twice. A confusion comes twice only if there are too few others."""
    ranked = order[(among & np.isfinite(judged.scores[MONITOR]))[order]].tolist()
    fresh, repeats = list[int](), list[int]()
    seen: set[Hashable] = set()
    for item in ranked:
        confusion, unit = (judged.truth[item], judged.predicted[item]), judged.units[item].item()
        if unit not in seen:
            (repeats if confusion in seen else fresh).append(item)
            seen |= {unit, confusion}
    chosen = set(islice(fresh + repeats, most))
    return [item for item in ranked if item in chosen]


def accepted_errors(judged: Judged, most: int) -> list[int]:
    """The least suspect first."""
    return _varied(judged, np.argsort(judged.scores[MONITOR], kind="stable"), judged.wrong & judged.accepted, most)


def rejections(judged: Judged, among: Mask, most: int) -> list[int]:
    """The most suspect first. Those with a finding beyond low confidence have the most to tell, so they lead."""
    unexplained = np.array([reason == "low_confidence" for reason in judged.reasons])
    return _varied(judged, np.lexsort((-judged.scores[MONITOR], unexplained)), among & ~judged.accepted, most)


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
