"""Runs the bundled classifier and its monitor on a short drive of drawn signs.

example: plausi demo --out plausi-demo
"""

import argparse
import shlex
from pathlib import Path

from ..bench._demo import MANIFEST, MODEL, MONITOR, run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("plausi-demo"), metavar="DIR", help="for its files (default: plausi-demo)"
    )


def run(given: argparse.Namespace) -> None:
    print(*run_demo(given.out), sep="\n")
    model, monitor, frames = (shlex.quote(str(given.out / name)) for name in (MODEL, MONITOR, MANIFEST))
    print(f"\nTry next:\n  plausi run {model} {monitor} {frames}\n  plausi bench {model} {monitor}")
