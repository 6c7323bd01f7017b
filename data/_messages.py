"""How the offline tools report: through the logger `plausi`, with progress bars only where they were asked for."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


@dataclass
class _Countdown:
    left: int
    """The most images that are still to come, in all tasks."""
    started: float
    done: int = 0

    def in_words(self) -> str:
        seconds = max(self.left, 0) * (time.monotonic() - self.started) / self.done
        return f"up to {tqdm.format_interval(seconds)} left in all"


_countdown = ContextVar[_Countdown | None]("plausi countdown", default=None)
_logger = logging.getLogger("plausi")
_bars = ContextVar("plausi progress", default=False)
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x80-\x9f\u2028-\u202e\u2066-\u2069]")


def one_line(text: str) -> str:
    """Escapes what a terminal would obey: control characters, line ends and changes of direction."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def listed(names: Iterable[str], most: int = 5) -> str:
    """The first few in quotes, and how many follow."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def say(text: str) -> None:
    _logger.info("%s", text)


def warn(text: str) -> None:
    _logger.warning("%s", text)


@contextmanager
def showing_progress(wanted: bool) -> Iterator[None]:
    """Bars that an outer block has asked for stay on."""
    token = _bars.set(wanted or _bars.get())
    try:
        yield
    finally:
        _bars.reset(token)


@contextmanager
def counting_down(images: int) -> Iterator[None]:
    """Makes the bars of tasks that take at most so many images together show the time that remains of all."""
    token = _countdown.set(_Countdown(images, time.monotonic()))
    try:
        yield
    finally:
        _countdown.reset(token)


def skip(images: int) -> None:
    """Tells the countdown that so many will not be needed."""
    if countdown := _countdown.get():
        countdown.left -= images


def _counted(bar: "tqdm[Item]", countdown: _Countdown) -> Iterator[Item]:
    for item in bar:
        yield item
        countdown.done, countdown.left = countdown.done + 1, countdown.left - 1
        bar.set_postfix_str(countdown.in_words(), refresh=False)


def progress(items: Iterable[Item], task: str, unit: str, total: int | None = None) -> Iterable[Item]:
    """A bar on stderr that appears once the task takes a second. Into a file it writes only now and then."""
    if not _bars.get():
        return items
    interval = 0.2 if sys.stderr.isatty() else 15
    bar = tqdm(items, task, total, leave=False, unit=unit, delay=1, mininterval=interval, maxinterval=interval)
    return _counted(bar, countdown) if unit == "image" and (countdown := _countdown.get()) else bar


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 'es' if thing.endswith(('s', 'x')) else 's'}"


def milliseconds(value: float) -> str:
    return f"{value:.3g} ms" if value < 100 else f"{value:,.0f} ms"
