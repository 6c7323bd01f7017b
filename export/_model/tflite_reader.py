"""Reads a TFLite graph: the operators from the file, and the shapes from a trial run."""

import struct
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import tflite  # type: ignore[import-untyped]
from flatbuffers import flexbuffers  # type: ignore[import-untyped]
from flatbuffers.number_types import Int32Flags  # type: ignore[import-untyped]

from ...monitor._backend.base import refusing
from ...monitor._backend.tflite import open_interpreter
from ...monitor._format.errors import InputError
from ...monitor._format.tensor import Tensor
from .flow import Flow, Node, Role, Shapes, StandIns, Value, fed_by, image_among, image_input, roles, with_varying

_ROLES = roles(
    dense="FULLY_CONNECTED BATCH_MATMUL",
    convolution="CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV",
    pool="MAX_POOL_2D AVERAGE_POOL_2D L2_POOL_2D",
    pad="PAD PADV2 MIRROR_PAD",
    copy="RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE CAST QUANTIZE DEQUANTIZE",
    squash="SOFTMAX LOG_SOFTMAX LOGISTIC EXP",
    select="GATHER GATHER_ND SLICE STRIDED_SLICE SPLIT SPLIT_V CONCATENATION REVERSE_V2",
    label="ARG_MAX TOPK_V2",
    shape="SHAPE RANK",
)
_BUILTIN_CODE = 10  # Its entry in an OperatorCode's vtable.
_INPUTS, _OPERATORS = 6, 10  # Their entries in a SubGraph's vtable.
_POST_PROCESS = "TFLite_Detection_PostProcess"
_TYPES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}


class TfliteReader:
    external: tuple[str, ...] = ()

    def __init__(self, path: Path) -> None:
        self._path, self._bytes = path, path.read_bytes()
        try:
            self._read(tflite.Model.GetRootAs(self._bytes))
        except InputError:
            raise
        except (struct.error, ValueError, TypeError, IndexError, AttributeError) as error:
            raise InputError(f"{path} is a damaged TFLite model; copy it again") from error

    def _read(self, model: Any) -> None:
        graph = model.Subgraphs(0)
        self._names = names = _distinct_names(graph)
        self._nodes = [self._node(model, graph.Operators(index)) for index in range(graph.OperatorsLength())]
        self._outputs = [names[graph.Outputs(index)] for index in range(graph.OutputsLength())]
        slots = [graph.Inputs(index) for index in range(graph.InputsLength())]
        slot = slots.pop(image_among(self._path, [graph.Tensors(slot).ShapeLength() for slot in slots]))
        self._held = tuple(names[slot] for slot in slots)
        tensor = graph.Tensors(slot)
        declared = tensor.ShapeSignatureAsNumpy() if tensor.ShapeSignatureLength() else tensor.ShapeAsNumpy()
        sizes = np.atleast_1d(declared).clip(0).tolist()
        input, self.batch = image_input(self._path, names[slot], sizes, _TYPES.get(tensor.Type(), "unknown"), "hwc")
        self.input = input._replace(slot=slot)

    def _node(self, model: Any, operator: Any) -> Node:
        code = model.OperatorCodes(operator.OpcodeIndex())
        if code.CustomCode() == b"edgetpu-custom-op":
            raise InputError(
                f"{self._path} is compiled for the Edge TPU, which hides its layers in one operator;"
                " use the model from before edgetpu_compiler"
            )
        inputs = [operator.Inputs(index) for index in range(operator.InputsLength())]
        outputs = [operator.Outputs(index) for index in range(operator.OutputsLength())]
        kind = tflite.BUILTIN_OPCODE2NAME.get(_builtin_code(code))
        permutation: tuple[int, ...] = ()
        options = {}
        if code.CustomCode() == _POST_PROCESS.encode():
            kind, options = _POST_PROCESS, dict(flexbuffers.Loads(operator.CustomOptionsAsNumpy().tobytes()))
        if kind == "TRANSPOSE":
            buffer = model.Buffers(model.Subgraphs(0).Tensors(inputs[1]).Buffer())
            behind = self._bytes[buffer.Offset() : buffer.Offset() + buffer.Size()]  # Outside the flatbuffer.
            permutation = tuple(np.frombuffer(buffer.DataAsNumpy() if buffer.DataLength() else behind, "<i4").tolist())
        return Node(
            _ROLES.get(kind, Role.OTHER),
            tuple(self._names[slot] for slot in inputs if slot >= 0),
            tuple(self._names[slot] for slot in outputs),
            permutation,
            kind or "",
            options,
        )

    def trace(self, input: Tensor) -> Flow:
        def shapes(stand_ins: StandIns) -> Shapes:
            return {name: value.shape for name, value in self._run(input, stand_ins).items()}

        nodes = fed_by(input.name, self._nodes)
        values = with_varying(nodes, self._run(input, {}), shapes)
        scale, zero_point = values[input.name].quantisation or (1.0, 0)
        input = input._replace(scale=scale, zero_point=zero_point)
        return Flow(input, self.batch, nodes, values, self._outputs, "hwc", self._held)

    def _run(self, input: Tensor, stand_ins: StandIns) -> dict[str, Value]:
        given = {self._names.index(name): array for name, array in stand_ins.items()}
        kept = [index for index, node in enumerate(self._nodes) if stand_ins.keys().isdisjoint(node.outputs)]
        model = _rewired(self._bytes, kept, list(given)) if given else self._bytes
        with refusing(self._path, "TFLite"):
            # A delegate would keep the shapes inside its part of the graph to itself.
            interpreter = open_interpreter(self._path, model, input, self.batch, optimise=False, given=given)
            details = interpreter.get_tensor_details()
        return {self._names[item["index"]]: _value(item) for item in details if item["index"] < len(self._names)}


