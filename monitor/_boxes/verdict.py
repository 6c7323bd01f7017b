"""The verdict for one box of a detector."""

import math
import struct
from typing import Any

import numpy as np

from .._format.codes import NO_CLASS, OK, OVERLOOKED, PACKED_RESULT, REASONS, UNMONITORED
from .._format.contents import Floats
from .._verdict import FrameResult, Problem, Verdict
from .contents import EVIDENCE, MAX_UNITS, BoxFile

BACKGROUND_NAME = "background"
_TAIL = struct.Struct("<6f2H")  # the fields of BOX_RESULT that follow those of every verdict, up to the look


def shared_attributes(contents: BoxFile, name: str | None) -> dict[str, str]:
    """What the knowledge base says of every class that the label of this name covers."""
    knowledge, names = contents.knowledge, [label.name for label in contents.rule.labels]
    label = names.index(name) if name in names else None
    rows = [choices for choices, own in zip(knowledge.choices, contents.rule.label_of, strict=True) if own == label]
    groups = zip(knowledge.groups, knowledge.values, zip(*rows, strict=True), strict=False)
    return {group: values[column[0]] for group, values, column in groups if len(set(column)) == 1}


def explain_box(contents: BoxFile, row: int, reason: str, evidence: str, looks_like: str) -> str:
    """Explains a box that has a score. `row` is that of its class in the knowledge base."""
    own = contents.rule.labels[contents.rule.label_of[row]].name
    name, sight = contents.knowledge.names[row], f"it looks like {looks_like}"
    if reason == REASONS[OK]:
        return f"{name} accepted: {sight}" if looks_like == own else f"{name} accepted, although {sight}"
    joint = ", but" if looks_like == own else ", and"
    cause = {
        "confidence": f"{joint} the detector is unsure",
        "appearance": ", but only faintly" if looks_like == own else "",
        "size": f"{joint} its size does not fit its place",
    }[evidence]
    return f"{name} rejected: {sight}{cause}; its {evidence} weighed most"


class BoxVerdict(Verdict):
    """Whether to trust one box, and why. A frame that could not be judged gets one, whose `box` is None."""

    __slots__ = ("_contents",)

    def __init__(self, record: bytes, contents: BoxFile, problem: Problem | None = None) -> None:
        """Private: verdicts come from `attach_detector` and `Guard.boxes`."""
        Verdict.__init__(self, record, contents.knowledge, problem)
        self._contents = contents

    def __bool__(self) -> bool:
        """A box of an unmonitored class passes, since nothing speaks against it."""
        return self._reason in (OK, UNMONITORED, OVERLOOKED)

    @property
    def _tail(self) -> tuple[Any, ...]:
        """x, y, width, height, the confidence, the probability, and the codes of the evidence and of the problem."""
        return _TAIL.unpack_from(self._record, PACKED_RESULT.size)

    @property
    def box(self) -> tuple[float, float, float, float] | None:
        """x, y, width and height. None where they are not finite."""
        x, y, width, height = self._tail[:4]
        return (x, y, width, height) if math.isfinite(x + y + width + height) else None

    @property
    def confidence(self) -> float | None:
        """The detector's own confidence. None where it is not finite."""
        confidence: float = self._tail[4]
        return confidence if math.isfinite(confidence) else None

    @property
    def probability(self) -> float | None:
        """That the box is right: on an object of its label, with an IoU of at least 0.5, and no duplicate.

        It is the confidence where the box is not judged, or where the monitor was exported without a probability.
        """
        probability: float = self._tail[5]
        return probability if math.isfinite(probability) else None

    @property
    def evidence(self) -> str | None:
        """What spoke most against the box: `confidence`, `appearance` or `size`."""
        return EVIDENCE[int(self._tail[6])] if self._judged else None

    @property
    def looks_like(self) -> str | None:
        """A label of the data that the monitor was fitted on, or `background`."""
        if not self._judged:
            return None
        labels, other = self._contents.rule.labels, self._code("other")
        return labels[other].name if other < len(labels) else BACKGROUND_NAME

    @property
    def attributes(self) -> dict[str, str] | None:
        """The attributes of the label that it looks like. Background has none."""
        return shared_attributes(self._contents, self.looks_like) if self._judged else None

    def explain(self) -> str:
        if cause := self._cause:
            is_box = self.box is not None or self._tail[7]
            return f"{self.label or ('box' if is_box else 'frame')} rejected: {cause.text}"
        if self._reason == OVERLOOKED:
            return f"{self.label} overlooked: the detector is too unsure to report it, but it may well be real"
        if not self._judged:
            return f"{self.label} not judged: the monitor's data has no label for this class"
        return explain_box(self._contents, self._row, self.reason, str(self.evidence), str(self.looks_like))

    @property
    def _vote(self) -> str | None:
        """The data's label, since a detector may call one vehicle a car and a truck in turns."""
        rule = self._contents.rule
        label = NO_CLASS if self._row == NO_CLASS else rule.label_of[self._row]
        return None if label == NO_CLASS else rule.labels[label].name

    def _embedding(self) -> Floats | None:
        return np.frombuffer(self._record[-MAX_UNITS:], np.int8).astype(np.float32)

    def _place(self, given: Any) -> Any:
        return self.box

    def _log_fields(self) -> dict[str, Any]:
        chances = {"confidence": self.confidence, "probability": self.probability}
        rounded = {name: value and round(value, 3) for name, value in chances.items()}  # further digits fill a log
        return rounded | {"evidence": self.evidence, "looks_like": self.looks_like}

    def _fields(self) -> dict[str, Any]:
        own = {"confidence": self.confidence, "evidence": self.evidence, "looks_like": self.looks_like}
        return super()._fields() | {"box": self.box and list(self.box), "probability": self.probability} | own


def failed_frame(reason: int, contents: BoxFile, problem: Problem) -> FrameResult[BoxVerdict]:
    """One rejection stands for all the frame's boxes, since an empty list would say that the road is clear."""
    record = PACKED_RESULT.pack(reason, 0, NO_CLASS, 0, 0, 0) + _TAIL.pack(*[math.nan] * 6, 0, 0) + bytes(MAX_UNITS)
    result = FrameResult([BoxVerdict(record, contents, problem)])
    result._stands_in = True
    return with_problem(result, contents, problem)


def with_problem(result: FrameResult[BoxVerdict], contents: BoxFile, problem: Problem) -> FrameResult[BoxVerdict]:
    """Marks a frame that cannot be judged. Nothing in it counts as seen."""
    result.problem, result.visibility = problem.text, 0.0 if contents.rule.visibility else None
    return result
