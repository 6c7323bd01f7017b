"""A verdict: a copy of the kernel's record, decoded only when asked."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ._crops.verdict import OTHER, explain
from ._format.codes import NO_CLASS, PACKED_RESULT, PACKED_SCORE, REASONS, RESULT_FIELDS, UNJUDGED, UNKNOWN_SUBJECT
from ._format.contents import Floats
from ._format.knowledge import Knowledge, Subject

_CONSISTENT, _PREDICTED, _DISTANCE = map(RESULT_FIELDS.index, ("consistent", "predicted", "distance"))
_OTHER = RESULT_FIELDS.index("other")


@dataclass(frozen=True, slots=True)
class TrackVerdict:
    """What a track's frames add up to so far. True if it is confirmed."""

    state: str
    """`pending`, `confirmed` or `rejected`."""
    class_id: int | None = None
    """Like `label`, None unless the track is confirmed."""
    label: str | None = None

    def __bool__(self) -> bool:
        return self.class_id is not None


class Verdict:
    """Whether to trust one prediction, and why. True if it is accepted. Fields that cannot be known are None."""

    __slots__ = ("_knowledge", "_problem", "_record", "_track")
    _track: TrackVerdict  # left unset without a track, which saves every frame a store

    def __init__(self, record: bytes, knowledge: Knowledge, problem: str = "") -> None:
        """Private: verdicts come from `attach` and `Monitor.check`."""
        self._record = record
        self._knowledge = knowledge
        self._problem = problem

    def __bool__(self) -> bool:
        return not self._record[0]

    @property
    def accepted(self) -> bool:
        return not self._record[0]

    @property
    def reason(self) -> str:
        """`ok`, or the code of the reason for rejecting."""
        return REASONS[self._record[0]]

    @property
    def class_id(self) -> int | None:
        """The classifier's own prediction, as an id of the knowledge base."""
        row = PACKED_RESULT.unpack_from(self._record)[_PREDICTED]
        return None if row == NO_CLASS else self._knowledge.ids[int(row)]

    @property
    def label(self) -> str | None:
        """The name of `class_id`."""
        row = PACKED_RESULT.unpack_from(self._record)[_PREDICTED]
        return None if row == NO_CLASS else self._knowledge.names[int(row)]

    @property
    def subject(self) -> str | None:
        """The name that a reviewer gave to what this is, where the reason is `unknown_subject`."""
        return self._subject.name if self._subject else None

    @property
    def score(self) -> float | None:
        """Higher is more suspect. Not a probability."""
        return float(PACKED_SCORE.unpack_from(self._record)[0]) if self._judged else None

    @property
    def distance(self) -> float | None:
        """The semantic distance from the predicted class's prototype, 0 to 2."""
        return float(PACKED_RESULT.unpack_from(self._record)[_DISTANCE]) if self._judged else None

    @property
    def consistent(self) -> bool | None:
        """Whether `attributes` are those of the predicted class."""
        return bool(PACKED_RESULT.unpack_from(self._record)[_CONSISTENT]) if self._judged else None

    @property
    def attributes(self) -> dict[str, str] | None:
        """The value that was seen in each attribute group, or `other` where none of its values fits."""
        if not self._judged:
            return None
        return {group: value for group, (value, _) in zip(self._knowledge.groups, self._sights(), strict=True)}

    @property
    def clarity(self) -> dict[str, float] | None:
        """How clearly each of `attributes` was seen, from 0 (a tie with another value) to 1."""
        if not self._judged:
            return None
        return {group: clarity for group, (_, clarity) in zip(self._knowledge.groups, self._sights(), strict=True)}

    @property
    def track(self) -> TrackVerdict | None:
        """The verdict for the whole track up to this frame, where the classifier was given a track id."""
        return getattr(self, "_track", None)

    def explain(self) -> str:
        """The verdict as one line for a person."""
        if not self._judged:
            problem = self._problem or "the model's tensors hold NaN, infinity or only zeros"
            return f"{self.label or 'frame'} rejected: {problem}"
        reason, _, predicted, other, _, _ = PACKED_RESULT.unpack_from(self._record)
        return explain(self._knowledge, reason, predicted, other, self._seen())

    @property
    def _judged(self) -> bool:
        return self._record[0] not in UNJUDGED

    @property
    def _subject(self) -> Subject | None:
        named = self._record[0] == UNKNOWN_SUBJECT
        return self._knowledge.subjects[int(PACKED_RESULT.unpack_from(self._record)[_OTHER])] if named else None

    def _embedding(self) -> Floats | None:
        """Numbers that lie close together for crops that look alike, among the verdicts of one monitor.

        They are the outputs of all heads, or the decoded attribute values where the score has no heads.
        """
        if not self._judged:
            return None
        numbers, values = (
            np.frombuffer(self._record, np.float32, offset=PACKED_RESULT.size),
            self._knowledge.offsets[-1],
        )
        outputs = numbers[: -values - len(self._knowledge.groups)]
        return outputs if len(outputs) else numbers[-values:]

    def _sights(self) -> list[tuple[str, float]]:
        """For each group: the name of the value seen, and its clarity. A named subject has the values given to it."""
        groups = zip(self._knowledge.values, self._seen(), strict=True)
        sights = [(values[choice] if choice < len(values) else OTHER, clarity) for values, (choice, clarity) in groups]
        if subject := self._subject:
            return [(given, 1.0) if given else sight for given, sight in zip(subject.values, sights, strict=True)]
        return sights

    def _seen(self) -> list[tuple[int, float]]:
        """For each group: its highest value, and that value's lead over the next, capped at 1. OTHER comes last."""
        starts, numbers = self._knowledge.offsets, memoryview(self._record)[PACKED_RESULT.size :].cast("f")
        reading, others = numbers[-starts[-1] :].tolist(), numbers[1 - starts[-1] - len(starts) : -starts[-1]].tolist()
        seen = []
        for index, (start, end) in enumerate(pairwise(starts)):
            group = [*reading[start:end], others[index] if others else -math.inf]
            *_, second, top = sorted(group)
            seen.append((group.index(top), min(top - second, 1.0)))
        return seen

    def _fields(self) -> dict[str, Any]:
        """Every public field, ready for JSON."""
        names = "class_id", "label", "accepted", "reason", "consistent", "score", "distance", "attributes", "clarity"
        return {name: getattr(self, name) for name in names} | {"subject": self.subject, "explanation": self.explain()}

    def __eq__(self, other: object) -> bool:
        return self._fields() == other._fields() if isinstance(other, Verdict) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.reason, self.class_id, self.score))

    def __repr__(self) -> str:
        return f"<Verdict {self.explain()}>"


def unjudged(reason: int, knowledge: Knowledge, problem: str) -> Verdict:
    """The rejection of a frame that never reached the kernel."""
    return Verdict(PACKED_RESULT.pack(reason, 0, NO_CLASS, NO_CLASS, 0, 0), knowledge, problem)