def _rewired(model: bytes, operators: list[int], inputs: list[int]) -> bytes:
    """The model with only these `operators`, and with further `inputs`. An offset counts from its own place."""
    graph = tflite.Model.GetRootAs(model).Subgraphs(0)
    table, patched = graph._tab, bytearray(model + bytes(-len(model) % 4))
    first = table.Vector(table.Offset(_OPERATORS))
    offsets = [graph.Operators(index)._tab.Pos - (first + 4 * place) for place, index in enumerate(operators)]
    struct.pack_into(f"<{1 + len(offsets)}I", patched, first - 4, len(offsets), *offsets)
    pointer, slots = table.Pos + table.Offset(_INPUTS), [*graph.InputsAsNumpy().tolist(), *inputs]
    struct.pack_into("<I", patched, pointer, len(patched) - pointer)
    return bytes(patched) + struct.pack(f"<I{len(slots)}i", len(slots), *slots)


def _builtin_code(code: Any) -> int:
    """The runtime takes the greater of two fields. `BuiltinCode()` ignores the newer one below 127."""
    return int(max(code._tab.GetSlot(_BUILTIN_CODE, 0, Int32Flags), code.DeprecatedBuiltinCode()))


def _distinct_names(graph: Any) -> list[str]:
    """Names may repeat or be stripped. Those get their slot appended."""
    names = [(graph.Tensors(slot).Name() or b"").decode(errors="replace") for slot in range(graph.TensorsLength())]
    counts = Counter(names)
    return [name if name and counts[name] == 1 else f"{name}#{slot}" for slot, name in enumerate(names)]


def _value(details: dict[str, Any]) -> Value:
    dtype = np.dtype(details["dtype"])
    scale, zero_point = details["quantization"]  # The scale is 0 where there is none, or one for each channel.
    quantisation = (float(scale), int(zero_point)) if scale and dtype.kind in "iu" else None
    return Value(tuple(details["shape"].tolist()), dtype.name, quantisation, details["index"])
