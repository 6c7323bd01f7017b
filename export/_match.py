"""Reads --match, which says what a label of the data stands for."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ..data._table import fold, whole_number
from ..monitor._format.errors import InputError

Match = str | Sequence[str] | Mapping[str, str | Sequence[str]]


def read_match(match: Match | None) -> dict[str, list[str]]:
    """Gives the names for each label, which is folded. A label with no name is to be ignored."""
    if isinstance(match, Mapping):
        items = list(match.items())
    else:
        texts = [match] if isinstance(match, str) else list(match or ())
        if bare := [text for text in texts if "=" not in text]:
            raise InputError(
                f"--match {bare[0]} names no class: write LABEL=CLASS,CLASS, such as vehicle=car,truck,bus, or "
                f"{flag(bare[0])} to ignore the label"
            )
        items = [(label, names) for label, _, names in (text.partition("=") for text in texts)]
    found: dict[str, list[str]] = {}
    for label, names in items:
        given = str(names).split(",") if isinstance(names, str | int) else map(str, names or ())
        found.setdefault(fold(str(label)), []).extend(name.strip() for name in given if name.strip())
    return found


def label_key(label: int | str) -> int | str:
    """A key that is equal for all spellings of a name, or of a number."""
    return fold(str(label)) if (number := whole_number(str(label))) is None else number


def ignored_by(match: Match | None, labels: Iterable[int | str]) -> dict[str, int]:
    """Counts those of the labels that --match ignores."""
    keys = {label_key(label) for label, names in read_match(match).items() if not names}
    return {str(label): count for label, count in Counter(labels).items() if label_key(label) in keys}


def flag(label: object, names: str = "") -> str:
    """Writes the flag as a shell takes it."""
    return "--match '{}'".format(f"{label}={names}".replace("'", "'\\''"))
