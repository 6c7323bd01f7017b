"""What `plausi run` says on stderr: warnings as it goes, and then counts, visibility and blind stretches."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from ..data._messages import counted, one_line, warn
from ..monitor._capture import Outcome, View
from ..monitor._tracking.health import Health
from ..monitor._tracking.sight import is_unfamiliar


class _Moment(NamedTuple):
    number: int
    seconds: float | None  # since the first stamp of its source and camera


@dataclass
class _Stretch:
    view: View
    first: _Moment
    last: _Moment
    explanations: Counter[str | None]
    is_over: bool = False

    def __str__(self) -> str:
        first, last = self.first, self.last
        span = f"frames {first.number} to {last.number}"
        if first.seconds is not None and last.seconds is not None:
            span = f"{first.seconds:.2f} s to {last.seconds:.2f} s, {span}"
        end = "" if self.is_over else " (the end)"
        return f"blind: {self.view}, {span}{end}: {self.explanations.most_common(1)[0][0]}"


class Summary:
    def __init__(self, boxes: bool) -> None:
        self._frames = self._overlooked = self._overlooked_on_tracks = 0
        self._reasons = Counter[str]()
        self._tracks: dict[Hashable, str] = {}
        self._warned: set[object] = set()
        self._boxes = boxes  # whether verdicts are counted as boxes, and not as frames
        self._visibility: dict[View, tuple[float, int]] = {}  # the sum, and the number of frames
        self._unfamiliar = 0  # frames
        self._starts: dict[View, float] = {}
        self._seconds: dict[View, float] = {}  # of the latest frame with a stamp, which a damaged one may lack
        self._stretches: list[_Stretch] = []
        self._blind: dict[View, _Stretch] = {}

    def add(self, outcome: Outcome, health: Health) -> None:
        """Takes one frame. Warns the first time that the model or a camera is in each kind of trouble."""
        sightings = outcome.sightings
        self._frames += 1
        self._boxes |= len(sightings) != 1 or sightings[0].box is not None
        for sighting in sightings:
            self._reasons[sighting.verdict.reason] += 1
            if sighting.verdict.track is not None:
                self._tracks[sighting.camera, sighting.track] = sighting.verdict.track.state
        self._overlooked += len(outcome.result.overlooked)
        self._overlooked_on_tracks += sum(verdict.track is not None for verdict in outcome.result.overlooked)
        if (visibility := outcome.result.visibility) is not None:
            total, frames = self._visibility.get(outcome.view, (0.0, 0))
            self._visibility[outcome.view] = total + visibility, frames + 1
        self._unfamiliar += is_unfamiliar(outcome.result.familiarity)
        self._follow_blindness(outcome)
        # Misuse has a warning of its own.
        troubles = set(health.cameras.items()) or {(None, health.state)}
        troubles = {trouble for trouble in troubles if trouble[1] not in ("ok", "misused")} - self._warned
        if troubles:
            self._warned |= troubles
            where = sightings[0].source if sightings else f"{outcome.origin.source}[{outcome.origin.number}]"
            warn(f"at {where}, {health.explain()}")

    def _follow_blindness(self, outcome: Outcome) -> None:
        view, stamp = outcome.view, outcome.result.stamp
        if stamp is not None:
            self._seconds[view] = stamp - self._starts.setdefault(view, stamp)
        now = _Moment(outcome.origin.number, self._seconds.get(view))
        if outcome.state == "blind":
            if view not in self._blind:
                self._blind[view] = _Stretch(view, now, now, Counter())
                self._stretches.append(self._blind[view])
            self._blind[view].last = now
            self._blind[view].explanations[outcome.explanation] += 1
        elif view in self._blind:
            self._blind.pop(view).is_over = True

    def __str__(self) -> str:
        if self._boxes:
            lines = [_itemised(self._reasons, "box", f" in {counted(self._frames, 'frame')}")]
        else:
            lines = [_itemised(self._reasons, "frame")]
        if self._overlooked:
            tracked = f", {self._overlooked_on_tracks:,} of them on tracks" if self._tracks else ""
            lines.append(f"{counted(self._overlooked, 'overlooked box')}{tracked}")
        if self._tracks:
            lines.append(_itemised(Counter(self._tracks.values()), "track"))
        if means := {view: total / frames for view, (total, frames) in self._visibility.items()}:
            totals, counts = zip(*self._visibility.values(), strict=True)
            worst = min(means, key=means.__getitem__)
            lowest = f"; the lowest is {means[worst]:.2f}, in {worst}" if len(means) > 1 else ""
            lines.append(f"mean visibility: {sum(totals) / sum(counts):.2f}{lowest}")
        if self._unfamiliar:
            lines.append(f"{counted(self._unfamiliar, 'frame')} unlike the fit, where verdicts lean on the confidence")
        return "\n".join(map(one_line, [*lines, *map(str, self._stretches)]))


def _itemised(counts: Counter[str], thing: str, where: str = "") -> str:
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    return f"{counted(counts.total(), thing)}{where}{f': {parts}' if parts else ''}"
