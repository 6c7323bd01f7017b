"""A digest of what a model computes, which stays the same where only its metadata changes."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
import tflite  # type: ignore[import-untyped]

from ...monitor._backend.model_file import read_model, read_weights
from .metadata import class_names

_NOTES = ("doc_string", "metadata_props", "producer_name", "producer_version", "model_version")


def _without_notes(message: Any) -> None:
    for field, value in message.ListFields():
        if field.name in _NOTES:
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _without_notes(part)


def _onnx_parts(data: bytes) -> Iterator[Any]:
    model = onnx.load_model_from_string(data)
    _without_notes(model)
    model.ClearField("domain")
    model.graph.ClearField("name")
    yield model.SerializeToString(deterministic=True)


def _options(data: bytes, table: Any) -> bytes:
    """A table starts with the distance to its vtable, whose second entry is the table's size."""
    if table is None:
        return b""
    vtable = table.Pos - struct.unpack_from("<i", data, table.Pos)[0]
    return data[table.Pos + 4 : table.Pos + struct.unpack_from("<H", data, vtable + 2)[0]]


def _tflite_parts(data: bytes) -> Iterator[Any]:
    model = tflite.Model.GetRootAs(data)
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        yield from (graph.InputsAsNumpy(), graph.OutputsAsNumpy())
        for tensor in map(graph.Tensors, range(graph.TensorsLength())):
            buffer, steps = model.Buffers(tensor.Buffer()), tensor.Quantization()
            yield from (tensor.Name(), tensor.Type(), tensor.ShapeAsNumpy(), buffer.DataAsNumpy())
            yield data[buffer.Offset() : buffer.Offset() + buffer.Size()]
            yield from (steps.ScaleAsNumpy(), steps.ZeroPointAsNumpy(), steps.QuantizedDimension()) if steps else ()
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            code = model.OperatorCodes(operator.OpcodeIndex())
            yield from (code.BuiltinCode(), code.CustomCode(), operator.InputsAsNumpy(), operator.OutputsAsNumpy())
            yield from (_options(data, operator.BuiltinOptions()), operator.CustomOptionsAsNumpy())


def identity_of(path: Path, external: Sequence[str]) -> dict[str, str]:
    """Gives the digest, and another of the class names that the model states, since a monitor may have taken those."""
    model, digest, names = read_model(path), hashlib.sha256(), class_names(path)
    parts = _tflite_parts(model.data) if model.format == "tflite" else _onnx_parts(model.data)
    for part in (*parts, *read_weights(path, external).values()):
        raw = part if isinstance(part, bytes) else part.tobytes() if hasattr(part, "tobytes") else repr(part).encode()
        digest.update(struct.pack("<Q", len(raw)) + raw)
    return {
        "identity": digest.hexdigest(),
        "names": hashlib.sha256(repr(names).encode()).hexdigest()[:16] if names else "",
    }
