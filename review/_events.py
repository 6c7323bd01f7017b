"""Turns loaded verdicts into objects and events. The queries are in assets/."""

from collections.abc import Iterator
from typing import Any

from ..data._messages import progress
from ._database import Database, asset
from ._integrity import Integrity, audit
from ._logs import Logs


def load_events(database: Database, logs: Logs) -> Integrity:
    """Makes the tables `files`, `verdicts`, `members`, `objects` and `shown`."""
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
