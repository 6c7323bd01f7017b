"""Chooses the taps of a fused score: what each buys in cross-validation over tracks, against what it costs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....data._messages import one_line, say, warn
from ....monitor._crops.batch import fused_scores
from ....monitor._crops.contents import CropFile
from ....monitor._format.contents import Floats, Indices
from ..._examples import FOLDS
from .budget import file_size, within, work
from .candidates import Candidates
from .gram import Gram
from .regression import LEAST_GAIN, fit_coefficients, missed_areas, overall
from .table import SampleTable, joined

MOST_TAPS = 5
_PRICE = 0.01 / 20_000  # a tap has to lower the AUROC error ratio by 1% for each 20,000 of its work


class Offer(NamedTuple):
    """A tap that the score may read."""

    name: str
    """Of its tensor. Of several offers with one name, at most one is taken."""
    signals: Floats
    work: int


def held_out_areas(table: SampleTable, signals: Floats, folds: Sequence[int]) -> list[float]:
    rows = np.isin(table.folds, folds)
    scores = fused_scores(fit_coefficients(signals[~rows], table.outcomes.of(~rows)), signals[rows])
    return missed_areas(scores, -table.log_odds[rows], table.outcomes.of(rows))


def missed_area(table: SampleTable, signals: Sequence[Floats]) -> float:
    """Each half of the folds is scored by regressions that were fitted on the other."""
    together = joined(table, signals)
    return math.sqrt(math.prod(overall(held_out_areas(table, together, range(first, FOLDS, 2))) for first in range(2)))


def _price(offer: Offer) -> float:
    return max(_PRICE * offer.work, LEAST_GAIN)


def rank_taps(table: SampleTable, offers: Sequence[Offer], most: int = MOST_TAPS) -> dict[int, float]:
    """The first offer, and then each time the best for its price. Each comes with the error ratio of all up to it."""
    ranked = {0: missed_area(table, [offers[0].signals])}
    while len(ranked) < most:
        taken = [offers[tap] for tap in ranked]
        trials = {
            tap: missed_area(table, [some.signals for some in (*taken, offer)])
            for tap, offer in enumerate(offers)
            if offer.name not in {some.name for some in taken}
        }
        if not trials:
            break
        best = min(trials, key=lambda tap: math.log(trials[tap]) + _price(offers[tap]))
        ranked[best] = trials[best]
    return ranked


def worth_taking(ranked: Mapping[int, float], offers: Sequence[Offer]) -> list[int]:
    """The start of the ranking that gains most beyond its price."""
    totals = np.log(list(ranked.values())) + np.cumsum([_price(offers[tap]) for tap in ranked])
    return list(ranked)[: totals.argmin() + 1]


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
        lines = ["what each further tap buys, on held-out tracks (* is taken; softmax has an AUROC error ratio of 1)"]
        lines += ["  error ratio    KiB  features  values  tap"]
        lines += [step.line("*" if number < self.taken else " ") for number, step in enumerate(self.steps)]
        if self.narrowed:
            lines += [self.narrowed._replace(tap="the taken taps, with fewer features for the budget").line("=")]
        return lines


def _step(found: Candidates, name: str, like: CropFile, missed: float) -> Step:
    values, features = sum(tap.tensor.size for tap in found.taps), sum(tap.width for tap in found.taps)
    return Step(name, values, features, file_size(like, found.taps, found.heads), round(missed, 4))


def choose(
    found: Candidates, gram: Gram, lone: Indices, like: CropFile, budget: int | None = None, fixed: bool = False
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
