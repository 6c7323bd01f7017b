"""The CPU time and the memory of a start beside a bare node's, a first start, and memory over a million frames.

The bare node has only NumPy and the runtime. The control is a second one.

usage: python benchmarks/start.py MODEL MONITOR [--starts 15] [--frames 1000000]
"""

import argparse
import sys
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from plausi.bench._latency.board import describe_board, memory_mib
from plausi.bench._latency.crops import drawn_crops
from plausi.bench._latency.start import measure_bare_start, measure_start
from plausi.bench._latency.text import figure, machine_name
from plausi.bench._measure import rig_for
from plausi.monitor import Monitor, attach

STEPS = 10


def report_start(model: Path, path: Path, starts: int) -> None:
    monitor = Monitor.load(path)
    size = rig_for(model, monitor).first_size

    def one_round() -> dict[str, dict[str, float]]:
        bare, control = (measure_bare_start(model, monitor._contents.model, {}) for _ in range(2))
        return {"bare": bare, "monitored": measure_start(model, path, {}, False, size), "control": control}

    rounds = [one_round() for _ in range(starts + 1)][1:]  # the first fills the caches
    for key in "cpu_s", "peak_memory_mib":
        for name in rounds[0]:
            values, ratios = [row[name][key] for row in rounds], [row[name][key] / row["bare"][key] for row in rounds]
            print(
                f"{key:16} {name:10} median {median(values):.3f}; median ratio to bare {median(ratios):.2f} "
                f"({min(ratios):.2f} to {max(ratios):.2f}, {starts} starts)"
            )
    print(f"a first start compiles for {measure_start(model, path, {}, True, size)['compile_s']:.1f} s")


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
