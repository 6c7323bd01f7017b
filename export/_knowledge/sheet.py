"""A knowledge base as CSV: a row for each class, a column for each attribute group."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ...data._table import NoHeaderError, as_text, fold, is_failed_formula, read_table, tidy, whole_number
from ...monitor._format.codes import MAX_CLASSES, MAX_VALUES
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from .label_file import distinct_names, read_label_file

_BUNDLED = Path(__file__).parents[1] / "knowledge"
_ID = ("class", "class id", "id")
_NAME = ("name", "class name", "sign name", "label")
_NOTES = {"note", "notes", "comment", "comments", "remark", "remarks", "description"}
MAX_ID = 2**31 - 1


class ClassRow(NamedTuple):
    number: int  # of the row in the file
    id: str
    name: str
    values: tuple[str, ...]  # per group
    notes: tuple[str, ...] = ()  # per column of notes


@dataclass(frozen=True)
class Sheet:
    """A knowledge base as it was written, mistakes included."""

    path: Path
    groups: tuple[str, ...]
    rows: tuple[ClassRow, ...]
    notes: tuple[str, ...] = ()  # the headers of those columns


def read_knowledge(source: str | Path) -> Knowledge:
    """Reads a CSV file, a label file, or the bundled knowledge base of that name. It may have no groups."""
    sheet = read_sheet(source)
    problem = next(problems(sheet), None)
    if problem:
        raise InputError(problem)
    return as_knowledge(sheet)


def as_knowledge(sheet: Sheet) -> Knowledge:
    """The sheet's ids are sound. It may have no groups."""
    by_id = {number: row for row in sheet.rows if (number := whole_number(row.id)) is not None}
    ids = tuple(sorted(by_id))
    rows = [by_id[number] for number in ids]
    groups = {fold(group): group for group in sheet.groups}
    columns = [_index_values(cells, groups) for cells in zip(*(row.values for row in rows), strict=True)]
    choices = tuple(tuple(indices[row] for _, indices in columns) for row in range(len(rows)))
    return Knowledge(ids, tuple(row.name for row in rows), sheet.groups, tuple(v for v, _ in columns), choices)


