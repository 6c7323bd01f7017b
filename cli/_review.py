"""Turns safety logs into one HTML page that works offline, and prints a summary.
The page shows each drive's timeline and frames, and groups look-alikes, so that you can name them for `plausi adapt`.
The exit status is 1 if the logs are incomplete or damaged. The page is written all the same.

example: plausi review drive/ -o report.html
"""

import argparse
from pathlib import Path

from . import _arguments as shared
from ._log import add_logs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_logs(parser)
    shared.add_output(parser, "REPORT.html", "the page to write")
    parser.add_argument(
        "--severity", type=Path, metavar="CSV", help="ranks events by its columns 'class' and 'severity', highest first"
    )
    parser.add_argument("--model", type=Path, help="the classifier that ran, to group a log that has no embeddings")
    shared.add_preprocess(parser)
    shared.add_json(parser)


def run(given: argparse.Namespace) -> int:
    from ..review._report import write_report
    from ..review._summary import summary_lines

    summary = write_report(given.logs, given.output, given.severity, given.model, given.preprocess)
    if given.json:
        shared.print_json(summary)
    else:
        print(*summary_lines(summary), f"{'report':<10}{given.output}", sep="\n")
    return int(not summary["complete"])
