"""A message's fields, checked against its schema. A checksum shows only that bytes are as some program wrote them."""

import json
import math
from pathlib import Path
from typing import Any

from ..monitor._format.errors import InputError
from ..monitor._log.format import Topic

LARGEST = 2**53  # of an integer: what JavaScript holds exactly


def foreign(log: Path | str) -> InputError:
    return InputError(f"{log} holds a record that is not as plausi writes it: give the log as it was recorded")


def _fits(value: Any, schema: dict[str, Any]) -> bool:
    match schema["type"], value:
        case "object", dict():
            known, other = schema.get("properties", {}), schema.get("additionalProperties")
            whole = all(name in value for name in schema.get("required", ()))
            return whole and all(_fits(part, due) for name, part in value.items() if (due := known.get(name, other)))
        case "array", list():
            return all(_fits(item, schema["items"]) for item in value)
        case _, bool():
            return bool(schema["type"] == "boolean")
        case "integer" | "number", int():
            return abs(value) < LARGEST
        case "number", float():
            return math.isfinite(value)
        case "string", str():
            return value.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in value)
    return False


def parsed(text: bytes, log: Path) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        raise foreign(log) from None
    if not isinstance(fields, dict):
        raise foreign(log)
    return fields


def fields_of(topic: Topic, text: bytes, log: Path) -> dict[str, Any]:
    """Fields that the topic does not have are let through, since a later release may add some."""
    fields = parsed(text, log)
    if not _fits(fields, {"type": "object", "properties": topic.fields, "required": topic.required}):
        raise foreign(log)
    return fields
