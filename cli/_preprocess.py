"""The flags --preprocess and --decode, which every command that runs the model shares."""

import argparse
import importlib.util
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any


def load_function(text: str) -> Callable[..., Any]:
    """The function that FILE.py:FUNCTION names. The file is imported, and may import its neighbours."""
    file, _, name = text.rpartition(":")
    path = Path(file).absolute()
    if path.suffix != ".py" or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"{text} is not FILE.py:FUNCTION")
    spec = importlib.util.spec_from_file_location(f"_plausi_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise argparse.ArgumentTypeError(f"there is no file {file}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    try:
        with redirect_stdout(sys.stderr):  # stdout holds results alone
            spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        cause = " ".join(str(error).split())
        raise argparse.ArgumentTypeError(f"importing {file} fails ({type(error).__name__}: {cause})") from None
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise argparse.ArgumentTypeError(f"{file} has no function {name}")
    return function


def add_preprocess(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--preprocess",
        type=load_function,
        metavar="FILE.py:FUNCTION",
        help="your own preprocessing: an RGB uint8 crop in, one model input out",
    )


def add_decode(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--decode",
        type=load_function,
        metavar="FILE.py:FUNCTION",
        help="your own decoding: a detector's outputs in; boxes, confidences and classes out",
    )
