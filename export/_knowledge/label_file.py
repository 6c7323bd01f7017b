"""A label file: the names of a model's outputs and nothing else, one on each line."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path

from ...data._table import fold, text_lines, tidy
from ...monitor._format.codes import MAX_CLASSES
from ...monitor._format.errors import InputError
from .._model.metadata import names_in

Entry = tuple[int, str, str]  # the row in the file, the id and the name

_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;.=)]\s*|\s+)(.+)")
_HEADINGS = re.compile(r"(class ?)?(names?|labels?|ids?)|class(es)?")
_SPREADSHEETS = (".csv", ".tsv")


def read_label_file(path: Path) -> list[Entry] | None:
    """None for a spreadsheet that has further columns. In any other file, a comma is part of a name."""
    if path.suffix.lower() == ".json":
        return _from_json(path)
    tidied = ((number, tidy(line).strip(",; ")) for number, line in enumerate(text_lines(path), 1))
    lines = list(islice(((n, line) for n, line in tidied if line and not line.startswith("# ")), MAX_CLASSES + 2))
    if lines and _HEADINGS.fullmatch(fold(lines[0][1].rstrip(":"))):
        del lines[0]
    entries = _numbered(lines) or _numbered(lines[1:], least=2)  # below a title
    entries = entries or [(number, str(index), line) for index, (number, line) in enumerate(lines)]
    if path.suffix.lower() in _SPREADSHEETS and any(re.fullmatch(r'[^"]*[,;].*', name) for _, _, name in entries):
        return None
    return [(number, index, _unquoted(name)) for number, index, name in entries]


def _numbered(lines: Sequence[tuple[int, str]], least: int = 1) -> list[Entry] | None:
    """Splits off numbers only if they count the lines, from 0 or 1. In "30 km/h" the number is part of the name."""
    entries = [(number, found[1], found[2]) for number, line in lines if (found := _NUMBERED.fullmatch(line))]
    numbers = sorted(int(index) for _, index, _ in entries)
    counts = numbers in (list(range(len(lines))), list(range(1, len(lines) + 1)))
    return entries if counts and len(entries) >= least else None


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if len(name) > 2 and name[0] == name[-1] and name[0] in "\"'" else name


def _from_json(path: Path) -> list[Entry]:
    try:
        names = names_in(json.loads("".join(text_lines(path))))
    except (json.JSONDecodeError, RecursionError):
        names = None
    if not names:
        raise InputError(f'{path} is not a list of names: write ["red", "green"] or {{"0": "red", "1": "green"}}')
    return [(index + 1, str(index), name) for index, name in enumerate(names)]


def distinct_names(names: Iterable[str]) -> Iterator[str]:
    """A name that is taken gets a number. ImageNet has two classes called crane."""
    taken: set[str] = set()
    for name in names:
        spellings = (name if number == 1 else f"{name} ({number})" for number in count(1))
        taken.add(fold(free := next(spelling for spelling in spellings if not name or fold(spelling) not in taken)))
        yield free
