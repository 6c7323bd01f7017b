"""The rules by which the verdicts of its crops or boxes decide a track."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

from .._format.codes import OK, OVERLOOKED, UNMONITORED
from .._format.errors import InputError
from .._verdict import TrackVerdict, Verdict

PATIENCE = 10  # from this frame on, a track with no lead is rejected
MISSES = 5  # rejections in a row that end a confirmation. A crop that cannot be judged counts twice.
PENDING, REJECTED = TrackVerdict("pending"), TrackVerdict("rejected")

_shared = lru_cache(4096)(TrackVerdict)  # a frozen dataclass is slow to make


@dataclass(frozen=True, slots=True)
class TrackRule:
    """All in frames. An accepted crop adds 1 to the lead of its class. For a box, read label for class.

    Under every rule, an accepted crop of another class ends a confirmation at once, and so does a run of MISSES.
    """

    confirm: int
    """The lead that confirms a class. It also needs so many accepted crops since the last one of another class."""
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

    __slots__ = (
        *("accepts", "class_id", "frames", "id", "lapses", "lead", "leader", "misses", "stamp", "streak", "time"),
        "verdict",
    )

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
        self.streak = 0  # the leader's accepts since the last one of another class, until it is confirmed
        self.misses = 0  # rejections since the last accept
        self.frames = 0
        self.verdict = PENDING

    def add(self, verdict: Verdict, rule: TrackRule) -> None:
        reason = verdict._reason
        if reason == OVERLOOKED:  # which keeps the track alive, but speaks neither for nor against it
            return
        self.frames += 1
        if reason == OK:
            self.accepts += 1
            self.misses = 0
            class_id = verdict._knowledge.ids[verdict._row]
            vote = self.leader if class_id == self.class_id else verdict._vote
            if vote == self.leader:
                lead = self.lead + 1
                self.lead, self.class_id = lead if lead < rule.most else rule.most, class_id
                if class_id != self.verdict.class_id:
                    self.streak += 1
                    if min(lead, self.streak) >= rule.confirm or self.verdict.state == "confirmed":
                        self.verdict = _shared("confirmed", class_id, verdict.label)
                    else:
                        self._withdraw()
                return
            if self.lead >= rule.dissent:
                self.lead, self.streak = self.lead - rule.dissent, 0
            else:
                self.leader, self.class_id, self.lead, self.streak = vote, class_id, 1, 1
            self._withdraw()
        elif reason == UNMONITORED:
            self.lead, self.streak = max(self.lead - rule.dissent, 0), 0
            self.verdict = _shared("unmonitored", verdict.class_id, verdict.label)
            return
        elif (cause := verdict._cause) and cause.in_model:
            self.clear()
        else:
            self.lead = max(self.lead - rule.doubt, 0)
            self.misses += 2 if cause else 1
            if self.misses >= MISSES or self.verdict.state == "unmonitored":
                self._withdraw()
        if self.lead == 0:
            self.verdict = REJECTED if self.frames >= PATIENCE else PENDING

    def _withdraw(self) -> None:
        """Stops reporting a class. A rejected track stays rejected."""
        if self.verdict.class_id is not None:
            self.verdict = PENDING
