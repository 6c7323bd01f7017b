"""Measures how well a monitor catches wrong predictions and what a detector misses, and checks your requirements.

The exit status is 1 if a requirement is not met, or if the result is worse than the one in --against. Data that cannot
be read fails both checks.

example: plausi evaluate signs.onnx signs.plausi test/ --require 'false_rejects<=0.08' --out results/
"""

import argparse
from pathlib import Path

from ..bench._evaluate import evaluate
from ..bench._evaluation.requirements import NAMES
from ..bench._evaluation.tables import gate_lines, report_lines
from ..data._messages import say
from ..export._crops.augment.degrade import KINDS
from . import _arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    parser.add_argument("data", type=Path, metavar="DATA", help=shared.DATA_HELP)
    shared.add_track_pattern(parser)
    shared.add_match(parser)
    shared.add_preprocess(parser)
    shared.add_decode(parser)
    shared.add_json(parser)
    add = parser.add_argument_group("the gate").add_argument
    add(
        "--require",
        action="append",
        default=[],
        metavar="'NAME<=VALUE'",
        help=f"a limit, also as 'NAME[COLUMN=SLICE,...]<=VALUE'; may be repeated. The names: {', '.join(NAMES)}",
    )
    add("--require-file", action="append", default=[], type=Path, metavar="FILE", help="one such limit on each line")
    add("--against", type=Path, metavar="EARLIER.json", help="compare with an earlier --json on the same data")
    add = parser.add_argument_group("what to report").add_argument
    add("--out", type=Path, metavar="DIR", help="write evaluation.html, plots and every score here")
    add(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="break the figures down by a column of the data, by class, predicted, size or brightness, or by A,B",
    )
    add("--bench", type=Path, metavar="RESULT.json", help="include the result of `plausi bench --json`")
    add("--train", type=Path, metavar="DATA", help="training images: adds NN-Distance and Mahalanobis")
    add(
        "--degrade",
        default=(),
        metavar="KINDS",
        help=f"also evaluate degraded images: all, or with commas between them any of {', '.join(KINDS)}",
    )


def run(given: argparse.Namespace) -> int:
    report = evaluate(given.model, given.monitor, given.data, **shared.keywords(given, evaluate))
    if given.json:
        shared.print_json(report)
        for line in gate_lines(report["gate"]):
            say(line)
    else:
        print(*report_lines(report), sep="\n")
    return 1 if report["gate"]["passed"] is False else 0
