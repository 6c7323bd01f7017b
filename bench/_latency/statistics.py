"""From timed samples, in nanoseconds, to the figures of a result, in microseconds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p99.9": 0.999}
_RISK = 0.05
_BINS = 12


def fewest_samples(share: float) -> int:
    """With fewer, there is more than a 5% chance that not one sample lies above the true percentile."""
    return math.ceil(math.log(_RISK) / math.log(share))


def summarise(samples: Sequence[int]) -> dict[str, Any]:
    """Each percentile is a sample, the one of the nearest rank. It is None where there are too few."""
    ordered = np.sort(samples)
    summary: dict[str, Any] = {"count": len(ordered)}
    for name, share in PERCENTILES.items():
        rank = math.ceil(round(share * len(ordered), 6))
        summary[name] = int(ordered[rank - 1]) / 1000 if len(ordered) >= fewest_samples(share) else None
    return summary | {"max": int(ordered[-1]) / 1000 if len(ordered) else None}


def ratios(over: dict[str, Any], under: dict[str, Any]) -> dict[str, float | None]:
    return {name: over[name] / under[name] if over[name] and under[name] else None for name in PERCENTILES}


def histogram(samples: Sequence[int]) -> dict[str, list[Any]]:
    """Bins that widen by a constant factor, so that the bulk and a lone stall both show."""
    values = np.maximum(samples, 1) / 1000
    edges = np.geomspace(values.min(), max(values.max(), 1.01 * values.min()), _BINS + 1)
    return {"edges": edges.tolist(), "counts": np.histogram(values, edges)[0].tolist()}
