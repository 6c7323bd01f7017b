"""Measures how well a monitor catches wrong predictions, beside softmax and other baselines.

example: plausi evaluate signs.onnx signs.plausi test/ --out results/
"""

import argparse
from pathlib import Path

from ..bench._evaluation.files import prepare_folder, write_files
from ..bench._evaluation.measures import evaluate
from ..bench._evaluation.text import report_lines
from ..export._augment.degrade import KINDS
from ..monitor import Monitor
from . import _arguments as shared


def kinds(text: str) -> list[str]:
    named = [name.strip().lower().replace("_", "-") for name in text.split(",")]
    for name in named:
        if name not in (*KINDS, "all"):
            raise argparse.ArgumentTypeError(f"{name!r} is no kind of degradation: use all, or {', '.join(KINDS)}")
    return list(KINDS if "all" in named else dict.fromkeys(named))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    parser.add_argument("data", type=Path, metavar="DATA", help=shared.DATA_HELP)
    shared.add_json(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="write plots, a sheet of examples and every score here")
    parser.add_argument("--train", type=Path, metavar="DATA", help="training images: adds NN-Distance and Mahalanobis")
    parser.add_argument(
        "--degrade",
        type=kinds,
        default=[],
        metavar="KINDS",
        help=f"also evaluate degraded copies: all, or with commas between them any of {', '.join(KINDS)}",
    )
    shared.add_track_pattern(parser)


def run(given: argparse.Namespace) -> None:
    contents = Monitor.load(given.monitor)._contents
    for output in prepare_folder(given.out) if given.out else ():
        shared.require_distinct(output, given.model, given.monitor, given.data, given.train)
    evaluation = evaluate(
        given.model, contents, given.data, training=given.train, kinds=given.degrade, track_pattern=given.track_pattern
    )
    if given.out:
        write_files(given.out, evaluation, contents)
    if given.json:
        shared.print_json(evaluation.report)
    else:
        print(*report_lines(evaluation.report), sep="\n")
