"""Reads a result that a command printed with --json."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ..monitor._format.errors import InputError

Essentials = TypeVar("Essentials")


def read_saved(path: Path, format: str, most_bytes: int, take: Callable[[Any], Essentials], due: str) -> Essentials:
    """What `take` makes of the result, and it may fail on a malformed one. `due` ends the refusal."""
    try:
        with path.open("rb") as file:
            result = json.loads(file.read(most_bytes))
        if result["format"] == format:
            return take(result)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    raise InputError(f"{path} is not a whole result of {due}")
