"""Reads an ONNX graph. Shapes come from a trial run, as shape inference gives up on onnxruntime's own operators."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]

from ...monitor._backend.base import fed_shape, refusing
from ...monitor._backend.model_file import weight_files, with_onnx_outputs
from ...monitor._backend.onnx import open_session
from ...monitor._format.errors import InputError
from ...monitor._format.tensor import Tensor
from .flow import Flow, Node, Role, Value, fed_by, image_input, require_one_input, roles

_ROLES = roles(
    dense="Gemm MatMul Einsum QGemm QLinearMatMul MatMulInteger MatMulIntegerToFloat DynamicQuantizeMatMul"
    " MatMulNBits FusedGemm FusedMatMul",
    convolution="Conv ConvTranspose ConvInteger QLinearConv FusedConv",
    pool="MaxPool AveragePool LpPool GlobalMaxPool GlobalAveragePool QLinearAveragePool QLinearGlobalAveragePool",
    pad="Pad",
    copy="Reshape Flatten Squeeze Unsqueeze Transpose Identity Dropout Cast CastLike QuantizeLinear DequantizeLinear",
    squash="Softmax LogSoftmax Sigmoid Exp QLinearSoftmax QLinearSigmoid",
    select="Gather GatherElements GatherND Slice Split Concat QLinearConcat",
    label="ArgMax TopK ZipMap",
    shape="Shape Size",
)
# Which input is the scale of the output. The zero point follows it.
_OUTPUT_SCALE = {
    "QLinearConcat": 0,
    "QuantizeLinear": 1,
    **dict.fromkeys(["QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearLeakyRelu"], 3),
    **dict.fromkeys(["QLinearSigmoid", "QLinearSoftmax"], 3),
    **dict.fromkeys(["QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"], 6),
    **dict.fromkeys(["QGemm", "QLinearWhere"], 7),
}
_INPUT_SCALE_FOLLOWS = {"DequantizeLinear", "QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul", "QGemm"}


class OnnxReader:
    def __init__(self, path: Path) -> None:
        self._path, self._bytes = path, path.read_bytes()
        try:
            model = onnx.load_model_from_string(self._bytes)
        except DecodeError as error:
            raise InputError(f"{path} is a damaged ONNX model; copy it again") from error
        self._graph = graph = model.graph
        weights = {tensor.name for tensor in graph.initializer}  # IR 3 lists them as inputs too.
        inputs = [value for value in graph.input if value.name not in weights]
        require_one_input(path, [value.name for value in inputs])
        declared = inputs[0].type.tensor_type
        sizes = [max(size.dim_value, 0) for size in declared.shape.dim]
        known = declared.elem_type in onnx.helper.get_all_tensor_dtypes()
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type).name if known else "unknown"
        self._sizes = sizes
        self.input, self.batch = image_input(path, inputs[0].name, sizes, dtype, "chw")
        self.external = tuple(sorted(set(_external_files(model))))
        for name, file in zip(self.external, weight_files(path, self.external), strict=True):
            if not file.is_file():
                raise InputError(f"{path} keeps weights in {name!r}, which is missing; put that file beside it")

    def trace(self, input: Tensor) -> Flow:
        nodes = fed_by(input.name, [_node(node) for node in self._graph.node])
        computed = [name for node in nodes for name in node.outputs]
        parameters = _quantisation_names(self._graph)
        moving = {input.name, *computed}
        parameters = {name: pair for name, pair in parameters.items() if name in moving and moving.isdisjoint(pair)}
        wanted = dict.fromkeys([*computed, *(name for pair in parameters.values() for name in pair)], "")
        frames = np.zeros(fed_shape(input, self.batch, self._sizes), input.dtype)
        with refusing(self._path, "onnxruntime"):
            session = open_session(self._path, with_onnx_outputs(self._bytes, wanted), optimise=False)
            results = dict(zip(wanted, session.run(list(wanted), {input.name: frames}), strict=False))
        results[input.name] = frames
        values = {
            name: Value(array.shape, array.dtype.name, _quantisation(results, parameters.get(name, ())))
            for name in [input.name, *computed]
            if isinstance(array := results[name], np.ndarray)
        }
        _spread_quantisation(nodes, values)
        scale, zero_point = values[input.name].quantisation or (1.0, 0)
        outputs = [value.name for value in self._graph.output]
        return Flow(input._replace(scale=scale, zero_point=zero_point), self.batch, nodes, values, outputs, "chw")


def _node(node: onnx.NodeProto) -> Node:
    permutation = next((tuple(item.ints) for item in node.attribute if item.name == "perm"), ())
    outputs = node.output[:1] if node.op_type == "Dropout" else node.output  # Old opsets leave its mask unset.
    role = _ROLES.get(node.op_type, Role.OTHER)
    return Node(role, tuple(reads(node)), tuple(name for name in outputs if name), permutation, node.op_type)


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """The branches of an If read outer tensors without listing them as inputs."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)


def _external_files(message: Message) -> Iterator[str]:
    """Weights may sit in initialisers, in attributes, in nested graphs and in functions."""
    if isinstance(message, onnx.TensorProto):
        if message.data_location == onnx.TensorProto.EXTERNAL:
            yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, content in message.ListFields():
        if field.message_type:
            for child in [content] if isinstance(content, Message) else content:
                yield from _external_files(child)


def _quantisation_names(graph: onnx.GraphProto) -> dict[str, tuple[str, ...]]:
    """Finds the names of each quantised tensor's scale and, unless it is left out, its zero point."""
    found = {}
    for node in graph.node:
        if node.op_type in _INPUT_SCALE_FOLLOWS and node.input:
            found[node.input[0]] = node.input[1:3]
        if (at := _OUTPUT_SCALE.get(node.op_type)) is not None and node.output:
            found[node.output[0]] = node.input[at : at + 2]
    return {name: tuple(filter(None, pair)) for name, pair in found.items()}


def _quantisation(results: Mapping[str, Any], names: tuple[str, ...]) -> tuple[float, int] | None:
    if not names or results[names[0]].size != 1:
        return None
    return float(results[names[0]].item()), int(results[names[1]].item()) if len(names) > 1 else 0


def _spread_quantisation(nodes: list[Node], values: dict[str, Value]) -> None:
    """Reshaping, pooling and the like work on the integers as they are, and name no scale."""
    links = [(node.inputs[0], node.outputs[0]) for node in nodes if node.outputs]
    for source, target in [*links, *((after, before) for before, after in reversed(links))]:
        known, unknown = values.get(source), values.get(target)
        if known and unknown and known.dtype == unknown.dtype and not unknown.quantisation:
            values[target] = unknown._replace(quantisation=known.quantisation)
