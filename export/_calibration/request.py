"""What the user asks of a threshold, and what setting a new one changes on labelled data."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ...monitor._format.contents import AnyRule, Calibration, Doubles, Mask, MonitorFile
from ...monitor._format.errors import InputError

DEFAULT_FALSE_REJECT = 0.05


class Request(NamedTuple):
    """The guarantee that the user asks for: at most one of the two."""

    false_reject: float | None = None
    max_risk: float | None = None

    @classmethod
    def checked(cls, false_reject: float | None, max_risk: float | None) -> "Request":
        if false_reject is not None and max_risk is not None:
            raise InputError("false_reject and max_risk each set the threshold: give one of them")
        for name, share in ("false_reject", false_reject), ("max_risk", max_risk):
            if share is not None and not (isinstance(share, Real) and 0 < float(share) < 1):
                raise InputError(f"{name} is {share!r}: give a share between 0 and 1 (5% is 0.05)")
        return cls(*(None if share is None else float(share) for share in (false_reject, max_risk)))

    @property
    def rate(self) -> float:
        return self.false_reject or self.max_risk or DEFAULT_FALSE_REJECT


def by_hand(contents: MonitorFile[AnyRule], threshold: float) -> MonitorFile[AnyRule]:
    """Gives the monitor this threshold and no guarantee. Health still expects the old share of rejections."""
    made = Calibration(
        reject_rate=contents.calibration.reject_rate, track_deviation=contents.calibration.track_deviation
    )
    return replace(contents, threshold=threshold, calibration=made)


def with_health_of(before: Calibration, made: Calibration) -> Calibration:
    """Lets health expect what it did before, since data that a reviewer chose is no measure of that."""
    return made._replace(reject_rate=before.reject_rate, track_deviation=before.track_deviation)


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
