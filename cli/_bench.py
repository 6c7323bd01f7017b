"""Measures the latency of a classifier or a detector with and without its monitor, on this machine.

The exit status is 1 if a frame is over budget, or if the verdicts are not shown to agree with those in --against.

example: plausi bench signs.onnx signs.plausi --rate 30 --crops 8 --budget-ms 20
"""

import argparse
import re
from dataclasses import fields
from pathlib import Path

from ..bench._latency.text import result_lines
from ..bench._measure import Settings, UsersFunction, measure, passed
from ..monitor._format.files import require_distinct
from . import _arguments as shared


def amount(text: str) -> float:
    if not 0.001 <= float(text) <= 1e6:
        raise argparse.ArgumentTypeError(f"{text} is not between 0.001 and 1000000")
    return float(text)


def cpu_list(text: str) -> list[int]:
    spans = [re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part.strip()) for part in text.split(",")]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0) for span in spans]
    if not all(ranges):
        raise argparse.ArgumentTypeError(f"{text} is not a list of CPUs, such as 3 or 0,2-3")
    return sorted({cpu for cpus in ranges for cpu in cpus})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    add = parser.add_argument_group("what to time").add_argument
    add("--data", type=Path, help="images in any form of DATA, a video or a ROS 2 bag (default: drawn images)")
    add("--crops", type=shared.count, default=1, metavar="N", help="in each frame (default: 1)")
    add("--frames", type=shared.count, metavar="N", help="of each kind (default: 3000, or what fits in some seconds)")
    add("--rate", type=amount, metavar="HZ", help="also pace frames like a camera")
    add("--log", type=Path, metavar="DIR", help="also time a safety log on this disk, paced at --rate or 30 Hz")
    add("--soak", type=amount, dest="soak_minutes", metavar="MINUTES", help="then run on, and show the drift")
    add("--cold", action="store_true", help="time the start with an empty compile cache")
    group = parser.add_argument_group("how to run")
    # The start is timed in another process, which has to find the user's function too.
    parser.register("type", shared.load_function, lambda text: UsersFunction(shared.load_function(text), text))
    shared.add_preprocess(group)
    shared.add_decode(group)
    add = group.add_argument
    add("--threads", type=shared.count, default=1, metavar="N", help="for the model (default: 1)")
    add("--cpus", type=cpu_list, metavar="LIST", help="run only on these, such as 3 or 0,2-3")
    add("--provider", action="append", default=[], dest="providers", metavar="NAME[:K=V,...]", help="of onnxruntime")
    add("--delegate", action="append", default=[], dest="delegates", metavar="LIBRARY", help="of TFLite")
    add = parser.add_argument_group("what to report").add_argument
    add("--budget-ms", type=amount, metavar="MS", help="count the frames that take longer")
    add("--against", type=Path, metavar="RESULT.json", help="compare times and verdicts with an earlier --json")
    add("--plot", type=Path, metavar="FILE", help="draw a .png, .svg or .pdf; needs the export extra")
    shared.add_json(parser)


def run(given: argparse.Namespace) -> int:
    if given.plot:
        from ..bench._latency.plot import plot, require_plottable

        require_plottable(given.plot)
        require_distinct(given.plot, given.model, given.monitor, given.data, given.against)
    settings = Settings(**{field.name: getattr(given, field.name) for field in fields(Settings)})
    measured = measure(given.model, given.monitor, settings)
    if given.json:
        shared.print_json(measured.result)
    else:
        print(*result_lines(measured.result), sep="\n")
    if given.plot:
        plot(measured, given.plot)
    return 0 if passed(measured.result) else 1
