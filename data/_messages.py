"""Progress and warnings. They go to stderr, so that stdout holds results alone."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def say(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


def warn(text: str) -> None:
    say(f"warning: {text}")


def progress(items: Iterable[Item], task: str, unit: str, total: int | None = None) -> Iterable[Item]:
    """A bar that appears once the task takes a second. Into a file it writes only now and then."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(items, task, total, leave=False, unit=unit, delay=1, mininterval=interval, maxinterval=interval)
