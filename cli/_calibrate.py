"""Gives a monitor a new threshold from your own labelled images. Nothing else in it changes.

example: plausi calibrate signs.onnx signs.plausi field/ --false-reject 0.02 -o field.plausi
"""

import argparse
from pathlib import Path

from ..export._calibration.calibrate import Request, calibrate
from ..export._labelled import open_labelled
from ..monitor import Monitor
from ..monitor._format.errors import InputError
from ..monitor._format.files import require_writable, write_atomically
from ..monitor._format.sections import encode
from ..monitor._format.summary import summary_lines
from . import _arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    parser.add_argument("data", type=Path, metavar="DATA", help=shared.DATA_HELP)
    shared.add_output(parser, "MONITOR", "the monitor file to write")
    shared.add_promise(parser)
    shared.add_track_pattern(parser)


def run(given: argparse.Namespace) -> None:
    require_writable(given.output)
    shared.require_distinct(given.output, given.model, given.data)
    before = Monitor.load(given.monitor)._contents
    if before.score == "attributes":
        raise InputError(f"{given.monitor} has the attributes score, which has no threshold: export it with another")
    data = open_labelled(given.data, before.knowledge, given.track_pattern)
    request = Request(given.false_reject, given.max_risk)
    request.check(before.score, data)
    after = calibrate(given.model, before, data, request)
    write_atomically(given.output, encode(after))
    print(f"wrote {given.output} (the threshold was {before.threshold:.4g})", *summary_lines(after), sep="\n")
