"""How `Monitor.check` grows with the features and the classes, beside plain NumPy, on random monitors.

Half of the features are zero. The fused monitors have a second, small tap.

usage: python benchmarks/scaling.py
"""

import math
import sys
from pathlib import Path

import numpy as np
from _timing import let_blas_run_freely, microseconds, plain_numpy

from plausi.bench._latency.board import describe_board
from plausi.bench._latency.text import machine_name

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from monitors import loaded, random_contents, random_frame

SIZES = [*((width, 43) for width in (64, 256, 1024, 4096, 16_384)), *((512, classes) for classes in (3, 43, 200, 1000))]


def row(width: int, classes: int) -> str:
    sizes, random = (math.ceil(1.5 * classes**0.5),) * 5, np.random.default_rng(0)
    fused, plain = (random_contents(score=s, classes=classes, sizes=sizes, width=width) for s in ("fused", "distance"))
    frames = [tuple(random_frame(fused, random)) for _ in range(20)]
    weights = np.ascontiguousarray((plain.rule.autoencoder.weights * plain.rule.autoencoder.scale).T)
    last = [frame[:2] for frame in frames]
    lanes = {
        "NumPy": (plain_numpy(weights, plain.knowledge.prototypes(), plain.knowledge.offsets), last),
        "distance": (loaded(plain).check, last),
        "fused": (loaded(fused).check, frames),
    }
    costs = " | ".join(f"{cost:,.1f}" for cost in microseconds(lanes).values())
    return f"| {width:,} | {classes:,} | {sum(sizes)} | {costs} |"


if __name__ == "__main__":
    let_blas_run_freely()
    print(f"{machine_name(describe_board())}, one thread.\n")
    print("| Features | Classes | Attribute values | NumPy, µs | Distance, µs | Fused, µs |\n" + "|---" * 6 + "|")
    for size in SIZES:
        print(row(*size), flush=True)
