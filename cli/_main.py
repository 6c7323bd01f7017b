"""Parses the command line, runs one command, and turns every foreseen failure into one line."""

import argparse
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

# A command's module is imported only to run it. Its docstring is its help, and ends with an example.
_COMMANDS = {
    "demo": "see a monitor at work on a short drawn drive",
    "inspect": "describe a model or a monitor",
    "export": "fit a monitor to a classifier",
    "calibrate": "give a monitor a new threshold",
    "knowledge": "check a knowledge base, or learn one",
    "evaluate": "measure how well a monitor catches wrong predictions",
    "run": "judge images, a video or a ROS 2 bag",
    "ros": "run a classifier and its monitor as a ROS 2 node",
    "bench": "measure latency on this machine",
    "review": "turn safety logs into a report",
    "log": "replay safety logs, or convert them",
    "tap": "write a model with its taps as outputs, for other runtimes",
    "export-c": "write a monitor and its runtime as C",
}
# The extra that brings each package which a plain install lacks.
_EXTRAS = {
    **dict.fromkeys(["matplotlib", "onnx", "scipy", "tflite"], "export"),
    **dict.fromkeys(["duckdb", "jinja2"], "review"),
    **dict.fromkeys(["av", "rosbags"], "recordings"),
    **dict.fromkeys(["dask", "distributed"], "fleet"),
}
_BAD_INPUT = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_BAD_INPUT, f"{self.prog}: {message}; see `{self.prog} --help`\n")


def _parser_for(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="plausi",
        description="Accepts or rejects each prediction of an image classifier, with a reason.",
        epilog="example: plausi demo",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"plausi {metadata.version('plausi')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        layout = argparse.RawDescriptionHelpFormatter
        command = commands.add_parser(name, help=summary, formatter_class=layout, allow_abbrev=False)
        if name in argv[:1]:
            module = importlib.import_module(f"._{name.replace('-', '_')}", __package__)
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    return parser


def _refuse(problem: object) -> int:
    print("plausi:", " ".join(str(problem).splitlines()), file=sys.stderr)
    return _BAD_INPUT


def _run(argv: Sequence[str]) -> int:
    from ..monitor._format.errors import InputError

    try:
        arguments = _parser_for(argv).parse_args(argv)
        status = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits
        return 128 + signal.SIGPIPE
    except (InputError, OSError) as error:
        return _refuse(error)
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get(str(error.name).partition(".")[0])) is None:
            raise
        return _refuse(f"this needs {error.name}: run pip install '.[{extra}]' in plausi's folder")
    return int(status or 0)


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if sys.stderr.isatty():  # so that a person knows why the first start is slow
        logging.basicConfig(format="%(message)s")
        logging.getLogger("plausi").setLevel(logging.INFO)
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
