"""Writes a folder with the C99 runtime, the monitor as a constant array, a CMakeLists.txt and an example.

It replaces the files that it wrote before. An example.c or CMakeLists.txt that is there is kept.

example: plausi export-c signs.plausi -o signs-c
"""

import argparse
import shlex
from pathlib import Path

from ..data._messages import warn
from ..export._c_folder import write_c_folder
from . import _arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("monitor", type=Path, metavar="MONITOR", help="a monitor that `plausi export` wrote")
    shared.add_output(parser, "DIR", "the folder to write into; it is made if need be")


def run(given: argparse.Namespace) -> None:
    for name in write_c_folder(given.monitor, given.output):
        warn(f"kept {given.output / name}, which differs from plausi's: delete it to get a fresh one")
    print(f"wrote {given.output}; to build the example and run the self-test:")
    print(f"  cc -std=c99 -O2 {shlex.quote(str(given.output))}/*.c -lm -o example && ./example")
