"""The rules by which the verdicts of its crops or boxes decide a track."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

from .._format.codes import OK, UNMONITORED
from .._format.errors import InputError
from .._verdict import TrackVerdict, Verdict

PATIENCE = 10  # from this frame on, a track with no lead is rejected
PENDING, REJECTED = TrackVerdict("pending"), TrackVerdict("rejected")

_shared = lru_cache(4096)(TrackVerdict)  # a frozen dataclass is slow to make


@dataclass(frozen=True, slots=True)
class TrackRule:
    """All in frames. An accepted crop adds 1 to the lead of its class. For a box, read label for class."""

    confirm: int
    """The lead that confirms a class, which then holds until the lead is 0."""
    most: int
    """The highest lead, so that a track whose id passes to another object soon follows."""
    doubt: float
    """What a rejected crop takes from the lead. It never counts for a class: unknown objects look alike too."""
    dissent: int
    """What an accepted crop of another class takes from the lead. If the lead is smaller, that class takes over."""


RULES = {
    "steady": TrackRule(confirm=3, most=8, doubt=0.25, dissent=1),
    "changing": TrackRule(confirm=3, most=3, doubt=1, dissent=4),  # the dissent is above any lead
}


def rule_named(name: str) -> TrackRule:
    if str(name).lower() not in RULES:
        raise InputError(f"track_rule is {name!r}: give {' or '.join(map(repr, RULES))}")
    return RULES[name.lower()]


class Evidence:
    """One track's leading class or label, and by how much it leads."""

    __slots__ = ("accepts", "class_id", "frames", "id", "lapses", "lead", "leader", "stamp", "time", "verdict")

    def __init__(self, id: Hashable, lapses: int = 0) -> None:
        self.id = id
        self.lapses = lapses  # how often in a row this id was forgotten after a single frame
        self.stamp: float | None = None  # of the latest frame, as the caller gave it
        self.time = 0.0  # of the latest frame, on the tracker's clock
        self.accepts = 0
        self.clear()

    def clear(self) -> None:
        self.leader: int | str | None = None
        self.class_id: int | None = None  # of the leader's latest accept, since one label may cover several classes
        self.lead = 0.0
        self.frames = 0
        self.verdict = PENDING

    def add(self, verdict: Verdict, rule: TrackRule) -> None:
        self.frames += 1
        if verdict._reason == OK:
            self.accepts += 1
            class_id = verdict._knowledge.ids[verdict._row]
            if class_id == self.class_id or verdict._vote == self.leader:
                lead = self.lead + 1
                self.lead, self.class_id = lead if lead < rule.most else rule.most, class_id
                if class_id != self.verdict.class_id:
                    if lead >= rule.confirm or self.verdict.state == "confirmed":
                        self.verdict = _shared("confirmed", class_id, verdict.label)
                    elif self.verdict:
                        self.verdict = PENDING
                return
            if self.lead >= rule.dissent:
                self.lead -= rule.dissent
            else:
                self.leader, self.class_id, self.lead = verdict._vote, class_id, 1
                self.verdict = PENDING if self.verdict else self.verdict
        elif verdict._reason == UNMONITORED:
            self.lead = max(self.lead - rule.dissent, 0)
            self.verdict = _shared("unmonitored", verdict.class_id, verdict.label)
            return
        elif (cause := verdict._cause) and cause.in_model:
            self.clear()
        else:
            self.lead = max(self.lead - rule.doubt, 0)
        if self.verdict.state == "unmonitored":
            self.verdict = PENDING
        if self.lead == 0:
            self.verdict = REJECTED if self.frames >= PATIENCE else PENDING
