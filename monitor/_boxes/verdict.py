"""The verdict for one box of a detector."""

import struct
from typing import Any

from .._format.codes import NO_CLASS, OK, PACKED_RESULT, REASONS, RESULT_FIELDS, UNMONITORED
from .._verdict import Verdict
from .contents import BOX_RESULT, EVIDENCE, DetectorContents

BACKGROUND_NAME = "background"
_TAIL = struct.Struct("<5f2H")  # the fields of BOX_RESULT that follow those of every verdict
_PREDICTED, _OTHER = map(RESULT_FIELDS.index, ("predicted", "other"))
_NAN = float("nan")


def shared_attributes(contents: DetectorContents, name: str | None) -> dict[str, str]:
    """What the knowledge base says of every class that the label of this name covers."""
    knowledge, names = contents.knowledge, [label.name for label in contents.labels]
    label = names.index(name) if name in names else None
    rows = [choices for choices, own in zip(knowledge.choices, contents.label_of, strict=True) if own == label]
    groups = zip(knowledge.groups, knowledge.values, zip(*rows, strict=True), strict=False)
    return {group: values[column[0]] for group, values, column in groups if len(set(column)) == 1}


def explain_box(contents: DetectorContents, row: int, reason: str, evidence: str, looks_like: str) -> str:
    """For a box that has a score. `row` is its class's in the knowledge base."""
    knowledge, own = contents.knowledge, contents.labels[contents.label_of[row]].name
    name, sight = knowledge.names[row], f"it looks like {looks_like}"
    if reason == REASONS[OK]:
        return f"{name} accepted: {sight}" if looks_like == own else f"{name} accepted, although {sight}"
    if looks_like != own:
        due = {g: v[c] for g, v, c in zip(knowledge.groups, knowledge.values, knowledge.choices[row], strict=True)}
        other = [f"{g}: {value}" for g, value in shared_attributes(contents, looks_like).items() if value != due[g]]
        sight += f" ({', '.join(other)})" * bool(other)
    joint = ", but" if looks_like == own else ", and"
    cause = {
        "confidence": f"{joint} the detector is unsure",
        "appearance": ", but only faintly" * (looks_like == own),
        "size": f"{joint} its size does not fit its place",
    }[evidence]
    return f"{name} rejected: {sight}{cause}; its {evidence} weighed most"


class BoxVerdict(Verdict):
    """Whether to trust one box, and why. A frame that could not be judged gets one, whose `box` is None."""

    __slots__ = ("_contents",)

    def __init__(self, record: bytes, contents: DetectorContents, problem: str = "") -> None:
        """Private: verdicts come from `attach_detector` and `Guard.boxes`."""
        self._record, self._knowledge, self._problem, self._contents = record, contents.knowledge, problem, contents

    @property
    def box(self) -> tuple[float, float, float, float] | None:
        """x, y, width and height. None where they are not finite."""
        x, y, width, height = _TAIL.unpack_from(self._record, PACKED_RESULT.size)[:4]
        return (x, y, width, height) if abs(x + y + width + height) < float("inf") else None

    @property
    def confidence(self) -> float | None:
        """The detector's own. None where it is not finite."""
        confidence: float = _TAIL.unpack_from(self._record, PACKED_RESULT.size)[4]
        return confidence if abs(confidence) < float("inf") else None

    @property
    def evidence(self) -> str | None:
        """What spoke most against the box: `confidence`, `appearance` or `size`."""
        return EVIDENCE[int(_TAIL.unpack_from(self._record, PACKED_RESULT.size)[5])] if self._judged else None

    @property
    def looks_like(self) -> str | None:
        """A label of the data that the monitor was fitted on, or `background`."""
        if not self._judged:
            return None
        labels, other = self._contents.labels, int(PACKED_RESULT.unpack_from(self._record)[_OTHER])
        return labels[other].name if other < len(labels) else BACKGROUND_NAME

    @property
    def attributes(self) -> dict[str, str] | None:
        """Those of the label that it looks like. Background has none."""
        return shared_attributes(self._contents, self.looks_like) if self._judged else None

    @property
    def distance(self) -> None:
        """A box has none."""

    @property
    def clarity(self) -> None:
        """A box has none."""

    def explain(self) -> str:
        if self._record[0] == UNMONITORED:
            return f"{self.label} not judged: the monitor's data has no label for this class"
        if not self._judged:
            return f"{self.label or ('box' if self._is_box else 'frame')} rejected: {self._problem}"
        row = PACKED_RESULT.unpack_from(self._record)[_PREDICTED]
        return explain_box(self._contents, row, self.reason, str(self.evidence), str(self.looks_like))

    @property
    def _is_box(self) -> bool:
        return self.box is not None or bool(_TAIL.unpack_from(self._record, PACKED_RESULT.size)[6])

    def _embedding(self) -> None:
        """A box has none."""

    def _fields(self) -> dict[str, Any]:
        box = self.box and list(self.box)
        own = {"box": box, "confidence": self.confidence, "evidence": self.evidence, "looks_like": self.looks_like}
        return super()._fields() | own


def unjudged_frame(reason: int, contents: DetectorContents, problem: str) -> BoxVerdict:
    """Stands for all the boxes of a frame: an empty list would say that the road is clear."""
    head = PACKED_RESULT.pack(*({"reason": reason, "predicted": NO_CLASS}.get(name, 0) for name in RESULT_FIELDS))
    return BoxVerdict((head + _TAIL.pack(*[_NAN] * 5, 0, 0)).ljust(BOX_RESULT.itemsize, b"\0"), contents, problem)
