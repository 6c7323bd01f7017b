"""The file of marks that the review page saves, and the labels that they give. assets/marks.js checks the same."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..data._messages import counted, warn
from ..monitor._format.errors import InputError
from ._database import Database, asset

_VERSIONS = (1, 2)  # 2 added `name`
_RIGHT = ("false_reject", "correct_accept")
_MARKS = (*_RIGHT, "correct_reject", "missed_error", "new_sign")
_NAME = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,60}")
_MAX_BYTES = 64 << 20
_NO_CLASS = -1


class Mark(NamedTuple):
    run: str
    sequence: int
    """Of the verdict that stood for the event."""
    predicted_right: bool
    true_class: int | None
    """An id, -1 for none of the classes, or None if the mark only says whether the prediction was right."""
    name: str | None
    """Of a subject that is none of the classes."""


def _mark(fields: Any) -> Mark:
    run, sequence, kind = fields["run"], fields["sequence"], fields["mark"]
    true_class, name = fields.get("true_class"), fields.get("name")
    numbers = [sequence] if true_class is None else [sequence, true_class]
    whole = all(type(number) is int and 0 <= number < 2**53 for number in numbers)
    well_named = name is None or (kind == "new_sign" and _NAME.fullmatch(name) and name.strip())
    if not (kind in _MARKS and re.fullmatch("[0-9a-f]{16}", run) and whole and well_named):
        raise ValueError(fields)
    true_class = _NO_CLASS if kind == "new_sign" else true_class
    return Mark(run, sequence, kind in _RIGHT, true_class, name and " ".join(name.split()))


def _read(path: Path) -> list[Mark]:
    advice = "give the one that Save marks on the review page wrote"
    refusal = InputError(f"{path} is not a file of marks: {advice}")
    if path.stat().st_size > _MAX_BYTES:
        raise refusal
    try:
        saved = json.loads(path.read_bytes())
        version = saved["plausi_marks"]
        listed = list(saved["marks"]) if version in _VERSIONS else None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise refusal from None
    if listed is None:
        raise InputError(f"{path} has marks of version {version}, and this plausi reads 1 and 2: upgrade plausi")
    marks: list[Mark] = []
    try:
        marks.extend(map(_mark, listed))
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a file of marks, since mark {len(marks) + 1} is malformed: {advice}") from None
    return marks


def read_marks(paths: Sequence[Path]) -> list[Mark]:
    """Reads the files in order. Names that differ only in letter case are one name, spelt as it came first."""
    spellings: dict[str, str] = {}
    marks = (mark for path in paths for mark in _read(path))
    return [mark._replace(name=mark.name and spellings.setdefault(mark.name.lower(), mark.name)) for mark in marks]


def label_verdicts(database: Database, marks: Sequence[Mark]) -> None:
    """Makes the table `labelled`, from those of `load_events`."""
    columns = {"turn": "BIGINT", "run": "VARCHAR", "sequence": "BIGINT", "predicted_right": "BOOLEAN"}
    columns |= {"true_class": "BIGINT", "name": "VARCHAR"}
    database.add_table("marks", columns, ((turn, *mark) for turn, mark in enumerate(marks)))
    database.connection.execute(asset("labelled.sql"))
    [found] = database.rows("SELECT count(DISTINCT turn) AS marks FROM marked")
    if found["marks"] < len(marks):
        warn(f"left out {counted(len(marks) - found['marks'], 'mark')} on verdicts that are not in these logs")
