"""Runs a model on images, a video or a ROS 2 bag, and prints a verdict for each crop or box, in order.

example: plausi run signs.onnx signs.plausi frames/ --json
"""

import argparse
from contextlib import closing
from pathlib import Path

from ..data._recordings.run import run_recording
from ..data._recordings.tally import describe
from . import _arguments as shared
from ._streams import add_stream_flags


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
    add_stream_flags(parser)
    parser.set_defaults(track_rule="steady")
    shared.add_track_pattern(parser)
    parser.add_argument("--threads", type=shared.count, default=1, help="for the model (default: 1)")


def run(given: argparse.Namespace) -> None:
    keywords = shared.keywords(given, run_recording)
    with closing(run_recording(given.model, given.monitor, given.input, **keywords)) as verdicts:
        for judged in verdicts:
            if given.json:
                shared.print_json({"source": judged.source} | judged.fields(), indent=None)
            else:
                print(describe(judged))
