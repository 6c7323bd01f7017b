"""A verdict: a copy of the kernel's record, decoded only when asked."""

import struct
from itertools import pairwise
from typing import Any

from ._explanation import explain
from ._format.knowledge import Knowledge
from ._kernel.rule import BAD_INPUT, NO_CLASS
from ._tracking.rule import TrackVerdict

REASONS = ("ok", "invalid_attributes", "other_class", "low_confidence", "bad_input", "fault")  # by code
HEAD = struct.Struct("<4H2f")  # the kernel's RESULT
_CONSISTENT, _PREDICTED, _OTHER, _SCORE, _DISTANCE = range(1, 6)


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
        row = HEAD.unpack_from(self._record)[_PREDICTED]
        return None if row == NO_CLASS else self._knowledge.ids[int(row)]

    @property
    def label(self) -> str | None:
        """The name of `class_id`."""
        row = HEAD.unpack_from(self._record)[_PREDICTED]
        return None if row == NO_CLASS else self._knowledge.names[int(row)]

    @property
    def score(self) -> float | None:
        """Higher is more suspect. Not a probability."""
        return float(HEAD.unpack_from(self._record)[_SCORE]) if self._judged else None

    @property
    def distance(self) -> float | None:
        """The semantic distance from the predicted class's prototype, 0 to 2."""
        return float(HEAD.unpack_from(self._record)[_DISTANCE]) if self._judged else None

    @property
    def consistent(self) -> bool | None:
        """Whether `attributes` are those of the predicted class."""
        return bool(HEAD.unpack_from(self._record)[_CONSISTENT]) if self._judged else None

    @property
    def attributes(self) -> dict[str, str] | None:
        """The value that was seen in each attribute group."""
        if not self._judged:
            return None
        groups = zip(self._knowledge.groups, self._knowledge.values, self._seen(), strict=True)
        return {group: values[choice] for group, values, (choice, _) in groups}

    @property
    def clarity(self) -> dict[str, float] | None:
        """How clearly each of `attributes` was seen, from 0 (a tie with another value) to 1."""
        if not self._judged:
            return None
        return {group: clarity for group, (_, clarity) in zip(self._knowledge.groups, self._seen(), strict=True)}

    @property
    def track(self) -> TrackVerdict | None:
        """The verdict for the whole track up to this frame, where the classifier was given a track id."""
        return getattr(self, "_track", None)

    def explain(self) -> str:
        """The verdict as one line for a person."""
        if not self._judged:
            problem = self._problem or "the model's tensors hold NaN, infinity or only zeros"
            return f"{self.label or 'frame'} rejected: {problem}"
        reason, _, predicted, other, _, _ = HEAD.unpack_from(self._record)
        return explain(self._knowledge, reason, predicted, other, self._seen())

    @property
    def _judged(self) -> bool:
        return self._record[0] < BAD_INPUT

    def _seen(self) -> list[tuple[int, float]]:
        """For each group: its highest value, and that value's lead over the next, capped at 1."""
        reading = memoryview(self._record)[HEAD.size :].cast("f").tolist()
        seen = []
        for start, end in pairwise(self._knowledge.offsets):
            group = reading[start:end]
            top, *rest = sorted(group, reverse=True)
            seen.append((group.index(top), min(top - rest[0], 1.0) if rest else 1.0))
        return seen

    def _fields(self) -> dict[str, Any]:
        """Every public field, ready for JSON."""
        names = "class_id", "label", "accepted", "reason", "consistent", "score", "distance", "attributes", "clarity"
        return {name: getattr(self, name) for name in names} | {"explanation": self.explain()}

    def __eq__(self, other: object) -> bool:
        return self._fields() == other._fields() if isinstance(other, Verdict) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.reason, self.class_id, self.score))

    def __repr__(self) -> str:
        return f"<Verdict {self.explain()}>"


def unjudged(reason: int, knowledge: Knowledge, problem: str) -> Verdict:
    """The rejection of a frame that never reached the kernel."""
    return Verdict(HEAD.pack(reason, 0, NO_CLASS, NO_CLASS, 0, 0), knowledge, problem)
