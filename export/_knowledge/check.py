"""What can be seen in a knowledge base alone, beyond the mistakes that keep it from being used."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ...data._table import fold
from ...monitor._format.codes import MAX_CLASSES, MAX_VALUES
from ...monitor._format.knowledge import LEARNED
from .sheet import ClassRow, Sheet, commonest_first, problems

Item = TypeVar("Item")

_LISTED = 20  # rows in one message
_LONGEST_WORD = 80  # letters that are searched for a slip


class Finding(NamedTuple):
    level: str
    """An `error` keeps the knowledge base from being used. The others are `warning` and `note`."""
    kind: str
    rows: tuple[int, ...]
    message: str


def finding(level: str, kind: str, sheet: Sheet, rows: Iterable[ClassRow], text: str) -> Finding:
    numbers = tuple(sorted(row.number for row in rows))
    return Finding(level, kind, numbers, f"{sheet.path}, {_rows(numbers)}: {text}")


def listed(items: Sequence[object]) -> str:
    shown = [*map(str, items[:_LISTED]), *([f"{len(items) - _LISTED:,} more"] if len(items) > _LISTED else [])]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _rows(numbers: Sequence[int]) -> str:
    return f"{'rows' if len(numbers) > 1 else 'row'} {listed(numbers)}"


def check_sheet(sheet: Sheet) -> Iterator[Finding]:
    for problem in problems(sheet):
        row = re.match(r", row (\d+):", problem.removeprefix(str(sheet.path)))
        yield Finding("error", "unusable", (int(row[1]),) if row else (), problem)
    if len(sheet.rows) > MAX_CLASSES or len(sheet.groups) > MAX_VALUES:
        return
    if not sheet.groups:
        yield Finding("note", "names_only", (), f"{sheet.path} has no attribute groups, so an export learns them")
    # Names that are read as one are errors already.
    yield from (f for f in _spellings(sheet, "the name", [row.name for row in sheet.rows]) if f.level != "note")
    for index, group in enumerate(sheet.groups):
        cells = [row.values[index] for row in sheet.rows]
        if not group.startswith(LEARNED):
            yield from _spellings(sheet, f"in {group!r}, the value", cells)
        if len(cells) > 1 and all(cells) and len(set(map(fold, cells))) == 1:
            yield finding("warning", "constant", sheet, sheet.rows, f"{group!r} is {cells[0]!r} for every class")
        if rows := [row for row, cell in zip(sheet.rows, cells, strict=True) if cell and fold(cell) == fold(group)]:
            text = f"explanations leave out the value {group!r}, since that is its group's name: write 'yes'"
            yield finding("warning", "unspoken", sheet, rows, text)
    yield from _neighbours(sheet) if sheet.groups else ()


def _sharing(keyed: Iterable[tuple[Hashable, Item]]) -> list[list[Item]]:
    """The items, gathered by their keys."""
    buckets: dict[Hashable, list[Item]] = defaultdict(list)
    for key, item in keyed:
        buckets[key].append(item)
    return list(buckets.values())


def _neighbours(sheet: Sheet) -> Iterator[Finding]:
    """Classes whose attributes are the same, or the same but for one group."""
    keys = {row: tuple(map(fold, row.values)) for row in sheet.rows if all(row.values)}
    for rows in _sharing((key, row) for row, key in keys.items()):
        if len(rows) > 1:
            text = f"{_names(rows)} have the same attributes, so a confusion between them cannot be explained"
            yield finding("warning", "identical", sheet, rows, text)
    for index, group in enumerate(sheet.groups):
        for rows in _sharing((key[:index] + key[index + 1 :], row) for row, key in keys.items()):
            if len({keys[row][index] for row in rows}) > 1:
                yield finding("note", "one_group", sheet, rows, f"{_names(rows)} differ only in {group!r}")


def _names(rows: Sequence[ClassRow]) -> str:
    return listed([repr(row.name) for row in rows])


def _slips(text: str) -> set[tuple[str, ...]]:
    """Keys of which two texts share one if only accents, punctuation or one slip of the hand part them.

    Numbers, single letters and ideographs have to agree, since "limit 30" is no misspelling of "limit 80".
    """
    text = "".join(letter for letter in unicodedata.normalize("NFD", text) if not unicodedata.combining(letter))
    marks, letters = re.findall(r"[-+<>]?\d+|\b\w\b|[+<>]", text), "".join(filter(str.isalpha, text))
    marks += [letter for letter in letters if unicodedata.east_asian_width(letter) == "W"]
    if not letters or len(letters) > _LONGEST_WORD:
        return set()
    shorter = (letters[:i] + letters[i + 1 :] for i in range(len(letters)) if len(letters) > 3)
    short = ["".join(sorted(letters))] if len(letters) == 3 else []
    return {(variant, *marks) for variant in (letters, *shorter, *short)}


def _spellings(sheet: Sheet, what: str, cells: Sequence[str]) -> Iterator[Finding]:
    rows_of = {cells[rows[0]]: [sheet.rows[i] for i in rows] for rows in _sharing((c, i) for i, c in enumerate(cells))}
    usual: dict[Hashable, str] = {}
    for cell in commonest_first(filter(None, cells)):
        keys: list[Hashable] = [fold(cell), *sorted(_slips(fold(cell)))]
        if other := next((usual[key] for key in keys if key in usual), None):
            where = _rows([row.number for row in rows_of[other]])
            level, verb = ("note", "is read as") if fold(other) == fold(cell) else ("warning", "is nearly")
            yield finding(level, "spelling", sheet, rows_of[cell], f"{what} {cell!r} {verb} {other!r} of {where}")
        for key in keys:
            usual.setdefault(key, cell)
