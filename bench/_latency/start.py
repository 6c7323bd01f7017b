"""Times a start, from the import to the first verdict, in a process of its own.

That process runs this module, so nothing at the top may import NumPy, numba or the monitor.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .board import memory_mib


def measure_start(
    model: Path,
    monitor: Path,
    settings: dict[str, Any],
    cold: bool,
    size: tuple[int, int],
    functions: Mapping[str, str] | None = None,
) -> dict[str, float | None]:
    """`settings` go to `attach`, and so do `functions`, each given as FILE.py:FUNCTION. `size` is the image's.

    A `cold` start has an empty compile cache; the real cache is left alone.
    """
    from ...monitor._format.errors import InputError

    command = [sys.executable, "-m", __name__, str(model), str(monitor), json.dumps([settings, size, functions or {}])]
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
        child = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    if child.returncode:
        lines = child.stderr.strip().splitlines()
        raise InputError(
            lines[-1] if lines else f"loading {model} ended with status {child.returncode}: check the memory"
        )
    return dict(json.loads(child.stdout.splitlines()[-1]))


def _function(origin: str) -> Any:
    file, _, name = origin.rpartition(":")
    sys.path.append(str(Path(file).absolute().parent))
    return runpy.run_path(file)[name]


def _start(
    model: str, path: str, settings: dict[str, Any], size: list[int], functions: dict[str, str]
) -> dict[str, float | None]:
    began = time.perf_counter()
    from numba.core import event

    from ...monitor import InputError, Monitor
    from ...monitor._attached import attach_any
    from ...monitor._format.probe import probe_image

    imported = time.perf_counter()
    settings |= {name: _function(origin) for name, origin in functions.items()}
    loading = time.perf_counter()  # the user's own imports are not plausi's cost
    compiling: list[float] = []
    try:
        with event.install_timer("numba:compile", compiling.append):
            attached = attach_any(Path(model), Monitor.load(path), **settings)
    except InputError as error:
        sys.exit(str(error))
    loaded, image = time.perf_counter(), probe_image(*size)
    with attached:
        before = time.perf_counter()
        attached._judge_images([image], [None], [None], None, None, None, None)
        first_frame = time.perf_counter() - before
    return {
        "import_s": imported - began,
        "compile_s": sum(compiling),
        "load_s": loaded - loading - sum(compiling),
        "first_frame_us": first_frame * 1e6,
        "peak_memory_mib": memory_mib("VmHWM"),
    }


if __name__ == "__main__":
    print(json.dumps(_start(sys.argv[1], sys.argv[2], *json.loads(sys.argv[3]))))
