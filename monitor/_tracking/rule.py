"""The rule by which frames decide a track."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._verdict import Verdict

# All in frames. An accepted frame adds 1 to the lead of its class, or takes 1 from that of another.
CONFIRM = 3  # the lead that confirms a class, which then holds until the lead is 0
MOST = 8  # so that a track whose id passes to another sign soon follows
DOUBT = 0.25  # what a rejected frame takes from the lead. It never counts for a class: unknown signs look alike too
PATIENCE = 10  # from this frame on, a track with no lead is rejected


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
            self.lead = max(self.lead - DOUBT, 0)
        elif frame.class_id == self.leader:
            self.lead = min(self.lead + 1, MOST)
        elif self.lead >= 1:
            self.lead -= 1
        else:
            self.leader, self.lead = frame.class_id, 1
        confirmed = self.verdict.class_id
        if self.lead == 0:
            self.verdict = REJECTED if self.frames >= PATIENCE else PENDING
        elif confirmed is None:
            if self.lead >= CONFIRM:
                self.verdict = TrackVerdict("confirmed", frame.class_id, frame.label)
        elif confirmed != self.leader:
            self.verdict = PENDING
        return self.verdict
