"""Judges the detector and its monitor together: the objects that they miss, and the phantoms that they let through."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data._datasets.dataset import Frames
from ...data._messages import counted
from ...data._table import fold
from ...export._boxes.judging import places
from ...export._boxes.matching import Matching
from ...export._boxes.truth import RIGHT, Objects, compare, one_to_one
from ...export._calibration.bounds import Shares
from ...monitor._boxes.overlap import overlaps
from ...monitor._format.codes import NO_CLASS, OK, OVERLOOKED, UNMONITORED
from ...monitor._format.contents import Doubles, Floats, Indices, Mask
from .._evaluation.gate import judge_mean, percent, slices_of
from .._evaluation.judged import ACCEPTED, STAGES, Report
from .._evaluation.measures import MISSED, PHANTOMS, Measured
from .._evaluation.requirements import Requirement
from .._evaluation.slices import CLASS, SIZE, Columns, Slice, by_steps

_MOST_MISSED = 0.5  # of a class, unless a requirement allows more


class FrameBoxes(NamedTuple):
    """The model's boxes, the most confident first, and then the overlooked ones."""

    boxes: Floats
    labels: Indices
    """NO_CLASS where the data cannot tell whether the box is right."""
    confidence: Floats
    probability: Floats
    accepted: Mask
    overlooked: Mask

    @classmethod
    def of(cls, results: NDArray[Any], label_of: Sequence[int]) -> "FrameBoxes":
        results = results[np.isfinite(places(results)).all(axis=1) & np.isfinite(results["confidence"])]
        labels, reason = np.take([*label_of, NO_CLASS], results["predicted"], mode="clip"), results["reason"]
        scores = results["confidence"], np.nan_to_num(results["probability"])
        return cls(places(results), labels, *scores, np.isin(reason, (OK, UNMONITORED)), reason == OVERLOOKED)

    def where(self, kept: Mask | Indices) -> "FrameBoxes":
        return FrameBoxes._make(column[kept] for column in self)


def to_find(objects: Objects) -> Mask:
    """Says which of the labelled boxes are objects that a detector should find."""
    return np.asarray((objects.labels != NO_CLASS) & ~objects.crowd & ~objects.difficult)


def likeness(found: FrameBoxes, objects: Objects) -> Floats:
    """Gives the IoU of each box with each labelled one. It is 0 unless that is an object to find, of the same label."""
    fits = (found.labels[:, None] == objects.labels) & to_find(objects)
    return np.where(fits, overlaps(found.boxes, objects.boxes), 0)


def finders(found: FrameBoxes, objects: Objects, least: float = RIGHT) -> Indices:
    """Gives each object's box, or -1."""
    return one_to_one(likeness(found, objects), least)


def _stages(found: FrameBoxes) -> Iterator[FrameBoxes]:
    """Yields the boxes that count in each of the STAGES."""
    for kept in ~found.overlooked, found.accepted, found.accepted | found.overlooked:
        yield found.where(kept & (found.labels != NO_CLASS))


def _cells(frames: Frames, rows: Indices) -> dict[str, list[str]]:
    return {name: [cells[row] for row in rows] for name, cells in frames.images.columns.items()}


