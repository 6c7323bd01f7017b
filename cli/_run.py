"""Runs a model on images, a video or a ROS 2 bag, and prints a verdict for each crop or box, in order.

example: plausi run signs.onnx signs.plausi frames/ --json
"""

import argparse
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

from ..data._messages import counted, one_line, say, warn
from ..data._recordings.opening import open_recording
from ..monitor._attached import attach_any
from ..monitor._capture import Sighting, judge
from ..monitor._file import refuse_other_options
from ..monitor._format.errors import InputError
from ..monitor._monitor import as_monitor
from ..monitor._tracking.health import Health
from . import _arguments as shared


def describe(sighting: Sighting) -> str:
    box = "" if sighting.box is None else f" ({', '.join(f'{value:.0f}' for value in sighting.box)})"
    line = f"{sighting.source}{box}: {sighting.verdict.explain()}"
    if (whole := sighting.verdict.track) is not None:
        line += f" [track {sighting.track} {whole.state}{f' as {whole.label}' if whole else ''}]"
    return one_line(line)


class Tally:
    def __init__(self, boxes: bool) -> None:
        self._frames = 0
        self._reasons = Counter[str]()
        self._tracks: dict[Hashable, str] = {}
        self._warned: set[object] = set()
        self._boxes = boxes  # whether verdicts are counted as boxes, and not as frames

    def add(self, verdicts: Sequence[Sighting], health: Health) -> None:
        """Takes one frame's verdicts. Warns the first time that the model or a camera is in each kind of trouble."""
        self._frames += 1
        self._boxes |= len(verdicts) != 1 or verdicts[0].box is not None
        for sighting in verdicts:
            self._reasons[sighting.verdict.reason] += 1
            if sighting.verdict.track is not None:
                self._tracks[sighting.camera, sighting.track] = sighting.verdict.track.state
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
    return f"{counted(counts.total(), thing)}{where}{f': {parts}' if parts else ''}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    parser.add_argument(
        "input",
        type=Path,
        metavar="INPUT",
        help="images in any form of DATA, a video or a ROS 2 bag",
    )
    shared.add_json(parser)
    parser.add_argument("--topic", metavar="NAME", help="the bag's images, if it has several such topics")
    shared.add_stream_flags(parser)
    parser.set_defaults(track_rule="steady")
    shared.add_track_pattern(parser)
    parser.add_argument("--threads", type=shared.count, default=1, help="for the model (default: 1)")


def run(given: argparse.Namespace) -> None:
    monitor = as_monitor(given.monitor, checks=False)
    task, functions = monitor._task, {"preprocess": given.preprocess, "decode": given.decode}
    flags = {"boxes": given.boxes, "track_rule": given.track_rule != "steady", "ignore_ids": given.ignore_ids}
    refuse_other_options(task.kind, flags | functions)
    recording = open_recording(given.input, whole_frames=task.whole_frames, **shared.keywords(given, open_recording))
    options = {"threads": given.threads, "log": given.log, "track_rule": given.track_rule, "live": False}
    tally = Tally(boxes=task.whole_frames)
    with attach_any(given.model, monitor, **options, **functions) as attached:
        for capture in recording:
            _, sightings = judge(attached, capture, given.ignore_ids)
            tally.add(sightings, attached.health)
            for sighting in sightings:
                if given.json:
                    shared.print_json({"source": sighting.source} | sighting.fields(), indent=None)
                else:
                    print(describe(sighting))
    say(tally.summary())
    if dropped := attached.health.dropped:
        raise InputError(f"the log in {given.log} lacks {dropped:,} verdicts: check the disk, and run again")
