"""What a person is told about a recording: by verdict, by track and in all."""

from collections import Counter
from collections.abc import Hashable, Sequence

from ...monitor._capture import Judged
from ...monitor._tracking.health import Health
from ...review._page.words import counted
from .._messages import one_line, warn


def describe(judged: Judged) -> str:
    box = "" if judged.box is None else f" ({', '.join(f'{value:.0f}' for value in judged.box)})"
    line = f"{judged.source}{box}: {judged.verdict.explain()}"
    if (whole := judged.verdict.track) is not None:
        line += f" [track {judged.track} {f'confirmed as {whole.label}' if whole else whole.state}]"
    return one_line(line)


class Tally:
    def __init__(self, boxes: bool) -> None:
        self._frames = 0
        self._reasons = Counter[str]()
        self._tracks: dict[Hashable, str] = {}
        self._warned: set[object] = set()
        self._boxes = boxes  # whether verdicts are counted as boxes, and not as frames

    def add(self, verdicts: Sequence[Judged], health: Health) -> None:
        """Takes one frame's verdicts. Warns the first time that the model or a camera is in each kind of trouble."""
        self._frames += 1
        self._boxes |= len(verdicts) != 1 or verdicts[0].box is not None
        for judged in verdicts:
            self._reasons[judged.verdict.reason] += 1
            if judged.verdict.track is not None:
                self._tracks[judged.camera, judged.track] = judged.verdict.track.state
        # Misuse has a warning of its own.
        troubles = set(health.cameras.items()) or {(None, health.state)}
        troubles = {trouble for trouble in troubles if trouble[1] not in ("ok", "misused")} - self._warned
        if troubles:
            self._warned |= troubles
            warn(f"at {verdicts[0].source if verdicts else f'frame {self._frames:,}'}, {health.explain()}")

    def summary(self) -> str:
        if self._boxes:
            lines = [_itemised(self._reasons, "box", f" in {counted(self._frames, 'frame')}")]
        else:
            lines = [_itemised(self._reasons, "frame")]
        if self._tracks:
            lines.append(_itemised(Counter(self._tracks.values()), "track"))
        return "\n".join(lines)


def _itemised(counts: Counter[str], thing: str, where: str = "") -> str:
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    return f"{counted(counts.total(), thing)}{where}{': ' * bool(parts)}{parts}"
