"""The rule by which frames decide a track."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._verdict import Verdict

CONFIRM = 3
MOST = 8
PATIENCE = 10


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


PENDING, REJECTED = TrackVerdict("pending"), TrackVerdict("rejected")


class Evidence:
    """One track's leading class, and by how much it leads."""

    __slots__ = ("frames", "lead", "leader", "stamp", "verdict")

    def __init__(self) -> None:
        self.leader: int | None = None
        self.lead = 0.0
        self.frames = 0
        self.stamp = 0.0
        self.verdict = PENDING

    def add(self, frame: "Verdict") -> TrackVerdict:
        self.frames += 1
        if not frame:
            self.lead = max(self.lead - 0.25, 0)
        elif frame.class_id == self.leader:
            self.lead = min(self.lead + 1, MOST)
        elif self.lead >= 1:
            self.lead -= 1
        else:
            self.leader, self.lead, self.verdict = frame.class_id, 1, PENDING
        if self.verdict.class_id is None and self.lead >= CONFIRM:
            self.verdict = TrackVerdict("confirmed", frame.class_id, frame.label)
        elif self.lead == 0 and self.frames >= PATIENCE:
            self.verdict = REJECTED
        return self.verdict
