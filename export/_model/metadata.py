"""The class names that a model carries with it."""

import ast
import json
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...monitor._backend.model_file import read_model
from ...monitor._backend.protobuf import children

_MODEL_METADATA, _ENTRY_KEY, _ENTRY_VALUE = 14, 1, 2  # field numbers in onnx.proto
_MOST_BYTES = 1 << 20


def class_names(path: Path) -> list[str] | None:
    """Reads the outputs' names in order: Ultralytics' `names`, or the label file that TFLite's metadata packs."""
    model = read_model(path)
    if model.format == "tflite":
        return _packed_names(path)
    data = model.data
    for entry in children(data, slice(0, len(data)), _MODEL_METADATA):
        if [data[key] for key in children(data, entry, _ENTRY_KEY)] == [b"names"]:
            return names_in(_literal(b"".join(data[value] for value in children(data, entry, _ENTRY_VALUE))))
    return None


def _packed_names(path: Path) -> list[str] | None:
    """A TFLite model's further files are a ZIP archive at its end. Labels in other languages follow the first."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = {item.filename: archive.read(item) for item in archive.infolist() if item.file_size <= _MOST_BYTES}
    except Exception:  # zipfile reports a missing or damaged archive through many types
        return None
    for content in files.values():
        if isinstance(facts := _literal(content), dict):
            return names_in(facts.get("names"))
    texts = [content.decode("utf-8-sig", "replace") for name, content in files.items() if name.lower().endswith(".txt")]
    return [line.strip() for line in texts[0].strip().splitlines()] if texts else None


def _literal(content: bytes) -> Any:
    """JSON, or the text of a Python value, which is how Ultralytics writes most of its metadata."""
    for parse in (json.loads, ast.literal_eval) if len(content) <= _MOST_BYTES else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(content.decode())
    return None


def names_in(names: Any) -> list[str] | None:
    """From a list, or from a mapping whose keys are 0, 1, 2 and so on."""
    if isinstance(names, dict):
        by_text = {str(key): name for key, name in names.items()}
        names = [by_text.get(str(index)) for index in range(len(names))]
    if isinstance(names, list) and names and all(isinstance(name, str | int) for name in names):
        return [str(name) for name in names]
    return None
