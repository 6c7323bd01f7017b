"""Evaluates a classifier's monitor: scores labelled crops, as they are and degraded, and follows their tracks."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from ...data._datasets.arrays import IN_MEMORY
from ...data._datasets.dataset import Data, open_dataset
from ...data._messages import warn
from ...export._crops.labels import class_indices, open_examples
from ...export._examples import Examples
from ...monitor._crops.contents import CropFile
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._session import checked_model
from .._evaluation.judged import MONITOR, UNKNOWN, Classes, Identity, Judged, Report, Words
from .._evaluation.metrics import REFERENCE
from .._evaluation.report import Decisions, Findings, Questions
from .._evaluation.slices import PREDICTED, Names
from .baselines import fit_baselines
from .scoring import Scored, Scorer
from .tracks import by_track


def _same_file(first: Path, second: Path) -> bool:
    return IN_MEMORY not in (first, second) and first.samefile(second)


def _classes(knowledge: Knowledge) -> Classes:
    return list(zip(knowledge.ids, knowledge.names, strict=True))


def _judged(scored: Scored, knowledge: Knowledge) -> Judged:
    dataset, tracks = scored.data.dataset, scored.data.tracks
    digests, sizes, brightness = zip(*scored.images, strict=True)
    return Judged(
        words=Words("crop", "crops", "crop" if tracks is None else "track"),
        identity=Identity.of(digests, tracks),
        images=np.arange(len(digests)),
        paired=True,
        tracks=tracks,
        wrong=scored.wrong,
        accepted=scored.accepted,
        reasons=[verdict.reason for verdict in scored.verdicts],
        scores=scored.scores,
        reference=REFERENCE,
        classes=_classes(knowledge),
        truth=scored.data.labels,
        predicted=scored.predicted,
        counted_under=scored.data.labels,
        columns=dataset.columns,
        sizes=np.array(sizes),
        brightness=np.array(brightness),
        source=dataset.source,
        explain=lambda crop: scored.verdicts[crop].explain(),
        pictures=dataset.read,
    )


def examine(
    model: Path,
    contents: CropFile,
    source: Data,
    questions: Questions | None = None,
    track_pattern: str | None = None,
    train: Data | None = None,
    degrade: Sequence[str] = (),
) -> Findings:
    checked_model(model, contents.model)
    knowledge, dataset = contents.knowledge, open_dataset(source, track_pattern)
    if questions:
        questions.require_known(Names(_classes(knowledge), UNKNOWN, [PREDICTED, *dataset.columns]))
    # Not sorted by name, since a manifest's order is the order of a track's crops.
    data = Examples(dataset, np.arange(len(dataset)), class_indices(dataset, knowledge), dataset.tracks)
    below = () if isinstance(source, Mapping) else dataset.path.parts[len(Path(source).parts) :]
    if any("train" in part.casefold() for part in below):
        warn(f"{source} means its training set, which flatters the figures: name the test set to use that")
    fitting = None if train is None else open_examples(train, knowledge)
    if fitting and (train is source or _same_file(fitting.dataset.path, dataset.path)):
        raise InputError(
            f"{fitting.dataset.path} is the data to evaluate on, where each image is its own neighbour: "
            "give --train other images"
        )
    with closing(Scorer(model, contents, fit_baselines(model, contents, fitting) if fitting else {})) as scorer:
        clean = scorer.score(data)
        if np.isinf(clean.scores[MONITOR]).all():
            first = f"{dataset.source(0)} ({clean.verdicts[0].explain()})"
            raise InputError(f"every image of {dataset.path} is bad input, such as {first}: check them")
        scored = {kind: scorer.score(data, kind) for kind in degrade}
        costs = scorer.costs()
    degraded = {kind: _judged(of, knowledge) for kind, of in scored.items()}
    figures: Report = {"cost_us": costs, "tracks": by_track(clean, knowledge)}
    figures["degraded"] = {
        kind: Decisions(degraded[kind], contents.threshold).figures() | {"tracks": by_track(of, knowledge)}
        for kind, of in scored.items()
    }
    notes = []
    if degrade and contents.rule.fusion:
        notes.append("The fused score was fitted on these kinds of degradation, so it may do worse on others.")
    return Findings(_judged(clean, knowledge), str(dataset.path), figures, notes, degraded)
