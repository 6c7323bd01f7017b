"""The sections of a classifier's monitor, each writer beside its reader. See docs/format.md."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._format.codes import MAX_FEATURES, MAX_MARKED, MAX_SUBJECTS, MAX_TAPS, NO_CLASS, SKETCH
from .._format.contents import MonitorFile
from .._format.errors import InputError
from .._format.fields import Reader, Sections, Writer, damaged
from .._format.knowledge import Knowledge, Subject
from .._format.sections import MAX_SELF_TESTS, read_shared, write_shared
from .._format.tensor import Tensor
from .contents import (
    FIELD_SIGNALS,
    FIRST_SIGNAL,
    SIGNALS,
    Adaptation,
    CropFile,
    CropRule,
    Fusion,
    Head,
    Marked,
    Pooling,
    SelfTest,
)

# In the order of the file. Those after TEST, and FUSE, are written only where they have something to say.
TAGS = (
    b"KNOW",
    b"MODL",
    b"TAPS",
    b"PROJ",
    b"FUSE",
    b"RULE",
    b"TEST",
    b"PREP",
    b"SIGM",
    b"OFFS",
    b"ADPT",
    b"novl",
    b"trak",
)
_MAX_COORDINATES = 63
_MAX_SIGNALS = 64


def _write_taps(out: Writer, rule: CropRule) -> None:
    out.tensor(rule.logits)
    out.array(rule.order, "<u2")
    out.numbers(rule.probabilities, len(rule.taps))
    for tap in rule.taps:
        out.tensor(tap.tensor)
        out.numbers(len(tap.corners), len(tap.window))
        out.array(tap.corners, "<u2")
        out.array(tap.window, "<u2")


def _read_taps(data: Reader, classes: int) -> tuple[Tensor, bool, tuple[int, ...], tuple[Pooling, ...]]:
    logits, order, probabilities = data.tensor(classes), data.array("<u2", classes), data.flag()
    taps = []
    for _ in range(data.number(1, MAX_TAPS)):
        tensor = data.tensor(MAX_FEATURES)
        cells, terms = data.number(0, tensor.size), data.number(0, tensor.size)
        corners, window = data.array("<u2", cells), data.array("<u2", terms)
        taps.append(Pooling(tensor, corners, window))
    return logits, probabilities, tuple(order.tolist()), tuple(taps)


def _write_fusion(out: Writer, fusion: Fusion) -> None:
    for head in fusion.heads:
        out.numbers(head.axes, len(head.templates.weights))
        for linear in head:
            out.linear(linear)
    out.linear(fusion.decoder)
    out.array(fusion.coefficients, "<f4")


def _read_fusion(data: Reader, taps: tuple[Pooling, ...], classes: int, values: int) -> Fusion:
    heads = []
    for tap in taps:
        axes, coordinates = data.number(1, values), data.number(0, _MAX_COORDINATES)
        projection = data.linear(tap.width, axes + 1 + coordinates)
        heads.append(Head(projection, data.linear(axes, classes), data.linear(coordinates, classes)))
    decoder = data.linear(sum(head.axes for head in heads), values)
    return Fusion(tuple(heads), decoder, data.array("<f4", 2, 1 + FIRST_SIGNAL + SIGNALS * len(heads)))


def _write_adaptation(out: Writer, adaptation: Adaptation, subjects: tuple[Subject, ...]) -> None:
    out.numbers(len(adaptation.signals), *adaptation.signals)
    out.array(adaptation.coefficients, "<f4")
    out.floats(adaptation.least_match)
    out.numbers(len(subjects))
    for name, description, values in subjects:
        for text in (name, description, *values):
            out.text(text)
    out.linear(adaptation.matcher)
    rows, reaches, matches = adaptation.marked
    out.numbers(len(rows))
    out.array(rows, "<u2")
    out.array(np.column_stack([reaches, matches]), "<f4")


def _read_signals(data: Reader) -> tuple[int, ...]:
    signals = tuple(data.number() for _ in range(data.number(1, _MAX_SIGNALS)))
    if max(signals) >= FIELD_SIGNALS:
        raise InputError("needs the section 'ADPT' with a signal that this release lacks: upgrade plausi")
    return signals


def _read_adaptation(
    data: Reader, signals: tuple[int, ...], outputs: int, knowledge: Knowledge
) -> tuple[Adaptation, tuple[Subject, ...]]:
    coefficients, least_match = data.array("<f4", 2, 1 + len(signals)), data.real()
    subjects = tuple(
        Subject(data.text(), data.text(), tuple(data.text() for _ in knowledge.groups))
        for _ in range(data.number(0, MAX_SUBJECTS))
    )
    matches = len(knowledge.ids) + len(subjects) + 2
    matcher, count = data.linear(outputs, matches), data.number(0, MAX_MARKED)
    rows, table = data.array("<u2", count).astype(np.int64), data.array("<f4", count, 1 + matches)
    return Adaptation(matcher, signals, coefficients, least_match, Marked(rows, table[:, 0], table[:, 1:])), subjects


def _write_tests(out: Writer, contents: CropFile) -> None:
    out.numbers(len(contents.rule.self_tests))
    for test in contents.rule.self_tests:
        out.numbers(test.seed, test.predicted)
        out.floats(test.score, test.distance)
    out.array(contents.probe, "<f4")


def _read_self_tests(data: Reader) -> tuple[SelfTest, ...]:
    count = data.number(1, MAX_SELF_TESTS)
    return tuple(SelfTest(data.number(), data.number(0, NO_CLASS), data.real(), data.real()) for _ in range(count))


def write(out: Mapping[bytes, Writer], contents: CropFile) -> None:
    rule, fusion, made = contents.rule, contents.rule.fusion, contents.calibration
    write_shared(out, contents)
    _write_taps(out[b"TAPS"], rule)
    out[b"PROJ"].linear(rule.autoencoder)
    _write_tests(out[b"TEST"], contents)
    out[b"OFFS"].floats(*rule.offsets)
    if rule.logits.single:
        out[b"SIGM"].numbers(1)
    if made.by_track or made.cross_validated:
        out[b"trak"].numbers(made.by_track, made.cross_validated)
    if fusion:
        _write_fusion(out[b"FUSE"], fusion)
        if fusion.novelty:
            out[b"novl"].linear(fusion.novelty)
        if fusion.adaptation:
            _write_adaptation(out[b"ADPT"], fusion.adaptation, contents.knowledge.subjects)


def read(sections: Sections) -> CropFile:
    # An unknown signal counts as an unknown section, so it is refused before any damage.
    signals = _read_signals(data) if (data := sections.get(b"ADPT")) else ()
    knowledge, model, score, threshold, made = read_shared(sections)
    classes, values = len(knowledge.ids), knowledge.offsets[-1]
    logits, probabilities, order, taps = _read_taps(sections[b"TAPS"], classes)
    if data := sections.get(b"SIGM"):
        data.number(1, 1)
        data.require(logits.size == 2 and model.output == logits, "one logit that does not stand for two classes")
        logits = logits._replace(single=True)
        model = model._replace(output=logits)
    autoencoder, fusion = sections[b"PROJ"].linear(taps[0].width, values), None
    if score == "fused":
        fusion = _read_fusion(sections[b"FUSE"], taps, classes, values)
        if data := sections.get(b"novl"):
            fusion = fusion._replace(novelty=data.linear(FIRST_SIGNAL + (SIGNALS + 1) * len(taps), values))
        if data := sections.get(b"ADPT"):
            adaptation, subjects = _read_adaptation(data, signals, fusion.outputs, knowledge)
            fusion, knowledge = fusion._replace(adaptation=adaptation), replace(knowledge, subjects=subjects)
    elif any(map(sections.get, (b"FUSE", b"novl", b"ADPT"))):
        raise damaged(f"sections that do not fit the {score} score")
    self_tests = _read_self_tests(sections[b"TEST"])
    probe = sections[b"TEST"].array("<f4", classes + SKETCH * len(taps))
    offsets = tuple(data.array("<f4", classes).tolist()) if (data := sections.get(b"OFFS")) else ()
    if data := sections.get(b"trak"):
        made = made._replace(by_track=data.flag(), cross_validated=data.flag())
    rule = CropRule(logits, probabilities, order, taps, autoencoder, score, fusion, self_tests, offsets)
    return MonitorFile(knowledge, model, rule, threshold, made, probe, sections.unknown)
