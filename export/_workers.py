"""How many copies of a model an export runs at once."""

import os

_MOST = 4


def worker_count() -> int:
    """One for each core that this process may use, up to a few."""
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, _MOST)
