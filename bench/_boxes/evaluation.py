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
from ...export._boxes.judging import Boxes, compared, frames_at, numbered_frames, places, records_of, result_of
from ...export._boxes.matching import JOINT, Matching, labels_of
from ...export._examples import NO_ROW, Examples, fingerprint
from ...export._fitting.workers import in_parallel
from ...export._match import Match, flag, ignored_by, read_match
from ...export._used import refuse_used
from ...monitor._boxes.contents import BoxFile
from ...monitor._boxes.judge import Maps, describe
from ...monitor._boxes.task import BoxTask, FrameJudge
from ...monitor._boxes.verdict import BACKGROUND_NAME
from ...monitor._format.codes import NO_CLASS, OK, REASONS, UNMONITORED
from ...monitor._format.contents import Doubles, Indices, Mask, Pixels
from ...monitor._format.errors import InputError
from ...monitor._image.placement import Surroundings, view_of
from ...monitor._image.prepare import Unreadable
from ...monitor._session import Session
from ...monitor._tracking.sight import is_unfamiliar
from ...monitor._verdict import FrameResult
from .._evaluation.gate import slices_of
from .._evaluation.judged import (
    MONITOR,
    NO_PROBABILITY,
    Classes,
    Identity,
    Judged,
    Report,
    Words,
    image_digest,
    in_runs,
    without_copies,
)
from .._evaluation.measures import OF_PROBABILITY, OF_SYSTEM, OF_TRACKS
from .._evaluation.metrics import compare
from .._evaluation.report import Findings, Questions, Source
from .._evaluation.slices import Names
from .probability import Probability
from .system import FrameBoxes, System
from .tracks import Tracks

BY_CONFIDENCE, PLAIN = "confidence", "without_features"
_MODEL_CLASS = "model class"
_OUTLINE = (255, 214, 0)
_NO_BOXES = records_of(())


class _Seen(NamedTuple):
    """Of one frame. The arrays have a value for each of its boxes."""

    digest: bytes
    fingerprint: int
    results: NDArray[Any]
    plain: Doubles
    brightness: Doubles
    with_overlooked: NDArray[Any]
    is_unfamiliar: bool


class _Examiner(Session):
    """It keeps the latest frame's boxes as the model gave them, in the input's pixels."""

    def __init__(self, model: Path, contents: BoxFile) -> None:
        super().__init__(model, contents)
        self._judge, self.check = cast(FrameJudge, self.check), self._check_and_keep

    def _check_and_keep(self, frames: Sequence[Any]) -> FrameResult[Any]:
        (frame,) = frames
        self._found = self._judge.decode(frame)
        return self._judge.check(self._found, frame)

    def plain_odds(self, frame: Pixels) -> Doubles:
        """Gives the log-odds without the feature maps, for each box of the latest frame."""
        contents, rows = self.task.contents, self._found.boxes
        view = view_of(contents.model.preprocessing, *frame.shape[:2])
        _, terms = describe(rows, Maps(contents.tensors, self._judge.arrays), view)
        labels = labels_of(rows[:, 5], contents.knowledge.ids, contents.rule.label_of)
        weights = contents.rule.plain_odds.take(labels, axis=0, mode="clip")
        return np.asarray((terms * weights).sum(axis=1), np.float64)


def _see(frames: Frames, examples: Examples, session: _Examiner, job: tuple[int, Any]) -> _Seen | Unreadable:
    (row, frame), result = job, result_of(session, examples, job)
    if isinstance(result, Unreadable):
        return result
    results, everything = records_of(result), records_of([*result, *result.overlooked])
    digest = image_digest(frame, sorted((box.label, [round(side) for side in box.box]) for box in frames.boxes[row]))
    unfamiliar = is_unfamiliar(result.familiarity)
    if not len(results):
        return _Seen(digest, fingerprint(frame), results, np.zeros(0), np.zeros(0), everything, unfamiliar)
    spans = np.nan_to_num(places(results), posinf=0, neginf=0).astype(int)
    cuts = (frame[y : y + max(height, 1), x : x + max(width, 1)] for x, y, width, height in spans)
    brightness = np.array([cut.mean() if cut.size else np.nan for cut in cuts])
    return _Seen(digest, fingerprint(frame), results, session.plain_odds(frame), brightness, everything, unfamiliar)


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
    fingerprints: set[int]
    problems: list[str]
    """Why each other frame could not be judged."""
    results: dict[int, NDArray[Any]]
    """All boxes of each judged frame, also the overlooked ones, by the frame's row in the data."""
    unfamiliar: int
    """The number of frames that are unlike the fit."""


