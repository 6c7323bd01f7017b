"""A detector's decoding in its monitor file, as BOXS holds it and as a released DETC does. See docs/format.md."""

import math

from .._format.codes import MAX_MAP_VALUES
from .._format.fields import Reader, Writer, damaged
from .._format.preprocessing import Preprocessing
from .layout import (
    BOX_ORDERS,
    CODINGS,
    CUSTOM,
    DECODER_FINGERPRINT,
    MAX_OUTPUTS,
    NMS_GROUPS,
    Columns,
    Decoding,
    Grid,
    Level,
    Nms,
    Output,
    pyramid,
)

_CODED_FAMILIES = (CUSTOM, "yolox", "yolov5", "yolov8", "end-to-end", "ssd")
_CODED_ORDERS = BOX_ORDERS[:3]
_MAX_AXES, _MAX_GRIDS, _MAX_ANCHORS = 6, 8, 16


def spelled_out(coded: Decoding, transposed: bool, preprocessing: Preprocessing) -> Decoding:
    """Gives the steps that a family's code stands for in DETC."""
    family, sides = coded.family, coded.outputs[0].shape or (1,)
    rows, width = (sides[-1], sides[0]) if transposed else (sides[0], sides[-1])
    steps = coded._replace(nms=Nms(coded.nms.iou, "label"))

    def columns(first: int, count: int) -> Columns:
        return Columns(0, width, rows if transposed else 1, first, count)

    if family == "yolox":
        steps = steps._replace(coding="offsets", grids=pyramid(*preprocessing.input.extent[1:], rows))
    box, (classes, confidences, count) = columns(0, 4), (Columns(output, 1, 1, 0, 1) for output in (1, 2, 3))
    level = {
        "yolov8": Level(box, columns(4, width - 4)),
        "end-to-end": Level(box, columns(4, 1), classes=columns(5, 1)),
        "ssd": Level(box, confidences, classes=classes, filled=count),
    }.get(family, Level(box, columns(5, width - 5), objectness=columns(4, 1)))
    return steps._replace(levels=() if family == CUSTOM else (level,))


def write_decoding(out: Writer, decoding: Decoding, preprocessing: Preprocessing) -> None:
    out.floats(decoding.confidence, decoding.nms.iou, *decoding.fingerprint)
    out.numbers(len(decoding.outputs))
    for tensor, shape in decoding.outputs:
        out.tensor(tensor)
        out.numbers(len(shape), *map(abs, shape))
    out.text(decoding.family)
    out.numbers(BOX_ORDERS.index(decoding.order), decoding.in_pixels, CODINGS.index(decoding.coding), decoding.logits)
    out.floats(decoding.offset)
    out.numbers(NMS_GROUPS.index(decoding.nms.groups), *decoding.nms[2:])
    out.numbers(preprocessing.geometry.one_scale, preprocessing.geometry.stride)
    out.numbers(*(shape.index(-1) + 1 if -1 in shape else 0 for _, shape in decoding.outputs), len(decoding.levels))
    for columns in (columns for level in decoding.levels for columns in level):
        out.numbers(*columns or (0,) * len(Columns._fields))
    out.numbers(len(decoding.grids))
    for grid in decoding.grids:
        out.numbers(grid.rows, grid.columns, grid.by_anchor, len(grid.anchors))
        out.floats(grid.stride)
        out.array(grid.anchors, "<f4")


def _read_output(data: Reader) -> Output:
    tensor = data.tensor(MAX_MAP_VALUES)
    shape = tuple(data.number(1, MAX_MAP_VALUES) for _ in range(data.number(0, _MAX_AXES)))
    data.require(tensor.layout == "flat" and math.prod(shape) == tensor.size, "an output of another shape")
    return Output(tensor, shape)


def _read_varying(data: Reader, output: Output) -> Output:
    if not (axis := data.number(0, len(output.shape))):
        return output
    data.require(output.shape[axis - 1] == 1, "a varying axis with a size")
    return Output(output.tensor._replace(varies=True), (*output.shape[: axis - 1], -1, *output.shape[axis:]))


def _read_level(data: Reader, outputs: tuple[Output, ...]) -> Level:
    fields = data.array("<u4", len(Level._fields), len(Columns._fields)).tolist()
    box, scores, *others = found = [Columns(*numbers) if any(numbers) else None for numbers in fields]
    for output, width, step, first, count in filter(None, found):
        inside = output < len(outputs) and 0 < count <= width - first and step
        data.require(inside and outputs[output].tensor.size % (width * step) == 0, "columns outside their output")
    if not (box and scores) or box.length % 4:
        raise damaged("a level without boxes or scores in BOXS")
    rows = {outputs[own.output].tensor.size // own.width for own in found[:4] if own}
    data.require(len(rows) == 1, "spans with different numbers of candidates")
    return Level(box, scores, *others)


def _read_grid(data: Reader) -> Grid:
    rows, columns, by_anchor, count = data.number(1), data.number(1), data.flag(), data.number(1, _MAX_ANCHORS)
    stride, anchors = data.real(), data.array("<f4", count, 2).tolist()
    return Grid(rows, columns, stride, tuple(map(tuple, anchors)), by_anchor)


def _read_start(data: Reader) -> Decoding:
    """Reads the fields that both forms have."""
    confidence, iou, *fingerprint = data.array("<f4", 2 + DECODER_FINGERPRINT).tolist()
    data.require(0 <= confidence <= 1 and 0 <= iou <= 1, "a share outside 0 to 1")
    outputs = tuple(_read_output(data) for _ in range(data.number(1, MAX_OUTPUTS)))
    return Decoding(CUSTOM, outputs, (), confidence=confidence, nms=Nms(iou), fingerprint=tuple(fingerprint))


def read_decoding(data: Reader, preprocessing: Preprocessing) -> tuple[Decoding, Preprocessing]:
    """Also gives the preprocessing, with what the decoding says of a frame's place in the input."""
    coded = _read_start(data)
    steps = coded._replace(family=data.text(), order=data.choice(BOX_ORDERS), in_pixels=data.flag())
    steps = steps._replace(coding=data.choice(CODINGS), logits=data.flag(), offset=data.real())
    nms = Nms(coded.nms.iou, data.choice(NMS_GROUPS), data.number(), data.flag(), data.flag(), data.flag())
    geometry = preprocessing.geometry._replace(one_scale=data.flag(), stride=data.number())
    outputs = tuple(_read_varying(data, output) for output in coded.outputs)
    levels = tuple(_read_level(data, outputs) for _ in range(data.number(0, _MAX_GRIDS)))
    grids = tuple(_read_grid(data) for _ in range(data.number(0, _MAX_GRIDS)))
    steps = steps._replace(nms=nms, outputs=outputs, levels=levels, grids=grids)
    candidates = sum(steps.rows_of(level.box) for level in levels) if steps.coding != "direct" else 0
    data.require(sum(grid.size for grid in grids) == candidates, "grids that do not fit the outputs")
    data.require(bool(levels) == (steps.family != CUSTOM), "levels that do not fit the family")
    return steps, preprocessing._replace(geometry=geometry)


def read_coded_decoding(data: Reader, preprocessing: Preprocessing) -> Decoding:
    """Reads the start of DETC."""
    family, order = data.choice(_CODED_FAMILIES), data.choice(_CODED_ORDERS)
    in_pixels, transposed = data.flag(), data.flag()
    coded = _read_start(data)._replace(family=family, order=order, in_pixels=in_pixels)
    return spelled_out(coded, transposed, preprocessing)
