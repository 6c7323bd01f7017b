"""What an adaptation changed, for JSON and for a person."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..data._messages import one_line, say, warn
from ..monitor._monitor import Monitor
from ._calibration.request import Effect, effect_lines

_TITLES = {
    "field": "in the field, on the labelled tracks, each judged by a fit that left it out",
    "marks": "on the marked boxes, each judged by a fit that left its part of the drive out",
    "home": "at home, on training tracks that this fit left out",
    "home_degraded": "at home, on augmented images of those tracks",
    "calibration": "on the calibration data",
}
_LISTED = 20


class Doubtful(NamedTuple):
    source: str
    """The first image of the track."""
    label: str
    looks_like: str
    left_out: bool

    def __str__(self) -> str:
        fate = "left out of the fit" if self.left_out else "kept, since few other tracks have that label"
        return one_line(f"{self.source}: labelled {self.label!r}, but looks like {self.looks_like!r}; {fate}")


class Adapted(NamedTuple):
    monitor: Monitor
    effects: dict[str, dict[str, Effect]]
    """By the keys of _TITLES: before and after."""
    doubtful: Sequence[Doubtful] = ()
    stored_errors: int = 0
    cautious: bool = False
    """Whether the evidence was too thin to accept anything that the exported monitor rejects."""
    cautions: Sequence[str] = ()

    def as_json(self) -> dict[str, Any]:
        effects = {place: {when: e.as_json() for when, e in pair.items()} for place, pair in self.effects.items()}
        doubtful = [label._asdict() for label in self.doubtful]
        counts = {"stored_errors": self.stored_errors, "cautious": self.cautious}
        return {"effects": effects, "doubtful_labels": doubtful} | counts

    def lines(self) -> list[str]:
        lines = [line for place, pair in self.effects.items() for line in ("", _TITLES[place], *effect_lines(pair))]
        if self.stored_errors:
            lines += [
                "",
                f"marked errors that are stored in the monitor, so that they stay rejected: {self.stored_errors:,}",
            ]
        if self.doubtful:
            lines += ["", f"tracks whose labels disagree with their look-alikes: {len(self.doubtful):,}. Check them:"]
            lines += [f"  {label}" for label in self.doubtful[:_LISTED]]
            lines += ["  --json lists the rest"] if len(self.doubtful) > _LISTED else []
        return lines

    def logged(self) -> Monitor:
        """Reports to the logger `plausi`, and gives the monitor."""
        say("\n".join(self.lines()).strip())
        if self.doubtful:
            warn(f"doubtful labels: {len(self.doubtful):,}. The first is {self.doubtful[0]}")
        for caution in self.cautions:
            warn(caution)
        return self.monitor
