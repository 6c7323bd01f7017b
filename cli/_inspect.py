"""Describes a model and the tensors that can be tapped, or a monitor and its guarantee.

example: plausi inspect signs.onnx
"""

import argparse
from pathlib import Path

from ..monitor._format.fields import MAGIC
from ..monitor._format.sections import decode_any, read_monitor_bytes
from ..monitor._format.summary import summary, summary_lines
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
        contents = decode_any(read_monitor_bytes(given.file), str(given.file))
        facts, lines = summary(contents), summary_lines(contents)
    else:
        from ..export._boxes.summary import describe_detector
        from ..export._model.model import read_graph
        from ..export._model.summary import graph_lines, graph_summary

        if detector := describe_detector(given.file, given.size):
            facts, lines = detector
        else:
            facts = graph_summary(read_graph(given.file, given.size, given.head))
            lines = graph_lines(facts)
    if given.json:
        shared.print_json(facts)
    else:
        print(*lines, sep="\n")
