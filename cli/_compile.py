"""Compiles the kernels of every kind of monitor for this CPU, so that no later start has to.

Run it on the board before its disk becomes read-only, and again after an upgrade of plausi, numba or Python.
It prints the folder that holds the kernels.

example: plausi compile
"""

import argparse

from ..monitor._precompile import compile_all


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(given: argparse.Namespace) -> None:
    print("the kernels are in", " and ".join(map(str, compile_all())))
