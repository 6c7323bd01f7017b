"""Writes the safety log."""

import os
from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Log:
    """Where and what to log.

    With `crops=False` no image is stored. With `max_bytes`, plausi's oldest logs in the folder are deleted to stay
    under that size.
    """

    folder: str | os.PathLike[str]
    _: KW_ONLY
    crops: bool = True
    max_bytes: int | None = None
