"""The rules by which crops decide a track."""

from dataclasses import dataclass
from functools import lru_cache

from .._format.codes import BAD_INPUT, FAULT, RESULT_FIELDS
from .._format.errors import InputError
from .._verdict import TrackVerdict, Verdict

PATIENCE = 10  # from this frame on, a track with no lead is rejected
PENDING, REJECTED = TrackVerdict("pending"), TrackVerdict("rejected")
_ROW = 2 * RESULT_FIELDS.index("predicted")  # where a record holds the two bytes of its class's row
_shared = lru_cache(4096)(TrackVerdict)  # a frozen dataclass is slow to make


@dataclass(frozen=True, slots=True)
class Rule:
    """All in frames. An accepted crop adds 1 to the lead of its class."""

    confirm: int
    """The lead that confirms a class, which then holds until the lead is 0."""
    most: int
    """The highest lead, so that a track whose id passes to another object soon follows."""
    doubt: float
    """What a rejected crop takes from the lead. It never counts for a class: unknown objects look alike too."""
    dissent: int
    """What an accepted crop of another class takes from the lead. If the lead is smaller, that class takes over."""


RULES = {
    "steady": Rule(confirm=3, most=8, doubt=0.25, dissent=1),
    "changing": Rule(confirm=3, most=3, doubt=1, dissent=4),  # the dissent is above any lead
}


def rule_named(name: str) -> Rule:
    if str(name).lower() not in RULES:
        raise InputError(f"track_rule is {name!r}: give {' or '.join(map(repr, RULES))}")
    return RULES[name.lower()]


class TensorProblem(str):
    """A verdict's problem that lies in the model's tensors, and not in the crop."""


def model_failed(verdict: Verdict) -> bool:
    """Whether the model raised, or gave tensors that cannot be judged. The kernel itself names no problem."""
    reason, problem = verdict._record[0], verdict._problem
    return reason == FAULT or (reason == BAD_INPUT and (not problem or isinstance(problem, TensorProblem)))


class Evidence:
    """One track's leading class, and by how much it leads."""

    __slots__ = ("accepts", "frames", "lapses", "lead", "leader", "stamp", "time", "verdict")

    def __init__(self, lapses: int = 0) -> None:
        self.lapses = lapses  # how often in a row this id was forgotten after a single frame
        self.stamp: float | None = None  # of the latest frame, as the caller gave it
        self.time = 0.0  # of the latest frame, on the tracker's clock
        self.accepts = 0
        self.clear()

    def clear(self) -> None:
        self.leader: int | None = None
        self.lead = 0.0
        self.frames = 0
        self.verdict = PENDING

    def add(self, crop: Verdict, rule: Rule) -> TrackVerdict:
        self.frames += 1
        record = crop._record
        if record[0]:
            if model_failed(crop):
                self.clear()
            self.lead = self.lead - rule.doubt if self.lead > rule.doubt else 0
        else:
            self.accepts += 1
            predicted = crop._knowledge.ids[record[_ROW] + 256 * record[_ROW + 1]]  # `class_id`, at a third of its cost
            if predicted == self.leader:
                lead = self.lead + 1
                self.lead = lead if lead < rule.most else rule.most
                if predicted == self.verdict.class_id:
                    return self.verdict
            elif self.lead >= rule.dissent:
                self.lead -= rule.dissent
            else:
                self.leader, self.lead = predicted, 1
        confirmed = self.verdict.class_id
        if self.lead == 0:
            self.verdict = REJECTED if self.frames >= PATIENCE else PENDING
        elif confirmed is None:
            if self.lead >= rule.confirm:
                self.verdict = _shared("confirmed", crop.class_id, crop.label)
        elif confirmed != self.leader:
            self.verdict = PENDING
        return self.verdict
