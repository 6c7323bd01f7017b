"""The sections that every monitor file has, each writer beside its reader. See docs/format.md."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .codes import MAX_CLASSES, MAX_MAP_VALUES, MAX_PIXELS, MAX_VALUES, SCORES
from .contents import GUARANTEES, Calibration, Format, Linear, Model, MonitorFile
from .errors import InputError
from .fields import Reader, Sections, Writer, damaged
from .knowledge import Knowledge
from .preprocessing import (
    ALIGNMENTS,
    EQUALISE_ORDERS,
    FINGERPRINT,
    FITS,
    LEAST_SHARE,
    RESIZES,
    ROUNDINGS,
    Geometry,
    Preprocessing,
)

# What must be true, and the fault if it is not. Each may rely on those before it.
Requirements = Iterator[tuple[object, str]]

MAX_SELF_TESTS = 16
_FORMATS: tuple[Format, ...] = ("onnx", "tflite")


class Shared(NamedTuple):
    knowledge: Knowledge
    model: Model
    score: str
    threshold: float
    calibration: Calibration


def _write_knowledge(out: Writer, knowledge: Knowledge) -> None:
    out.numbers(len(knowledge.ids), len(knowledge.groups), *map(len, knowledge.values))
    out.array(knowledge.ids, "<i4")
    out.array(knowledge.choices, "<u2")
    for text in (*knowledge.names, *knowledge.groups, *(value for group in knowledge.values for value in group)):
        out.text(text)


def _read_knowledge(data: Reader) -> Knowledge:
    classes = data.number(2, MAX_CLASSES)
    sizes = [data.number(1, MAX_VALUES) for _ in range(data.number(1, MAX_VALUES))]
    data.require(sum(sizes) <= MAX_VALUES, "too many values")
    ids, choices = data.array("<i4", classes), data.array("<u2", classes, len(sizes))
    names, groups, *values = (tuple(data.text() for _ in range(count)) for count in (classes, len(sizes), *sizes))
    return Knowledge(tuple(ids.tolist()), names, groups, tuple(values), tuple(map(tuple, choices.tolist())))


def _write_model(out: Writer, model: Model) -> None:
    preprocessing = model.preprocessing
    out.array(list(model.digest), "u1")
    out.numbers(_FORMATS.index(model.format), model.batch, RESIZES.index(preprocessing.resize), preprocessing.bgr)
    out.floats(preprocessing.divisor, *preprocessing.mean, *preprocessing.deviation)
    out.tensor(preprocessing.input)
    out.tensor(model.output)
    out.numbers(len(model.external))
    for name in model.external:
        out.text(name)


def _read_model(data: Reader) -> Model:
    digest, format, batch = data.array("u1", 32).tobytes(), data.choice(_FORMATS), data.number(1, 2**16)
    resize, bgr, divisor = data.choice(RESIZES), data.flag(), data.real()
    mean, deviation = ((data.real(), data.real(), data.real()) for _ in range(2))
    input, output = data.tensor(3 * MAX_PIXELS), data.tensor(MAX_MAP_VALUES)
    external = tuple(data.text() for _ in range(data.number()))
    return Model(digest, format, external, batch, Preprocessing(input, resize, bgr, divisor, mean, deviation), output)


def _write_preprocessing(out: Writer, preprocessing: Preprocessing) -> None:
    """Writes nothing for a plain preprocessing, so that every release can read the file."""
    if preprocessing.is_plain:
        return
    geometry = preprocessing.geometry
    out.numbers(FITS.index(geometry.fit), geometry.cut_first, ALIGNMENTS.index(geometry.align))
    out.numbers(ROUNDINGS.index(geometry.rounding), geometry.pad_value, preprocessing.equalise)
    out.floats(geometry.crop_share)
    out.numbers(len(preprocessing.fingerprint))
    out.floats(*preprocessing.fingerprint)


def _read_preprocessing(data: Reader, plain: Preprocessing) -> Preprocessing:
    fit, cut_first, align = data.choice(FITS), data.flag(), data.choice(ALIGNMENTS)
    rounding, pad_value, equalise = data.choice(ROUNDINGS), data.number(0, 255), data.number(0, len(EQUALISE_ORDERS))
    share, count = data.real(), data.number()
    data.require(LEAST_SHARE <= share <= 1, "a crop's share outside 0.1 to 1")
    data.require(count in (0, FINGERPRINT), "a fingerprint of the wrong length")
    data.require(not equalise or plain.input.extent[0] == 1, "equalisation of colour")
    geometry, fingerprint = Geometry(fit, share, cut_first, align, rounding, pad_value), data.array("<f4", count)
    return plain._replace(geometry=geometry, equalise=equalise, fingerprint=tuple(fingerprint.tolist()))


def _write_rule(out: Writer, contents: MonitorFile[Any]) -> None:
    made = contents.calibration
    out.numbers(SCORES.index(contents.rule.score), GUARANTEES.index(made.guarantee), made.frames, made.tracks)
    out.numbers(made.seen_in_training)
    out.floats(contents.threshold, made.bound, made.confidence, made.reject_rate, made.track_deviation)


def _read_rule(data: Reader) -> tuple[str, float, Calibration]:
    score, guarantee, frames, tracks = data.choice(SCORES), data.choice(GUARANTEES), data.number(), data.number()
    seen_in_training, threshold = data.flag(), data.real()
    bound, confidence, reject_rate, deviation = shares = [data.real() for _ in range(4)]
    data.require(all(0 <= share <= 1 for share in shares), "a share outside 0 to 1")
    made = Calibration(guarantee, bound, confidence, frames, tracks, reject_rate, deviation, seen_in_training)
    return score, threshold, made


def write_shared(out: Mapping[bytes, Writer], contents: MonitorFile[Any]) -> None:
    _write_knowledge(out[b"KNOW"], contents.knowledge)
    _write_model(out[b"MODL"], contents.model)
    _write_preprocessing(out[b"PREP"], contents.model.preprocessing)
    _write_rule(out[b"RULE"], contents)


def read_shared(sections: Sections) -> Shared:
    knowledge, model = _read_knowledge(sections[b"KNOW"]), _read_model(sections[b"MODL"])
    if data := sections.get(b"PREP"):
        model = model._replace(preprocessing=_read_preprocessing(data, model.preprocessing))
    return Shared(knowledge, model, *_read_rule(sections[b"RULE"]))


def _shared_requirements(knowledge: Knowledge, preprocessing: Preprocessing) -> Requirements:
    ids, sizes = np.array(knowledge.ids), [len(values) for values in knowledge.values]
    yield 2 <= len(ids) <= MAX_CLASSES and len(ids) == len(knowledge.names), "a bad number of classes in KNOW"
    yield ids[0] >= 0 and (ids[1:] > ids[:-1]).all(), "ids out of order in KNOW"
    yield 1 <= len(sizes) == len(knowledge.groups) and sum(sizes) <= MAX_VALUES, "a bad number of values in KNOW"
    yield [len(row) for row in knowledge.choices] == [len(sizes)] * len(ids), "not one value for each group in KNOW"
    choices = np.array(knowledge.choices)
    yield ((choices >= 0) & (choices < sizes)).all(), "a value outside its group in KNOW"
    is_image = preprocessing.input.layout != "flat" and preprocessing.input.extent[0] in (1, 3)
    yield is_image, "an input that is no image in MODL"
    yield min(preprocessing.divisor, *preprocessing.deviation) > 0, "a scale that is not positive in MODL"


def require(contents: MonitorFile[Any], of_rule: Requirements, name: str) -> None:
    """Raises InputError for the first fault of the shared fields or the rule. `name` stands for the monitor."""
    for requirements in _shared_requirements(contents.knowledge, contents.model.preprocessing), of_rule:
        for holds, fault in requirements:
            if not holds:
                raise InputError(f"{name} {damaged(fault)}")


def has_size(linear: Linear, inputs: int, outputs: int) -> bool:
    sized = linear.weights.shape == (inputs, outputs) and linear.scale.shape == linear.bias.shape == (outputs,)
    return sized and linear.weights.dtype in (np.float32, np.int8)
