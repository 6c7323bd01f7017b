"""What an adaptation changed, for JSON and for a person."""

from typing import Any, NamedTuple

from ....data._messages import one_line
from ....monitor._monitor import Monitor
from ..._calibration.request import Effect, effect_lines

_TITLES = {
    "field": "in the field, each track judged by a fit that left it out",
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
    doubtful: list[Doubtful]
    stored_errors: int

    def as_json(self) -> dict[str, Any]:
        effects = {place: {when: e.as_json() for when, e in pair.items()} for place, pair in self.effects.items()}
        doubtful = [label._asdict() for label in self.doubtful]
        return {"effects": effects, "doubtful_labels": doubtful, "stored_errors": self.stored_errors}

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
        before, after = (effect.errors_accepted for effect in self.effects["field"].values())
        cautions = []
        if after.crops > before.crops:
            cautions.append(
                f"in the field, {after.crops:,} errors are accepted instead of {before.crops:,}: label more tracks, or "
                "allow more false rejects with --false-reject"
            )
        if "calibration" not in self.effects:
            cautions.append(
                "the earlier guarantee no longer holds, and the new one is approximate: for an exact one, give "
                "--calibration other tracks from where the monitor will run"
            )
        return cautions