def as_csv(knowledge: Knowledge, headers: Sequence[str] = (), notes: Sequence[Sequence[str]] = ()) -> bytes:
    """`notes` has a row for each class, with a cell under each of `headers`."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_text, (_ID[0], _NAME[0], *knowledge.groups, *headers)))
    for row, (class_id, name) in enumerate(zip(knowledge.ids, knowledge.names, strict=True)):
        values = (group[choice] for group, choice in zip(knowledge.values, knowledge.choices[row], strict=True))
        writer.writerow([class_id, *map(as_text, (name, *values, *(notes[row] if headers else ())))])
    # Without a byte-order mark, Excel takes UTF-8 for the local code page.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def read_sheet(source: str | Path) -> Sheet:
    """A sheet without groups is a list of names, in which a name may repeat."""
    path = _locate(source)
    try:
        sheet = _read_table(path)
    except NoHeaderError:
        if (entries := read_label_file(path)) is None:
            raise
        sheet = Sheet(path, (), tuple(ClassRow(number, index, plain(name), ()) for number, index, name in entries))
    if sheet.groups:
        return sheet
    rows = sorted(sheet.rows[: MAX_CLASSES + 1], key=lambda row: whole_number(row.id) or 0)
    names = dict(zip(rows, distinct_names(row.name for row in rows), strict=True))
    return replace(sheet, rows=tuple(row._replace(name=names.get(row, row.name)) for row in sheet.rows))


def _read_table(path: Path) -> Sheet:
    table = read_table(path, _ID, _NAME)
    id_column, name_column = table.required_column(_ID), table.required_column(_NAME)
    groups = [i for i, name in enumerate(table.header) if i not in (id_column, name_column) and name not in _NOTES]
    notes = [i for i, name in enumerate(table.header) if name in _NOTES]
    rows = (
        ClassRow(
            number,
            cells[id_column],
            plain(cells[name_column]),
            tuple(plain(cells[i]) for i in groups),
            tuple(cells[i] for i in notes),
        )
        for number, cells in table.rows
    )
    return Sheet(table.path, tuple(table.header[i] for i in groups), tuple(rows), tuple(table.header[i] for i in notes))


def problems(sheet: Sheet, partial: bool = False) -> Iterator[str]:
    """Everything that keeps the sheet from being used, one line each. A `partial` one may have gaps."""
    path, rows = sheet.path, sheet.rows
    if len(rows) < 2 and not partial:
        yield f"{path} has fewer than two classes: add a row for each class of the model"
    if len(rows) > MAX_CLASSES:
        yield f"{path}, row {rows[MAX_CLASSES].number}: the limit is {MAX_CLASSES} classes, and there are {len(rows)}"
    yield from (f"{path}, header: {problem}" for group in sheet.groups for problem in text_problems("a group", group))
    first_rows: dict[int | str, int] = {}
    values: set[tuple[int, str]] = set()
    for row in rows:
        where = f"{path}, row {row.number}"
        yield from (f"{where}: {problem}" for problem in _row_problems(row, sheet.groups, first_rows, partial))
        before = len(values)
        values.update(enumerate(map(fold, row.values)))
        if before <= MAX_VALUES < len(values):
            yield f"{where}: the limit of {MAX_VALUES} attribute values is passed here; merge values or drop a group"


def _row_problems(
    row: ClassRow, groups: Sequence[str], first_rows: dict[int | str, int], partial: bool
) -> Iterator[str]:
    """`first_rows` collects the row on which each id and name first stood."""
    class_id = whole_number(row.id)
    if class_id is None or not 0 <= class_id <= MAX_ID:
        yield f"the class is {row.id!r}; write a whole number from 0 to {MAX_ID}, in plain digits"
    elif (first := first_rows.setdefault(class_id, row.number)) != row.number:
        yield f"class {class_id} is also on row {first}; give each class one row"
    yield from text_problems("the name", row.name)
    if row.name and (first := first_rows.setdefault(fold(row.name), row.number)) != row.number:
        yield f"the name {row.name!r} is also on row {first}; give each class its own"
    for group, value in zip(groups, row.values, strict=True):
        if value or not partial:
            yield from text_problems(repr(group), value, "; write 'none' where a group does not apply")


def text_problems(what: str, text: str, fix: str = "; fill it in") -> Iterator[str]:
    if not text:
        yield f"{what} is empty{fix}"
    elif is_failed_formula(text):
        yield f"{what} is {text}; mend the spreadsheet's formula"
    elif not text.isprintable() and any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
        yield f"{what} holds a control character, in {text!r}; type it again"


def _locate(source: str | Path) -> Path:
    path = Path(source)
    bundled = {file.stem: file for file in sorted(_BUNDLED.glob("*.csv"))}
    # A folder called gtsrb is the data set, and must not hide the bundled name.
    if str(source).lower() in bundled and not path.is_file():
        return bundled[str(source).lower()]
    if not path.exists() or not source:
        raise InputError(
            f"no knowledge base {source}: give a CSV file, a label file or a bundled name ({', '.join(bundled)})"
        )
    return path


def plain(cell: str) -> str:
    """Undoes a spreadsheet's 30.0 for 30. Leading zeros stay, since they may be part of a code."""
    match = re.fullmatch(r"(-?\d+)[.,]0+", cell)
    return match[1] if match and whole_number(cell) is not None else tidy(cell)


def commonest_first(cells: Iterable[str]) -> list[str]:
    """Each spelling once. In a tie, spaces and lower case win, so the order of the rows has no effect."""
    counts = Counter(cells)
    return sorted(counts, key=lambda cell: (counts[cell], "_" not in cell, cell), reverse=True)


def _index_values(cells: Sequence[str], groups: Mapping[str, str]) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """One group's values, each in its commonest spelling, and every class's index into them.

    `groups` are by their folded names. A value that names one is spelled like it, for explanations to recognise.
    """
    spellings = {fold(cell): cell for cell in reversed(commonest_first(cells))}
    indices = {key: index for index, key in enumerate(dict.fromkeys(map(fold, cells)))}
    return tuple(groups.get(key, spellings[key]) for key in indices), tuple(indices[fold(cell)] for cell in cells)
