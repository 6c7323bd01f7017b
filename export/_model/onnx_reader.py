"""Reads an ONNX graph. Shapes come from a trial run, as shape inference gives up on onnxruntime's own operators."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]

from ...monitor._backend.base import refusing
from ...monitor._backend.model_file import weight_files, with_onnx_outputs
from ...monitor._backend.onnx import blank_feed, dtype_of, open_session
from ...monitor._format.errors import InputError
from ...monitor._format.tensor import Tensor
from .flow import Flow, Node, Role, Shapes, StandIns, Value, fed_by, image_among, image_input, roles, with_varying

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
        image = inputs.pop(image_among(path, [len(value.type.tensor_type.shape.dim) for value in inputs]))
        self._held = tuple(value.name for value in inputs)
        declared = image.type.tensor_type
        sizes = [max(size.dim_value, 0) for size in declared.shape.dim]
        known = declared.elem_type in onnx.helper.get_all_tensor_dtypes()
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type).name if known else "unknown"
        self.input, self.batch = image_input(path, image.name, sizes, dtype, "chw")
        self.external = tuple(sorted(set(_external_files(model))))
        for name, file in zip(self.external, weight_files(path, self.external), strict=True):
            if not file.is_file():
                raise InputError(f"{path} keeps weights in {name!r}, which is missing; put that file beside it")

    def trace(self, input: Tensor) -> Flow:
        nodes = fed_by(input.name, [_node(node) for node in self._graph.node])
        computed = [name for node in nodes for name in node.outputs]
        outputs = [value.name for value in self._graph.output]
        parameters = _quantisation_names(self._graph)
        moving = {input.name, *computed}
        parameters = {name: pair for name, pair in parameters.items() if name in moving and moving.isdisjoint(pair)}
        constants = dict.fromkeys((name for pair in parameters.values() for name in pair), "")
        with refusing(self._path, "onnxruntime"):
            model = with_onnx_outputs(self._bytes, dict.fromkeys(computed, ""))
            session = open_session(self._path, model, optimise=False)
            feed = blank_feed(self._path, session, input, self.batch)
            dtypes = {item.name: dtype_of(item) for item in session.get_outputs()}
            del session
            # Sequences and maps have no shape.
            tensors = [name for name in dict.fromkeys([*computed, *outputs]) if "(" not in dtypes[name]]
            results = self._run(tensors, constants, feed, {})
        values = {
            name: Value(shape, dtypes.get(name, input.dtype), _quantisation(results, parameters.get(name, ())))
            for name, shape in (
                {input.name: feed[input.name].shape} | {name: results[name] for name in tensors}
            ).items()
        }
        _spread_quantisation(nodes, values)

        def shapes(stand_ins: StandIns) -> Shapes:
            with refusing(self._path, "onnxruntime"):
                return self._run(tensors, (), feed, stand_ins)

        inner = (node for graph in _graphs(self._graph)[1:] for node in graph.node)
        values = with_varying(nodes, values, shapes, [n.output[0] for n in inner if n.op_type == "NonMaxSuppression"])
        scale, zero_point = values[input.name].quantisation or (1.0, 0)
        input = input._replace(scale=scale, zero_point=zero_point)
        return Flow(input, self.batch, nodes, values, outputs, "chw", self._held)

    def _run(self, tensors: list[str], constants: Iterable[str], feed: StandIns, stand_ins: StandIns) -> dict[str, Any]:
        """The shapes of `tensors` and the values of `constants`. All the tensors' values could take gigabytes."""
        model = onnx.load_model_from_string(self._bytes)
        graph = model.graph
        for part in _graphs(graph):
            for value in [*part.value_info, *part.output]:
                if value.type.HasField("tensor_type"):
                    value.type.tensor_type.ClearField("shape")  # It would be taken for the true one.
            for index in reversed([index for index, node in enumerate(part.node) if stand_ins.keys() & node.output]):
                del part.node[index]
        del graph.output[:]
        for name, array in stand_ins.items():
            element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, element, [None] * array.ndim))
        graph.node.extend(onnx.helper.make_node("Shape", [name], [f"{name}/plausi"]) for name in tensors)
        wanted = [*(f"{name}/plausi" for name in tensors), *constants]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
        session = open_session(self._path, model.SerializeToString(), optimise=False)
        results = dict(zip(wanted, session.run(wanted, {**feed, **stand_ins}), strict=True)) if wanted else {}
        return results | {name: tuple(results[f"{name}/plausi"].tolist()) for name in tensors}


def _node(node: onnx.NodeProto) -> Node:
    permutation = next((tuple(item.ints) for item in node.attribute if item.name == "perm"), ())
    outputs = node.output[:1] if node.op_type == "Dropout" else node.output  # Old opsets leave its mask unset.
    role = _ROLES.get(node.op_type, Role.OTHER)
    return Node(role, tuple(reads(node)), tuple(name for name in outputs if name), permutation, node.op_type)


def _graphs(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    """The graph, and then those of its branches and loops at any depth."""
    children = (item.g for node in graph.node for item in node.attribute if item.HasField("g"))
    return [graph, *(inner for child in children for inner in _graphs(child))]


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
