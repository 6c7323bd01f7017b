"""MC-Dropout, the paper's strongest baseline, for an ONNX export of the paper's architecture at any width."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from _network import network
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from plausi.monitor._format.contents import Doubles, Floats
from plausi.monitor._format.errors import InputError

_BLOCK = ["Conv", "Relu", "Conv", "Relu", "MaxPool"]
_OPERATORS = [*_BLOCK * 3, "Flatten", "Gemm", "Relu", "Gemm"]
_BEFORE_DROPOUT = (4, 9, 14, 17)  # positions among those: each pooling, and the dense layer's ReLU

Layer = Callable[[Tensor], Tensor]


def _layer(node: onnx.NodeProto, constants: dict[str, Tensor]) -> Layer:
    given = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type == "Conv":
        weight, bias = (constants[name] for name in node.input[1:])
        weight = weight.contiguous(memory_format=torch.channels_last)
        return partial(functional.conv2d, weight=weight, bias=bias, stride=given["strides"], padding=given["pads"][:2])
    if node.op_type == "Gemm":
        weight, bias = (constants[name] for name in node.input[1:])
        return partial(functional.linear, weight=weight if given.get("transB") else weight.T, bias=bias)
    if node.op_type == "MaxPool":
        return partial(functional.max_pool2d, kernel_size=given["kernel_shape"], stride=given["strides"])
    return partial(torch.relu_) if node.op_type == "Relu" else partial(torch.flatten, start_dim=1)


class MonteCarloDropout:
    """An export has lost its dropout, so it is put back where the reference network has it, at the same rates.

    That batch normalisation is folded into the convolutions changes nothing: its statistics stay fixed either way.
    """

    def __init__(self, path: Path) -> None:
        graph = onnx.load(path).graph
        if [node.op_type for node in graph.node] != _OPERATORS:
            raise InputError(f"{path} is not three blocks of two convolutions and a dense layer: give such a model")
        constants = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
        self._layers = [_layer(node, constants) for node in graph.node]
        rates = [layer.p for layer in network(classes=2) if isinstance(layer, nn.Dropout)]
        self._rates = dict(zip(_BEFORE_DROPOUT, rates, strict=True))
        self._random = np.random.default_rng(0)

    def _dropped(self, values: Tensor, rate: float) -> Tensor:
        # NumPy draws several times faster than torch. Every order of the values in memory is as random as another.
        draws = torch.from_numpy(self._random.random(values.numel(), np.float32))
        return draws.ge_(rate).div_(1 - rate).as_strided(values.shape, values.stride()).mul_(values)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def logits(self, image: Floats, passes: int) -> Floats:
        """For one preprocessed image: a row without dropout, then one for each pass."""
        values = torch.tensor(image)[None].contiguous(memory_format=torch.channels_last)
        for position, layer in enumerate(self._layers):
            values = layer(values)
            if position == _BEFORE_DROPOUT[0]:  # until here, every pass is the same
                values = values.expand(1 + passes, -1, -1, -1).contiguous(memory_format=torch.channels_last)
            if position in self._rates:
                values[1:] = self._dropped(values[1:], self._rates[position])
        return np.asarray(values.numpy(), np.float32)

    def variance(self, image: Floats, passes: int) -> float:
        """Of the probability that the passes give to the class which is predicted without dropout."""
        logits = torch.from_numpy(self.logits(image, passes)).double()
        chances: Doubles = logits[1:].softmax(dim=1).numpy()
        return float(chances[:, int(logits[0].argmax())].var())