def score_boxes(model: Path, contents: BoxFile, frames: Frames, matching: Matching | None = None) -> Examined:
    examples = (matching or Matching.of(contents.rule)).examples(frames)
    jobs = numbered_frames(examples, "evaluating")
    seen = list(in_parallel(partial(_Examiner, model, contents), partial(_see, frames, examples), jobs))
    problems = [one.problem for one in seen if isinstance(one, Unreadable)]
    if not (read := {row: one for row, one in enumerate(seen) if isinstance(one, _Seen)}):
        raise InputError(f"no frame of {frames.images.path} can be judged. The first: {problems[0]}")
    frames, examples = frames.where(list(read)), examples.where(np.array(list(read)))
    digests, fingerprints, results, plain, brightness, everything, unfamiliar = zip(*read.values(), strict=True)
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
    by_row = dict(zip(read, everything, strict=True))
    return Examined(
        frames, boxes, scores, levels, list(digests), others, set(fingerprints), problems, by_row, sum(unfamiliar)
    )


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


def _with_unmonitored(contents: BoxFile, match: Match | None) -> tuple[Matching, list[int]]:
    """Gives the matching, and a label for each class, which may be one that stayed unmonitored.

    The monitor has no record of the classes of such a label. They are those of its name, and those that --match names.
    """
    rule, classes, stated = contents.rule, [*map(fold, contents.knowledge.names)], read_match(match)
    free = {name for name, label in zip(classes, rule.label_of, strict=True) if label == NO_CLASS}
    label_of = {name: label for name, label in Matching.of(rule).known.items() if label not in rule.monitored}
    for label in [label for label in label_of if stated.get(label) and free >= set(map(fold, stated[label]))]:
        label_of |= dict.fromkeys(map(fold, stated.pop(label)), label_of[label])
    covered = zip(classes, rule.label_of, strict=True)
    labels = [label_of.get(name, NO_CLASS) if own == NO_CLASS else own for name, own in covered]
    return Matching.of(rule).with_match(stated, contents.knowledge), labels


