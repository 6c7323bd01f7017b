"""The verdict for one crop of a classifier, and the words of its explanation."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._format.codes import INVALID_ATTRIBUTES, LOW_CONFIDENCE, NO_CLASS, OK, PACKED_RESULT, UNKNOWN_SUBJECT
from .._format.contents import Floats
from .._format.knowledge import LEARNED, OTHER, UNCLEAR, Knowledge, Subject
from .._verdict import Problem, Verdict


def _phrase(group: str, value: str | None, clarity: float, expected: bool, groups: Sequence[str]) -> str:
    """Yes, no and none say nothing without their group, and an absence is news only where it was not expected.

    A value that names a group, as the pictogram "number" does, leaves the word to that group. None is OTHER.
    """
    if clarity < UNCLEAR:
        return f"{group} unclear"
    if value is None:
        return f"another {group}"
    if value.lower() == "yes":
        return group
    if value.lower() in ("no", "none"):
        return "" if expected else f"not {group}" if value.lower() == "no" else f"no {group}"
    return "" if value in groups else value


def describe(groups: Sequence[str], values: Sequence[str]) -> str:
    """A named subject's attributes. A value is empty where it is not known."""
    pairs = zip(groups, values, strict=True)
    return ", ".join(filter(None, (_phrase(group, value, 1, True, groups) for group, value in pairs)))


def explain(knowledge: Knowledge, reason: int, predicted: int, other: int, seen: Sequence[tuple[int, float]]) -> str:
    """`seen` holds each group's choice and clarity. A choice past the group's values is OTHER."""
    label = knowledge.names[predicted]
    if reason == UNKNOWN_SUBJECT:
        name, description, _ = knowledge.subjects[other]
        known = f" ({description})" if description else ""
        return f"{label} rejected: this is '{name}', which the model does not know{known}"
    groups = zip(knowledge.groups, knowledge.values, knowledge.choices[predicted], seen, strict=True)
    phrases = (
        _phrase(group, values[got] if got < len(values) else None, clarity, got == due, knowledge.groups)
        for group, values, due, (got, clarity) in groups
    )
    sight = "seen as " + (", ".join(filter(None, phrases)) or "having none of the attributes")
    if any(group.startswith(LEARNED) for group in knowledge.groups):
        sight += " (learned attributes)"
    if reason == OK:
        return f"{label} accepted: {sight}"
    if reason == LOW_CONFIDENCE:
        return f"{label} rejected: {sight}; that fits, but the evidence is too weak"
    if any(got == len(values) for values, (got, _) in zip(knowledge.values, seen, strict=True)):
        return f"{label} rejected: {sight}; that is like nothing that the model knows"
    if reason == INVALID_ATTRIBUTES:
        return f"{label} rejected: {sight}; no class has these attributes"
    return f"{label} rejected: {sight}; that fits {knowledge.names[other]} better"


class CropVerdict(Verdict):
    """Three runs of float32 end its record: the heads' outputs, each group's "other", and the decoded values."""

    __slots__ = ()

    @classmethod
    def unjudged(cls, reason: int, knowledge: Knowledge, problem: Problem) -> "CropVerdict":
        """The rejection of a crop that never reached the kernel."""
        return cls(PACKED_RESULT.pack(reason, 0, NO_CLASS, NO_CLASS, 0, 0), knowledge, problem)

    @property
    def subject(self) -> str | None:
        return self._subject.name if self._subject else None

    @property
    def distance(self) -> float | None:
        return float(PACKED_RESULT.unpack_from(self._record)[-1]) if self._judged else None

    @property
    def attributes(self) -> dict[str, str] | None:
        if not self._judged:
            return None
        return {group: value for group, (value, _) in zip(self._knowledge.groups, self._sights(), strict=True)}

    @property
    def clarity(self) -> dict[str, float] | None:
        if not self._judged:
            return None
        return {group: clarity for group, (_, clarity) in zip(self._knowledge.groups, self._sights(), strict=True)}

    def explain(self) -> str:
        if cause := self._cause:
            return f"{self.label or 'frame'} rejected: {cause.text}"
        reason, _, predicted, other, _, _ = PACKED_RESULT.unpack_from(self._record)
        return explain(self._knowledge, reason, predicted, other, self._seen())

    _vote = Verdict.class_id

    def _log_fields(self) -> dict[str, Any]:
        if not self._judged:
            return {}
        values, clarities = zip(*self._sights(), strict=True)
        return {"attributes": values, "clarity": [int(1000 * clarity) / 1000 for clarity in clarities]}

    def _sights(self) -> list[tuple[str, float]]:
        """Gives each group's value by name, and its clarity. A named subject has the values given to it."""
        groups = zip(self._knowledge.values, self._seen(), strict=True)
        sights = [(values[choice] if choice < len(values) else OTHER, clarity) for values, (choice, clarity) in groups]
        if subject := self._subject:
            return [(given, 1.0) if given else sight for given, sight in zip(subject.values, sights, strict=True)]
        return sights

    def _seen(self) -> list[tuple[int, float]]:
        """Gives each group's highest value, and its lead over the next, capped at 1. OTHER comes last."""
        starts, numbers = self._knowledge.offsets, memoryview(self._record)[PACKED_RESULT.size :].cast("f")
        reading, others = numbers[-starts[-1] :].tolist(), numbers[1 - starts[-1] - len(starts) : -starts[-1]].tolist()
        seen = []
        for index, (start, end) in enumerate(pairwise(starts)):
            group = [*reading[start:end], others[index] if others else -math.inf]
            *_, second, top = sorted(group)
            seen.append((group.index(top), min(top - second, 1.0)))
        return seen

    def _embedding(self) -> Floats | None:
        """The outputs of all heads, or the decoded attribute values where the score has no heads."""
        if not self._judged:
            return None
        numbers = np.frombuffer(self._record, np.float32, offset=PACKED_RESULT.size)
        values = self._knowledge.offsets[-1]
        outputs = numbers[: -values - len(self._knowledge.groups)]
        return outputs if len(outputs) else numbers[-values:]

    @property
    def _subject(self) -> Subject | None:
        named = self._reason == UNKNOWN_SUBJECT
        return self._knowledge.subjects[self._code("other")] if named else None
