"""What the monitor found in one logged verdict, in a few words."""

from collections.abc import Mapping
from typing import Any

from ..monitor._crops.verdict import _phrase
from ..monitor._file import task_of
from ..monitor._format.contents import MonitorFile
from ..monitor._format.knowledge import OTHER, UNCLEAR, Knowledge
from ._logs import Logs

_REASONS = {
    "ok": "accepted",
    "bad_input": "got bad input",
    "fault": "had a fault",
    "low_confidence": "weak evidence",
    "background": "looks like background",
    "implausible_size": "size does not fit its place",
}


def expected(knowledge: Knowledge, row: int) -> list[str]:
    return [values[choice] for values, choice in zip(knowledge.values, knowledge.choices[row], strict=True)]


def labels_by_class(contents: MonitorFile[Any]) -> dict[str, tuple[str, float]]:
    """For the name of each class that a detector's monitor judges: its label, and that label's limit."""
    labels = task_of(contents).summary().get("labels", [])
    return {name: (label["name"], label["limit"]) for label in labels for name in label["classes"]}


def expected_of(logs: Logs, verdict: Mapping[str, Any]) -> list[str] | None:
    """The prototype of the predicted class."""
    contents = logs.monitors.get(logs.files[verdict["file"]].monitor)
    if not contents or verdict["class_id"] not in contents.knowledge.ids:
        return None
    return expected(contents.knowledge, contents.knowledge.ids.index(verdict["class_id"]))


def finding(logs: Logs, verdict: Mapping[str, Any]) -> str:
    if verdict["subject"] is not None:
        return f"recognised as {verdict['subject']}"
    if verdict["reason"] == "other_class" and verdict["looks_like"] is not None:
        return f"looks like {verdict['looks_like']}"
    if verdict["accepted"] or verdict["attributes"] is None:
        return str(_REASONS.get(verdict["reason"], verdict["reason"].replace("_", " ")))
    if not (prototype := expected_of(logs, verdict)):
        return "rejected"
    names, clear, unclear = logs.groups(logs.files[verdict["file"]]), [], []
    for group, got, clarity, due in zip(names, verdict["attributes"], verdict["clarity"], prototype, strict=False):
        if clarity < UNCLEAR:
            unclear.append(_phrase(group, got, clarity, False, ()))
        elif got != due:
            clear.append(_phrase(group, None if got == OTHER else got, clarity, False, ()))
    return ", ".join(["saw " + ", ".join(clear), *unclear] if clear else unclear) or "weak evidence"
