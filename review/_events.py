"""Turns loaded verdicts into signs, events and clusters. The queries are in assets/."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..data._messages import progress
from ..monitor._explanation import UNCLEAR, _phrase
from ..monitor._format.knowledge import Knowledge
from ._database import Database, asset
from ._integrity import Integrity, audit
from ._logs import Logs

_UNJUDGED = {"bad_input": "got bad input", "fault": "had a fault"}


def expected(knowledge: Knowledge, row: int) -> list[str]:
    return [values[choice] for values, choice in zip(knowledge.values, knowledge.choices[row], strict=True)]


def load_events(database: Database, logs: Logs) -> Integrity:
    """Makes the tables `files`, `frames`, `members`, `signs` and `shown`."""
    coverages = database.load(progress(logs.files, "reading", "file"))
    columns = {"file": "INTEGER", "run": "VARCHAR", "monitor": "VARCHAR", "host": "VARCHAR"}
    columns |= {"threshold": "DOUBLE", "calibrated": "DOUBLE", "live": "BOOLEAN"}

    def rows() -> Iterator[tuple[Any, ...]]:
        for index, file in enumerate(logs.files):
            contents = logs.monitors.get(file.monitor)
            threshold = contents.threshold if contents else file.start.get("threshold")
            rate = contents.calibration.reject_rate if contents and contents.calibration.frames else None
            host = file.start.get("device", {}).get("host")
            yield index, file.run, file.monitor, host, threshold, rate, file.start.get("live", True)

    database.add_table("files", columns, rows())
    database.connection.execute(asset("events.sql"))
    return audit(coverages)


def cluster_events(database: Database, logs: Logs, severities: Mapping[str, float]) -> None:
    """Makes the table `events`. `severities` are by class name."""
    classes = (
        (digest, known.ids[row], expected(known, row), severities.get(name, 0))
        for digest, contents in logs.monitors.items()
        for known in [contents.knowledge]
        for row, name in enumerate(known.names)
    )
    columns = {"monitor": "VARCHAR", "class_id": "BIGINT", "expected": "VARCHAR[]", "severity": "DOUBLE"}
    database.add_table("classes", columns, classes)
    database.connection.execute(asset("clusters.sql"), {"unclear": UNCLEAR})


def expected_of(logs: Logs, frame: Mapping[str, Any]) -> list[str] | None:
    """The prototype of a frame's predicted class."""
    contents = logs.monitors.get(logs.files[frame["file"]].monitor)
    if not contents or frame["class_id"] not in contents.knowledge.ids:
        return None
    return expected(contents.knowledge, contents.knowledge.ids.index(frame["class_id"]))


def finding(logs: Logs, frame: Mapping[str, Any]) -> str:
    """What all the events of a frame's cluster have in common, besides the prediction."""
    if frame["attributes"] is None:
        return _UNJUDGED.get(frame["reason"], frame["reason"])
    if frame["accepted"] or not (prototype := expected_of(logs, frame)):
        return "accepted" if frame["accepted"] else "rejected"
    groups = zip(logs.groups(logs.files[frame["file"]]), frame["attributes"], frame["clarity"], prototype, strict=False)
    clear, unclear = [], []
    for group, got, clarity, due in groups:
        if clarity < UNCLEAR:
            unclear.append(_phrase(group, got, clarity, False, ()))
        elif got != due:
            clear.append(_phrase(group, got, clarity, False, ()))
    return ", ".join(["saw " + ", ".join(clear), *unclear] if clear else unclear) or "weak evidence"
