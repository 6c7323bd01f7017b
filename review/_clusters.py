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
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from ..data._images import read_image
from ..data._messages import progress
from ..monitor._crops.batch import unit_length
from ..monitor._file import refuse_other_options, task_of
from ..monitor._format.contents import Floats, Indices
from ..monitor._format.errors import InputError
from ..monitor._format.knowledge import UNCLEAR
from ..monitor._log.records import embedding_text
from ..monitor._session import Session
from ._database import Database, asset
from ._fields import foreign
from ._findings import expected, labels_by_class
from ._logs import Logs
from ._reading import Place, crops_at

BLOCK = 3000  # events. Their distances take 100 MiB.
_REACH = 0.33  # the mean cosine distance up to which two groups are one
_BOX_REACH = 0.6  # wider, since many marks, some of them wrong, teach more than a few right ones
_CENTRING = 0.9  # not 1, or a log of one kind of object would be grouped by its noise
_MAX_OPEN = 4000  # groups that later blocks can join. The largest stay open.
_SAMPLES = 4  # crops of an event, whose embeddings are averaged


class Placed(NamedTuple):
    groups: Indices
    """Numbered from 0, in the order in which they were founded."""
    oddness: Floats
    """The mean cosine distance from the members of the group."""


def _linked(units: Floats, reach: float) -> Indices:
    if len(units) < 2:
        return np.zeros(len(units), np.int64)
    distances = np.maximum(1 - squareform(units @ units.T, checks=False), 0)
    return np.asarray(fcluster(linkage(distances, "average"), reach, "distance") - 1, np.int64)


class LookAlikes:
    """Groups embeddings by average linkage on their cosine distances, a block at a time, so that memory is bounded.

    An event joins the nearest group of the earlier blocks if that is within reach. The others found new groups.
    """

    def __init__(self, first: Floats, centred: bool = True, reach: float = _REACH) -> None:
        """`first` is a block of embeddings, whose spread sets the scale of each dimension.

        Those that are not `centred` on the training data all point much the same way, so most of their mean is removed.
        """
        self._reach = reach
        self._origin = 0 if centred else _CENTRING * first.mean(axis=0)
        spread = np.sqrt(np.mean((first - self._origin) ** 2, axis=0))
        self._scale = 1 / np.maximum(spread, 0.1 * spread.mean() + 1e-30)
        self._sums = np.zeros((0, first.shape[1]), np.float32)
        self._counts, self._numbers, self._founded = np.zeros(0, np.float32), np.zeros(0, np.int64), 0

    def place(self, embeddings: Floats) -> Placed:
        units, known = unit_length((embeddings - self._origin) * self._scale), len(self._counts)
        rows = np.full(len(units), -1)
        if known:
            similarity = units @ (self._sums / self._counts[:, None]).T
            rows = np.where(1 - similarity.max(axis=1) <= self._reach, similarity.argmax(axis=1), -1)
        rows[rows < 0] = known + _linked(units[rows < 0], self._reach)
        self._add(units, rows)
        oddness = 1 - np.einsum("ij,ij->i", units, self._sums[rows]) / self._counts[rows]
        placed = Placed(self._numbers[rows], oddness)
        kept = np.argsort(-self._counts, kind="stable")[:_MAX_OPEN]
        self._sums, self._counts, self._numbers = self._sums[kept], self._counts[kept], self._numbers[kept]
        return placed

    def _add(self, units: Floats, rows: Indices) -> None:
        new = max(0, int(rows.max()) + 1 - len(self._counts))
        self._sums, self._counts = np.pad(self._sums, ((0, new), (0, 0))), np.pad(self._counts, (0, new))
        self._numbers = np.r_[self._numbers, self._founded : self._founded + new]
        self._founded += new
        np.add.at(self._sums, rows, units)
        np.add.at(self._counts, rows, 1)


class _Sample(NamedTuple):
    monitor: str | None
    label: str | None
    """Of a detector's box."""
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
        try:
            refuse_other_options(task_of(contents).kind, {"model": model})
            sessions[digest] = Session(model, contents, preprocess=preprocess)
            stack.enter_context(closing(sessions[digest].backend))
        except InputError as error:
            refusal = error
    if not sessions:
        raise refusal
    return sessions


def _means(logs: Logs, events: list[list[_Sample]], session: Session | None) -> dict[int, Floats]:
    """Gives each event's mean embedding. A crop that the monitor cannot judge has none."""
    computed = {}
    if session:
        lacking = (sample.place for samples in events for sample in samples if sample.embedding is None)
        crops = ((at, read_image(io.BytesIO(png))) for at, png in crops_at(logs, lacking))
        computed = {at: embedding_text(session.judge([crop])[0]) for at, crop in crops}
    means = {}
    for samples in events:
        if texts := [text for sample in samples if (text := sample.embedding or computed.get(sample.place))]:
            rows = np.array([np.frombuffer(base64.b64decode(text, validate=True), np.int8) for text in texts])
            means[samples[0].event] = unit_length(unit_length(rows.astype(np.float32)).sum(axis=0))
    return means


def _is_centred(logs: Logs, sample: _Sample) -> bool:
    """Only a classifier's heads are. A score without heads has the decoded attribute values for an embedding."""
    contents, file = logs.monitors.get(sample.monitor), logs.files[sample.file]
    score = contents.rule.score if contents else file.start.get("score")
    return score not in ("distance", "attributes") and not file.of_detector


def _placed(database: Database, logs: Logs, sessions: Mapping[str | None, Session]) -> Iterator[tuple[int, int, float]]:
    """Each event that has an embedding, with its group and its oddness.

    Two monitors' embeddings do not compare. Each label is grouped apart, or its boxes would all look alike.
    """
    rows = database.stream(asset("samples.sql"), most=_SAMPLES, computable=list(sessions))
    samples = map(_Sample._make, progress(rows, "grouping", "crop"))
    for (monitor, label), of_monitor in groupby(samples, attrgetter("monitor", "label")):
        events, look_alikes = (list(event) for _, event in groupby(of_monitor, attrgetter("event"))), None
        reach = _REACH if label is None else _BOX_REACH
        while block := list(islice(events, BLOCK)):
            try:
                if not (means := _means(logs, block, sessions.get(monitor))):
                    continue
                embeddings = np.array(list(means.values()))
                look_alikes = look_alikes or LookAlikes(embeddings, _is_centred(logs, block[0][0]), reach)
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
        (digest, known.ids[row], expected(known, row), severities.get(name, 0), *labels.get(name, (None, None)))
        for digest, contents in logs.monitors.items()
        for known, labels in [(contents.knowledge, labels_by_class(contents))]
        for row, name in enumerate(known.names)
    )
    columns = {"monitor": "VARCHAR", "class_id": "BIGINT", "expected": "VARCHAR[]", "severity": "DOUBLE"}
    columns |= {"own_label": "VARCHAR", "own_limit": "DOUBLE"}
    database.add_table("classes", columns, classes)
    with ExitStack() as stack:
        sessions = _sessions(logs, model, preprocess, stack) if model else {}
        columns = {"verdict": "BIGINT", "look_alikes": "BIGINT", "oddness": "DOUBLE"}
        database.add_table("placed", columns, _placed(database, logs, sessions))
    database.connection.execute("SET VARIABLE unclear = ?", [UNCLEAR])
    database.connection.execute(asset("clusters.sql"))
