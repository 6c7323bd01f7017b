"""The sections that make a monitor a detector's: their writer, their reader and their rules. See docs/format.md."""

from collections.abc import Mapping
from dataclasses import replace

from .._format.codes import CAUSES, MAX_MAP_VALUES, MAX_TAPS, NO_CLASS, SKETCH
from .._format.contents import MonitorFile
from .._format.errors import InputError
from .._format.fields import Reader, Sections, Writer
from .._format.sections import MAX_SELF_TESTS, Requirements, has_size, read_shared, require, write_shared
from .contents import (
    CONFIDENCES,
    CONTEXT,
    MAX_CHANNELS,
    MAX_LABELS,
    MAX_SIGHT_CHANNELS,
    MAX_UNITS,
    REGIONS,
    TERMS,
    BoxFile,
    BoxRule,
    Label,
    Probability,
    Visibility,
)
from .decoding_section import read_coded_decoding, read_decoding, write_decoding

TAGS = (b"KNOW", b"MODL", b"RULE", b"PREP", b"BOXS", b"DETC", b"self")  # in the order of the file. DETC is only read.
_SELF_TEST = 7  # numbers
_VISIBILITY, _PROBABILITY = 1, 2  # their bits among the parts of BOXS


def _write_visibility(out: Writer, network: Visibility) -> None:
    out.numbers(network.tap, network.channels, len(network.local.bias))
    for linear in network.local, network.overall, network.mix, network.kept:
        out.linear(linear)
    out.floats(*network.places.ravel(), *network.shares, *network.named_from, network.error, network.self_test)


def _sizes(channels: int, units: int) -> list[tuple[int, int]]:
    """The inputs and outputs of the four linear maps of a `Visibility`."""
    return [(2 * channels, units), (units + len(CONFIDENCES), units + len(CAUSES) + 1), (units, units), (units, 1)]


def _read_visibility(data: Reader) -> Visibility:
    tap, channels, units = data.number(), data.number(1, MAX_SIGHT_CHANNELS), data.number(1, MAX_UNITS)
    local, overall, mix, kept = (data.linear(*size) for size in _sizes(channels, units))
    places, shares, named_from = (data.array("<f4", *shape) for shape in ((REGIONS, units), [REGIONS], [len(CAUSES)]))
    return Visibility(tap, local, places, shares, overall, mix, kept, named_from, data.real(), data.real())


def _write_probability(out: Writer, network: Probability) -> None:
    out.numbers(network.tap, len(network.usual), len(network.hidden.bias))
    out.floats(*network.usual, *network.gains)
    out.linear(network.hidden)
    out.linear(network.context)
    out.floats(*network.starts.ravel(), *network.out, *network.plain.ravel())
    out.floats(network.lowest, network.least, *network.self_tests)


def _read_probability(data: Reader, features: int, labels: int, tests: int) -> Probability:
    tap, channels, units = data.number(), data.number(1, MAX_SIGHT_CHANNELS), data.number(1, MAX_UNITS)
    usual, gains = data.array("<f4", 2, channels)
    hidden, context = data.linear(features, units), data.linear(CONTEXT, units)
    starts, out, plain = (data.array("<f4", *shape) for shape in ((labels, units), [units + 1], (labels, CONTEXT)))
    lowest, least, self_tests = data.real(), data.real(), data.array("<f4", tests)
    return Probability(tap, usual, gains, hidden, context, starts, out, plain, lowest, least, self_tests)


def write(sections: Mapping[bytes, Writer], contents: BoxFile) -> None:
    out, rule, steps = sections[b"BOXS"], contents.rule, Writer()
    write_shared(sections, contents)
    write_decoding(steps, rule.decoding, contents.model.preprocessing)
    out.numbers((_VISIBILITY if rule.visibility else 0) | (_PROBABILITY if rule.probability else 0), len(steps.data))
    out.array(list(steps.data), "u1")
    out.numbers(len(rule.tensors))
    for tensor in rule.tensors:
        out.tensor(tensor)
    out.numbers(len(rule.labels), len(rule.hidden.bias))
    out.array(rule.label_of, "<u2")
    for label in rule.labels:
        out.text(label.name)
    out.floats(*(label.limit for label in rule.labels), *(label.bound for label in rule.labels))
    out.linear(rule.hidden)
    out.linear(rule.heads)
    out.array([rule.odds, rule.plain_odds], "<f4")
    out.numbers(len(rule.self_tests))
    out.array(rule.self_tests, "<f4")
    out.array(contents.probe, "<f4")
    if rule.visibility:
        _write_visibility(out, rule.visibility)
    if rule.probability:
        _write_probability(out, rule.probability)
    if rule.model_labelled or contents.calibration.model_labelled:
        sections[b"self"].numbers(rule.model_labelled, contents.calibration.model_labelled)


