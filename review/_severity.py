"""The optional table of how much a mistake about each class matters."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..data._table import fold, read_table, whole_number
from ..monitor._format.errors import InputError
from ..monitor._format.knowledge import Knowledge

_CLASS = ("class", "class id", "id", "label", "name", "class name")
_SEVERITY = ("severity",)
# "1.250" and "1,250" are left out: each is a fraction in some countries and over a thousand in others.
_NUMBER = re.compile(r"(?![1-9]\d{0,2}[.,]\d{3}$)\+?\d{1,9}(?:[.,]\d+)?")


def _names(cell: str, knowledges: Sequence[Knowledge]) -> set[str]:
    number, key = whole_number(cell), fold(cell)
    classes = (pair for knowledge in knowledges for pair in zip(knowledge.ids, knowledge.names, strict=True))
    return {name for class_id, name in classes if class_id == number or fold(name) == key}


def read_severities(path: Path, knowledges: Sequence[Knowledge]) -> dict[str, float]:
    """By the name of the class."""
    table = read_table(path, _CLASS, _SEVERITY)
    classes, values = table.required_column(_CLASS), table.required_column(_SEVERITY)
    severities: dict[str, float] = {}
    for row in table.rows:
        where, cell, text = f"{path}, row {row.number}", row.cells[classes], row.cells[values]
        if not text:
            continue
        if not _NUMBER.fullmatch(text):
            raise InputError(f"{where}: the severity {text!r} is no plain number from 0 up; write it as 3 or 2.5")
        if not (names := _names(cell, knowledges)):
            raise InputError(f"{where}: no monitor in the logs has the class {cell!r}; give a class's name or id")
        if len(names) > 1:
            choices = " or ".join(map(repr, sorted(names)))
            raise InputError(f"{where}: {cell!r} could be {choices}; give a name or an id that only one class has")
        name, severity = names.pop(), float(text.replace(",", "."))
        if severities.setdefault(name, severity) != severity:
            raise InputError(f"{where}: {name!r} already has another severity; remove one of the rows")
    if not severities:
        raise InputError(f"{path} gives no severities: add a row for each class that matters")
    return severities
