"""Reads a detector's graph: how its outputs may be decoded, and which feature maps are worth trying."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...monitor._backend.loader import open_backend
from ...monitor._boxes.contents import MAX_CHANNELS, MAX_OUTPUTS, Decoding, Output
from ...monitor._boxes.decoding import grid
from ...monitor._format.codes import MAX_MAP_VALUES
from ...monitor._format.contents import Format
from ...monitor._format.errors import InputError
from ...monitor._format.probe import probe_image
from ...monitor._format.tensor import Tensor
from .._model.flow import Flow, Role
from .._model.model import described, trace_model
from .._model.taps import find_heads, usable_tensors

_LEAST_STRIDE, _MOST_STRIDE = 6, 70  # the pyramid's levels are 8 to 64, give or take the rounding of odd sizes
_MOST_CHANNELS = 5000  # of all candidates together
_FEWEST_CANDIDATES = 16  # rows of an output, below which it is no detector's


class OutputLayout(NamedTuple):
    """One way to decode the outputs."""

    decoding: Decoding
    classes: int | None
    """None where the outputs do not tell."""


@dataclass(frozen=True)
class DetectorGraph:
    format: Format
    flow: Flow
    external: tuple[str, ...]
    outputs: tuple[Output, ...]
    readings: tuple[OutputLayout, ...]
    """The likeliest first. Empty for a family that plausi does not know."""

    @property
    def is_classifier(self) -> bool:
        ssd = any(reading.decoding.family == "ssd" for reading in self.readings)
        return not ssd and bool(find_heads(self.flow, usable_tensors(self.flow)))


def _output(flow: Flow, name: str) -> Output:
    value = flow.values[name]
    shape = value.shape[1:] if value.shape[:1] == (flow.batch,) else value.shape
    scale, zero_point = value.quantisation or (1.0, 0)
    return Output(Tensor(name, (int(np.prod(shape)),), "flat", value.dtype, scale, zero_point, value.slot), shape)


def _ssd(flow: Flow) -> Iterator[OutputLayout]:
    """The operator's outputs have a fixed order, whatever the model's own outputs have."""
    for node in flow.nodes:
        if len(node.outputs) == 4 and len(node.inputs) == 2 and set(node.outputs) <= set(flow.outputs):
            outputs = tuple(_output(flow, name) for name in node.outputs)
            count = outputs[1].tensor.size
            if [output.shape for output in outputs] == [(count, 4), (count,), (count,), ()]:
                classes = flow.values[node.inputs[1]].shape[-1] - 1  # less the background
                yield OutputLayout(Decoding("ssd", outputs, "corners-yx", in_pixels=False, nms_iou=1), classes)


def _one_output(output: Output, height: int, width: int) -> Iterator[OutputLayout]:
    transposed = output.shape[0] < output.shape[1]
    count, columns = output.shape[::-1] if transposed else output.shape
    if count < _FEWEST_CANDIDATES or columns < 5:
        return
    per_cell = grid(height, width, count) is not None
    if per_cell and columns > 5 and not transposed:
        yield OutputLayout(Decoding("yolox", (output,)), columns - 5)
    families = [("yolov8", "centre", columns - 4), ("yolov5", "centre", columns - 5)][:: 1 if transposed else -1]
    families += [("yolov8", "corners", columns - 4)]
    for in_pixels in (True, False):
        if columns == 6 and not transposed:
            yield OutputLayout(Decoding("end-to-end", (output,), "corners", in_pixels, nms_iou=1), None)
        for family, order, classes in families:
            if classes:
                yield OutputLayout(Decoding(family, (output,), order, in_pixels, transposed), classes)


def read_detector_graph(path: Path, size: tuple[int, int] | None = None) -> DetectorGraph:
    format, flow, external = trace_model(path, size)
    outputs = tuple(_output(flow, name) for name in flow.outputs if name in flow.values)
    readings = list(_ssd(flow))
    for output in outputs if not readings else ():
        if len(output.shape) == 2:
            readings += _one_output(output, *flow.input.extent[1:])
    return DetectorGraph(format, flow, external, outputs, tuple(readings))


def custom_reading(path: Path, graph: DetectorGraph) -> OutputLayout:
    if not 1 <= len(graph.outputs) <= MAX_OUTPUTS or not all(output.tensor.size for output in graph.outputs):
        raise InputError(f"{path} must have 1 to {MAX_OUTPUTS} outputs of a fixed size: export it without its NMS")
    return OutputLayout(Decoding("custom", graph.outputs), None)


def _convolved(flow: Flow) -> list[Tensor]:
    """What the convolutions read, from before any padding or dequantising."""
    tensors, makers = usable_tensors(flow), {name: node for node in flow.nodes for name in node.outputs}
    found = {}
    for name in (node.inputs[0] for node in flow.nodes if node.role is Role.CONVOLUTION):
        source = name
        while (maker := makers.get(source)) and maker.inputs[0] in tensors:
            if maker.role is not Role.PAD and maker.operator != "DequantizeLinear":
                break
            source = maker.inputs[0]
        tensor = tensors.get(source)
        if tensor and tensor.layout != "flat" and tensor.extent[0] <= MAX_CHANNELS and tensor.size <= MAX_MAP_VALUES:
            found[source] = tensor
    return list(found.values())


def candidate_maps(path: Path, graph: DetectorGraph, named: Sequence[str]) -> list[Tensor]:
    """Those that the user names, or else maps from all over the pyramid."""
    if named:
        maps = {name: tensor for name, tensor in usable_tensors(graph.flow).items() if tensor.layout != "flat"}
        if unknown := [name for name in named if name not in maps]:
            raise InputError(f"{path} has no feature map {unknown[0]!r}: name a tensor with a height and a width")
        return [maps[name] for name in dict.fromkeys(named)]
    _, height, width = graph.flow.input.extent
    spatial = [t for t in _convolved(graph.flow) if 0.7 < (height / t.extent[1]) / (width / t.extent[2]) < 1.4]
    pyramid = [t for t in spatial if _LEAST_STRIDE <= width / t.extent[2] <= _MOST_STRIDE] or spatial
    if not pyramid:
        raise InputError(f"{path} has no feature map to tap: use a detector with convolutions")
    count = len(pyramid) * _MOST_CHANNELS // sum(tensor.extent[0] for tensor in pyramid)
    spread = np.linspace(len(pyramid) - 1, 0, min(max(count, 1), len(pyramid))).round().astype(int)
    return [pyramid[index] for index in spread[::-1]]


def harmless_maps(path: Path, graph: DetectorGraph, decoding: Decoding, maps: Sequence[Tensor]) -> list[Tensor]:
    """Leaves out each map that would change the model's outputs, by splitting a fused operator."""
    input, outputs = graph.flow.input, [output.tensor for output in decoding.outputs]
    pixels = probe_image(*input.extent[1:])[..., : input.extent[0]]
    pixels = pixels.transpose(2, 0, 1) if input.layout == "chw" else pixels

    def results(taps: Sequence[Tensor]) -> list[bytes]:
        found = []
        with closing(open_backend(path, input, graph.flow.batch, [*outputs, *taps])) as backend:
            for values in (pixels, input.encode(pixels / 255)):
                backend.input[...] = values
                backend.run()
                found += [values.tobytes() for values in backend.tensors[: len(outputs)]]
        return found

    def harmless(taps: Sequence[Tensor]) -> list[Tensor]:
        if results(taps) == expected:
            return list(taps)
        return harmless(taps[: len(taps) // 2]) + harmless(taps[len(taps) // 2 :]) if len(taps) > 1 else []

    expected = results([])
    if not (kept := harmless(maps)):
        raise InputError(f"reading any of these feature maps would change what {path} predicts: name others with --tap")
    return kept


def describe_detector(path: Path, graph: DetectorGraph) -> tuple[dict[str, Any], list[str]]:
    """What a detector of a known family is, for JSON and for a person."""
    input, maps = graph.flow.input, candidate_maps(path, graph, ())
    families = list(dict.fromkeys(reading.decoding.family for reading in graph.readings))
    facts = {
        "format": graph.format,
        "task": "detector",
        "input": described(input),
        "families": families,
        "taps": list(map(described, maps)),
    }
    return facts, [
        f"format   {graph.format}",
        f"input    {input.name} ({' x '.join(map(str, input.shape))} {input.layout} {input.dtype})",
        f"output   a detector's boxes; the export tries these layouts: {', '.join(families)}",
        "feature maps that the export chooses its taps from:",
        *("  {} ({} channels, {} x {})".format(tensor.name, *tensor.extent) for tensor in maps),
    ]
