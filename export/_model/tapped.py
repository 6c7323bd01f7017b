"""A model with a monitor's tensors as further outputs, as a file for other runtimes."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import onnx

from ...monitor._backend.model_file import ONNX_TYPES, ModelFile, sealed, with_outputs
from ...monitor._backend.qdq_branch import with_branches
from ...monitor._format.contents import MonitorFile
from ...monitor._format.errors import InputError
from ...monitor._format.tensor import Tensor
from ...monitor._session import checked_model
from .onnx_reader import reads


def tapped_model(path: Path, contents: MonitorFile[Any]) -> bytes:
    """One file that needs no other. Its outputs are the model's own, then those of `contents.tensors` that are new."""
    file = checked_model(path, contents.model)
    tapped = with_outputs(file.data, "tflite", contents.tensors) if file.format == "tflite" else _onnx(file, contents)
    return sealed(tapped, contents.model.digest)


def _onnx(file: ModelFile, contents: MonitorFile[Any]) -> bytes:
    path = file.path
    if sum(map(len, [file.data, *file.weights.values()])) > onnx.checker.MAXIMUM_PROTOBUF - (1 << 20):
        raise InputError(f"{path} and its weights pass the 2 GB of one ONNX file: add the outputs with onnx yourself")
    # Unlike onnxruntime, other tools may insist on sorted nodes and on outputs that have a shape.
    model = onnx.load_model_from_string(file.data)
    own = {output.name for output in model.graph.output}
    new = list({tensor.name: tensor for tensor in contents.tensors if tensor.name not in own}.values())
    branched, renamed = with_branches(file.data, new)
    if renamed != new:
        model = onnx.load_model_from_string(branched)
        _swap_names(model.graph, [(a.name, b.name) for a, b in zip(new, renamed, strict=True)])
        _sort(model.graph)
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except onnx.checker.ValidationError as error:  # Stricter than onnxruntime: it takes no link of either kind.
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"onnx refuses the weights of {path} ({cause}): put plain copies beside it") from error
    inferred = {value.name: value for value in onnx.shape_inference.infer_shapes(model).graph.value_info}
    model.graph.output.extend(_output(tensor, inferred.get(tensor.name)) for tensor in new)
    return bytes(model.SerializeToString())


def _output(tensor: Tensor, inferred: onnx.ValueInfoProto | None) -> onnx.ValueInfoProto:
    if inferred and inferred.type.tensor_type.HasField("shape"):
        return inferred
    shape = (1,) if tensor.single else tensor.shape
    return onnx.helper.make_tensor_value_info(tensor.name, ONNX_TYPES[tensor.dtype], [None, *shape])


def _swap_names(graph: onnx.GraphProto, pairs: Sequence[tuple[str, str]]) -> None:
    """Gives each branch's output the name that the monitor lists."""
    other = dict(pairs) | {second: first for first, second in pairs}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [other.get(name, name) for name in names]


def _sort(graph: onnx.GraphProto) -> None:
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needs = {index: [makers[name] for name in reads(node) if name in makers] for index, node in enumerate(graph.node)}
    nodes = [graph.node[index] for index in TopologicalSorter(needs).static_order()]
    ordered = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(ordered.node)
