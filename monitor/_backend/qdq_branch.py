"""Taps an int8 QDQ graph or a float16 one without changing what it computes.

On x86, onnxruntime fuses the layers around an int8 QuantizeLinear only if it feeds one DequantizeLinear and nothing
else. As an output it feeds two things, so both layers fall back to floats, which is slower and rounds differently.
A branch gives each layer a pair of its own, and takes the same integers from between them:

    layer -> Q -> DQ -> copy -> Q -> DQ -> layer
                          +---> copy -> Q -> tap

On a CPU, onnxruntime computes a float16 graph in float32, but rounds a tensor that is an output, for the next layer
too. A feature map is therefore read through a copy, which alone is rounded.
"""

from collections.abc import Sequence

from .._format.tensor import Tensor
from .protobuf import children, message, replaced

# Field numbers in onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_NODE = 1
_NODE_INPUT, _NODE_OUTPUT, _NODE_OPERATOR, _NODE_ATTRIBUTE = 1, 2, 4, 5
_COPY = b"Max"  # Of one input. An Identity would be optimised away.


def with_branches(model: bytes, tensors: Sequence[Tensor]) -> tuple[bytes, list[Tensor]]:
    """The model with a branch for each tensor that needs one, and `tensors` by the names to read them under."""
    names = {}
    for name in dict.fromkeys(tensor.name for tensor in tensors if tensor.dtype == "int8"):
        tap = f"{name}/plausi"
        if patched := _with_branch(model, name.encode(), tap.encode()):
            model, names[name] = patched, tap
    for name in dict.fromkeys(
        tensor.name for tensor in tensors if tensor.dtype == "float16" and tensor.layout != "flat"
    ):
        names[name] = f"{name}/plausi"
        model += message(_MODEL_GRAPH, _node(b"Sum", [name.encode()], names[name].encode()))
    return model, [tensor._replace(name=names.get(tensor.name, tensor.name)) for tensor in tensors]


def _with_branch(model: bytes, name: bytes, tap: bytes) -> bytes | None:
    def texts(node: slice, number: int) -> list[bytes]:
        return [model[span] for span in children(model, node, number)]

    def only_reader(tensor: bytes) -> slice | None:
        readers = [node for node in nodes if tensor in texts(node, _NODE_INPUT)]
        return readers[0] if len(readers) == 1 else None

    whole = slice(0, len(model))
    graph = children(model, whole, _MODEL_GRAPH)[0]
    nodes = children(model, graph, _GRAPH_NODE)
    maker = next((node for node in nodes if name in texts(node, _NODE_OUTPUT)), None)
    reader = only_reader(name)
    if not maker or texts(maker, _NODE_OPERATOR) != [b"QuantizeLinear"]:
        return None
    # A pair with several readers is unfused already, and has to stay so.
    if not reader or not only_reader(texts(reader, _NODE_OUTPUT)[0]):
        return None

    _, *quantisation = texts(maker, _NODE_INPUT)
    # Without a zero point, only an attribute makes the result int8.
    attributes = b"".join(message(_NODE_ATTRIBUTE, item) for item in texts(maker, _NODE_ATTRIBUTE))
    raw, real, onward, aside = (tap + suffix for suffix in (b"/raw", b"/real", b"/onward", b"/aside"))
    branch = [
        _node(b"DequantizeLinear", [raw, *quantisation], real),
        _node(_COPY, [real], onward),
        _node(b"QuantizeLinear", [onward, *quantisation], name, attributes),
        _node(_COPY, [onward], aside),
        _node(b"QuantizeLinear", [aside, *quantisation], tap, attributes),
    ]
    renamed = replaced(model, maker, children(model, maker, _NODE_OUTPUT)[0], raw)
    # onnxruntime sorts the nodes itself.
    return replaced(model, whole, graph, replaced(model, graph, maker, renamed) + b"".join(branch))


def _node(operator: bytes, inputs: Sequence[bytes], output: bytes, attributes: bytes = b"") -> bytes:
    sources = b"".join(message(_NODE_INPUT, name) for name in inputs)
    return message(
        _GRAPH_NODE, sources + message(_NODE_OUTPUT, output) + message(_NODE_OPERATOR, operator) + attributes
    )
