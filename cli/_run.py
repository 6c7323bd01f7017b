"""Runs a model on images, a video or a ROS 2 bag, and prints a verdict for each crop or box, in order.

example: plausi run signs.onnx signs.plausi frames/ --json
"""

import argparse
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from ..data._messages import counted, one_line, say
from ..data._recordings.opening import open_recording
from ..monitor._attached import attach_any
from ..monitor._capture import Outcome, Sighting, judge
from ..monitor._file import refuse_other_options
from ..monitor._format.errors import InputError
from ..monitor._format.files import require_distinct, require_writable
from ..monitor._monitor import as_monitor
from . import _arguments as shared
from ._summary import Summary

if TYPE_CHECKING:
    from ._video.film import Film


def describe(sighting: Sighting) -> str:
    box = "" if sighting.box is None else f" ({', '.join(f'{value:.0f}' for value in sighting.box)})"
    track = sighting.track_in_words()
    return one_line(f"{sighting.source}{box}: {sighting.verdict.explain()}{f' [{track}]' if track else ''}")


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
    parser.add_argument("--frames", action="store_true", help="also print each frame's visibility and health")
    parser.add_argument("--video", type=Path, metavar="OUT.mp4", help="draw the verdicts and health on the frames")
    parser.add_argument("--topic", metavar="NAME", help="the bag's images, if it has several such topics")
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
        shared.print_json({"kind": "frame"} | outcome.fields(), indent=None)
    elif frames:
        print(describe_frame(outcome))
    for sighting in outcome.sightings:
        if as_json:
            shared.print_json({"source": sighting.source} | sighting.fields(), indent=None)
        else:
            print(describe(sighting))


def run(given: argparse.Namespace) -> None:
    monitor = as_monitor(given.monitor, checks=False)
    task, functions = monitor._task, {"preprocess": given.preprocess, "decode": given.decode}
    flags = {"boxes": given.boxes, "track_rule": given.track_rule != "steady", "ignore_ids": given.ignore_ids}
    refuse_other_options(task.kind, flags | functions)
    filming, reading = _filming(given, task.whole_frames), shared.keywords(given, open_recording)
    recording = open_recording(given.input, whole_frames=task.whole_frames, output=given.video, **reading)
    options = {"threads": given.threads, "log": given.log, "track_rule": given.track_rule, "live": False}
    summary = Summary(boxes=task.whole_frames)
    with filming as film, attach_any(given.model, monitor, **options, **functions) as attached:
        for capture in recording:
            outcome, health = judge(attached, capture, given.ignore_ids), attached.health
            summary.add(outcome, health)
            _print(outcome, given.json, given.frames)
            if film:
                film.add(outcome, health)
    say(str(summary))
    if dropped := attached.health.dropped:
        raise InputError(f"the log in {given.log} lacks {counted(dropped, 'record')}: check the disk, and run again")
