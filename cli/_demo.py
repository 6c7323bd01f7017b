"""Runs the bundled classifier and its monitor on a short drive of drawn signs, and reviews its safety log.
Then it teaches the monitor a sign that the classifier does not know, and drives again.

example: plausi demo --out plausi-demo
"""

import argparse
import shlex
import tempfile
from importlib.util import find_spec
from pathlib import Path

from ..bench._demo.run import ADAPTED, LOG, MANIFEST, MARKS, MODEL, MONITOR, REPORT, Demo, run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("plausi-demo"), metavar="DIR", help="for its files (default: plausi-demo)"
    )


def _review_and_teach(folder: Path, demo: Demo) -> None:
    from ..bench._demo.teach import SUBJECT, teach, write_marks
    from ..review._dataset import write_dataset
    from ..review._report import write_report

    write_report(demo.logs, folder / REPORT)
    print(f"\nNow the demo acts as the reviewer. It labels each sign of the log, and gives one the name '{SUBJECT}'.")
    print("It adapts the monitor to these marks. With so few, the monitor only gets stricter.", flush=True)
    with tempfile.TemporaryDirectory(prefix="plausi-") as scratch:
        field = write_dataset(demo.logs, [write_marks(folder, demo)], Path(scratch))
        print("", *teach(folder, field.manifest), sep="\n")


def run(given: argparse.Namespace) -> None:
    demo = run_demo(given.out)
    model, monitor, frames, log, marks, adapted = (
        shlex.quote(str(given.out / name)) for name in (MODEL, MONITOR, MANIFEST, LOG, MARKS, ADAPTED)
    )
    print(*demo.lines, sep="\n", flush=True)
    commands = [f"run {model} {monitor} {frames}", f"bench {model} {monitor}"]
    if all(map(find_spec, ("duckdb", "jinja2", "scipy"))):
        _review_and_teach(given.out, demo)
        commands.append(f"log replay {log} --model {model} --monitor {adapted} --marks {marks}")
        ending = f"Open its report in a browser: {(given.out / REPORT).absolute().as_uri()}"
    else:
        ending = (
            "The rest of the demo reviews that log, and teaches the monitor a new sign. For that, run\n"
            "pip install '.[review]' in plausi's folder, and then the demo again."
        )
    print("\nTry next:", *commands, sep="\n  plausi ")
    print(f"\nThe safety log is in {log}.\n{ending}")
