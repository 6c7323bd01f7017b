"""Times a start, up to the first verdict, in a process of its own. `nodes.py` is what that process runs."""

import ast
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...monitor._format.contents import Model
from ...monitor._format.errors import InputError
from . import nodes
from .bare import open_bare


def _run(node: str, model: Path, *arguments: Any, **environment: str) -> dict[str, Any]:
    command, request = [sys.executable, "-m", nodes.__name__], pickle.dumps((node, str(model), *arguments))
    child = subprocess.run(command, input=request, env=os.environ | environment, capture_output=True, check=False)
    if child.returncode:
        lines = child.stderr.decode(errors="replace").strip().splitlines()
        raise InputError(
            lines[-1] if lines else f"loading {model} ended with status {child.returncode}: check the memory"
        )
    return dict(ast.literal_eval(child.stdout.splitlines()[-1].decode()))


def measure_start(
    model: Path,
    monitor: Path,
    settings: dict[str, Any],
    cold: bool,
    size: tuple[int, int],
    functions: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """`settings` go to `attach`, and so do `functions`, each given as FILE.py:FUNCTION. `size` is the image's.

    A `cold` start has an empty compile cache; the real cache is left alone.
    """
    arguments = str(monitor), settings, size, dict(functions or {})
    if not cold:
        return _run("monitored", model, *arguments)
    with tempfile.TemporaryDirectory() as empty:
        return _run("monitored", model, *arguments, NUMBA_CACHE_DIR=empty)


def measure_bare_start(path: Path, model: Model, settings: dict[str, Any]) -> dict[str, Any]:
    """The same for a node that has only NumPy and the runtime, and runs the unchanged model once."""
    feed = open_bare(path, model, [], model.batch, **settings).feed
    return _run(model.format, path, feed, settings, ORT_DISABLE_TELEMETRY="1")
