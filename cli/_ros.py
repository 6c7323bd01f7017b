"""Runs a model and its monitor as a ROS 2 node, until it is interrupted. Source your ROS install first.

example: plausi ros signs.onnx signs.plausi --topic /camera/image_raw --boxes /signs/boxes --log drive/
"""

import argparse

from ..monitor._format.errors import InputError
from . import _arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    parser.add_argument("--topic", metavar="NAME", help="the images (default: image)")
    shared.add_stream_flags(parser)
    parser.add_argument("--shadow", action="store_true", help="publish every prediction, whatever its verdict")
    parser.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[], help="all that follows goes to ROS")


def run(given: argparse.Namespace) -> None:
    try:
        from ..ros._node import serve
    except ImportError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"this needs ROS 2 ({cause}): source its setup.bash, and install plausi for the Python that it uses"
        ) from None
    names = "topic", "boxes", "channels", "track_rule", "ignore_ids", "shadow", "log"
    flags = {name: value for name in names if (value := getattr(given, name))}
    serve(given.model, given.monitor, flags, given.ros_args, preprocess=given.preprocess, decode=given.decode)
