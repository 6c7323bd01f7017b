"""Judges labelled frames with the real kernel, and compares each box with the labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from ...data._annotations.exif import WAY_OUT
from ...data._annotations.find import FORMATS
from ...data._datasets.dataset import Frames, open_frames
from ...data._messages import progress, warn
from ...data._recordings.footage import is_footage
from ...data._splits import Purpose
from ...monitor._boxes.contents import BOX_RESULT, BoxFile
from ...monitor._boxes.judge import RECORD, verdicts_of
from ...monitor._boxes.verdict import BoxVerdict
from ...monitor._format.codes import BAD_INPUT, NO_CLASS
from ...monitor._format.contents import Floats, Indices, Mask, Pixels
from ...monitor._format.errors import InputError
from ...monitor._image.prepare import Unreadable
from ...monitor._session import Session
from ...monitor._verdict import FrameResult, Verdict
from .._examples import Examples
from .._fitting.workers import in_parallel
from .truth import compare

_NAMED = 5  # frames that get a warning each
_CHANCE = 0.25  # photos whose boxes fit better when turned, for each one that is better as it is


class Boxes(NamedTuple):
    """The boxes of monitored classes in some frames. Each array has one value a box."""

    results: NDArray[Any]
    frame: Indices
    """A position among the examples."""
    drive: Indices
    """The frame's own number where the data has no drives."""
    label: Indices
    right: Mask
    phantom: Mask
    shows: Indices
    matched: Mask
    ignored: Mask
    position: Indices
    """Among all the frames' boxes, unmonitored ones included."""

    def where(self, kept: Mask) -> "Boxes":
        return Boxes._make(column[kept] for column in self)

    def verdict(self, box: int, contents: BoxFile) -> BoxVerdict:
        return verdicts_of(self.results[box : box + 1].view(RECORD), contents)[0]

    @property
    def odds(self) -> Floats:
        """Each box's log-odds. They are infinite for bad input, which no limit accepts."""
        return np.where(self.results["reason"] == BAD_INPUT, np.float32(np.inf), self.results["log_odds"])


def drives_of(frames: Examples) -> Indices:
    """Each frame's drive, or its own number where the data has no drives."""
    return frames.rows if frames.tracks is None else frames.tracks


def numbered_frames(frames: Examples, task: str) -> Iterator[tuple[int, Pixels | Unreadable]]:
    return enumerate(progress(frames.dataset.read(frames.rows), task, "frame", len(frames)))


def places(results: NDArray[Any]) -> Floats:
    return structured_to_unstructured(results[["x", "y", "width", "height"]], np.float32)


def records_of(verdicts: Iterable[Verdict]) -> NDArray[Any]:
    return np.frombuffer(b"".join(verdict._record for verdict in verdicts), BOX_RESULT)


def result_of(session: Session, frames: Examples, job: tuple[int, Any]) -> FrameResult[Any] | Unreadable:
    """Judges a numbered frame, or gives the reason why it cannot be judged."""
    position, frame = job
    if (result := session.judge([frame])).problem:
        problem = frame.problem if isinstance(frame, Unreadable) else f"{frames.source(position)}: {result.problem}"
        if result[0].reason == "fault":
            raise InputError(problem)
        return Unreadable(problem)
    return result


def _require_upright(frames: Examples, gains: dict[int, int]) -> None:
    """`gains` are the right boxes that each photo would gain by the other reading of its EXIF orientation."""
    better = [row for row, gain in gains.items() if gain > 0]
    if len(better) > _CHANCE * sum(gain < 0 for gain in gains.values()):
        raise InputError(
            f"the model's boxes show that the labels of {len(better):,} photos, such as {frames.source(better[0])}, "
            f"are turned or mirrored against the picture, by its EXIF orientation: {WAY_OUT}"
        )


def compared(contents: BoxFile, frames: Examples, found: Sequence[NDArray[Any]]) -> Boxes:
    """`found` holds the results of each frame."""
    parts, start, gains = [], 0, {}
    for row, (objects, results) in enumerate(zip(frames.labels, found, strict=True)):
        labels = np.take([*contents.rule.label_of, NO_CLASS], results["predicted"], mode="clip")
        kept = (labels != NO_CLASS) & np.isfinite(places(results)).all(axis=1)
        outcomes = compare(places(results[kept]), labels[kept], objects)
        if objects.otherwise is not None:
            turned = compare(places(results[kept]), labels[kept], replace(objects, boxes=objects.otherwise))
            gains[row] = int(turned.right.sum() - outcomes.right.sum())
        positions, start = start + np.flatnonzero(kept), start + len(results)
        parts.append((results[kept], np.full(kept.sum(), row), labels[kept], *outcomes[1:], positions))
    _require_upright(frames, gains)
    results, frame, *rest = map(np.concatenate, zip(*parts, strict=True))
    return Boxes(results, frame, drives_of(frames)[frame], *rest)


def results_of(model: Path, contents: BoxFile, frames: Examples) -> list[NDArray[Any]]:
    jobs = numbered_frames(frames, "calibrating")
    work = in_parallel(partial(Session, model, contents), lambda session, job: result_of(session, frames, job), jobs)
    found = list(work)
    problems = [result.problem for result in found if isinstance(result, Unreadable)]
    for problem in problems[:_NAMED]:
        warn(f"a frame is left out ({len(problems):,} in all): {problem}")
    return [records_of(() if isinstance(one, Unreadable) else one) for one in found]


def judge_frames(model: Path, contents: BoxFile, frames: Examples) -> Boxes:
    return compared(contents, frames, results_of(model, contents, frames))


def frames_at(source: object, track_pattern: str | None, purpose: Purpose = "fit") -> Frames:
    if not isinstance(source, str | Path):
        raise InputError(f"a detector needs frames with boxes: give the path of {FORMATS}")
    if is_footage(source):
        raise InputError(f"{source} has no labels, and the model's own are no truth to {purpose} by: give {FORMATS}")
    return open_frames(Path(source), track_pattern, purpose)
