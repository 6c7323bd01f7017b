"""Classifies images, a video or a ROS 2 bag, and prints a verdict for each crop, in order.

example: plausi run signs.onnx signs.plausi frames/ --json
"""

import argparse
from pathlib import Path

from ..data._messages import say, warn
from ..data._recordings.opening import open_recording
from ..data._recordings.tally import Tally, describe
from ..monitor._classifier import attach_recorded
from . import _arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="an image, a folder, a CSV manifest, an .npz, a video or a ROS 2 bag"
    )
    shared.add_json(parser)
    parser.add_argument("--log", type=Path, metavar="DIR", help="write a safety log into this folder")
    parser.add_argument("--topic", metavar="NAME", help="the bag's images, if it has several such topics")
    parser.add_argument("--boxes", metavar="NAME", help="the bag's Detection2DArray topic, if the images are not crops")
    shared.add_track_pattern(parser)
    parser.add_argument("--threads", type=shared.count, default=1, help="for the model (default: 1)")


def run(given: argparse.Namespace) -> None:
    recording, tally = open_recording(given.input, given.topic, given.boxes, given.track_pattern), Tally()
    with attach_recorded(given.model, given.monitor, threads=given.threads, log=given.log) as classifier:
        for source, sighting in recording:
            verdict = sighting.judged_by(classifier)
            tally.add(source, sighting, verdict, classifier.health)
            if given.json:
                shared.print_json({"source": source} | sighting.report(verdict), indent=None)
            else:
                print(f"{source}: {describe(sighting, verdict)}")
    say(tally.summary())
    if dropped := classifier.health.dropped:
        warn(f"the log in {given.log} lacks {dropped:,} verdicts: check the disk")
