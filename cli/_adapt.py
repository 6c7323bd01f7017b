"""Refits a monitor from labelled crops of a new place, and teaches it new subjects. The model is not changed.
Without --false-reject or --max-risk, it is set to accept no more errors than the exported monitor.

example: plausi adapt signs.onnx signs.plausi field/ --train train/ -o adapted.plausi
"""

import argparse
from pathlib import Path

from ..data._messages import warn
from ..export._crops.adapt.api import adapt_and_compare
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
        help="labelled crops, as `plausi log dataset` writes; a label may be new:NAME",
    )
    add(
        "--train",
        type=Path,
        required=True,
        metavar="DATA",
        help="the labelled images that the monitor was exported from",
    )
    shared.add_output(parser, "MONITOR", "the monitor file to write")
    add("-k", "--knowledge", metavar="KNOWLEDGE", help="a knowledge base with rows for the new subjects")
    add("--calibration", type=Path, metavar="DATA", help="labelled images of other drives, for a guarantee")
    shared.add_guarantee(parser)
    shared.add_track_pattern(parser)
    shared.add_preprocess(parser)
    shared.add_json(parser)


def run(given: argparse.Namespace) -> None:
    require_writable(given.output)
    knowledge = Path(given.knowledge) if given.knowledge else None
    require_distinct(given.output, given.model, given.field, given.train, given.calibration, knowledge)
    before = Monitor.load(given.monitor)
    result = adapt_and_compare(given.model, before, given.field, **shared.keywords(given, adapt_and_compare))
    result.monitor.save(given.output)
    after = result.monitor._task
    if given.json:
        shared.print_json(after.summary() | {"previous_threshold": before.threshold} | result.as_json())
    else:
        wrote = f"wrote {given.output} (the threshold was {before.threshold:.4g})"
        print(wrote, *after.summary_lines(), *result.lines(), sep="\n")
    for caution in result.cautions():
        warn(caution)
