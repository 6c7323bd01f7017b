"""A warm start against its floor, and memory over a million checks. For a float ONNX model.

usage: python benchmarks/start.py MODEL MONITOR [--starts 15] [--checks 1000000]
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from plausi.bench._latency.board import describe_board, memory_mib
from plausi.bench._latency.crops import drawn_crops
from plausi.bench._latency.text import figure, machine_name
from plausi.monitor import Monitor, attach

STEPS = 10


def seconds_until_ready(script: str, *files: Path) -> float:
    """From before the interpreter starts to the script's first line. Its exit is not counted."""
    command = [sys.executable, str(Path(__file__).with_name(script)), *map(str, files)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"}) as child:
        if not child.stdout or child.stdout.readline().strip() != b"ready":
            sys.exit(f"{script} failed")
        return time.perf_counter() - start


def report_start(model: Path, monitor: Path, starts: int) -> None:
    scripts = {"floor": "start_floor.py", "plausi": "start_monitored.py", "control": "start_floor.py"}
    rounds = [{name: seconds_until_ready(s, model, monitor) for name, s in scripts.items()} for _ in range(starts + 1)]
    del rounds[0]  # it filled the caches
    for name in scripts:
        seconds, ratios = [row[name] for row in rounds], [row[name] / row["floor"] for row in rounds]
        print(
            f"{name:8} median {median(seconds):.3f} s, fastest {min(seconds):.3f} s; "
            f"median ratio to the floor {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}, {starts} starts)"
        )


def report_memory(model: Path, path: Path, checks: int) -> None:
    monitor, recorded = Monitor.load(path), []
    with attach(model, monitor) as classifier:
        for crop in drawn_crops():
            classifier(crop)
            tensors = zip(monitor._contents.tensors, classifier._session.backend.tensors[1:], strict=True)
            recorded.append([values.reshape(tensor.shape).copy() for tensor, values in tensors])
    reasons = Counter(monitor.check(*tensors).reason for tensors in recorded)
    print(f"\nchecks cycle through {len(recorded)} frames: {dict(reasons)}")
    coming = cycle(recorded)
    for step in range(STEPS + 1):
        for tensors in islice(coming, checks // STEPS if step else 0):
            monitor.check(*tensors)
        resident, blocks = figure(memory_mib(), 3), sys.getallocatedblocks()
        print(f"after {step * (checks // STEPS):>9,} checks: {resident} MiB resident, {blocks:,} Python blocks")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("monitor", type=Path)
    parser.add_argument("--starts", type=int, default=15)
    parser.add_argument("--checks", type=int, default=1_000_000)
    given = parser.parse_args()
    print(machine_name(describe_board()))
    report_start(given.model, given.monitor, given.starts)
    report_memory(given.model, given.monitor, given.checks)


if __name__ == "__main__":
    main()
