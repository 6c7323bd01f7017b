"""What an adaptation changed, for JSON and for a person."""

from typing import Any, NamedTuple

from ....data._messages import one_line
from ....monitor._monitor import Monitor
from ..._calibration.request import Effect, effect_lines
from .threshold import FEWEST_TRACKS

_TITLES = {
    "field": "in the field, on the labelled tracks, each judged by a fit that left it out",
    "home": "at home, on training tracks that this fit left out",
    "home_degraded": "at home, on augmented images of those tracks",
    "calibration": "on the calibration data",
}
_PLACES = {"field": "in the field", "home_degraded": "at home", "calibration": "on the calibration data"}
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
    doubtful: list[Doubtful]
    stored_errors: int
    cautious: bool
    """Whether the evidence was too thin to accept anything that the exported monitor rejects."""
    requested: bool
    """Whether a flag set the threshold."""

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

    def cautions(self) -> list[str]:
        if self.cautious:
            return [
                "the field does not show that accepting more is safe, so the monitor still rejects all that the "
                f"exported one does, and also the errors that it has learned. To lose fewer correct predictions, label "
                f"about 200 tracks, with at least {FEWEST_TRACKS} correct ones and {FEWEST_TRACKS} errors"
            ]
        if not self.requested:
            return []
        changes = []
        for place in filter(self.effects.get, _PLACES):
            before, after = (effect.errors_accepted.crops for effect in self.effects[place].values())
            changes.append(f"{after:,} instead of {before:,} {_PLACES[place]}")
        return [
            "--false-reject and --max-risk set the threshold for home too, and may accept more errors than before. "
            f"Errors accepted: {', '.join(changes)}"
        ]
