"""Runs the bundled classifier and its monitor on a short drive of drawn signs, and reviews its safety log.

example: plausi demo --out plausi-demo
"""

import argparse
import shlex
from importlib.util import find_spec
from pathlib import Path

from ..bench._demo.run import LOG, MANIFEST, MODEL, MONITOR, REPORT, run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("plausi-demo"), metavar="DIR", help="for its files (default: plausi-demo)"
    )


def run(given: argparse.Namespace) -> None:
    demo = run_demo(given.out)
    model, monitor, frames, log, report = (
        shlex.quote(str(given.out / name)) for name in (MODEL, MONITOR, MANIFEST, LOG, REPORT)
    )
    print(*demo.lines, sep="\n")
    print(f"\nTry next:\n  plausi run {model} {monitor} {frames}\n  plausi bench {model} {monitor}")
    print(f"\nThe safety log is in {log}.", flush=True)
    if find_spec("duckdb") and find_spec("jinja2"):
        from ..review._report import write_report

        write_report(demo.logs, given.out / REPORT)
        print(f"Open its report in a browser: {(given.out / REPORT).absolute().as_uri()}")
    else:
        print(
            f"For its report, run pip install '.[review]' in plausi's folder, then:\n  plausi review {log} -o {report}"
        )
