"""What a command shows. Results go to stdout, and all else to stderr. Users' text cannot steer the terminal."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast

from tqdm import tqdm

from ..data._messages import one_line, showing_progress, warn


def _harmless(text: str) -> str:
    return "\n".join(map(one_line, text.split("\n")))


class _Escaping:
    """A stream that shows control characters as escapes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(_harmless(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _AboveTheBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            tqdm.write(f"warning: {one_line(record.getMessage())}", file=sys.stderr)
        elif record.name != "plausi.compile" or sys.stderr.isatty():  # a person wants to know why a first start is slow
            tqdm.write(_harmless(record.getMessage()), file=sys.stderr)


@contextmanager
def reporting() -> Iterator[None]:
    logger, handler = logging.getLogger("plausi"), _AboveTheBars()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        with showing_progress(True), redirect_stdout(cast(TextIO, _Escaping(sys.stdout))), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
