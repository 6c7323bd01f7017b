"""Runs a model on images, a video or a ROS 2 bag, and prints a verdict for each crop or box, in order.

example: plausi run signs.onnx signs.plausi frames/ --json
"""

import argparse
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data._messages import counted, one_line, say, warn
from ..data._recordings.opening import open_recording
from ..monitor._attached import attach_any
from ..monitor._capture import Capture, Outcome, Sighting, judge
from ..monitor._file import refuse_other_options
from ..monitor._format.errors import InputError
from ..monitor._format.files import require_distinct, require_writable
from ..monitor._monitor import as_monitor
from ..monitor._tracking.following import START, bytetrack
from ..monitor._tracking.health import USUAL_STEP
from . import _arguments as shared
from ._summary import Summary

if TYPE_CHECKING:
    from ._video.film import Film


class _Trackers(dict[Hashable, Any]):
    """A ByteTrack for each camera. Frames with no stamp get none, since they may have nothing to do with each other."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self._source: str | None = None
        self._is_possible = True

    def prepare(self, capture: Capture) -> None:
        camera, source = capture.camera, capture.origin and capture.origin.source
        if source != self._source:
            self._source = source
            for tracker in self._made.values():
                tracker.tracks.clear()  # `reset` would use the ids of the last drive again
        if capture.stamp is not None and camera not in self._made and self._is_possible:
            try:
                self._made[camera] = bytetrack(capture.rate or 1 / USUAL_STEP, START)
            except InputError as error:
                self._is_possible = False
                warn(f"the boxes get no tracks, because {error}")
        self[camera] = None if capture.stamp is None else self._made.get(camera)


def describe(sighting: Sighting) -> str:
    box = "" if sighting.box is None else f" ({', '.join(f'{value:.0f}' for value in sighting.box)})"
    verdict, notes = sighting.verdict, [sighting.track_in_words()]
    if (chance := getattr(verdict, "probability", None)) is not None:
        notes.insert(
            0, f"{'confidence' if chance == getattr(verdict, 'confidence', None) else 'probability'} {chance:.2f}"
        )
    note = ", ".join(filter(None, notes))
    return one_line(f"{sighting.source}{box}: {verdict.explain()}{f' [{note}]' if note else ''}")


def describe_frame(outcome: Outcome) -> str:
    visibility = "" if outcome.result.visibility is None else f"visibility {outcome.result.visibility:.2f}, "
    why = f": {outcome.explanation}" if outcome.explanation else ""
    return one_line(f"{outcome.view}, frame {outcome.origin.number}: {visibility}health {outcome.state}{why}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    parser.add_argument(
        "input",
        type=Path,
        metavar="INPUT",
        help="images in any form of DATA, a video or a ROS 2 bag",
    )
    shared.add_json(parser)
    parser.add_argument("--frames", action="store_true", help="also print each frame's health and overlooked boxes")
    parser.add_argument("--video", type=Path, metavar="OUT.mp4", help="draw the verdicts and health on the frames")
    shared.add_topic(parser)
    shared.add_stream_flags(parser)
    parser.set_defaults(track_rule="steady")
    shared.add_track_pattern(parser)
    parser.add_argument("--threads", type=shared.count, default=1, help="for the model (default: 1)")


def _filming(given: argparse.Namespace, whole_frames: bool) -> "AbstractContextManager[Film | None]":
    if given.video is None:
        return nullcontext()
    require_distinct(given.video, given.model, given.monitor, given.input)
    require_writable(given.video)
    if given.video.resolve().suffix.lower() != ".mp4":
        raise InputError(f"--video writes MP4, and {given.video} has another ending: name a file such as drive.mp4")
    from ._video.film import filming

    return filming(given.video, whole_frames)


def _print(outcome: Outcome, as_json: bool, frames: bool) -> None:
    if frames and as_json:
        overlooked = [sighting.fields() for sighting in outcome.overlooked]
        shared.print_json({"kind": "frame"} | outcome.fields() | {"overlooked": overlooked}, indent=None)
    elif frames:
        print(describe_frame(outcome), *map(describe, outcome.overlooked), sep="\n")
    for sighting in outcome.sightings:
        if as_json:
            shared.print_json({"source": sighting.source} | sighting.fields(), indent=None)
        else:
            print(describe(sighting))


def run(given: argparse.Namespace) -> None:
    monitor = as_monitor(given.monitor, checks=False)
    task, functions = monitor._task, {"preprocess": given.preprocess, "decode": given.decode}
    flags = {"boxes": given.boxes, "track_rule": given.track_rule != "steady"}
    refuse_other_options(task.kind, flags | functions)
    filming, reading = _filming(given, task.whole_frames), shared.keywords(given, open_recording)
    recording = open_recording(given.input, whole_frames=task.whole_frames, output=given.video, **reading)
    options = {"threads": given.threads, "log": given.log, "track_rule": given.track_rule, "live": False}
    summary = Summary(boxes=task.whole_frames)
    trackers = _Trackers() if task.whole_frames and not given.ignore_ids else None
    with filming as film, attach_any(given.model, monitor, tracker=trackers, **options, **functions) as attached:
        for capture in recording:
            if trackers is not None:
                trackers.prepare(capture)
            outcome, health = judge(attached, capture, given.ignore_ids), attached.health
            summary.add(outcome, health)
            _print(outcome, given.json, given.frames)
            if film:
                film.add(outcome, health)
    say(str(summary))
    if task.caveat:
        say(task.caveat)
    if dropped := attached.health.dropped:
        raise InputError(f"the log in {given.log} lacks {counted(dropped, 'record')}: check the disk, and run again")
