"""The file of marks that the review page saves."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..monitor._format.errors import InputError

_VERSION = 1
_MARKS = ("correct_reject", "false_reject", "correct_accept", "missed_error", "new_sign")
_MAX_BYTES = 64 << 20
_NO_CLASS = -1


class Mark(NamedTuple):
    run: str
    sequence: int
    """Of the frame that stood for the event."""
    label: int | None
    """The true class's id, -1 for none of the classes, or None if the mark only says that the prediction was wrong."""


def _mark(fields: Any) -> Mark:
    run, sequence, kind, true_class = fields["run"], fields["sequence"], fields["mark"], fields.get("true_class")
    numbers = [sequence] if true_class is None else [sequence, true_class]
    whole = all(type(number) is int and 0 <= number < 2**63 for number in numbers)
    if not (kind in _MARKS and re.fullmatch("[0-9a-f]{16}", run) and whole):
        raise ValueError(fields)
    return Mark(run, sequence, _NO_CLASS if kind == "new_sign" else true_class)


def read_marks(path: Path) -> list[Mark]:
    refusal = InputError(f"{path} is not a file of marks: give the one that Save marks on the review page wrote")
    if path.stat().st_size > _MAX_BYTES:
        raise refusal
    try:
        saved = json.loads(path.read_bytes())
        version = saved["plausi_marks"]
        marks = [_mark(fields) for fields in saved["marks"]] if version == _VERSION else None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise refusal from None
    if marks is None:
        raise InputError(f"{path} has marks of version {version}, and this plausi reads {_VERSION}: upgrade plausi")
    return marks
