"""Evaluates a classifier's monitor: scores labelled crops, as they are and degraded, and follows their tracks."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...data._datasets.arrays import IN_MEMORY
from ...data._datasets.dataset import Data, open_dataset
from ...export._crops.labels import class_indices, labels_of, open_examples, with_match
from ...export._examples import NO_ROW, Examples
from ...export._held_out import LIKE_TRAINING
from ...export._match import Match, ignored_by
from ...export._used import refuse_used
from ...monitor._crops.contents import CropFile
from ...monitor._format.contents import Calibration
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._session import checked_model
from ...monitor._tracking.tracker import Tracker
from ...monitor._verdict import Verdict
from .._evaluation.judged import MONITOR, TRACK_OUTCOMES, UNKNOWN, Classes, Identity, Judged, Report, Words, in_runs
from .._evaluation.metrics import REFERENCE
from .._evaluation.report import Decisions, Findings, Questions, Source
from .._evaluation.slices import PREDICTED, Names
from .baselines import fit_baselines
from .scoring import Scored, Scorer

_ENOUGH = 1000  # crops to tell an error rate as low as LIKE_TRAINING


class Followed(NamedTuple):
    known: bool
    outcome: str
    """After its last crop."""
    frames: int
    """Until that outcome was reached for good. For a pending object, all that it had."""
    ever_wrong: bool
    first_accepted: bool | None
    """Whether the first accepted frame was right."""


def follow(verdicts: Sequence[Verdict], truth: int | None) -> Followed:
    tracker = Tracker()
    states = [tracker.update(0, verdict, stamp=0.0) for verdict in verdicts]  # no time passes, so nothing is forgotten
    last = states[-1]
    outcome = last.state if not last else "confirmed_right" if last.class_id == truth else "confirmed_wrong"
    unsettled = max((count for count, state in enumerate(states, 1) if state != last), default=0)
    return Followed(
        known=truth is not None,
        outcome=outcome,
        frames=len(states) if outcome == "pending" else unsettled + 1,
        ever_wrong=any(state and state.class_id != truth for state in states),
        first_accepted=next((verdict.class_id == truth for verdict in verdicts if verdict), None),
    )


def _summary(objects: Sequence[Followed]) -> dict[str, Any]:
    summary: dict[str, Any] = {"signs": len(objects)}
    for outcome in TRACK_OUTCOMES:
        frames = [one.frames for one in objects if one.outcome == outcome]
        median, most = (statistics.median(frames), max(frames)) if frames else (None, None)
        summary[outcome] = {"count": len(frames), "median_frames": median, "most_frames": most}
    firsts = [one.first_accepted for one in objects]
    return summary | {
        "ever_confirmed_wrong": sum(one.ever_wrong for one in objects),
        "first_accepted_frame": {"right": firsts.count(True), "wrong": firsts.count(False), "none": firsts.count(None)},
    }


def by_track(scored: Scored, knowledge: Knowledge) -> dict[str, Any] | None:
    """What a vehicle would make of each object: its crops' verdicts, folded by the tracker in the data's order.

    A track's true class is its commonest label.
    """
    tracks, objects = scored.data.tracks, []
    if tracks is None:
        return None
    order = np.argsort(tracks, kind="stable")
    for frames in np.split(order, np.flatnonzero(np.diff(tracks[order])) + 1):
        row = statistics.mode(scored.data.labels[frames].tolist())
        objects.append(follow([scored.verdicts[i] for i in frames], None if row == NO_ROW else knowledge.ids[row]))
    unknown = [one for one in objects if not one.known]
    return _summary(objects) | {"unknown": _summary(unknown) if unknown else None}


def _same_file(first: Path, second: Path) -> bool:
    return IN_MEMORY not in (first, second) and first.samefile(second)


def _classes(knowledge: Knowledge) -> Classes:
    return list(zip(knowledge.ids, knowledge.names, strict=True))


def _judged(scored: Scored, knowledge: Knowledge) -> Judged:
    data, tracks = scored.data, scored.data.tracks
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
        columns={name: [cells[row] for row in data.rows] for name, cells in data.dataset.columns.items()},
        sizes=np.array(sizes),
        brightness=np.array(brightness),
        source=data.source,
        explain=lambda crop: scored.verdicts[crop].explain(),
        pictures=lambda crops: data.dataset.read(data.rows[list(crops)]),
        image_columns=data.dataset.columns,
    )


def _problem(scored: Scored, crop: int) -> str:
    source, cause = scored.data.source(crop), scored.verdicts[crop]._cause
    assert cause  # a crop with no prediction has one
    return cause.text if source.partition("[")[0] in cause.text else f"{source}: {cause.text}"


def _like_training(judged: Judged, made: Calibration) -> Iterator[str]:
    """A model hardly errs on its training set, and its monitor rejects far less there than on held-out images."""
    known = judged.truth != NO_ROW
    count, errors, rejected = int(known.sum()), int(judged.wrong[known].sum()), ~judged.accepted[known]
    if count >= _ENOUGH and errors < LIKE_TRAINING * count and rejected.mean() < made.reject_rate / 2:
        yield (
            f"The data looks like the model's training set: {errors:,} of {count:,} predictions are wrong, and "
            f"{rejected.mean():.1%} are rejected, against {made.reject_rate:.1%} at calibration. Use images that the "
            "model was not trained on, with hard ones among them."
        )


def examine(
    model: Path,
    contents: CropFile,
    source: Data,
    questions: Questions | None = None,
    track_pattern: str | None = None,
    match: Match | None = None,
    train: Data | None = None,
    degrade: Sequence[str] = (),
) -> Findings:
    checked_model(model, contents.model)
    knowledge, given = contents.knowledge, open_dataset(source, track_pattern, purpose="evaluate")
    dataset = with_match(given, match)
    if questions:
        questions.require_known(Names(_classes(knowledge), UNKNOWN, [PREDICTED, *dataset.columns]))
    # Not sorted by name, since a manifest's order is the order of a track's crops.
    data = Examples(dataset, np.arange(len(dataset)), class_indices(dataset, knowledge), dataset.tracks)
    fitting = None if train is None else open_examples(train, knowledge, match=match)
    if fitting and (train is source or _same_file(fitting.dataset.path, dataset.path)):
        raise InputError(
            f"{fitting.dataset.path} is the data to evaluate on, where each image is its own neighbour: "
            "give --train other images"
        )
    with closing(Scorer(model, contents, fit_baselines(model, contents, fitting) if fitting else {})) as scorer:
        whole = scorer.score(data)
        if np.isinf(whole.scores[MONITOR]).all():
            first = f"{dataset.source(0)} ({whole.verdicts[0].explain()})"
            raise InputError(f"every image of {dataset.path} is bad input, such as {first}: check them")
        refuse_used(contents, whole.fingerprints, dataset.path)
        clean = whole.where(whole.predicted != NO_ROW)
        scored = {kind: scorer.score(clean.data, kind) for kind in degrade}
        costs = scorer.costs()
    degraded = {kind: _judged(of, knowledge) for kind, of in scored.items()}
    figures: Report = {"cost_us": costs, "tracks": by_track(whole.where(whole.decoded), knowledge)}
    figures["reasons"] = dict(Counter(verdict.reason for verdict in whole.verdicts).most_common())
    figures["degraded"] = {
        kind: Decisions(degraded[kind], contents.threshold).figures() | {"tracks": by_track(of, knowledge)}
        for kind, of in scored.items()
    }
    notes = []
    if degrade and contents.rule.fusion:
        notes.append("The fused score was fitted on these kinds of degradation, so it may do worse on others.")
    judged, unread = in_runs(_judged(clean, knowledge)), np.flatnonzero(whole.predicted == NO_ROW)
    read = Source.of(dataset, [_problem(whole, crop) for crop in unread.tolist()], ignored_by(match, labels_of(given)))
    return Findings(judged, read, figures, notes, degraded, [*_like_training(judged, contents.calibration)])
