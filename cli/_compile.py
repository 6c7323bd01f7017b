"""Compiles the kernels of every kind of monitor, so that no later start has to, and none needs numba.

Run it on the board before its disk becomes read-only, or on a workstation for the board. Run it again after an upgrade
of plausi. It prints the folder that holds the kernels.

example: plausi compile --for aarch64 --out kernels
"""

import argparse
from pathlib import Path

from ..data._messages import progress
from ..monitor._jit.cache import TARGETS, fill_cache, folders, own_targets
from ..monitor._jit.steps import Step


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--for", choices=TARGETS, dest="target", help="the board's processor (default: this machine's)")
    add("-o", "--out", type=Path, metavar="FOLDER", help="to copy to the board, and name there in NUMBA_CACHE_DIR")


def run(given: argparse.Namespace) -> None:
    names = [name for step in Step.every for name in step.names.values()]
    places = [given.out / "plausi"] if given.out else folders()
    used = fill_cache(progress(names, "compiling", "step", len(names)), given.target or own_targets()[0], places)
    print("the kernels are in", " and ".join(map(str, used)))
