"""The C runtime against the numba kernel on every image of test.npz, for the graded models. Needs $PLAUSI_DATA.

Exits 1 if a score differs by more than the tolerance, or a class, a verdict or a reason differs outside it.

usage: python benchmarks/c_agreement.py MONITORS    (a folder of <model file name>.plausi)
"""

import sys
from collections import Counter
from pathlib import Path

from c_runtime import MODELS, CMonitor, frames_of, library

from plausi.monitor import Monitor

TOLERANCE = 1e-3
BUILDS = ("-std=c99 -O2", "-O3 -march=native")  # the plain loops, and the vectors
COLUMNS = "model", "build", "frames", "rejected", "other verdict", "other reason", "other text", "widest score gap"


def main(monitors: Path) -> bool:
    runtimes, agreed = {flags: library(flags) for flags in BUILDS}, True
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for model in MODELS:
        monitor = Monitor.load(monitors / f"{model}.plausi")
        in_c = {flags: CMonitor(runtime, monitor) for flags, runtime in runtimes.items()}
        counts, gaps = {flags: Counter[str]() for flags in BUILDS}, dict.fromkeys(BUILDS, 0.0)
        for frame in frames_of(model, monitor):
            due = monitor.check(*frame)
            borderline = due.score is not None and abs(due.score - monitor.threshold) <= TOLERANCE
            for flags in BUILDS:
                got, reason, text = in_c[flags].check(frame)
                differences = got.accepted != due.accepted, reason != due.reason, text != due.explain()
                counts[flags].update(dict(zip(COLUMNS[2:7], map(int, (1, not due, *differences)), strict=True)))
                gaps[flags] = max(gaps[flags], 0 if due.score is None else abs(got.score - due.score))
                agreed &= got.class_id == due.class_id and (borderline or not any(differences[:2]))
        for flags in BUILDS:
            cells = [f"`{model}`", f"`{flags}`", *(f"{counts[flags][column]:,}" for column in COLUMNS[2:7])]
            print("|", " | ".join(cells), f"| {gaps[flags]:.6f} |", flush=True)
            agreed &= gaps[flags] <= TOLERANCE
    return agreed


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
