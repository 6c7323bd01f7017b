"""Reads --match, which says what a label of the data stands for."""

import shlex
from collections.abc import Mapping

from ..data._table import fold
from ..monitor._format.errors import InputError
from ._options import Match


def read_match(match: Match | None) -> dict[str, list[str]]:
    """Gives the names for each label, which is folded. A label with no name is to be ignored."""
    if isinstance(match, Mapping):
        items = list(match.items())
    else:
        texts = [match] if isinstance(match, str) else list(match or ())
        for text in (text for text in texts if "=" not in text):
            raise InputError(
                f"--match {text} names no class: write LABEL=CLASS,CLASS, such as vehicle=car,truck,bus, or "
                f"{flag(text)} to ignore the label"
            )
        items = [(label, names) for label, _, names in (text.partition("=") for text in texts)]
    found: dict[str, list[str]] = {}
    for label, names in items:
        given = str(names).split(",") if isinstance(names, str | int) else map(str, names or ())
        found.setdefault(fold(str(label)), []).extend(name.strip() for name in given if name.strip())
    return found


def flag(label: object, names: str = "") -> str:
    """Writes the flag as a shell takes it."""
    return f"--match {shlex.quote(f'{label}={names}')}"
