"""The shortest nodes with and without plausi. Each is a process, and imports no more than it needs."""

import pickle
import sys
import time
from typing import Any


def _function(origin: str) -> Any:
    import runpy
    from pathlib import Path

    file, _, name = origin.rpartition(":")
    sys.path.append(str(Path(file).absolute().parent))
    return runpy.run_path(file)[name]


def monitored(
    model: str, monitor: str, settings: dict[str, Any], size: tuple[int, int], functions: dict[str, str]
) -> dict[str, float]:
    began = time.perf_counter()
    from pathlib import Path

    import numpy as np

    from ...monitor import InputError
    from ...monitor._attached import attach_any
    from ...monitor._jit.cache import compile_seconds
    from ...monitor._monitor import as_monitor

    imported = time.perf_counter()
    settings |= {name: _function(origin) for name, origin in functions.items()}
    loading = time.perf_counter()  # the user's own imports are not plausi's cost
    try:
        attached = attach_any(Path(model), as_monitor(monitor, checks=False), **settings)
    except InputError as error:
        sys.exit(str(error))
    loaded, image = time.perf_counter(), np.resize(np.arange(251, dtype=np.uint8), (*size, 3))
    with attached:
        before = time.perf_counter()
        attached._judge_images([image], [None], [None], None, None, None, None)
        first_frame = time.perf_counter() - before
    return {
        "import_s": imported - began,
        "compile_s": sum(compile_seconds),
        "load_s": loaded - loading - sum(compile_seconds),
        "first_frame_us": first_frame * 1e6,
    }


def onnx(model: str, feed: dict[str, Any], settings: dict[str, Any]) -> dict[str, float]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.get("threads", 1)
    onnxruntime.InferenceSession(model, options, settings.get("providers") or ["CPUExecutionProvider"]).run(None, feed)
    return {}


def tflite(model: str, feed: dict[int, Any], settings: dict[str, Any]) -> dict[str, float]:
    try:
        from ai_edge_litert import interpreter as runtime
    except ImportError:
        from tflite_runtime import interpreter as runtime

    delegates = [runtime.load_delegate(library) for library in settings.get("delegates", ())]
    interpreter = runtime.Interpreter(model, experimental_delegates=delegates, num_threads=settings.get("threads", 1))
    for slot, values in feed.items():
        interpreter.resize_tensor_input(slot, values.shape)
    interpreter.allocate_tensors()
    for slot, values in feed.items():
        if values.size:
            interpreter.set_tensor(slot, values)
    interpreter.invoke()
    return {}


def _peak_memory_mib() -> float | None:
    """`getrusage` would count the parent's peak too, and `board.py` would add its own imports."""
    try:
        with open("/proc/self/status", "rb") as status:  # noqa: PTH123
            return int(status.read().partition(b"VmHWM:")[2].split()[0]) / 1024
    except (OSError, IndexError):
        return None


if __name__ == "__main__":
    node, *arguments = pickle.load(sys.stdin.buffer)
    figures = globals()[node](*arguments) | {"cpu_s": time.process_time(), "peak_memory_mib": _peak_memory_mib()}
    print(f"\n{figures}")  # on a line of its own, whatever the user's function has printed
