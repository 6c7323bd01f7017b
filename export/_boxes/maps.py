"""The feature maps of a detector that are worth trying as taps."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...monitor._boxes.contents import MAX_CHANNELS, MAX_SIGHT_CHANNELS
from ...monitor._boxes.layout import Decoding
from ...monitor._format.codes import MAX_MAP_VALUES
from ...monitor._format.errors import InputError
from ...monitor._format.probe import probe_image
from ...monitor._format.tensor import Tensor
from .._model.flow import Flow, Role, makers_of
from .._model.model import harmless_taps
from .._model.taps import usable_tensors

_LEAST_STRIDE, _MOST_STRIDE = 6, 70  # the pyramid's levels are 8 to 64, give or take the rounding of odd sizes
_BEST_STRIDE = 16
_MOST_CHANNELS = 5000  # of all candidates together


def _convolved(flow: Flow) -> list[Tensor]:
    """What the convolutions read, from before any padding, dequantising or dynamic quantising."""
    tensors, makers = usable_tensors(flow), makers_of(flow.nodes)
    found = {}
    for name in (node.inputs[0] for node in flow.nodes if node.role is Role.CONVOLUTION):
        source = name
        if (maker := makers.get(name)) and maker.operator == "DynamicQuantizeLinear":  # its scale is not fixed
            source = maker.inputs[0]
        while (maker := makers.get(source)) and maker.inputs[0] in tensors:
            if maker.role is not Role.PAD and maker.operator != "DequantizeLinear":
                break
            source = maker.inputs[0]
        tensor = tensors.get(source)
        if tensor and tensor.layout != "flat" and tensor.extent[0] <= MAX_CHANNELS and tensor.size <= MAX_MAP_VALUES:
            found[source] = tensor
    return list(found.values())


def candidate_maps(path: Path, flow: Flow, named: Sequence[str]) -> list[Tensor]:
    """Those that the user names, or else maps from all over the pyramid."""
    if named:
        maps = {name: tensor for name, tensor in usable_tensors(flow).items() if tensor.layout != "flat"}
        if unknown := [name for name in named if name not in maps]:
            raise InputError(f"{path} has no feature map {unknown[0]!r}: name a tensor with a height and a width")
        return [maps[name] for name in dict.fromkeys(named)]
    _, height, width = flow.input.extent
    spatial = [t for t in _convolved(flow) if 0.7 < (height / t.extent[1]) / (width / t.extent[2]) < 1.4]
    pyramid = [t for t in spatial if _LEAST_STRIDE <= width / t.extent[2] <= _MOST_STRIDE] or spatial
    if not pyramid:
        raise InputError(f"{path} has no feature map to tap: use a detector with convolutions")
    count = len(pyramid) * _MOST_CHANNELS // sum(tensor.extent[0] for tensor in pyramid)
    spread = np.linspace(len(pyramid) - 1, 0, min(max(count, 1), len(pyramid))).round().astype(int)
    return [pyramid[index] for index in spread[::-1]]


def for_visibility(maps: Mapping[int, Tensor], input: Tensor) -> list[int]:
    """Sorts the keys of maps in the model's order by how well each shows what a frame lets the detector see.

    The best is the backbone's last at stride 16. Earlier ones know too little of objects. Those past the backbone,
    where the maps grow again, take an empty road for blindness.
    """
    keys, widths = list(maps), np.array([tensor.extent[2] for tensor in maps.values()])
    past_backbone = np.maximum.accumulate(np.diff(widths, prepend=widths[0]) > 1)

    def rank(place: int) -> tuple[bool, int, int, int]:
        stride, channels = input.extent[2] / widths[place], maps[keys[place]].extent[0]
        octaves = abs(round(math.log2(stride / _BEST_STRIDE))), abs(round(math.log2(channels / MAX_SIGHT_CHANNELS)))
        return past_backbone[place], *octaves, -place

    return [keys[place] for place in sorted(range(len(keys)), key=rank)]


def harmless_maps(path: Path, flow: Flow, decoding: Decoding, maps: Sequence[Tensor]) -> list[Tensor]:
    """Leaves out each map that would change the model's outputs, by splitting a fused operator."""
    input, outputs = flow.input, [output.tensor for output in decoding.outputs]
    pixels = probe_image(*input.extent[1:])[..., : input.extent[0]]
    pixels = pixels.transpose(2, 0, 1) if input.layout == "chw" else pixels
    if not (kept := harmless_taps(path, flow, [pixels, input.encode(pixels / 255)], outputs, maps)):
        raise InputError(f"reading any of these feature maps would change what {path} predicts: name others with --tap")
    return kept