def _units(frames: Frames, examined: Examined, run: int) -> Indices:
    """Numbers the independent samples among all frames, as `Judged.units` does among the boxes."""
    digests, tracks = dict(zip(examined.results, examined.digests, strict=True)), frames.images.tracks
    identity = Identity.of([digests.get(row, b"%d" % row) for row in range(len(frames))], tracks)
    return without_copies(np.arange(len(frames)) // run if tracks is None else tracks, identity.tracks)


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
    matching, label_of = _with_unmonitored(contents, match)
    aliases = {name: label for name, label in matching.known.items() if label != NO_CLASS}
    columns = [*frames.images.columns, _MODEL_CLASS]
    asked = [requirement for requirement in questions.requirements if requirement.name in OF_SYSTEM]
    of_boxes = questions._replace(requirements=[one for one in questions.requirements if one not in asked])
    of_boxes.require_known(Names(_classes(contents), BACKGROUND_NAME, columns, aliases))
    objects, lacking = list(matching.examples(frames).labels), matching.absent(frames)
    if sliced := [one for one in asked if one.where]:
        blind = System(frames, matching, objects, [FrameBoxes.of(_NO_BOXES, ())] * len(frames), np.arange(len(frames)))
        for requirement in sliced:  # a misspelt slice is refused before the long work
            slices_of(requirement, blind.columns[requirement.name])
    examined = score_boxes(model, contents, frames, matching)
    refuse_used(contents, examined.fingerprints, frames.images.path)
    boxes = examined.boxes
    if not boxes.right.any():
        labels = ", ".join(repr(label.name) for label in contents.rule.labels)
        raise InputError(f"no box of the model is right in {frames.images.path}: check that its labels are {labels}")
    # Where nobody has labelled persons, a box on a person is no phantom.
    absent = [label for label in lacking if label in contents.rule.monitored]
    tested = ~np.isin(boxes.label, absent)
    clear, accepted = tested & (boxes.right | boxes.phantom), boxes.results["reason"] == OK
    known = tested & (boxes.right | ~boxes.ignored)
    scores = {name: values[known] for name, values in examined.scores.items()}
    strict = compare(scores, {MONITOR: accepted[known]}, ~boxes.right[known], boxes.drive[known], BY_CONFIDENCE)
    loose, area = int((tested & ~clear).sum()), strict[MONITOR]["missed_area"]["value"]
    counts: Report = {"right": int(boxes.right.sum()), "phantom": int((boxes.phantom & tested).sum()), "loose": loose}
    counts |= {"loose_accepted": int((accepted & tested & ~clear).sum()), "unmonitored": examined.unmonitored}
    notes = [
        "A wrong prediction is a phantom here: a box whose IoU is under 0.1 with every object of its label.",
        f"Left out are {loose:,} loose boxes, which are neither right nor phantoms, and {examined.unmonitored:,} boxes "
        "of unmonitored classes."
        + ("" if tested.all() else f" So are {(~tested).sum():,} boxes of labels that the data lacks.")
        + ("" if area is None else f" With the loose ones as wrong, the score's AUROC error ratio is {area:.2f}."),
    ]
    labelled, sentence = _labelled(examined.frames)
    figures = {"boxes": counts, "labelled": labelled, "loose_as_wrong": strict}
    waived, blocked = _untested(matching, absent)
    ignored = dict.fromkeys(waived, 0) | ignored_by(match, (box.label for found in frames.boxes for box in found))
    read = Source.of(frames.images, examined.problems, ignored)
    judged = in_runs(replace(_judged(contents, examined, clear), image_columns=frames.images.columns, aliases=aliases))

    units, has_probability = _units(frames, examined, judged.run), contents.rule.has_probability
    label_of = [NO_CLASS if label in lacking else label for label in label_of]
    found = [FrameBoxes.of(examined.results.get(row, _NO_BOXES), label_of) for row in range(len(frames))]
    system = System(frames, matching, objects, found, units)
    probability = Probability(boxes.where(tested), units[list(examined.results)][boxes.frame[tested]], has_probability)
    tracks = Tracks(frames, objects, found, units, has_probability)
    answers = dict.fromkeys(OF_SYSTEM, system.answer)
    answers |= dict.fromkeys(OF_PROBABILITY, probability.answer) | dict.fromkeys(OF_TRACKS, tracks.answer)
    answered = {one: [*answers[one.name](one, judged.words.track)] for one in asked}
    figures["system"] = system.figures(questions.by) | {"probability": probability.figures, "tracks": tracks.figures}
    if caveat := BoxTask(contents).caveat:
        notes.append(f"{caveat.capitalize()}. The figures here come only from the labels of the data.")
    if frames.images.is_from_a_review:
        notes.append(
            "Only the marked boxes count. All others are among the loose ones, since nothing is known of them."
        )
    if not has_probability:
        notes.append(f"{NO_PROBABILITY}.")
    if examined.unfamiliar:
        share = examined.unfamiliar / len(examined.frames)
        notes.append(f"{share:.0%} of the frames are unlike the fit. There the verdicts lean on the confidence.")
    if labelled["tracks"] and (why := tracks.figures["not_judged"]):
        notes.append(f"Tracks were not judged: {why}.")
    notes += [
        f"No class of the model is known for the unmonitored label {name!r}, so all its objects count as missed. "
        f"Name its classes, as {flag(name, 'CLASS')}."
        for label, name in enumerate(matching.names)
        if label not in (*label_of, *lacking)
    ]
    return Findings(judged, read, figures, [sentence, *notes], {}, blocked, answered, system.withheld(asked))
