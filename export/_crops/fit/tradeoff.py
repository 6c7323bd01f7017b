"""Weighs what each further tap buys against what it costs, and makes the choice."""

from typing import Any, NamedTuple

from ....data._messages import one_line, say, warn
from ....monitor._format.contents import Contents, Indices
from .budget import within
from .candidates_fit import Candidates
from .cost import file_size, work
from .gram import Gram
from .selection import MOST_TAPS, Offer, missed_area, rank_taps, worth_taking


class Step(NamedTuple):
    """A monitor with this tap and all before it. The names are keys of the JSON."""

    tap: str
    values: int
    """Of all those taps, which the runtime has to hand over."""
    features: int
    bytes: int
    missed_area: float

    def line(self, mark: str) -> str:
        figures = f"{self.missed_area:11.3f} {self.bytes / 1024:6.0f} {self.features:9,} {self.values:7,}"
        return f"{mark} {figures}  {one_line(self.tap)}"


class Tradeoff(NamedTuple):
    steps: list[Step]
    taken: int
    """How many of the steps."""
    narrowed: Step | None = None
    """The monitor, if the budget took features away."""

    def as_json(self) -> dict[str, Any]:
        steps = [step._asdict() | {"taken": number < self.taken} for number, step in enumerate(self.steps)]
        return {"steps": steps, "narrowed": self.narrowed._asdict() if self.narrowed else None}

    def lines(self) -> list[str]:
        lines = ["what each further tap buys, on held-out tracks (* is taken; softmax has a missed area of 1)"]
        lines += ["  missed area    KiB  features  values  tap"]
        lines += [step.line("*" if number < self.taken else " ") for number, step in enumerate(self.steps)]
        if self.narrowed:
            lines += [self.narrowed._replace(tap="the taken taps, with fewer features for the budget").line("=")]
        return lines


def _step(found: Candidates, name: str, like: Contents, missed: float) -> Step:
    values, features = sum(tap.tensor.size for tap in found.taps), sum(tap.width for tap in found.taps)
    return Step(name, values, features, file_size(like, found.taps, found.heads), round(missed, 4))


def choose(
    found: Candidates, gram: Gram, lone: Indices, like: Contents, budget: int | None = None, fixed: bool = False
) -> tuple[Candidates, Tradeoff]:
    """`like` is the monitor without its taps. `budget` is in bytes. `fixed` keeps a form of every tensor."""
    say("choosing taps by cross-validation over tracks")
    table, signals = found.fairly(lone)
    offers = list(map(Offer, (tap.tensor.name for tap in found.taps), signals, map(work, found.taps, found.heads)))
    ranked = rank_taps(table, offers, len(offers) if fixed else MOST_TAPS)
    sets = [found.only(sorted(list(ranked)[: count + 1])) for count in range(len(ranked))]
    steps = [_step(some, offers[tap].name, like, ranked[tap]) for some, tap in zip(sets, ranked, strict=True)]
    taken = len(ranked) if fixed else len(worth_taking(ranked, offers))
    if taken == 1:
        warn("no earlier layer helps" if len(sets) > 1 else "the model offers no second tap, so the score has only one")
    if budget is None or steps[taken - 1].bytes <= budget:
        return sets[taken - 1], Tradeoff(steps, taken)
    smaller = within(budget, sets[taken - 1 if fixed else 0 : taken], gram, like)
    missed, best = min(((missed_area(*some.fairly(lone)), some) for some in smaller), key=lambda pair: pair[0])
    whole = steps[len(best.taps) - 1]
    step = _step(best, whole.tap, like, missed)
    return best, Tradeoff(steps, len(best.taps), step if step.features < whole.features else None)
