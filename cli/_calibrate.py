"""Gives a monitor a new threshold from your own labelled images, and shows what that changes on them.

example: plausi calibrate signs.onnx signs.plausi field/ --false-reject 0.02 -o field.plausi
"""

import argparse
from pathlib import Path

from ..data._messages import warn
from ..export._calibrate import calibrate, recalibrate
from ..export._calibration.request import effect_lines
from ..monitor import Monitor
from ..monitor._format.files import require_distinct, require_writable
from . import _arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    add = parser.add_argument
    # With nargs="?", argparse would not find DATA behind a flag.
    add("data", type=Path, metavar="DATA", help=f"{shared.DATA_HELP}; optional with --threshold").required = False
    shared.add_output(parser, "MONITOR", "the monitor file to write")
    shared.add_guarantee(parser)
    add("--threshold", type=float, metavar="SCORE", help="deploy this value, with no guarantee")
    add("--costs", type=Path, metavar="CSV", help="columns class and cost: makes costly predictions stricter")
    shared.add_track_pattern(parser)
    shared.add_match(parser)
    shared.add_preprocess(parser)
    shared.add_decode(parser)
    shared.add_json(parser)


def run(given: argparse.Namespace) -> None:
    require_writable(given.output)
    require_distinct(given.output, given.model, given.data, given.costs)
    before = Monitor.load(given.monitor)
    result = recalibrate(given.model, before, given.data, shared.keywords(given, calibrate))
    result.monitor.save(given.output)
    after = result.monitor._task
    if given.json:
        effects = {name: effect.as_json() for name, effect in result.effects.items()}
        shared.print_json(after.summary() | {"previous_threshold": before.threshold} | effects)
        if result.advice:
            warn(result.advice)
        return
    print(f"wrote {given.output} (the threshold was {before.threshold:.4g})", *after.summary_lines(), sep="\n")
    if result.effects:
        print("", *effect_lines(result.effects), sep="\n")
    if result.advice:
        print(f"\n{result.advice}")
