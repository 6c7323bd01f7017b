"""Arguments that several commands share."""

import argparse
import importlib.util
import inspect
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ..data._recordings.encodings import CHANNELS
from ..monitor._tracking.rule import RULES

DATA_HELP = "labelled images: class folders, a CSV file, GTSRB, .npz, or COCO, YOLO, VOC, KITTI, MOT or BDD100K"


def share(text: str) -> float:
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1 (5% is 0.05)")
    return value


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def size(text: str) -> tuple[int, int]:
    height, _, width = text.lower().partition("x")
    return count(height), count(width or height)


def add_model(parser: argparse.ArgumentParser, kinds: str = "a classifier or a detector") -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help=f"{kinds}, ONNX or TFLite")


def add_model_and_monitor(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("monitor", type=Path, metavar="MONITOR", help="the monitor that was exported for it")


def add_output(parser: argparse.ArgumentParser, metavar: str, help: str) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=metavar, help=help)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_track_pattern(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--track-pattern", metavar="REGEX", help=r"finds the track in a file's name, as '^(\d+)_' does")


def add_topic(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--topic", metavar="NAME", help="the bag's images, if it has several such topics")


def add_match(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--match", action="append", metavar="LABEL=CLASS,...", help="what a label of the data means; LABEL= ignores it"
    )


def add_guarantee(parser: argparse.ArgumentParser) -> None:
    guarantee = parser.add_mutually_exclusive_group()
    guarantee.add_argument(
        "--false-reject",
        type=share,
        metavar="R",
        help="reject at most this share of correct predictions (export and calibrate: 0.05 by default)",
    )
    guarantee.add_argument(
        "--max-risk", type=share, metavar="R", help="let at most this share of accepted predictions be wrong"
    )


def keywords(given: argparse.Namespace, function: Callable[..., Any]) -> dict[str, Any]:
    """The flags that are keywords of a library function."""
    parameters = inspect.signature(function).parameters.values()
    return {p.name: getattr(given, p.name) for p in parameters if p.kind is p.KEYWORD_ONLY and p.name in given}


def print_json(value: Any, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent, allow_nan=False))


def load_function(text: str) -> Callable[..., Any]:
    """The function that FILE.py:FUNCTION names. The file is imported, and may import its neighbours."""
    file, _, name = text.rpartition(":")
    path = Path(file).absolute()
    if path.suffix != ".py" or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"{text} is not FILE.py:FUNCTION")
    spec = importlib.util.spec_from_file_location(f"_plausi_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise argparse.ArgumentTypeError(f"there is no file {file}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    try:
        with redirect_stdout(sys.stderr):  # stdout holds results alone
            spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        cause = " ".join(str(error).split())
        raise argparse.ArgumentTypeError(f"importing {file} fails ({type(error).__name__}: {cause})") from None
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise argparse.ArgumentTypeError(f"{file} has no function {name}")
    return function


def add_preprocess(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--preprocess",
        type=load_function,
        metavar="FILE.py:FUNCTION",
        help="your own preprocessing: an RGB uint8 crop or frame in, one model input out",
    )


def add_decode(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--decode",
        type=load_function,
        metavar="FILE.py:FUNCTION",
        help="your own decoding: a detector's outputs in; boxes, confidences and classes out",
    )


def add_stream_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--boxes", metavar="NAME", help="a Detection2DArray topic, whose boxes a classifier judges")
    parser.add_argument(
        "--channels",
        type=str.lower,
        choices=CHANNELS,
        help="the order in the publisher's array, for 8UC3 and compressed images (an ordinary JPEG is bgr)",
    )
    parser.add_argument(
        "--track-rule",
        choices=tuple(RULES),
        help="changing is for objects that change state, such as traffic lights (default: steady)",
    )
    parser.add_argument("--ignore-ids", action="store_true", help="judge each box alone: its id is no track")
    add_preprocess(parser)
    add_decode(parser)
    parser.add_argument("--log", type=Path, metavar="DIR", help="write a safety log into this folder")
