"""Classifies images and prints a verdict for each, in order.

example: plausi run signs.onnx signs.plausi frames/ --json
"""

import argparse
from collections import Counter
from pathlib import Path

from ..monitor import attach
from ..monitor._dataset import open_dataset
from ..monitor._errors import InputError
from ..monitor._kernel_rule import BAD_INPUT
from ..monitor._messages import say
from ..monitor._verdict import unjudged
from . import _arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    parser.add_argument("input", type=Path, metavar="INPUT", help="an image, a folder, a CSV manifest or an .npz")
    shared.add_json(parser)
    parser.add_argument("--threads", type=shared.count, default=1, help="for the model (default: 1)")


def run(given: argparse.Namespace) -> None:
    dataset, reasons = open_dataset(given.input), Counter[str]()
    with attach(given.model, given.monitor, threads=given.threads) as classifier:
        for row, image in enumerate(dataset.read()):
            if isinstance(image, InputError):
                verdict = unjudged(BAD_INPUT, classifier._monitor._knowledge, str(image))
            else:
                verdict = classifier(image)
            reasons[verdict.reason] += 1
            if given.json:
                shared.print_json({"source": dataset.source(row)} | verdict._fields(), indent=None)
            else:
                print(f"{dataset.source(row)}: {verdict.explain()}")
    say(f"{reasons.total():,} frames: " + ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common()))
