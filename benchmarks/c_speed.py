"""One check in C against the numba kernel, on every twelfth image of test.npz. Needs $PLAUSI_DATA.

A C loop calls both, so numba pays nothing for Python. They take turns over the frames. A frame's time is its median
over the rounds, and the table has the mean of those.

usage: python benchmarks/c_speed.py MONITORS    (a folder of <model file name>.plausi)
"""

import ctypes
import sys
from pathlib import Path

import numpy as np
from c_runtime import MODELS, CMonitor, frames_of, inputs_of, library

from plausi.monitor import Monitor
from plausi.monitor._crops.plan import Plan, buffer_for
from plausi.monitor._crops.steps import DECIDE

BUILDS = ("-O3 -march=native", "-std=c99 -O2")
ROUNDS = 21


def microseconds(runtimes: list[ctypes.CDLL], monitor: Monitor, frames: list[bytes]) -> list[float]:
    """For numba, then for each runtime."""
    buffers = [buffer_for(tensor) for tensor in monitor._contents.tensors]
    plan = Plan(monitor._contents, buffers)
    plan.judge()  # which points the plan at its buffers
    kernel = DECIDE.address()
    in_c = [CMonitor(runtime, monitor) for runtime in runtimes]
    lanes = [(kernel, in_c[0]), *((None, each) for each in in_c)]
    recorded, times = b"".join(frames), np.zeros((ROUNDS, len(lanes), len(frames)), np.int64)
    for round in times:
        for (function, c), out in zip(lanes, round, strict=True):
            numba = ctypes.c_void_p(function), ctypes.c_int64(plan._address)
            c.runtime.time_frames(*numba, c.state, inputs_of(buffers), recorded, len(frames), out.ctypes)
    return list(np.median(times, axis=0).mean(axis=1) / 1000)


def main(monitors: Path) -> None:
    runtimes = [library(flags, Path(__file__).with_suffix(".c")) for flags in BUILDS]
    print(f"| model | taps | numba, µs | C `{BUILDS[0]}`, µs | ratio | C `{BUILDS[1]}`, µs |\n" + "|---" * 6 + "|")
    for model in MODELS:
        monitor = Monitor.load(monitors / f"{model}.plausi")
        frames = [b"".join(raw.tobytes() for raw in frame) for frame in frames_of(model, monitor, 12)]
        numba, fast, plain = microseconds(runtimes, monitor, frames)
        print(f"| `{model}` | {len(monitor.taps)} | {numba:.2f} | {fast:.2f} | {fast / numba:.2f} | {plain:.1f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
