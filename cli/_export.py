"""Fits a monitor to a classifier or a detector, from labelled images. A detector also takes video with no labels.

example: plausi export signs.onnx images/ -k gtsrb -o signs.plausi
example: plausi export yolox.onnx drive.mp4 -k coco -o road.plausi
"""

import argparse
import math
from pathlib import Path

from ..export._api import export, export_reporting
from ..export._crops.fit.tradeoff import Tradeoff
from ..export._options import CHANNELS, WEIGHTS
from ..export._preprocessing.conventions import CLASS_ORDERS, SCALINGS
from ..monitor._format.codes import SCORES
from ..monitor._format.files import require_distinct, require_writable
from ..monitor._format.preprocessing import ALIGNMENTS, EQUALISE_ORDERS, FITS, RESIZES, ROUNDINGS, Triple
from . import _arguments as shared


def triple(text: str) -> Triple:
    values = [float(part) for part in text.split(",")]
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise argparse.ArgumentTypeError(f"{text} is not one number, or three for red, green and blue")
    return values[0], values[len(values) // 2], values[-1]


def fraction(text: str) -> float:
    above, _, below = text.partition("/")
    return float(above) / (float(below or 1) or math.nan)


def kib(text: str) -> float:
    return float(text.lower().removesuffix("kib").removesuffix("k"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    text = f"{shared.DATA_HELP}; for a detector also videos, bags or frames; then any data set of marks"
    # With nargs="*", argparse would not find DATA after a flag.
    parser.add_argument("data", type=Path, nargs="+", default=[], metavar="DATA", help=text).required = False
    parser.add_argument("-k", "--knowledge", help="a CSV of attributes, a label file, gtsrb or coco (default: learned)")
    shared.add_output(parser, "MONITOR", "the monitor file to write")
    parser.add_argument(
        "--like", type=Path, metavar="MONITOR", help="takes an earlier monitor's settings, after a retrain"
    )
    parser.add_argument("--calibration", type=Path, metavar="DATA", help="sets the threshold (default: part of DATA)")
    parser.add_argument("--score", type=str.lower, choices=SCORES, default="fused", help="default: fused")
    shared.add_guarantee(parser)
    parser.add_argument(
        "--tap", action="append", metavar="NAME", help="replaces the last hidden layer; repeat it to fix every tap"
    )
    parser.add_argument("--weights", choices=WEIGHTS, default="int8", help="default: int8")
    parser.add_argument(
        "--budget", type=kib, metavar="KIB", help="the monitor's largest size; a smaller one also checks faster"
    )
    shared.add_match(parser)
    shared.add_json(parser)
    add_model_conventions(parser)
    group = parser.add_argument_group("for a detector")
    group.add_argument("--confidence", type=float, metavar="C", help="the lowest that gives a box (default: 0.1)")
    group.add_argument(
        "--nms-iou", type=float, metavar="IOU", help="above which NMS suppresses a box (default: the family's own)"
    )
    group.add_argument("--no-geometry", dest="geometry", action="store_false", help="leave out boxes' size and place")
    shared.add_decode(group)
    shared.add_topic(group)


def add_model_conventions(parser: argparse.ArgumentParser) -> None:
    shared.add_track_pattern(parser)
    group = parser.add_argument_group("what the model expects (default: found by trying)")
    group.add_argument("--channels", type=str.lower, choices=CHANNELS)
    group.add_argument("--scale", type=str.lower, choices=SCALINGS, help="the range of its input; signed is -1 to 1")
    group.add_argument("--mean", type=triple, metavar="R,G,B", help="taken off after --scale (which defaults to 0-1)")
    group.add_argument("--std", type=triple, metavar="R,G,B", help="divided by after that")
    group.add_argument("--class-order", choices=CLASS_ORDERS, help="outputs sorted by id, by id as text, or by name")
    group.add_argument("--resize", choices=RESIZES, help="antialias and cubic are Pillow's, linear is OpenCV's")
    group.add_argument("--fit", type=str.lower, choices=FITS, help="how a crop of other proportions meets the input")
    group.add_argument("--crop-share", type=fraction, metavar="S", help="that a centre crop keeps, as 0.875 or 224/256")
    group.add_argument("--cut-first", action=argparse.BooleanOptionalAction, help="crop the centre before the resize")
    group.add_argument("--align", metavar="|".join(ALIGNMENTS), help="where a letterbox puts the crop")
    group.add_argument("--pad-value", type=int, metavar="LEVEL", help="a letterbox's grey level, from 0 to 255")
    group.add_argument("--rounding", type=str.lower, choices=ROUNDINGS, help="of a letterbox's resized size")
    group.add_argument("--equalise", action=argparse.BooleanOptionalAction, help="a grey input's histogram")
    group.add_argument("--equalise-order", metavar="STEPS", help=", or ".join(EQUALISE_ORDERS))
    shared.add_preprocess(group)
    group.add_argument("--head", metavar="NAME", help="the output that holds the class scores")
    group.add_argument("--size", type=shared.size, metavar="HxW", help="for a model that leaves it free")


def run(given: argparse.Namespace) -> None:
    require_writable(given.output)
    require_distinct(given.output, given.model, *given.data, given.calibration, given.knowledge)
    tradeoffs = list[Tradeoff]()
    monitor = export_reporting(given.model, given.data, shared.keywords(given, export), tradeoffs.append)
    monitor.save(given.output)
    if given.json:
        sizes = {"bytes": len(monitor._bytes), "budget": given.budget}
        shared.print_json(monitor._task.summary() | sizes | {"tradeoff": tradeoffs[0].as_json() if tradeoffs else None})
    else:
        print(f"wrote {given.output} ({len(monitor._bytes) / 1024:.0f} KiB)", *monitor._task.summary_lines(), sep="\n")
        for tradeoff in tradeoffs:
            print("", *tradeoff.lines(), sep="\n")
