"""What a monitor does to labelled crops, in the two figures that a change trades against each other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...monitor._format.contents import Doubles, Mask


class Part(NamedTuple):
    crops: int
    of: int
    share: float | None
    """Weighted, where the crops were sampled unevenly."""

    @classmethod
    def counted(cls, events: Mask, weights: Doubles) -> "Part":
        share = float(np.average(events, weights=weights)) if len(events) else None
        return cls(int(events.sum()), len(events), share)

    def __str__(self) -> str:
        return "none in the data" if self.share is None else f"{self.share:.1%} ({self.crops:,} of {self.of:,})"


class Effect(NamedTuple):
    errors_accepted: Part
    false_rejects: Part

    @classmethod
    def of(cls, right: Mask, accepted: Mask, weights: Doubles | None = None) -> "Effect":
        weights = np.ones(len(right)) if weights is None else weights
        return cls(Part.counted(accepted[~right], weights[~right]), Part.counted(~accepted[right], weights[right]))

    def as_json(self) -> dict[str, Any]:
        return {name: part._asdict() for name, part in self._asdict().items()}


def effect_lines(effects: Mapping[str, Effect]) -> list[str]:
    """A table with a row for each name, such as "before" and "after"."""
    rows = [("", "errors accepted", "correct predictions rejected")]
    rows += [(name, str(effect.errors_accepted), str(effect.false_rejects)) for name, effect in effects.items()]
    first, second = (max(len(row[column]) for row in rows) + 2 for column in range(2))
    return [f"{name:<{max(first, 12)}}{errors:<{second}}{rejects}" for name, errors, rejects in rows]