def read(sections: Sections) -> BoxFile:
    knowledge, model, _, threshold, made = read_shared(sections)
    if released := sections.get(b"DETC"):  # it is BOXS with no further part, and with a code for the decoding
        released.require(not sections.get(b"BOXS"), "a second rule for boxes")
        data, parts, decoding = released, 0, read_coded_decoding(released, model.preprocessing)
    else:
        data = sections[b"BOXS"]
        if (parts := data.number()) & ~(_VISIBILITY | _PROBABILITY):
            raise InputError("needs a part of the section 'BOXS' that this release lacks: upgrade plausi")
        steps = Reader(data.array("u1", data.number()).tobytes(), b"BOXS")
        decoding, preprocessing = read_decoding(steps, model.preprocessing)
        model = model._replace(preprocessing=preprocessing)
        steps.finish()
    tensors = tuple(data.tensor(MAX_MAP_VALUES) for _ in range(data.number(1, MAX_TAPS)))
    count, units = data.number(1, MAX_LABELS), data.number(1, MAX_UNITS)
    label_of = tuple(data.array("<u2", len(knowledge.ids)).tolist())
    labels = tuple(map(Label, [data.text() for _ in range(count)], *data.array("<f4", 2, count).tolist()))
    if released:  # whose RULE holds the highest limit, and whose threshold is 0
        data.require(all(label.limit <= threshold for label in labels), "a limit past the highest")
        threshold = 0.0
    hidden, heads = data.linear(sum(t.extent[0] for t in tensors), units), data.linear(units, 2 * count + 1)
    odds, plain_odds = data.array("<f4", 2, count, TERMS)
    self_tests = data.array("<f4", data.number(1, MAX_SELF_TESTS), _SELF_TEST)
    probe = data.array("<f4", SKETCH * len(tensors))
    visibility = _read_visibility(data) if parts & _VISIBILITY else None
    chance = _read_probability(data, len(hidden.weights), count, len(self_tests)) if parts & _PROBABILITY else None
    rule = BoxRule(decoding, tensors, labels, label_of, hidden, heads, odds, plain_odds, self_tests, visibility, chance)
    if labelled := sections.get(b"self"):
        rule, made = replace(rule, model_labelled=labelled.flag()), made._replace(model_labelled=labelled.flag())
    return MonitorFile(knowledge, model, rule, threshold, made._replace(by_track=True), probe, sections.unknown)


def validate(contents: BoxFile, name: str = "the monitor") -> None:
    """Raises InputError for the first fault. The kernel trusts each size that has passed here."""
    require(contents, _requirements(contents), name)


def _requirements(contents: BoxFile) -> Requirements:
    rule = contents.rule
    labels, units = len(rule.labels), len(rule.hidden.bias)
    yield contents.model.preprocessing.geometry.fit != "crop", "a preprocessing that no detector has in PREP"
    for tensor in rule.tensors:
        yield tensor.layout != "flat" and tensor.extent[0] <= MAX_CHANNELS, "a tap that is no feature map in BOXS"
    in_range = all(label == NO_CLASS or 0 <= label < labels for label in rule.label_of)
    yield in_range and len(rule.label_of) == len(contents.knowledge.ids), "a class without a label in BOXS"
    sized = (
        rule.hidden.weights.shape == (sum(tensor.extent[0] for tensor in rule.tensors), units)
        and rule.heads.weights.shape == (units, 2 * labels + 1)
        and rule.odds.shape == (labels, TERMS)
    )
    yield sized, "a map of the wrong size in BOXS"
    for label in rule.labels:
        yield 0 <= label.bound <= 1, "a share outside 0 to 1 in BOXS"
    if network := rule.visibility:
        channels, units = network.channels, len(network.local.bias)
        in_map = 0 <= network.tap < len(rule.tensors) and channels <= rule.tensors[network.tap].extent[0]
        yield in_map and channels <= MAX_SIGHT_CHANNELS and units <= MAX_UNITS, "channels outside a map in BOXS"
        linears = zip((network.local, network.overall, network.mix, network.kept), _sizes(channels, units), strict=True)
        sized = network.places.shape == (REGIONS, units) and network.shares.shape == (REGIONS,)
        yield sized and all(has_size(linear, *size) for linear, size in linears), "a map of the wrong size in BOXS"
        yield ((network.shares >= 0) & (network.shares <= 1)).all(), "a share outside 0 to 1 in BOXS"
    if rule.probability:
        yield from _probability_requirements(rule, rule.probability)


def _probability_requirements(rule: BoxRule, network: Probability) -> Requirements:
    labels, channels, units = len(rule.labels), len(network.usual), len(network.hidden.bias)
    in_map = 0 <= network.tap < len(rule.tensors) and channels <= rule.tensors[network.tap].extent[0]
    yield in_map and channels <= MAX_SIGHT_CHANNELS and units <= MAX_UNITS, "channels outside a map in BOXS"
    shapes = [array.shape for array in (network.gains, network.starts, network.out, network.plain, network.self_tests)]
    sized = (
        shapes == [(channels,), (labels, units), (units + 1,), (labels, CONTEXT), (len(rule.self_tests),)]
        and has_size(network.hidden, len(rule.hidden.weights), units)
        and has_size(network.context, CONTEXT, units)
    )
    yield sized, "a map of the wrong size in BOXS"
    yield 0 <= network.lowest <= 1 and 0 <= network.least <= 1, "a share outside 0 to 1 in BOXS"
