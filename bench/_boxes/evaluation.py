"""Evaluates a detector's monitor: how well it tells phantoms from right boxes, beside the detector's confidence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ...data._datasets.dataset import Frames
from ...data._messages import counted, listed
from ...data._table import fold
from ...export._boxes.judging import Boxes, compared, frames_at, numbered_frames, places, results_of
from ...export._boxes.matching import JOINT, Matching, labels_of
from ...export._examples import NO_ROW, Examples, fingerprint
from ...export._fitting.workers import in_parallel
from ...export._match import flag, ignored_by
from ...export._options import Match
from ...export._used import refuse_used
from ...monitor._boxes import rule
from ...monitor._boxes.contents import BoxFile
from ...monitor._boxes.judge import Maps, describe
from ...monitor._boxes.task import FrameJudge
from ...monitor._boxes.verdict import BACKGROUND_NAME
from ...monitor._format.codes import NO_CLASS, OK, REASONS, UNMONITORED
from ...monitor._format.contents import Doubles, Mask, Pixels
from ...monitor._format.errors import InputError
from ...monitor._image.placement import Surroundings, view_of
from ...monitor._image.prepare import Unreadable
from ...monitor._jit.compile import compiled
from ...monitor._session import Session
from .._evaluation.judged import MONITOR, Classes, Identity, Judged, Report, Words, image_digest
from .._evaluation.metrics import compare
from .._evaluation.report import Findings, Questions, Source
from .._evaluation.runs import in_runs
from .._evaluation.slices import Names

BY_CONFIDENCE, PLAIN = "confidence", "without_features"
_MODEL_CLASS = "model class"
_OUTLINE = (255, 214, 0)


class _Seen(NamedTuple):
    """Of one frame. The arrays have a value for each of its boxes."""

    digest: bytes
    fingerprint: int
    results: NDArray[Any]
    plain: Doubles
    brightness: Doubles


def _plain_odds(contents: BoxFile, judge: FrameJudge, frame: Pixels) -> Doubles:
    """Gives the log-odds without the feature maps, for each box of the latest frame."""
    rows, view = judge.decode(frame), view_of(contents.model.preprocessing, *frame.shape[:2])
    _, terms = describe(rows, Maps(contents.tensors, judge.arrays), view)
    labels = labels_of(rows[:, 5], contents.knowledge.ids, contents.rule.label_of)
    return np.asarray((terms * contents.rule.plain_odds.take(labels, axis=0, mode="clip")).sum(axis=1), np.float64)


def _see(frames: Frames, examples: Examples, session: Session, job: tuple[int, Any]) -> _Seen | Unreadable:
    (row, frame), results = job, results_of(session, examples, job)
    if isinstance(results, Unreadable):
        return results
    digest = image_digest(frame, sorted((box.label, [round(side) for side in box.box]) for box in frames.boxes[row]))
    if not len(results):
        return _Seen(digest, fingerprint(frame), results, np.zeros(0), np.zeros(0))
    spans = np.nan_to_num(places(results), posinf=0, neginf=0).astype(int)
    cuts = (frame[y : y + max(height, 1), x : x + max(width, 1)] for x, y, width, height in spans)
    plain = _plain_odds(session.task.contents, cast(FrameJudge, session.check), frame)
    brightness = np.array([cut.mean() if cut.size else np.nan for cut in cuts])
    return _Seen(digest, fingerprint(frame), results, plain, brightness)


def _outlined(frames: Frames, boxes: Boxes, items: Sequence[int]) -> Iterator[Pixels | Unreadable]:
    """Each box in its surroundings."""
    corners, read, row = places(boxes.results), frames.images.read(np.unique(boxes.frame[list(items)])), None
    for item in items:
        if row != boxes.frame[item]:
            row, frame = boxes.frame[item], next(read)
        if isinstance(frame, Unreadable):
            yield frame
            continue
        pixels, (x, y, width, height) = Surroundings(frame, corners[item].tolist()).cut()
        image = Image.fromarray(np.ascontiguousarray(pixels))
        ImageDraw.Draw(image).rectangle((x - 1, y - 1, x + width, y + height), outline=_OUTLINE)
        yield np.asarray(image)


class Examined(NamedTuple):
    """Every box of a monitored class, loose ones included."""

    frames: Frames
    """Those that could be judged."""
    boxes: Boxes
    scores: dict[str, Doubles]
    brightness: Doubles
    digests: list[bytes]
    unmonitored: int
    """The number of other boxes."""
    unlabelled: Mask
    """Whether each box lies in a region or a crowd, or on a difficult object."""
    fingerprints: set[int]
    problems: list[str]
    """Why each other frame could not be judged."""


def score_boxes(model: Path, contents: BoxFile, frames: Frames, matching: Matching | None = None) -> Examined:
    examples = (matching or Matching.of(contents.rule)).examples(frames)
    compiled(rule.describe, rule.DESCRIBE)  # before several threads want it at once
    jobs = numbered_frames(examples, "evaluating")
    seen = list(in_parallel(partial(Session, model, contents), partial(_see, frames, examples), jobs))
    problems = [one.problem for one in seen if isinstance(one, Unreadable)]
    if not (read := {row: one for row, one in enumerate(seen) if isinstance(one, _Seen)}):
        raise InputError(f"no frame of {frames.images.path} can be judged. The first: {problems[0]}")
    frames, examples = frames.where(list(read)), examples.where(np.array(list(read)))
    digests, fingerprints, results, plain, brightness = zip(*read.values(), strict=True)
    boxes = compared(contents, examples, results)
    bad = ~np.isfinite(boxes.odds)
    scores = {
        MONITOR: boxes.results["score"],
        BY_CONFIDENCE: -boxes.results["confidence"],
        PLAIN: np.concatenate(plain)[boxes.position],
    }
    scores = {name: np.where(bad, np.inf, values.astype(np.float64)) for name, values in scores.items()}
    others = sum(int((found["reason"] == UNMONITORED).sum()) for found in results)
    levels = np.concatenate(brightness)[boxes.position]
    return Examined(frames, boxes, scores, levels, list(digests), others, boxes.ignored, set(fingerprints), problems)


def _classes(contents: BoxFile) -> Classes:
    """The labels. Each goes by the id of its first class."""
    ids, label_of = contents.knowledge.ids, contents.rule.label_of
    return [
        (ids[label_of.index(place)] if place in label_of else ids[-1] + 1 + place, label.name)
        for place, label in enumerate(contents.rule.labels)
    ]


def _judged(contents: BoxFile, examined: Examined, kept: Mask) -> Judged:
    frames, boxes, knowledge = examined.frames, examined.boxes.where(kept), contents.knowledge
    columns = {name: [cells[row] for row in boxes.frame] for name, cells in frames.images.columns.items()}
    corners = places(boxes.results)
    return Judged(
        words=Words("box", "boxes", "frame" if frames.images.tracks is None else "drive", no_class=BACKGROUND_NAME),
        identity=Identity.of(examined.digests, frames.images.tracks),
        images=boxes.frame,
        paired=False,
        tracks=None if frames.images.tracks is None else boxes.drive,
        wrong=boxes.phantom,
        accepted=boxes.results["reason"] == OK,
        reasons=[REASONS[reason] for reason in boxes.results["reason"]],
        scores={name: values[kept] for name, values in examined.scores.items()},
        reference=BY_CONFIDENCE,
        classes=_classes(contents),
        truth=np.where(boxes.shows == NO_CLASS, NO_ROW, boxes.shows),
        predicted=boxes.label,
        counted_under=boxes.label,
        columns=columns | {_MODEL_CLASS: [knowledge.names[row] for row in boxes.results["predicted"]]},
        sizes=corners[:, 2:].min(axis=1).astype(np.float64),
        brightness=examined.brightness[kept],
        source=lambda box: "{} at {:.0f},{:.0f}".format(frames.images.source(boxes.frame[box]), *corners[box]),
        explain=lambda box: boxes.verdict(box, contents).explain(),
        pictures=partial(_outlined, frames, boxes),
    )


def _untested(matching: Matching, absent: Sequence[int]) -> tuple[list[str], list[str]]:
    """Of the labels that the data lacks, gives those that --match ignores, and the reason to block for the others."""
    names = [matching.names[label] for label in absent]
    ignored = [name for name in names if any(matching.known[fold(p)] == NO_CLASS for p in (name, *name.split(JOINT)))]
    if not (others := [name for name in names if name not in ignored]):
        return ignored, []
    return ignored, [
        f"The data does not have the monitor's label {listed(others)}, so those boxes were not tested. Use data in "
        f"which it is labelled, or decide without it: {flag(others[0])}."
    ]


def _labelled(frames: Frames) -> tuple[Report, str]:
    """Counts what the data says of the frames, for JSON and in words. Track ids start again in each drive."""
    drives = [0] * len(frames) if frames.images.tracks is None else frames.images.tracks.tolist()
    boxes = [(drive, box) for drive, found in zip(drives, frames.boxes, strict=True) for box in found]
    tracks = len({(drive, track) for drive, box in boxes if (track := box.track) is not None})
    ignored = sum(box.crowd or box.difficult or box.region for _, box in boxes)
    sentence = f"The {counted(len(frames), 'frame')} tested have {counted(len(boxes), 'labelled box')}"
    sentence += f" in {counted(tracks, 'track')}." if tracks else ", with no track ids."
    if ignored:
        sentence += f" Of these boxes, {ignored:,} count neither way, as regions, crowds or objects not to consider."
    return {"boxes": len(boxes), "ignored": ignored, "tracks": tracks}, sentence


def examine(
    model: Path,
    contents: BoxFile,
    source: object,
    questions: Questions,
    track_pattern: str | None,
    match: Match | None = None,
) -> Findings:
    """The wrong predictions are the phantoms. Loose boxes are counted apart."""
    frames = frames_at(source, track_pattern, "evaluate")
    questions.require_known(Names(_classes(contents), BACKGROUND_NAME, [*frames.images.columns, _MODEL_CLASS]))
    matching = Matching.of(contents.rule).with_match(match, contents.knowledge)
    examined = score_boxes(model, contents, frames, matching)
    refuse_used(contents, examined.fingerprints, frames.images.path)
    boxes = examined.boxes
    if not boxes.right.any():
        labels = ", ".join(repr(label.name) for label in contents.rule.labels)
        raise InputError(f"no box of the model is right in {frames.images.path}: check that its labels are {labels}")
    # Where nobody has labelled persons, a box on a person is no phantom.
    absent = [label for label in matching.absent(frames) if label in contents.rule.monitored]
    tested = ~np.isin(boxes.label, absent)
    clear, accepted = tested & (boxes.right | boxes.phantom), boxes.results["reason"] == OK
    known = tested & (boxes.right | ~examined.unlabelled)
    scores = {name: values[known] for name, values in examined.scores.items()}
    strict = compare(scores, {MONITOR: accepted[known]}, ~boxes.right[known], boxes.drive[known], BY_CONFIDENCE)
    loose, area = int((~clear).sum()), strict[MONITOR]["missed_area"]["value"]
    counts: Report = {"right": int(boxes.right.sum()), "phantom": int((boxes.phantom & tested).sum()), "loose": loose}
    counts |= {"loose_accepted": int((accepted & ~clear).sum()), "unmonitored": examined.unmonitored}
    notes = [
        "A wrong prediction is a phantom here: a box whose IoU is under 0.1 with every object of its label. Objects "
        "that the detector missed are not seen.",
        f"Left out are {loose:,} loose boxes, which are neither right nor phantoms, and {examined.unmonitored:,} boxes "
        "of unmonitored classes."
        + ("" if area is None else f" With the loose ones counted as wrong, the AUROC error ratio is {area:.2f}."),
    ]
    labelled, sentence = _labelled(examined.frames)
    figures = {"boxes": counts, "labelled": labelled, "loose_as_wrong": strict}
    waived, blocked = _untested(matching, absent)
    ignored = dict.fromkeys(waived, 0) | ignored_by(match, (box.label for found in frames.boxes for box in found))
    read = Source.of(frames.images, examined.problems, ignored)
    judged = replace(_judged(contents, examined, clear), image_columns=frames.images.columns)
    return Findings(in_runs(judged), read, figures, [sentence, *notes], blocked=blocked)
