"""The file of marks that the review page saves, and the labels that they give. assets/marks.js checks the same."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..data._messages import counted, warn
from ..data._table import fold
from ..monitor._format.contents import MonitorFile
from ..monitor._format.errors import InputError
from ._database import Database, asset
from ._findings import labels_by_class

_VERSIONS = (1, 2, 3)  # 2 added `name`, and 3 the negative sequence numbers of overlooked boxes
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
    whole_object: bool = False
    """Whether it also covers the other event of its object."""
    dropped: bool = False
    """Whether it says only that the event was taken out of its group, and so has no label."""


def _is_whole(number: Any, least: int = 0) -> bool:
    return type(number) is int and least <= number < 2**53


def _verdict(fields: Any, version: int) -> tuple[str, int]:
    if not (
        re.fullmatch("[0-9a-f]{16}", fields["run"]) and _is_whole(fields["sequence"], -(2**53) if version > 2 else 0)
    ):
        raise ValueError(fields)
    return fields["run"], fields["sequence"]


def _mark(fields: Any, version: int) -> Mark:
    kind, true_class, name = fields["mark"], fields.get("true_class"), fields.get("name")
    well_named = name is None or (kind == "new_sign" and _NAME.fullmatch(name) and name.strip())
    well_scoped = fields.get("scope", "event") == "event"
    if not (kind in _MARKS and (true_class is None or _is_whole(true_class)) and well_named and well_scoped):
        raise ValueError(fields)
    true_class = _NO_CLASS if kind == "new_sign" else true_class
    name = name and " ".join(name.split())
    return Mark(*_verdict(fields, version), kind in _RIGHT, true_class, name, whole_object="scope" not in fields)


def _read(path: Path) -> list[Mark]:
    advice = "give the one that Save marks on the review page wrote"
    refusal = InputError(f"{path} is not a file of marks: {advice}")
    if path.stat().st_size > _MAX_BYTES:
        raise refusal
    try:
        saved = json.loads(path.read_bytes())
        version = saved["plausi_marks"]
        listed = list(saved["marks"]) if version in _VERSIONS else None
        dropped = list(saved.get("dropped") or ())
    except (ValueError, KeyError, TypeError, RecursionError):
        raise refusal from None
    if listed is None:
        raise InputError(f"{path} has marks of version {version}, and this plausi reads 1 to 3: upgrade plausi")
    marks: list[Mark] = []
    try:
        marks.extend(_mark(fields, version) for fields in listed)
        marks.extend(Mark(*_verdict(fields, version), False, None, None, dropped=True) for fields in dropped)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a file of marks, since mark {len(marks) + 1} is malformed: {advice}") from None
    return marks


def read_marks(paths: Sequence[Path]) -> list[Mark]:
    """Reads the files in order. Names that differ only in letter case are one name, spelt as it came first."""
    spellings: dict[str, str] = {}
    marks = (mark for path in paths for mark in _read(path))
    return [mark._replace(name=mark.name and spellings.setdefault(mark.name.lower(), mark.name)) for mark in marks]


class BoxLabels:
    """Reads marks as a detector's monitor takes them: a car and a truck may both be a vehicle."""

    def __init__(self, contents: MonitorFile[Any]) -> None:
        by_class, knowledge = labels_by_class(contents), contents.knowledge
        self.of_class = {
            id: by_class[name][0] for id, name in zip(knowledge.ids, knowledge.names, strict=True) if name in by_class
        }
        self._named = {fold(word): label for name, (label, _) in by_class.items() for word in (name, label)}

    def covers(self, marked_prediction: int, class_id: int) -> bool:
        """A track may change its label. A card that showed a phantom truck says nothing of the track's cars."""
        return self.of_class.get(marked_prediction) == self.of_class.get(class_id)

    def shown(self, true_class: int | None, name: str | None) -> str | None:
        """The label of what a mark says is in the box. None for background, and for what has no label."""
        return (
            self._named.get(fold(name)) if name else self.of_class.get(_NO_CLASS if true_class is None else true_class)
        )


def label_verdicts(database: Database, marks: Sequence[Mark]) -> None:
    """Makes the table `labelled`, from those of `load_events`."""
    columns = {"turn": "BIGINT", "run": "VARCHAR", "sequence": "BIGINT", "predicted_right": "BOOLEAN"}
    columns |= {"true_class": "BIGINT", "name": "VARCHAR", "whole_object": "BOOLEAN", "dropped": "BOOLEAN"}
    database.add_table("marks", columns, ((turn, *mark) for turn, mark in enumerate(marks)))
    database.connection.execute(asset("labelled.sql"))
    [absent] = database.rows("SELECT count(*) AS marks FROM marks ANTI JOIN marked USING (turn) WHERE NOT dropped")
    if absent["marks"]:
        warn(f"left out {counted(absent['marks'], 'mark')} on verdicts that are not in these logs")
