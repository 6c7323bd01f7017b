"""What must hold between the parts of a classifier's monitor. The kernel trusts each size that has passed here."""

from .._format.codes import MAX_FEATURES, MAX_TAPS, SCORES
from .._format.knowledge import Knowledge
from .._format.sections import Requirements, has_size, require
from .contents import FIELD_SIGNALS, FIRST_SIGNAL, SIGNALS, Adaptation, CropFile, Fusion, Pooling

_MAX_POOLED = 4 * MAX_FEATURES  # values read for one tap. Cells may overlap.


def validate(contents: CropFile, name: str = "the monitor") -> None:
    """Raises InputError for the first fault. `name` stands for the monitor in the message."""
    require(contents, _requirements(contents), name)


def _requirements(contents: CropFile) -> Requirements:
    rule, classes, values = contents.rule, len(contents.knowledge.ids), contents.knowledge.offsets[-1]
    yield contents.model.output.shape == (classes,), "not one score for each class in MODL"

    yield rule.logits.shape == (classes,), "not one score for each class in TAPS"
    yield sorted(rule.order) == list(range(classes)), "a class order that misses a class in TAPS"
    fused = rule.score == "fused"
    fitting = fused == (rule.fusion is not None) and 1 <= len(rule.taps) <= (MAX_TAPS if fused else 1)
    yield rule.score in SCORES and fitting, f"sections that do not fit the {rule.score} score"
    for tap in rule.taps:
        yield from _tap_requirements(tap)

    yield has_size(rule.autoencoder, rule.taps[0].width, values), "a map of the wrong size in PROJ"
    if rule.fusion:
        yield from _fusion_requirements(rule.fusion, rule.taps, classes, values)
        if rule.fusion.adaptation:
            yield from _adaptation_requirements(rule.fusion.adaptation, rule.fusion.outputs, contents.knowledge)
    yield len(rule.offsets) in (0, classes), "not one offset for each class in OFFS"
    yield not rule.offsets or rule.score != "attributes", "sections that do not fit the attributes score"


def _tap_requirements(tap: Pooling) -> Requirements:
    size, cells, terms = tap.tensor.size, len(tap.corners), len(tap.window)
    yield 1 <= size <= MAX_FEATURES, "a bad tensor in TAPS"
    unsigned = min(tap.corners.min(initial=0), tap.window.min(initial=0)) == 0
    yield unsigned and (cells == 0) == (terms == 0) and cells * terms <= _MAX_POOLED, "bad cells in TAPS"
    yield int(tap.corners.max(initial=0)) + int(tap.window.max(initial=0)) < size, "a cell outside its tap in TAPS"


def _fusion_requirements(fusion: Fusion, taps: tuple[Pooling, ...], classes: int, values: int) -> Requirements:
    yield len(fusion.heads) == len(taps), "not one head for each tap in FUSE"
    for head, tap in zip(fusion.heads, taps, strict=True):
        coordinates = len(head.templates.weights)
        projects = has_size(head.projection, tap.width, head.axes + 1 + coordinates)
        compares = has_size(head.directions, head.axes, classes) and has_size(head.templates, coordinates, classes)
        yield projects and compares, "a map of the wrong size in FUSE"
    yield has_size(fusion.decoder, sum(head.axes for head in fusion.heads), values), "a map of the wrong size in FUSE"
    yield (
        fusion.coefficients.shape == (2, 1 + FIRST_SIGNAL + SIGNALS * len(taps)),
        "too few or too many coefficients in FUSE",
    )
    if fusion.novelty:
        yield (
            has_size(fusion.novelty, FIRST_SIGNAL + (SIGNALS + 1) * len(taps), values),
            "a map of the wrong size in novl",
        )


def _adaptation_requirements(adaptation: Adaptation, outputs: int, knowledge: Knowledge) -> Requirements:
    matches, signals = len(knowledge.ids) + len(knowledge.subjects) + 2, len(adaptation.signals)
    yield all(len(s.values) == len(knowledge.groups) for s in knowledge.subjects), "a bad subject in ADPT"
    yield has_size(adaptation.matcher, outputs, matches), "a map of the wrong size in ADPT"
    yield all(0 <= signal < FIELD_SIGNALS for signal in adaptation.signals), "an unknown signal in ADPT"
    yield adaptation.coefficients.shape == (2, 1 + signals), "too few or too many coefficients in ADPT"
    rows, reaches, points = adaptation.marked
    sized = reaches.shape == rows.shape and points.shape == (len(rows), matches)
    yield sized and ((rows >= 0) & (rows < len(knowledge.ids))).all(), "a bad marked crop in ADPT"
