"""Judges labelled frames with the real kernel, and compares each box with the labels."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from ...data._datasets.frames import Frames, open_frames
from ...data._images import Unreadable
from ...data._messages import warn
from ...monitor._boxes.contents import BOX_RESULT, DetectorContents
from ...monitor._boxes.judge import RECORD, verdicts_of
from ...monitor._boxes.session import DetectorSession
from ...monitor._boxes.verdict import BoxVerdict
from ...monitor._format.codes import BAD_INPUT, NO_CLASS
from ...monitor._format.contents import Floats, Indices, Mask
from ...monitor._format.errors import InputError
from .matching import Matching, Objects, compare
from .passes import over_frames


class Boxes(NamedTuple):
    """The boxes of monitored classes in some frames. Each array has one value a box."""

    results: NDArray[Any]
    frame: Indices
    drive: Indices
    """The frame's own number where the data has no drives."""
    label: Indices
    right: Mask
    phantom: Mask
    shows: Indices
    position: Indices
    """Among all the frames' boxes, unmonitored ones included."""

    def where(self, kept: Mask) -> "Boxes":
        return Boxes._make(column[kept] for column in self)

    def verdict(self, box: int, contents: DetectorContents) -> BoxVerdict:
        return verdicts_of(self.results[box : box + 1].view(RECORD), contents)[0]

    @property
    def odds(self) -> Floats:
        """Infinite for bad input, which no limit accepts."""
        return np.where(self.results["reason"] == BAD_INPUT, np.float32(np.inf), self.results["distance"])


def drives_of(frames: Frames) -> Indices:
    return np.arange(len(frames)) if frames.drives is None else frames.drives


def places(results: NDArray[Any]) -> Floats:
    return structured_to_unstructured(results[["x", "y", "width", "height"]], np.float32)


def matching_of(contents: DetectorContents) -> Matching:
    return Matching(tuple(label.name for label in contents.labels), contents.label_of)


def results_of(session: DetectorSession, frames: Frames, row: int, frame: Any) -> NDArray[Any]:
    """The kernel's results for a frame. One that cannot be judged has none, and gets a warning."""
    verdicts = session(frame)
    if verdicts and not verdicts[0]._is_box:
        problem = (
            frame.problem if isinstance(frame, Unreadable) else f"{frames.images.source(row)}: {verdicts[0]._problem}"
        )
        if verdicts[0].reason == "fault":
            raise InputError(problem)
        warn(f"a frame is left out: {problem}")
        verdicts = []
    return np.frombuffer(b"".join(verdict._record for verdict in verdicts), BOX_RESULT)


def compared(contents: DetectorContents, frames: Frames, rows: Sequence[int], found: Sequence[NDArray[Any]]) -> Boxes:
    """`found` holds the results of each of `rows`."""
    names, parts, start = matching_of(contents).of_data(frames), [], 0
    for row, results in zip(rows, found, strict=True):
        labels = np.take([*contents.label_of, NO_CLASS], results["predicted"], mode="clip")
        kept = (labels != NO_CLASS) & np.isfinite(places(results)).all(axis=1)
        outcomes = compare(places(results[kept]), labels[kept], Objects.of(frames, row, names))
        positions, start = start + np.flatnonzero(kept), start + len(results)
        parts.append((results[kept], np.full(kept.sum(), row), labels[kept], *outcomes[1:], positions))
    results, frame, *rest = map(np.concatenate, zip(*parts, strict=True))
    return Boxes(results, frame, drives_of(frames)[frame], *rest)


def judge_frames(model: Path, contents: DetectorContents, frames: Frames, rows: Sequence[int]) -> Boxes:
    def work(session: DetectorSession, row: int, frame: Any) -> NDArray[Any]:
        return results_of(session, frames, row, frame)

    found = over_frames(frames, rows, "calibrating", partial(DetectorSession, model, contents), work)
    return compared(contents, frames, rows, list(found))


def frames_at(source: object, track_pattern: str | None) -> Frames:
    if not isinstance(source, str | Path):
        raise InputError("a detector needs frames with boxes: give the path of COCO, YOLO or Pascal VOC data")
    return open_frames(Path(source), track_pattern)
