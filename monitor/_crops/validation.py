"""What must hold between the parts of a monitor. The kernel trusts every size and index that has passed here."""

from collections.abc import Iterator

import numpy as np

from .._boxes.contents import AnyContents, DetectorContents
from .._boxes.section import detector_tests
from .._format.codes import FIELD_SIGNALS, FIRST_SIGNAL, SCORES, SIGNALS
from .._format.contents import Adaptation, Fusion, Linear, Pooling
from .._format.errors import InputError
from .._format.fields import damaged
from .._format.knowledge import Knowledge
from .._format.limits import MAX_CLASSES, MAX_FEATURES, MAX_TAPS, MAX_VALUES

Tests = Iterator[tuple[object, str]]  # what must be true, and the fault if it is not. Each may rely on those before it.

_MAX_POOLED = 4 * MAX_FEATURES  # values read for one tap. Cells may overlap.


def validate(contents: AnyContents, name: str = "the monitor") -> None:
    """Raises InputError for the first fault. `name` stands for the monitor in the message."""
    for holds, fault in _tests(contents):
        if not holds:
            raise InputError(f"{name} {damaged(fault)}")


def _tests(contents: AnyContents) -> Tests:
    yield from _knowledge_tests(contents.knowledge)
    classes, values = len(contents.knowledge.ids), contents.knowledge.offsets[-1]

    preprocessing = contents.model.preprocessing
    is_image = preprocessing.input.layout != "flat" and preprocessing.input.extent[0] in (1, 3)
    yield is_image, "an input that is no image in MODL"
    yield min(preprocessing.divisor, *preprocessing.deviation) > 0, "a scale that is not positive in MODL"
    if isinstance(contents, DetectorContents):
        yield from detector_tests(contents)
        return
    yield contents.model.output.shape == (classes,), "not one score for each class in MODL"

    yield contents.logits.shape == (classes,), "not one score for each class in TAPS"
    yield sorted(contents.order) == list(range(classes)), "a class order that misses a class in TAPS"
    fused = contents.score == "fused"
    fitting = fused == (contents.fusion is not None) and 1 <= len(contents.taps) <= (MAX_TAPS if fused else 1)
    yield contents.score in SCORES and fitting, f"sections that do not fit the {contents.score} score"
    for tap in contents.taps:
        yield from _tap_tests(tap)

    yield _maps(contents.autoencoder, contents.taps[0].width, values), "a map of the wrong size in PROJ"
    if contents.fusion:
        yield from _fusion_tests(contents.fusion, contents.taps, classes, values)
        if contents.fusion.adaptation:
            yield from _adaptation_tests(contents.fusion.adaptation, contents.fusion.outputs, contents.knowledge)
    yield len(contents.offsets) in (0, classes), "not one offset for each class in OFFS"
    yield not contents.offsets or contents.score != "attributes", "sections that do not fit the attributes score"


def _knowledge_tests(knowledge: Knowledge) -> Tests:
    ids, sizes = np.array(knowledge.ids), [len(values) for values in knowledge.values]
    yield 2 <= len(ids) <= MAX_CLASSES and len(ids) == len(knowledge.names), "a bad number of classes in KNOW"
    yield ids[0] >= 0 and (ids[1:] > ids[:-1]).all(), "ids out of order in KNOW"
    yield 1 <= len(sizes) == len(knowledge.groups) and sum(sizes) <= MAX_VALUES, "a bad number of values in KNOW"
    yield [len(row) for row in knowledge.choices] == [len(sizes)] * len(ids), "not one value for each group in KNOW"
    choices = np.array(knowledge.choices)
    yield ((choices >= 0) & (choices < sizes)).all(), "a value outside its group in KNOW"


def _tap_tests(tap: Pooling) -> Tests:
    size, cells, terms = tap.tensor.size, len(tap.corners), len(tap.window)
    yield 1 <= size <= MAX_FEATURES, "a bad tensor in TAPS"
    unsigned = min(tap.corners.min(initial=0), tap.window.min(initial=0)) == 0
    yield unsigned and (cells == 0) == (terms == 0) and cells * terms <= _MAX_POOLED, "bad cells in TAPS"
    yield int(tap.corners.max(initial=0)) + int(tap.window.max(initial=0)) < size, "a cell outside its tap in TAPS"


def _fusion_tests(fusion: Fusion, taps: tuple[Pooling, ...], classes: int, values: int) -> Tests:
    yield len(fusion.heads) == len(taps), "not one head for each tap in FUSE"
    for head, tap in zip(fusion.heads, taps, strict=True):
        coordinates = len(head.templates.weights)
        projects = _maps(head.projection, tap.width, head.axes + 1 + coordinates)
        compares = _maps(head.directions, head.axes, classes) and _maps(head.templates, coordinates, classes)
        yield projects and compares, "a map of the wrong size in FUSE"
    yield _maps(fusion.decoder, sum(head.axes for head in fusion.heads), values), "a map of the wrong size in FUSE"
    yield (
        fusion.coefficients.shape == (2, 1 + FIRST_SIGNAL + SIGNALS * len(taps)),
        "too few or too many coefficients in FUSE",
    )
    if fusion.novelty:
        yield _maps(fusion.novelty, FIRST_SIGNAL + (SIGNALS + 1) * len(taps), values), "a map of the wrong size in novl"


def _adaptation_tests(adaptation: Adaptation, outputs: int, knowledge: Knowledge) -> Tests:
    matches, signals = len(knowledge.ids) + len(knowledge.subjects) + 2, len(adaptation.signals)
    yield all(len(s.values) == len(knowledge.groups) for s in knowledge.subjects), "a bad subject in ADPT"
    yield _maps(adaptation.matcher, outputs, matches), "a map of the wrong size in ADPT"
    yield all(0 <= signal < FIELD_SIGNALS for signal in adaptation.signals), "an unknown signal in ADPT"
    yield adaptation.coefficients.shape == (2, 1 + signals), "too few or too many coefficients in ADPT"
    rows, reaches, points = adaptation.marked
    sized = reaches.shape == rows.shape and points.shape == (len(rows), matches)
    yield sized and ((rows >= 0) & (rows < len(knowledge.ids))).all(), "a bad marked crop in ADPT"


def _maps(linear: Linear, inputs: int, outputs: int) -> bool:
    sized = linear.weights.shape == (inputs, outputs) and linear.scale.shape == linear.bias.shape == (outputs,)
    return sized and linear.weights.dtype in (np.float32, np.int8)
