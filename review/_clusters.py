"""Puts each event into a group: by its embedding where it has one, and else by its prediction and attributes.

The code calls these groups clusters, as the JSON does, since the attributes have groups too.
"""

import base64
import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data._images import read_image
from ..data._messages import progress
from ..monitor._crops.batch import unit_length
from ..monitor._crops.verdict import UNCLEAR
from ..monitor._format.contents import Contents, Floats
from ..monitor._format.errors import InputError
from ..monitor._log.records import embedding_text
from ..monitor._session import Session
from ._database import Database, asset
from ._fields import foreign
from ._findings import expected
from ._logs import Logs
from ._look_alikes import BLOCK, LookAlikes
from ._reading import Place, crops_at

_SAMPLES = 4  # crops of an event, whose embeddings are averaged


class _Sample(NamedTuple):
    monitor: str | None
    event: int
    embedding: str | None
    """None where it is to be computed from the crop."""
    file: int
    chunk: int
    sequence: int

    @property
    def place(self) -> Place:
        return Place(self.file, self.chunk, self.sequence)


def _sessions(
    logs: Logs, model: Path, preprocess: Callable[..., Any] | None, stack: ExitStack
) -> dict[str | None, Session]:
    """One for each of the logs' monitors that belongs to the model."""
    sessions, refusal = {}, InputError("these logs hold no monitor of a classifier: leave out --model")
    for digest, contents in logs.monitors.items():
        if isinstance(contents, Contents):
            try:
                sessions[digest] = Session(model, contents, preprocess=preprocess)
                stack.enter_context(closing(sessions[digest].backend))
            except InputError as error:
                refusal = error
    if not sessions:
        raise refusal
    return sessions


def _means(logs: Logs, events: list[list[_Sample]], session: Session | None) -> dict[int, Floats]:
    """By event. A crop that the monitor cannot judge has no embedding."""
    computed = {}
    if session:
        lacking = (sample.place for samples in events for sample in samples if sample.embedding is None)
        computed = {at: embedding_text(session(read_image(io.BytesIO(png)))) for at, png in crops_at(logs, lacking)}
    means = {}
    for samples in events:
        if texts := [text for sample in samples if (text := sample.embedding or computed.get(sample.place))]:
            rows = np.array([np.frombuffer(base64.b64decode(text, validate=True), np.int8) for text in texts])
            means[samples[0].event] = unit_length(unit_length(rows.astype(np.float32)).sum(axis=0))
    return means


def _has_heads(logs: Logs, sample: _Sample) -> bool:
    """A score without heads has the decoded attribute values for an embedding."""
    contents = logs.monitors.get(sample.monitor)
    return (contents.score if contents else logs.files[sample.file].start.get("score")) not in (
        "distance",
        "attributes",
    )


def _placed(database: Database, logs: Logs, sessions: Mapping[str | None, Session]) -> Iterator[tuple[int, int, float]]:
    """Each event that has an embedding, with its group and its oddness. Two monitors' embeddings do not compare."""
    rows = database.stream(asset("samples.sql"), most=_SAMPLES, computable=list(sessions))
    samples = map(_Sample._make, progress(rows, "grouping", "crop"))
    for monitor, of_monitor in groupby(samples, attrgetter("monitor")):
        events, look_alikes = (list(event) for _, event in groupby(of_monitor, attrgetter("event"))), None
        while block := list(islice(events, BLOCK)):
            try:
                if not (means := _means(logs, block, sessions.get(monitor))):
                    continue
                embeddings = np.array(list(means.values()))
                look_alikes = look_alikes or LookAlikes(embeddings, _has_heads(logs, block[0][0]))
                groups, oddness = look_alikes.place(embeddings)
            except InputError:
                raise
            except ValueError:  # not base64, or of several lengths
                raise foreign(f"{logs.files[block[0][0].file].path}, or a log after it,") from None
            yield from zip(means, groups.tolist(), oddness.tolist(), strict=True)


def cluster_events(
    database: Database,
    logs: Logs,
    severities: Mapping[str, float],
    model: Path | None,
    preprocess: Callable[..., Any] | None,
) -> None:
    """Makes the tables `events` and `clusters`. `severities` are by class name."""
    classes = (
        (digest, known.ids[row], expected(known, row), severities.get(name, 0))
        for digest, contents in logs.monitors.items()
        for known in [contents.knowledge]
        for row, name in enumerate(known.names)
    )
    columns = {"monitor": "VARCHAR", "class_id": "BIGINT", "expected": "VARCHAR[]", "severity": "DOUBLE"}
    database.add_table("classes", columns, classes)
    with ExitStack() as stack:
        sessions = _sessions(logs, model, preprocess, stack) if model else {}
        columns = {"verdict": "BIGINT", "look_alikes": "BIGINT", "oddness": "DOUBLE"}
        database.add_table("placed", columns, _placed(database, logs, sessions))
    database.connection.execute("SET VARIABLE unclear = ?", [UNCLEAR])
    database.connection.execute(asset("clusters.sql"))
