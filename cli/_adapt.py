"""Refits a monitor from a reviewer's marks, or other labels of a new place. The model is not changed.
A classifier's also learns new subjects, and by default is set to accept no more errors than the exported monitor.

example: plausi adapt signs.onnx signs.plausi field/labels.csv --train train/ -o adapted.plausi
example: plausi adapt yolox.onnx road.plausi field/ --train drive.mp4 -o adapted.plausi
"""

import argparse
from pathlib import Path

from ..data._messages import warn
from ..export._adapt import adapt, adapt_and_compare
from ..monitor import Monitor
from ..monitor._format.files import require_distinct, require_writable
from . import _arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    add = parser.add_argument
    add(
        "field",
        type=Path,
        metavar="FIELD",
        help="what `plausi log dataset` writes, or other labelled data",
    )
    add(
        "--train",
        type=Path,
        nargs="+",
        required=True,
        metavar="DATA",
        help="the data that the monitor was exported from",
    )
    shared.add_output(parser, "MONITOR", "the monitor file to write")
    add("-k", "--knowledge", metavar="KNOWLEDGE", help="a knowledge base with rows for the new subjects")
    add("--calibration", type=Path, metavar="DATA", help="labelled images of other drives, for a guarantee")
    shared.add_guarantee(parser)
    shared.add_track_pattern(parser)
    shared.add_preprocess(parser)
    shared.add_decode(parser)
    shared.add_topic(parser)
    shared.add_json(parser)


def run(given: argparse.Namespace) -> None:
    require_writable(given.output)
    knowledge = Path(given.knowledge) if given.knowledge else None
    require_distinct(given.output, given.model, given.field, *given.train, given.calibration, knowledge)
    before = Monitor.load(given.monitor)
    flags = shared.keywords(given, adapt)
    result = adapt_and_compare(given.model, before, given.field, flags.pop("train"), flags)
    result.monitor.save(given.output)
    after = result.monitor._task
    if given.json:
        shared.print_json(after.summary() | {"previous_threshold": before.threshold} | result.as_json())
    else:
        wrote = f"wrote {given.output} (the threshold was {before.threshold:.4g})"
        print(wrote, *after.summary_lines(), *result.lines(), sep="\n")
    for caution in result.cautions:
        warn(caution)