class System:
    """`found` and `units` have a value for every frame of the data, also for one that could not be judged."""

    def __init__(
        self,
        frames: Frames,
        matching: Matching,
        objects: Sequence[Objects],
        found: Sequence[FrameBoxes],
        units: Indices,
    ) -> None:
        self._units, self._overlooked = units, {"boxes": 0, "found": 0, "false_alarms": 0}
        missed: dict[str, list[bool]] = {stage: [] for stage in STAGES}
        phantoms: dict[str, list[tuple[int, int, float]]] = {stage: [] for stage in STAGES}
        for row, (labelled, boxes) in enumerate(zip(objects, found, strict=True)):
            for stage, own in zip(STAGES, _stages(boxes), strict=True):
                finder, truth = finders(own, labelled), compare(own.boxes, own.labels, labelled)
                missed[stage] += (finder[to_find(labelled)] < 0).tolist()
                wrong = own.where(truth.phantom)
                phantoms[stage] += [(row, *box) for box in zip(wrong.labels, wrong.boxes[:, 2:].min(1), strict=True)]
            finds = np.isin(np.arange(len(own.labels)), finder)
            for name, boxes_counted in ("boxes", True), ("found", finds), ("false_alarms", ~finds & ~truth.ignored):
                self._overlooked[name] += int((own.overlooked & boxes_counted).sum())
        self._missed = {stage: np.array(events, np.bool_) for stage, events in missed.items()}
        tables = {stage: np.array(rows, np.float64).reshape(-1, 3) for stage, rows in phantoms.items()}
        self._phantom_frames = {stage: table[:, 0].astype(int) for stage, table in tables.items()}
        self._object_frames, of_objects = self._objects(frames, matching, objects)
        self.columns = {MISSED: of_objects, PHANTOMS: self._phantom_columns(frames, matching, tables[ACCEPTED])}

    @staticmethod
    def _objects(frames: Frames, matching: Matching, objects: Sequence[Objects]) -> tuple[Indices, Columns]:
        """Gives each object's frame, and the objects' slices. A class is a label of the data."""
        wanted = [
            (row, frames.boxes[row][at]) for row, own in enumerate(objects) for at in np.flatnonzero(to_find(own))
        ]
        rows, known = np.array([row for row, _ in wanted], np.int64), matching.known
        labels = np.array([fold(box.label) for _, box in wanted], str)
        names = {fold(name): name for name in frames.labels if known.get(fold(name), NO_CLASS) != NO_CLASS}
        made = {CLASS: [Slice(CLASS, name, np.flatnonzero(labels == key)) for key, name in names.items()]}
        made[SIZE] = by_steps(SIZE, np.array([min(box.box[2:]) for _, box in wanted], np.float64))
        places = np.array([known[label] for label in labels])
        joined = {
            fold(name): Slice(CLASS, name, np.flatnonzero(places == at)) for at, name in enumerate(matching.names)
        }
        return rows, Columns(made, _cells(frames, rows), frames.images.columns, joined)

    @staticmethod
    def _phantom_columns(frames: Frames, matching: Matching, phantoms: Doubles) -> Columns:
        """The rows are the frames and then the accepted phantoms. Every frame counts for each class and size."""
        every, (frame, label, size) = np.arange(len(frames)), phantoms.T

        def with_frames(part: Slice) -> Slice:
            return part._replace(rows=np.r_[every, len(every) + part.rows])

        classes = [
            with_frames(Slice(CLASS, name, np.flatnonzero(label == at))) for at, name in enumerate(matching.names)
        ]
        absent = matching.absent(frames)  # nothing is known of the phantoms of a label that the data lacks
        tested = {at: part for at, part in enumerate(classes) if at not in absent}
        made = {CLASS: [*tested.values()], SIZE: [*map(with_frames, by_steps(SIZE, size))]}
        aliases = {name: tested[at] for name, at in matching.known.items() if at in tested}
        return Columns(made, _cells(frames, np.r_[every, frame.astype(int)]), {}, aliases)

    def missed(self, rows: Indices | None = None, stage: str = ACCEPTED) -> Measured:
        chosen = slice(None) if rows is None else rows
        events, units = self._missed[stage][chosen], self._units[self._object_frames[chosen]]
        return Measured(int(events.sum()), len(events), Shares.of_crops(events, units))

    def phantoms(self, rows: Indices | None = None, stage: str = ACCEPTED) -> Measured:
        units = np.r_[self._units, self._units[self._phantom_frames[stage]]]
        is_frame, chosen = np.arange(len(units)) < len(self._units), slice(None) if rows is None else rows
        return Measured.of_rate(*(np.bincount(units[chosen], mask[chosen]) for mask in (~is_frame, is_frame)))

    def answer(self, requirement: Requirement, track: str) -> Iterator[Report]:
        for name, rows in slices_of(requirement, self.columns[requirement.name]):
            if requirement.name == MISSED:
                measured, whole = self.missed(rows), "labelled objects"
                found = f"{measured.events:,} of {measured.of:,} {whole} have no accepted box"
            else:
                measured, whole = self.phantoms(rows), "frames"
                found = f"{counted(int(measured.events), 'accepted phantom')} in {counted(measured.of, 'frame')}"
            yield {"slice": name} | judge_mean(requirement, measured, found, whole, track)

    def withheld(self, requirements: Sequence[Requirement]) -> str | None:
        """Says why these requirements, even if they are met, do not show that enough objects are found."""
        columns, limits = self.columns[MISSED], [one for one in requirements if one.name == MISSED]
        classes = [(self.missed(part.rows).as_json()["share"], part) for part in columns.of(CLASS) if len(part.rows)]
        covers = [(one.limit, rows) for one in limits for _, rows in slices_of(one, columns)]
        for share, part in sorted(classes, key=lambda pair: -pair[0]):
            stated = [limit for limit, rows in covers if rows is None or np.isin(part.rows, rows).all()]
            if not limits or share > max([_MOST_MISSED, *stated]):
                return (
                    f"{percent(share)} of the objects of the class {part.value!r} are missed, and they have no limit. "
                    f"Require {MISSED}[class={part.value}]<=VALUE"
                )
        return None

    def figures(self, by: Sequence[str]) -> Report:
        def missed(rows: Indices | None) -> Report:
            return {stage: self.missed(rows, stage).as_json() for stage in STAGES}

        columns = self.columns[MISSED]
        names = dict.fromkeys(columns.name(name) for name in (CLASS, SIZE, f"{CLASS},{SIZE}", *by) if columns.has(name))
        return {
            "frames": len(self._units),
            MISSED: missed(None),
            PHANTOMS: {stage: self.phantoms(None, stage).as_json() for stage in STAGES},
            "overlooked": self._overlooked,
            "slices": {
                name: [{"value": part.values} | missed(part.rows) for part in columns.of(name) if len(part.rows)]
                for name in names
            },
        }
