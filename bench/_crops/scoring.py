"""Gives each labelled crop the monitor's verdict and every baseline's score, from one pass through the model."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data._messages import progress
from ...export._calibration.bounds import numbered
from ...export._crops.augment.degrade import KINDS, degrade
from ...export._examples import NO_ROW, Examples, fingerprint
from ...monitor._crops.batch import as_logits, cells_of, log_odds, pool
from ...monitor._crops.contents import CropFile
from ...monitor._format.contents import Doubles, Indices, Mask, Pixels
from ...monitor._format.errors import InputError
from ...monitor._format.probe import probe_image
from ...monitor._image.prepare import Unreadable, resizer
from ...monitor._session import Session
from ...monitor._verdict import Verdict
from .._evaluation.judged import MONITOR, image_digest
from .baselines import PaperScore, Trained, logit_margin

_BLOCK = 512
_TIMED_CALLS = 31


@dataclass(frozen=True, eq=False)
class Scored:
    """One item of each field for every crop of `data`."""

    data: Examples
    verdicts: list[Verdict]
    predicted: Indices
    """A row of the knowledge base, or NO_ROW where there was no prediction."""
    scores: dict[str, Doubles]
    """Infinite for bad input, which no threshold accepts."""
    images: list[tuple[bytes, float, float]]
    """The digest, the shorter side and the mean level."""
    fingerprints: set[int]

    def where(self, kept: Mask) -> "Scored":
        verdicts, images = list(compress(self.verdicts, kept)), list(compress(self.images, kept))
        scores = {name: values[kept] for name, values in self.scores.items()}
        return Scored(self.data.where(kept), verdicts, self.predicted[kept], scores, images, self.fingerprints)

    @property
    def wrong(self) -> Mask:
        return np.asarray((self.predicted != self.data.labels) | (self.predicted == NO_ROW), np.bool_)

    @property
    def decoded(self) -> Mask:
        """Whether each crop has pixels. A blank one has, and a vehicle may meet such a crop too."""
        return np.array([not math.isnan(size) for _, size, _ in self.images], np.bool_)

    @property
    def accepted(self) -> Mask:
        return np.fromiter(map(bool, self.verdicts), np.bool_, len(self.verdicts))


def units_of(data: Examples) -> Indices:
    """Numbers what is independent: each crop's track, or else the crop."""
    return numbered(data.tracks, len(data))


def _described(image: Pixels | Unreadable, label: object) -> tuple[bytes, float, float]:
    size, level = (math.nan, math.nan) if isinstance(image, Unreadable) else (min(image.shape[:2]), image.mean())
    return image_digest(image, str(label)), float(size), float(level)


def _median_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(_TIMED_CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


class Scorer:
    def __init__(self, model: Path, contents: CropFile, trained: Trained) -> None:
        self._contents, self._trained = contents, trained
        self._session = Session(model, contents)
        self._paper = {name: PaperScore(contents, name) for name in ("distance", "attributes")}
        self._names = [MONITOR, "softmax", "margin", *self._paper, *trained]
        self._block_seconds: dict[str, float] = {}

    def close(self) -> None:
        self._session.backend.close()

    def score(self, data: Examples, kind: str | None = None) -> Scored:
        """`kind` names a degradation."""
        images = data.dataset.read(data.rows) if kind is None else self._degraded(data, kind)
        crops = enumerate(progress(images, kind or "evaluating", "image", len(data)))
        scores = {name: np.full(len(data), np.inf) for name in self._names}
        scored = Scored(data, [], np.full(len(data), NO_ROW), scores, [], set())
        judged = self._judge(crops, scored)
        while block := list(islice(judged, _BLOCK)):
            self._score_block(scored, *map(np.array, zip(*block, strict=True)))
        return scored

    def costs(self) -> dict[str, float]:
        """Microseconds a crop, for the classifier and for each score that `score` has computed."""
        session = self._session
        session.judge([probe := probe_image(*self._contents.model.preprocessing.input.extent[1:])])
        calls: dict[str, Callable[[], object]] = {
            "classifier": session.backend.run,
            MONITOR: partial(session.check, [probe]),
        }
        for name, paper in self._paper.items():
            paper(session.backend.tensors)
            calls[name] = paper.check
        seconds = {name: _median_seconds(call) for name, call in calls.items()} | self._block_seconds
        return {name: round(1e6 * value, 2) for name, value in seconds.items()}

    def _degraded(self, data: Examples, kind: str) -> Iterator[Pixels | Unreadable]:
        """A track keeps one draw, as an object keeps its sticker and a drive its fog."""
        resize, stream = resizer(self._contents.model.preprocessing), list(KINDS).index(kind)
        for image, unit in zip(data.dataset.read(data.rows), units_of(data), strict=True):
            rng = np.random.default_rng([stream, unit])
            yield image if isinstance(image, Unreadable) else degrade(resize(image), kind, rng)

    def _judge(self, crops: Iterable[tuple[int, Pixels | Unreadable]], scored: Scored) -> Iterator[tuple[Any, ...]]:
        """Fills in what the kernel gives. Yields what the other baselines need, of each crop that it could judge."""
        knowledge, tap, tensors = self._contents.knowledge, self._contents.rule.taps[0], self._session.backend.tensors
        rows = {None: NO_ROW} | {class_id: row for row, class_id in enumerate(knowledge.ids)}
        cells, labels = cells_of(tap), scored.data.dataset.labels
        for position, image in crops:
            (verdict,) = self._session.judge([image])
            if verdict.reason == "fault":
                raise InputError(f"{scored.data.source(position)}: {verdict.explain()}")
            scored.verdicts.append(verdict)
            scored.images.append(_described(image, labels[scored.data.rows[position]] if labels else None))
            scored.predicted[position] = rows[verdict.class_id]
            if not isinstance(image, Unreadable):
                scored.fingerprints.add(fingerprint(image))
            if verdict.score is None:
                continue
            scored.scores[MONITOR][position] = verdict.score
            for name, paper in self._paper.items():
                scored.scores[name][position] = paper(tensors)
            output, logits, raw = tensors[:3]
            yield position, output.argmax(), logits.copy(), pool(raw, cells)

    def _score_block(
        self, scored: Scored, positions: Indices, chosen: Indices, raw_logits: NDArray[Any], raw_tap: NDArray[Any]
    ) -> None:
        def keep(name: str, sign: int, score: Callable[[Any, Indices], Doubles], *given: NDArray[Any]) -> None:
            start = time.perf_counter()
            values = score(*given)
            seconds = (time.perf_counter() - start) / len(positions)
            self._block_seconds[name] = min(seconds, self._block_seconds.get(name, seconds))
            scored.scores[name][positions] = sign * values

        rule = self._contents.rule
        logits, features = (
            as_logits(rule.logits.decode(raw_logits), rule.probabilities),
            rule.taps[0].tensor.decode(raw_tap),
        )
        keep("softmax", -1, log_odds, logits, chosen)
        keep("margin", -1, logit_margin, logits, chosen)
        for name, baseline in self._trained.items():
            keep(name, 1, baseline, features, scored.predicted[positions])
