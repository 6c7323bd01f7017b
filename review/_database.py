"""Loads verdicts and frames into a scratch DuckDB database, which keeps to the disk what does not fit its memory."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import resources
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import duckdb
import numpy as np

from ..data._messages import progress
from ..monitor._boxes.overlap import overlaps
from ..monitor._format.errors import InputError
from ..monitor._log.format import FRAME, VERDICT, Topic, encoded
from ._fields import LARGEST, foreign
from ._integrity import Integrity, audit
from ._logs import LogFile, Logs, Monitors
from ._reading import Coverage, batches

_SETTINGS: dict[str, Any] = {"memory_limit": "384MB", "threads": 2, "autoinstall_known_extensions": False}
_BATCH_BYTES = 48 << 20  # of JSON
_TYPES = {"integer": "BIGINT", "number": "DOUBLE", "string": "VARCHAR", "boolean": "BOOLEAN"}
_UNTRACKED = """
    SELECT md5_number_lower(concat_ws(chr(0), run, camera, class_id, sequence < 0)) AS kind, stamp, verdicts.rowid, box
    FROM verdicts JOIN files USING (file)
    WHERE track IS NULL AND stamp IS NOT NULL AND confidence IS NOT NULL AND len(box) = 4
        AND (NOT accepted OR crop IS NOT NULL OR verdicts.rowid IN (SELECT verdict FROM in_picture))
    ORDER BY kind, verdicts.rowid"""
_SAME_PLACE, _LONGEST_GAP = 0.5, 0.5  # an IoU, and seconds


def _type(field: dict[str, Any]) -> str:
    if "properties" in field:
        return f"STRUCT({', '.join(f'{name} {_type(part)}' for name, part in field['properties'].items())})"
    return _type(field["items"]) + "[]" if "items" in field else _TYPES[field["type"]]


def _columns(topic: Topic) -> dict[str, str]:
    return {"file": "INTEGER", "chunk": "BIGINT"} | {name: _type(field) for name, field in topic.fields.items()}


def asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


class Database:
    """The table `verdicts` has a row for each verdict, in the order of the files, with its `file` and `chunk`.

    `frame_records` has the same for each frame.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.connection, self.folder, self._scratch = connection, folder, folder / "rows.json"
        self._create("verdicts", _columns(VERDICT))
        self._create("frame_records", _columns(FRAME))

    def _create(self, table: str, columns: dict[str, str]) -> None:
        self.connection.execute(f"CREATE TABLE {table} ({', '.join(map(' '.join, columns.items()))})")

    def _insert(self, table: str, columns: dict[str, str], lines: Iterator[bytes]) -> None:
        """Through a file of JSON, which DuckDB reads far faster than it takes values from Python."""
        read = f"read_json(?, format = 'newline_delimited', columns = {columns}, maximum_object_size = {4 << 20})"
        while True:
            with self._scratch.open("wb") as file:
                for block in lines:
                    file.write(block)
                    if file.tell() > _BATCH_BYTES:
                        break
                if not file.tell():
                    return
            self.connection.execute(f"INSERT INTO {table} FROM {read}", [str(self._scratch)])

    def add_table(self, table: str, columns: dict[str, str], rows: Iterable[Iterable[Any]]) -> None:
        self._create(table, columns)
        self._insert(table, columns, (encoded(dict(zip(columns, row, strict=True))) + b"\n" for row in rows))

    def load(self, files: Iterable[LogFile], monitors: Monitors | None = None) -> list[Coverage]:
        """With their `monitors`, the scores are today's. Without, they stay as they were logged."""
        coverages: list[Coverage] = []

        def lines(frames: IO[bytes]) -> Iterator[bytes]:
            for index, file in enumerate(files):
                coverages.append(Coverage(file))
                for batch in batches(coverages[-1], monitors):
                    place = b'\n{"file":%d,"chunk":%d,' % (index, batch.offset)
                    frames.write(place.join([b"", *(frame[1:] for frame in batch.frames)]))
                    yield place.join([b"", *(verdict[1:] for verdict in batch.verdicts)])

        try:
            with tempfile.TemporaryFile(dir=self.folder) as frames:
                self._insert("verdicts", _columns(VERDICT), lines(frames))
                frames.seek(0)
                self._insert("frame_records", _columns(FRAME), frames)
        except (duckdb.InvalidInputException, duckdb.ConversionException):
            last = coverages[-1].file.path
            raise foreign(f"{last}, or a log before it," if coverages[1:] else last) from None
        if found := self.rows(asset("foreign.sql"), largest=LARGEST):
            raise foreign(coverages[found[0]["file"]].file.path)
        return coverages

    def rows(self, query: str, **parameters: Any) -> list[dict[str, Any]]:
        result = self.connection.execute(query, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def stream(self, query: str, **parameters: Any) -> Iterator[tuple[Any, ...]]:
        """Streams a result that is too large to hold. Other queries may run meanwhile."""
        with self.connection.cursor() as cursor:
            cursor.execute(query, parameters)
            while rows := cursor.fetchmany(2048):
                yield from rows


@contextmanager
def scratch_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="plausi-") as folder:
        if folder.encode(errors="replace").decode() != folder:
            raise InputError(f"DuckDB cannot work in {folder}, whose name is not UTF-8: set TMPDIR to another folder")
        try:
            with duckdb.connect(str(Path(folder, "log.duckdb")), config=_SETTINGS) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield Database(connection, Path(folder))
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{cause}: free some disk space, or set TMPDIR to a folder with more") from None
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):  # as DuckDB reports a Ctrl-C during a query
                raise KeyboardInterrupt from None
            raise


