"""Keeps a page under a size, whatever there is to show."""

from collections.abc import Iterable
from typing import TypeVar

from jinja2.utils import htmlsafe_json_dumps

Item = TypeVar("Item")

COMPACT = {"separators": (",", ":")}


class Room:
    """The bytes that are `left` for a page's data."""

    def __init__(self, left: int) -> None:
        self.left = left

    def take(self, items: Iterable[Item], most: int) -> list[Item]:
        """Gives the first items, as many as fit as JSON into `most` bytes and into what is left."""
        taken, floor = [], max(self.left - most, 0)
        for item in items:
            size = len(htmlsafe_json_dumps(item, None, **COMPACT)) + 1
            if self.left - size < floor:
                break
            self.left -= size
            taken.append(item)
        return taken
