"""Parses the command line, runs one command, and turns every foreseen failure into one line."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NoReturn

from ..data._messages import one_line
from ._terminal import reporting

# A command's module is imported only to run it. Its docstring is its help, and ends with an example.
_COMMANDS = {
    "demo": "see a monitor at work on a short drawn drive",
    "inspect": "describe a model or a monitor",
    "export": "fit a monitor to a classifier or a detector",
    "calibrate": "give a monitor a new threshold",
    "adapt": "refit a monitor from a reviewer's marks",
    "knowledge": "check a knowledge base, or learn one",
    "evaluate": "measure how well a monitor catches wrong predictions",
    "run": "judge images, a video or a ROS 2 bag",
    "ros": "run a model and its monitor as a ROS 2 node",
    "bench": "measure latency on this machine",
    "review": "turn safety logs into a report",
    "log": "replay safety logs, or convert them",
    "compile": "compile the kernels now, for a board with a read-only disk",
    "tap": "write a model with its taps as outputs, for other runtimes",
    "export-c": "write a monitor and its runtime as C",
}
# The extra that brings each package which a plain install lacks.
_EXTRAS = {
    **dict.fromkeys(["matplotlib", "onnx", "scipy", "tflite", "yaml"], "export"),
    **dict.fromkeys(["duckdb", "jinja2", "zstandard"], "review"),
    **dict.fromkeys(["av", "rosbags"], "recordings"),
    **dict.fromkeys(["dask", "distributed"], "fleet"),
}
_BAD_INPUT = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_BAD_INPUT, f"{self.prog}: {one_line(message)}; see `{self.prog} --help`\n")


def _parser_for(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="plausi",
        description="Accepts or rejects each prediction of an image classifier or an object detector, with a reason.",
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
    print("plausi:", one_line(" ".join(str(problem).split("\n"))), file=sys.stderr)
    return _BAD_INPUT


def _run(argv: Sequence[str]) -> int:
    from ..monitor._backend.tflite import without_banner
    from ..monitor._format.errors import InputError

    try:
        arguments = _parser_for(argv).parse_args(argv)
        with reporting(), without_banner():
            status = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (InputError, OSError) as error:
        return _refuse(error)
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get(str(error.name).partition(".")[0])) is None:
            raise
        return _refuse(f"this needs {error.name}: run pip install '.[{extra}]' in plausi's folder")
    return int(status or 0)


def _flush_or_discard() -> None:
    """A failure to write has been reported by now, and Python would meet it again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    if sys.stderr is None:
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115  # for the rest of the process
    if sys.stdout is None:
        return _refuse("stdout is closed, so the results would be lost: redirect it to a file, or to /dev/null")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        _flush_or_discard()
