"""The flags that `run` and `ros` share."""

import argparse
from pathlib import Path

from ..data._recordings.encodings import CHANNELS
from ..monitor._tracking.rule import RULES
from ._preprocess import add_decode, add_preprocess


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
