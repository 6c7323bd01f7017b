"""Describes a model and the tensors that can be tapped, or a monitor and its guarantee.

example: plausi inspect signs.onnx
"""

import argparse
from pathlib import Path

from ..monitor._file import decode, read_monitor_bytes, task_of
from ..monitor._format.fields import MAGIC
from . import _arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="MODEL|MONITOR")
    shared.add_json(parser)
    parser.add_argument("--head", metavar="NAME", help="the model's output that holds the class scores")
    parser.add_argument("--size", type=shared.size, metavar="HxW", help="for a model that leaves it free")


def run(given: argparse.Namespace) -> None:
    with given.file.open("rb") as file:
        is_monitor = file.read(len(MAGIC)) == MAGIC or given.file.suffix.lower() == ".plausi"
    if is_monitor:
        task = task_of(decode(read_monitor_bytes(given.file), str(given.file)))
        facts, lines = task.summary(), task.summary_lines()
    else:
        from ..export._api import describe_model

        facts, lines = describe_model(given.file, given.size, given.head)
    if given.json:
        shared.print_json(facts)
    else:
        print(*lines, sep="\n")
