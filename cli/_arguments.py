"""Arguments that several commands share."""

import argparse
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

DATA_HELP = "labelled images: a folder per class, a CSV manifest, GTSRB as downloaded, or an .npz"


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


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="the classifier, ONNX or TFLite")


def add_model_and_monitor(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("monitor", type=Path, metavar="MONITOR", help="the monitor that was exported for it")


def add_output(parser: argparse.ArgumentParser, metavar: str, help: str) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=metavar, help=help)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_track_pattern(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--track-pattern", metavar="REGEX", help=r"finds the track in a file's name, as '^(\d+)_' does")


def add_guarantee(parser: argparse.ArgumentParser) -> None:
    guarantee = parser.add_mutually_exclusive_group()
    guarantee.add_argument(
        "--false-reject",
        type=share,
        metavar="R",
        help="reject at most this share of correct predictions (default 0.05)",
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
