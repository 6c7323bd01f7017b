"""The sections that came after the first release. Each is written only where it has something to say."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .codes import FIELD_SIGNALS, FIRST_SIGNAL, SIGNALS
from .contents import Adaptation, Calibration, Contents, Marked
from .errors import InputError
from .fields import Reader, Writer, damaged
from .knowledge import Knowledge, Subject
from .limits import MAX_MARKED, MAX_SUBJECTS

ADDED_TAGS = (b"OFFS", b"ADPT", b"novl", b"trak")
_MAX_SIGNALS = 64


def write_basis(out: Writer, made: Calibration) -> None:
    """The section `trak`."""
    if made.by_track or made.cross_validated:
        out.numbers(made.by_track, made.cross_validated)


def read_basis(data: Reader, made: Calibration) -> Calibration:
    return made._replace(by_track=data.flag(), cross_validated=data.flag())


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


def read_signals(data: Reader) -> tuple[int, ...]:
    """The start of the section `ADPT`."""
    signals = tuple(data.number() for _ in range(data.number(1, _MAX_SIGNALS)))
    if max(signals) >= FIELD_SIGNALS:
        raise InputError("needs the section 'ADPT' with a signal that this release lacks: upgrade plausi")
    return signals


def _read_adaptation(data: Reader, outputs: int, knowledge: Knowledge) -> tuple[Adaptation, tuple[Subject, ...]]:
    signals = read_signals(data)
    coefficients, least_match = data.array("<f4", 2, 1 + len(signals)), data.real()
    subjects = tuple(
        Subject(data.text(), data.text(), tuple(data.text() for _ in knowledge.groups))
        for _ in range(data.number(0, MAX_SUBJECTS))
    )
    matches = len(knowledge.ids) + len(subjects) + 2
    matcher, count = data.linear(outputs, matches), data.number(0, MAX_MARKED)
    rows, table = data.array("<u2", count).astype(np.int64), data.array("<f4", count, 1 + matches)
    return Adaptation(matcher, signals, coefficients, least_match, Marked(rows, table[:, 0], table[:, 1:])), subjects


def write_additions(out: Mapping[bytes, Writer], contents: Contents) -> None:
    out[b"OFFS"].floats(*contents.offsets)
    write_basis(out[b"trak"], contents.calibration)
    if contents.fusion and contents.fusion.novelty:
        out[b"novl"].linear(contents.fusion.novelty)
    if contents.fusion and contents.fusion.adaptation:
        _write_adaptation(out[b"ADPT"], contents.fusion.adaptation, contents.knowledge.subjects)


def read_additions(readers: Mapping[bytes, Reader], contents: Contents) -> Contents:
    """`readers` are of the sections that the file has."""
    knowledge, fusion = contents.knowledge, contents.fusion
    if b"OFFS" in readers:
        contents = replace(contents, offsets=tuple(readers[b"OFFS"].array("<f4", len(knowledge.ids)).tolist()))
    if b"trak" in readers:
        contents = replace(contents, calibration=read_basis(readers[b"trak"], contents.calibration))
    if fusion is None:
        if b"novl" in readers or b"ADPT" in readers:
            raise damaged(f"sections that do not fit the {contents.score} score")
        return contents
    if b"novl" in readers:
        inputs = FIRST_SIGNAL + (SIGNALS + 1) * len(fusion.heads)
        fusion = fusion._replace(novelty=readers[b"novl"].linear(inputs, knowledge.offsets[-1]))
    if b"ADPT" in readers:
        adaptation, subjects = _read_adaptation(readers[b"ADPT"], fusion.outputs, knowledge)
        fusion, knowledge = fusion._replace(adaptation=adaptation), replace(knowledge, subjects=subjects)
    return replace(contents, knowledge=knowledge, fusion=fusion)
