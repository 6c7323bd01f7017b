"""Fits a monitor to a classifier, from labelled images. Without a knowledge base, the attributes are learned.

example: plausi export signs.onnx images/ -k gtsrb -o signs.plausi
"""

import argparse
import math
from pathlib import Path

from ..export._calibration.calibrate import Request
from ..export._export import Options, export
from ..export._knowledge.sheet import read_knowledge
from ..export._preprocessing_search import CLASS_ORDERS, SCALINGS, Overrides, scaling_from
from ..monitor._format.contents import SCORES
from ..monitor._format.files import require_writable, write_atomically
from ..monitor._format.sections import decode, encode
from ..monitor._format.summary import summary_lines
from ..monitor._image.prepare import RESIZES, Triple
from . import _arguments as shared


def triple(text: str) -> Triple:
    values = [float(part) for part in text.split(",")]
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise argparse.ArgumentTypeError(f"{text} is not one number, or three for red, green and blue")
    return values[0], values[len(values) // 2], values[-1]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument("data", type=Path, metavar="DATA", help=shared.DATA_HELP)
    parser.add_argument("-k", "--knowledge", help="a CSV file of each class's attributes, or gtsrb (default: learned)")
    shared.add_output(parser, "MONITOR", "the monitor file to write")
    parser.add_argument("--calibration", type=Path, metavar="DATA", help="sets the threshold (default: part of DATA)")
    parser.add_argument("--score", type=str.lower, choices=SCORES, default="fused", help="default: fused")
    shared.add_promise(parser)
    parser.add_argument(
        "--tap", action="append", metavar="NAME", help="replaces the last hidden layer; repeat it to fix every tap"
    )
    parser.add_argument("--weights", choices=("int8", "float32"), default="int8", help="default: int8")
    add_model_conventions(parser)


def add_model_conventions(parser: argparse.ArgumentParser) -> None:
    shared.add_track_pattern(parser)
    group = parser.add_argument_group("what the model expects (default: found by trying)")
    group.add_argument("--channels", type=str.lower, choices=("rgb", "bgr"))
    group.add_argument("--scale", type=str.lower, choices=SCALINGS, help="the range of its input; signed is -1 to 1")
    group.add_argument("--mean", type=triple, metavar="R,G,B", help="taken off after --scale (which defaults to 0-1)")
    group.add_argument("--std", type=triple, metavar="R,G,B", help="divided by after that")
    group.add_argument("--class-order", choices=CLASS_ORDERS, help="outputs sorted by id, by id as text, or by name")
    group.add_argument("--resize", choices=RESIZES, help="antialias and cubic are Pillow's, linear is OpenCV's")
    group.add_argument("--size", type=shared.size, metavar="HxW", help="for a model that leaves it free")


def overrides(given: argparse.Namespace) -> Overrides:
    return Overrides(given.channels, scaling_from(given.scale, given.mean, given.std), given.class_order, given.resize)


def run(given: argparse.Namespace) -> None:
    require_writable(given.output)
    shared.require_distinct(given.output, given.model, given.data, given.calibration, Path(given.knowledge or ""))
    options = Options(
        score=given.score,
        calibration=given.calibration,
        request=Request(given.false_reject, given.max_risk),
        taps=given.tap or (),
        overrides=overrides(given),
        size=given.size,
        track_pattern=given.track_pattern,
        int8=given.weights == "int8",
    )
    knowledge = None if given.knowledge is None else read_knowledge(given.knowledge)
    data = encode(export(given.model, given.data, knowledge, options))
    contents = decode(data, "the new monitor")
    write_atomically(given.output, data)
    print(f"wrote {given.output} ({len(data) / 1024:.0f} KiB)", *summary_lines(contents), sep="\n")
