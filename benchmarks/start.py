"""A first start against a warm one, a warm one against its floor, and memory over a million frames.

The floor is timed for ONNX models with a float input.

usage: python benchmarks/start.py MODEL MONITOR [--starts 15] [--frames 1000000]
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from plausi.bench._latency.board import describe_board, memory_mib
from plausi.bench._latency.crops import drawn_crops
from plausi.bench._latency.text import figure, machine_name
from plausi.monitor import attach

STEPS = 10


def seconds_until_ready(script: str, files: Sequence[Path], **environment: str) -> float:
    """From before the interpreter starts to the script's first line. Its exit is not counted."""
    command = [sys.executable, str(Path(__file__).with_name(script)), *map(str, files)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as child:
        if not child.stdout or child.stdout.readline().strip() != b"ready":
            sys.exit(f"{script} failed")
        return time.perf_counter() - start


def one_round(model: Path, monitor: Path) -> dict[str, float]:
    with TemporaryDirectory() as cache:
        took = {
            name: seconds_until_ready("start_monitored.py", [model, monitor], NUMBA_CACHE_DIR=cache)
            for name in ("first", "warm", "control")
        }
    if model.suffix == ".onnx":
        took["floor"] = seconds_until_ready("start_floor.py", [model], ORT_DISABLE_TELEMETRY="1")
    return took


def report_start(model: Path, monitor: Path, starts: int) -> None:
    rounds = [one_round(model, monitor) for _ in range(starts + 1)][1:]  # the first fills the disk's cache
    for name in rounds[0]:
        seconds, ratios = [row[name] for row in rounds], [row[name] / row["warm"] for row in rounds]
        print(
            f"{name:8} median {median(seconds):.3f} s; median ratio to the warm start {median(ratios):.2f} "
            f"({min(ratios):.2f} to {max(ratios):.2f}, {starts} starts)"
        )


def report_memory(model: Path, monitor: Path, frames: int) -> None:
    """Whole frames, with a new track id at every tenth."""
    coming, reasons = enumerate(cycle(drawn_crops())), Counter[str]()
    with attach(model, monitor) as classifier:
        for step in range(1, STEPS + 1):
            for number, crop in islice(coming, frames // STEPS):
                reasons[classifier(crop, track=number // 10, stamp=number / 30).reason] += 1
            resident, blocks = figure(memory_mib(), 4), sys.getallocatedblocks()
            print(f"after {step * (frames // STEPS):>9,} frames: {resident} MiB resident, {blocks:,} Python blocks")
    print(dict(reasons))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("monitor", type=Path)
    parser.add_argument("--starts", type=int, default=15)
    parser.add_argument("--frames", type=int, default=1_000_000)
    given = parser.parse_args()
    print(machine_name(describe_board()))
    report_start(given.model, given.monitor, given.starts)
    if given.frames:
        report_memory(given.model, given.monitor, given.frames)


if __name__ == "__main__":
    main()