def _chained(rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, int]]:
    """Joins a detector's boxes that no tracker has followed, so that a phantom which stays gets one card.

    Takes the rows of _UNTRACKED. Gives each verdict that goes on from an earlier one, with the first of its chain.
    """
    for _, of_kind in groupby(rows, itemgetter(0)):
        chains: dict[int, tuple[float, list[float]]] = {}  # by the first verdict: the latest stamp and box
        for stamp, of_frame in groupby(of_kind, itemgetter(1)):
            _, _, verdicts, boxes = zip(*of_frame, strict=True)
            chains = {first: latest for first, latest in chains.items() if 0 < stamp - latest[0] <= _LONGEST_GAP}
            firsts = list(chains)
            with np.errstate(all="ignore"):
                iou = overlaps(np.array(boxes), np.reshape([box for _, box in chains.values()], (-1, 4)))
            for verdict, box, offers in zip(verdicts, boxes, iou, strict=True):
                first = verdict
                if firsts and offers[best := offers.argmax()] >= _SAME_PLACE:
                    first, iou[:, best] = firsts[best], 0
                    yield verdict, first
                chains[first] = stamp, box


def load_events(database: Database, logs: Logs) -> Integrity:
    """Makes the tables `files`, `verdicts`, `frames`, `frame_of`, `in_picture`, `members`, `objects` and `shown`."""
    coverages = database.load(progress(logs.files, "reading", "file"), logs.monitors)
    columns = {"file": "INTEGER", "run": "VARCHAR", "monitor": "VARCHAR", "host": "VARCHAR"}
    columns |= {"threshold": "DOUBLE", "calibrated": "DOUBLE", "live": "BOOLEAN"}

    def rows() -> Iterator[tuple[Any, ...]]:
        for index, file in enumerate(logs.files):
            contents = logs.monitors.get(file.monitor)
            rate = contents.calibration.reject_rate if contents and contents.calibration.frames else None
            host = file.start.get("device", {}).get("host")
            yield index, file.run, file.monitor, host, logs.threshold(file), rate, file.start.get("live", True)

    database.add_table("files", columns, rows())
    database.connection.execute(asset("overlooked.sql"))
    database.connection.execute(asset("frames.sql"))
    database.add_table("chains", {"verdict": "BIGINT", "chain": "BIGINT"}, _chained(database.stream(_UNTRACKED)))
    database.connection.execute(asset("events.sql"))
    return audit(coverages)
