"""What a person is told about a recording: by frame, by track and in all."""

from collections import Counter
from collections.abc import Hashable

from ...monitor._sighting import Sighting
from ...monitor._tracking.health import Health
from ...monitor._verdict import Verdict
from .._messages import warn


def describe(sighting: Sighting, verdict: Verdict) -> str:
    whole = verdict.track
    if whole is None:
        return verdict.explain()
    return f"{verdict.explain()} [track {sighting.track} {f'confirmed as {whole.label}' if whole else whole.state}]"


class Tally:
    def __init__(self) -> None:
        self._reasons = Counter[str]()
        self._tracks: dict[Hashable, str] = {}
        self._warned = {"ok", "silent"}

    def add(self, source: str, sighting: Sighting, verdict: Verdict, health: Health) -> None:
        """Warns the first time that health takes a bad state."""
        self._reasons[verdict.reason] += 1
        if verdict.track is not None:
            self._tracks[sighting.camera, sighting.track] = verdict.track.state
        if health.state not in self._warned:
            self._warned.add(health.state)
            warn(f"at {source}, {health.explain()}")

    def summary(self) -> str:
        lines = [_counted(self._reasons, "frame")]
        if self._tracks:
            lines.append(_counted(Counter(self._tracks.values()), "track"))
        return "\n".join(lines)


def _counted(counts: Counter[str], unit: str) -> str:
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    return f"{counts.total():,} {unit}{'s' * (counts.total() != 1)}{': ' * bool(parts)}{parts}"
