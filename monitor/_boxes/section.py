"""DETC, the section that makes a monitor a detector's: its writer, its reader and its rules. See docs/detectors.md."""

import math
from collections.abc import Iterator

import numpy as np

from .._format.codes import NO_CLASS, SKETCH
from .._format.contents import Calibration, Model
from .._format.fields import Reader, Writer
from .._format.knowledge import Knowledge
from .._format.limits import MAX_TAPS
from .contents import (
    BOX_ORDERS,
    FAMILIES,
    FINGERPRINT,
    MAX_CHANNELS,
    MAX_LABELS,
    MAX_MAP_VALUES,
    MAX_OUTPUTS,
    MAX_UNITS,
    TERMS,
    Decoding,
    DetectorContents,
    Label,
    Output,
)

_MAX_AXES = 6
_MAX_SELF_TESTS = 16
_SELF_TEST = 7  # numbers


def _write_decoding(out: Writer, decoding: Decoding) -> None:
    out.numbers(FAMILIES.index(decoding.family), BOX_ORDERS.index(decoding.order))
    out.numbers(decoding.in_pixels, decoding.transposed)
    out.floats(decoding.confidence, decoding.nms_iou, *decoding.fingerprint)
    out.numbers(len(decoding.outputs))
    for tensor, shape in decoding.outputs:
        out.tensor(tensor)
        out.numbers(len(shape), *shape)


def _read_output(data: Reader) -> Output:
    tensor = data.tensor(MAX_MAP_VALUES)
    shape = tuple(data.number(1, MAX_MAP_VALUES) for _ in range(data.number(0, _MAX_AXES)))
    data.require(tensor.layout == "flat" and math.prod(shape) == tensor.size, "an output of another shape")
    return Output(tensor, shape)


def _read_decoding(data: Reader) -> Decoding:
    family, order, in_pixels, transposed = data.choice(FAMILIES), data.choice(BOX_ORDERS), data.flag(), data.flag()
    confidence, nms_iou, *fingerprint = data.array("<f4", 2 + FINGERPRINT).tolist()
    data.require(0 <= confidence <= 1 and 0 <= nms_iou <= 1, "a share outside 0 to 1")
    outputs = tuple(_read_output(data) for _ in range(data.number(1, MAX_OUTPUTS)))
    return Decoding(family, outputs, order, in_pixels, transposed, confidence, nms_iou, tuple(fingerprint))


def write_detector(out: Writer, contents: DetectorContents) -> None:
    _write_decoding(out, contents.decoding)
    out.numbers(len(contents.tensors))
    for tensor in contents.tensors:
        out.tensor(tensor)
    out.numbers(len(contents.labels), len(contents.hidden.bias))
    out.array(contents.label_of, "<u2")
    for label in contents.labels:
        out.text(label.name)
    out.floats(*(label.limit for label in contents.labels), *(label.bound for label in contents.labels))
    out.linear(contents.hidden)
    out.linear(contents.heads)
    out.array([contents.odds, contents.plain_odds], "<f4")
    out.numbers(len(contents.self_tests))
    out.array(contents.self_tests, "<f4")
    out.array(contents.probe, "<f4")


def read_detector(
    data: Reader, knowledge: Knowledge, model: Model, threshold: float, calibration: Calibration
) -> DetectorContents:
    decoding = _read_decoding(data)
    tensors = tuple(data.tensor(MAX_MAP_VALUES) for _ in range(data.number(1, MAX_TAPS)))
    count, units = data.number(1, MAX_LABELS), data.number(1, MAX_UNITS)
    label_of = tuple(data.array("<u2", len(knowledge.ids)).tolist())
    labels = tuple(map(Label, [data.text() for _ in range(count)], *data.array("<f4", 2, count).tolist()))
    hidden, heads = data.linear(sum(t.extent[0] for t in tensors), units), data.linear(units, 2 * count + 1)
    odds, plain_odds = data.array("<f4", 2, count, TERMS)
    self_tests = data.array("<f4", data.number(1, _MAX_SELF_TESTS), _SELF_TEST)
    probe = data.array("<f4", SKETCH * len(tensors))
    rule = hidden, heads, odds, plain_odds, threshold, calibration._replace(by_track=True)
    return DetectorContents(knowledge, model, decoding, tensors, labels, label_of, *rule, probe, self_tests)


def detector_tests(contents: DetectorContents) -> Iterator[tuple[object, str]]:
    """What must be true before the kernel may trust it, and the fault if it is not."""
    labels, units = len(contents.labels), len(contents.hidden.bias)
    preprocessing = contents.model.preprocessing
    placed = preprocessing.geometry.fit != "crop" and not preprocessing.fingerprint
    yield placed, "a preprocessing that no detector has in PREP"
    for tensor in contents.tensors:
        yield tensor.layout != "flat" and tensor.extent[0] <= MAX_CHANNELS, "a tap that is no feature map in DETC"
    in_range = all(label == NO_CLASS or 0 <= label < labels for label in contents.label_of)
    yield in_range and len(contents.label_of) == len(contents.knowledge.ids), "a class without a label in DETC"
    sized = (
        contents.hidden.weights.shape == (sum(tensor.extent[0] for tensor in contents.tensors), units)
        and contents.heads.weights.shape == (units, 2 * labels + 1)
        and contents.odds.shape == (labels, TERMS)
    )
    yield sized, "a map of the wrong size in DETC"
    for label in contents.labels:
        yield np.float32(label.limit) <= np.float32(contents.threshold), "a limit past the threshold in DETC"
        yield 0 <= label.bound <= 1, "a share outside 0 to 1 in DETC"
