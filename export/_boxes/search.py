"""Works out what a detector expects of its input and how its boxes are written, by trying on some frames."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from itertools import product
from typing import Any

import numpy as np

from ...data._datasets.dataset import Dataset
from ...data._messages import say, warn
from ...monitor._backend.loader import open_backend
from ...monitor._boxes.layout import CUSTOM
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.preprocessing import Geometry, Preprocessing
from ...monitor._format.tensor import Tensor
from ...monitor._image.function import is_like, with_geometry
from .._examples import Examples
from .._options import Options
from .._preprocessing.conventions import SCALINGS, Convention, Overrides, Scaling, undecided
from .classes import numberings
from .families import CENTRED, STRETCH, TOP_LEFT, Project
from .graph import DetectorGraph, exported_size
from .layouts import Layout
from .trials import FRAMES, Setup, Trials

_SIZED_FRAMES = 50  # whose proportions decide a free input size
_USUAL_SIZE = 640, 640, 32  # height, width and stride
_FRAMES_IF_UNKNOWN = 160  # the most to try, for the user's own decoding
_MARGIN = 0.03  # by which another input must beat the one that the family's own code makes
_FIT_MARGIN = 0.3  # the same for another geometry, which may find more than the deployed one does
_LEAST_MERIT = 0.03  # of a frame
_LEAST_TIGHTNESS = 0.4  # of a decoding that no sign in the file supports. The weakest real detector has 0.56.
_ON_ANCHORS = 0.72  # the same, since anchors that are a fifth too large give an IoU of at most 0.69
_GEOMETRIES = (CENTRED, TOP_LEFT, STRETCH)
_SOME_LABELS = "give some labelled frames as --calibration"

Readings = Sequence[tuple[Layout, Knowledge]]


def _tuned(layout: Layout, wanted: Options) -> Layout:
    """Applies the flags."""
    decoding, confidence = layout.decoding, np.float32(wanted.confidence or layout.decoding.confidence)
    if layout.family.project.strict:
        confidence = np.nextafter(confidence, np.float32(1))
    nms = decoding.nms._replace(iou=wanted.nms_iou or decoding.nms.iou)
    return layout._replace(decoding=decoding._replace(confidence=float(confidence), nms=nms))


def readings_of(graph: DetectorGraph, knowledge: Knowledge, wanted: Options) -> list[tuple[Layout, Knowledge]]:
    """Each way to decode the outputs that fits the knowledge base's number of classes."""
    for flag, share in ("--confidence", wanted.confidence), ("--nms-iou", wanted.nms_iou):
        if share is not None and not 0 < share <= 1:
            raise InputError(f"{flag} is {share!r}: give a number above 0 and up to 1")
    if wanted.decode:
        custom = _tuned(graph.custom_layout(wanted.decode), wanted)
        return [(custom, own) for own in numberings(knowledge, None)]
    graph.require_usable_boxes()
    named, offered = graph.named_classes, graph.offered
    if not offered:
        raise graph.unknown_outputs(f" as boxes of its {named:,} classes" if named and graph.layouts else "")
    readings = [(_tuned(way, wanted), own) for way in offered for own in numberings(knowledge, way.classes or named)]
    if not readings:
        raise graph.other_classes(knowledge)
    return readings


def free_size(graph: DetectorGraph, images: Dataset) -> tuple[tuple[int, int], int]:
    """Gives the input size that the model's own project takes for these frames, and the stride that it pads to."""
    frames = Examples(images, np.arange(len(images)), np.zeros(len(images)), None)
    shapes = Counter(frame.shape[:2] for _, frame in frames.some(_SIZED_FRAMES).images("sizing"))
    height, width, stride = (exported := exported_size(graph.facts)) or _USUAL_SIZE
    if exported and graph.offered and graph.offered[0].family.project.geometry.fit == "stretch":
        return (height, width), 0
    padding = Geometry(stride=stride)
    sizes = list(dict.fromkeys(padding.padded_size(max(height, width), *shape) for shape, _ in shapes.most_common()))
    if exported and len(sizes) == 1:
        say(f"the model leaves its size free, and its project pads these frames to {sizes[0][0]} x {sizes[0][1]}")
        return sizes[0], stride
    flags = " or ".join(f"--size {rows}x{columns}" for rows, columns in sizes[:3] or [(height, width)])
    raise InputError(
        f"{graph.path} leaves the image's size free{', and these frames have several proportions' if exported else ''}"
        f": give the size that you deploy. Ultralytics pads only to the stride, which here is {flags}"
    )


def _usual(project: Project, input: Tensor) -> Convention:
    """What the project's own code does."""
    scaling, zero, step = SCALINGS[project.scale], float(input.zero_point), 1 / input.scale
    if input.dtype == "uint8" and project.takes_levels:
        scaling = Scaling("as stored", 1, (zero, zero, zero), (step, step, step))
    return Convention("grey" if input.extent[0] == 1 else project.channels, scaling, "id", "linear", project.geometry)


def _usual_setups(readings: Readings, own: Preprocessing, fixed: Overrides) -> list[Setup]:
    """Gives each reading with its project's input. Of projects that read alike, those that suit the flags are kept."""
    setups, departures = [], []
    for layout, knowledge in readings:
        usual = _usual(layout.family.project, own.input)
        setups.append(Setup(layout, knowledge, imposed := fixed.imposed_on(usual)))
        changed = [imposed.channels != usual.channels, imposed.scaling != usual.scaling]
        changed += [imposed.geometry.fit != usual.geometry.fit]
        if own.function:
            changed = [own.geometry.fit != usual.geometry.fit, not is_like(usual.preprocessing(own.input), own)]
        departures.append(sum(changed))
    kept: dict[object, Setup] = {}
    for setup, count in zip(setups, departures, strict=True):
        rivals = (
            n for other, n in zip(setups, departures, strict=True) if other.layout.reading == setup.layout.reading
        )
        if count == min(rivals):
            kept.setdefault((setup.layout.reading, setup.knowledge, own.function or setup.convention), setup)
    return list(kept.values())


def _counts(setup: Setup, usual: Sequence[Setup], trials: Trials) -> bool:
    """A model may do a little better on another input than its own, so a rare family needs far more than that."""
    alike = [other for other in usual if other.layout.reading == setup.layout.reading and not other.layout.is_rare]
    return not setup.layout.is_rare or trials.race([setup, *alike], FRAMES, _FIT_MARGIN) == [setup]


class _Search:
    """Settles one thing at a time. A family's own input yields only to clear evidence."""

    def __init__(self, trials: Trials, fixed: Overrides, custom: bool) -> None:
        self._trials, self._fixed, self.unknown = trials, fixed, custom
        self._most, self.margin = (_FRAMES_IF_UNKNOWN, 0.0) if custom else (FRAMES, _MARGIN)
        self._close: dict[str, list[Any]] = {}  # for a field of the convention, the values that nothing decided between

    def _varied(self, setup: Setup, **changes: Any) -> Setup:
        return setup._replace(convention=self._fixed.imposed_on(setup.convention._replace(**changes)))

    def decided(self, setups: Sequence[Setup]) -> Setup:
        """The best of them. Raises InputError where others give different boxes, and are not ruled out."""
        setup, *rivals = self._trials.doubts(setups)
        if rivals:
            others = [f"{s.convention.flags()} (differs on {self._trials.differing(s, setup):.1%})" for s in rivals]
            raise undecided([f"{setup.convention.flags()} (finds the most)", *others])
        return setup

    def settled(self, field: str, usual: Sequence[Setup], values: Collection[Any], margin: float) -> Setup:
        """A value that is one project's own is not tried with another project that reads the outputs alike."""
        taken = {(setup.layout.reading, getattr(setup.convention, field)) for setup in usual}
        others = [self._varied(s, **{field: v}) for s in usual for v in values if (s.layout.reading, v) not in taken]
        left = self._trials.race([*usual, *others], self._most, margin)
        if len(left) == 1:
            return left[0]
        if not self.unknown and (own := [setup for setup in left if setup in usual]):
            if self._trials.unlabelled and set(own).isdisjoint(ahead := self._trials.unbeaten(left, FRAMES, margin)):
                flags = [f"{setup.convention.flags()} (agrees with itself more)" for setup in ahead]
                raise undecided([f"{own[0].convention.flags()} (usual for {own[0].decoding.family})", *flags])
            by_input = [[setup for setup in own if setup.convention == each.convention] for each in own]
            best = list(dict.fromkeys(map(self._trials.likeliest, by_input)))
            return self.decided(best) if self._trials.tightness(best[0]) >= _LEAST_TIGHTNESS else best[0]
        first = self._trials.leader(left, self._most) if self.unknown else left[0]
        self._close[field] = [getattr(s.convention, field) for s in (first, *left) if s[:2] == first[:2]]
        return first

    def final(self, setup: Setup) -> Setup:
        mixes = (dict(zip(self._close, values, strict=True)) for values in product(*self._close.values()))
        return self.decided(list(dict.fromkeys(self._varied(setup, **mix) for mix in mixes)))


def _require_confirmed(graph: DetectorGraph, trials: Trials, setup: Setup, input: str) -> None:
    if trials.shapes and not trials.any_held:
        raise graph.unknown_outputs(", whose values fit none of the families with these shapes")
    objects = "the objects that it finds in a mirrored view" if trials.unlabelled else "the labelled objects"
    suspects = "that the frames show objects," if trials.unlabelled else "--match and the order of the classes"
    if not (merit := trials.merits([setup], FRAMES)).size or merit.mean() < _LEAST_MERIT:
        raise InputError(
            f"{graph.path} finds almost none of {objects}, at best as {setup.decoding.family} with {input}: "
            f"check {suspects} and the preprocessing, or give the model's decoding with --decode FILE.py:FUNCTION"
        )
    family, tightness = setup.layout.family, trials.tightness(setup)
    least = _ON_ANCHORS if family.anchors else 0 if family.name == CUSTOM or setup.layout.signed else _LEAST_TIGHTNESS
    if tightness < least:
        cause = "anchors and decoding" if family.anchors else "decoding"
        raise InputError(
            f"read as {family.name} with {input}, the best boxes of {graph.path} meet {objects} with an IoU "
            f"of only {tightness:.2f}: check the data and the preprocessing, or use --decode FILE.py:FUNCTION to "
            f"give the model's own {cause}"
        )


def _without_guesses(graph: DetectorGraph, readings: Readings) -> Readings:
    """Wrong anchors and wrong class numbers agree with themselves as well as the right ones do."""
    first: dict[Layout, Knowledge] = {}
    for layout, knowledge in readings:
        if not layout.family.anchors:
            first.setdefault(layout, knowledge)
    if not first:
        raise InputError(
            f"{graph.path} needs anchors, which no file holds and only labels can confirm: {_SOME_LABELS}, or the "
            "model's decoding as --decode FILE.py:FUNCTION"
        )
    return list(first.items())


def _require_numbering(graph: DetectorGraph, trials: Trials, setup: Setup, readings: Readings) -> None:
    is_open = sum(layout == setup.layout for layout, _ in readings) > 1 and not setup.knowledge.ids[0]
    if is_open and not trials.has_found(setup, 0):
        raise InputError(
            f"{graph.path} never gives the class 0 here, so it may count its classes from 1. If it does, give -k a "
            f"file with its own numbers. Otherwise {_SOME_LABELS}, or frames that show a {setup.knowledge.names[0]}"
        )


def _say_what_is_assumed(setup: Setup) -> None:
    family = setup.layout.family
    if family.anchors:
        warn(f"plausi assumes the usual anchors of {family.name}, which fit the labels: if yours differ, give --decode")
    if (family.shared or family.strides) and not setup.layout.signed:
        warn(
            f"several projects write these outputs, and the file does not name its own. plausi takes it for "
            f"{family.name}: if your node has another geometry or NMS, give --fit or --nms-iou"
        )


def find_decoding(
    graph: DetectorGraph,
    readings: Readings,
    frames: Examples,
    labels: Mapping[str, int],
    fixed: Overrides,
) -> tuple[Setup, Preprocessing]:
    """Raises InputError where neither the family nor the labels decide between inputs that give different boxes.

    `labels` are the monitor's, by the name of the class.
    """
    input, custom = graph.flow.input, readings[0][0].family.name == CUSTOM
    if dict(fixed.geometry).get("fit") == "crop":
        raise InputError(
            "a detector takes no --fit crop, since plausi must place its boxes in the frame: "
            "use the flags for a stretch or a letterbox"
        )
    own = fixed.start(input)
    own = with_geometry(own, _GEOMETRIES) if own.function else own
    order = np.random.default_rng(0).permutation(len(frames))
    frames = frames.where(order[[own.is_open or (own.labels != NO_CLASS).any() for own in frames.labels[order]]])
    offered = readings
    if any(objects.is_open for objects in frames.labels):
        readings = _without_guesses(graph, readings)
    outputs = list(dict.fromkeys(output for layout, _ in readings for output in layout.decoding.outputs))
    with closing(open_backend(graph.path, input, graph.flow.batch, [output.tensor for output in outputs])) as backend:
        trials, usual = Trials(backend, outputs, own, frames, labels), _usual_setups(readings, own, fixed)
        search, usual = _Search(trials, fixed, custom), [setup for setup in usual if _counts(setup, usual, trials)]
        if own.function:
            setup = trials.likeliest(trials.race(usual, FRAMES, _MARGIN))
        else:
            setup = search.settled("scaling", usual, SCALINGS.values(), search.margin)
            if input.extent[0] == 3:
                setup = search.settled("channels", [setup], ("rgb", "bgr"), search.margin)
        # A list fits any number of classes, so it is left over where the other layouts did not fit.
        only_lists = not any(layout.classes or layout.decoding.function for layout, _ in readings)
        if only_lists and not trials.any_held and any(layout.classes for layout in graph.offered):
            raise graph.other_classes(readings[0][1])
        _require_confirmed(graph, trials, setup, "your preprocessing" if own.function else str(setup))
        if trials.unlabelled:
            _require_numbering(graph, trials, setup, offered)
        # Outputs that several projects write, with an input that is not the assumed project's, are another's.
        search.unknown |= setup.layout.family.shared and not setup.layout.signed and setup not in usual
        _, height, width = input.extent
        # A stretch shows small objects larger, so finding more with it is no evidence against a project's letterbox.
        is_open = not own.function and (search.unknown or setup.convention.geometry.fit == "stretch")
        is_open = is_open and not graph.states(setup.layout.family)
        if is_open and any(abs(tall * width / (wide * height) - 1) > 0.02 for tall, wide in trials.shapes):
            setup = search.settled("geometry", [setup], _GEOMETRIES, _FIT_MARGIN)
        elif is_open and search.unknown and not fixed.geometry:
            warn("the frames have the input's proportions, so they cannot tell a stretch from a letterbox: set --fit")
        setup = search.final(setup)
    preprocessing = trials.preprocessing(setup)
    say(f"input: {f'your own function, with a {own.geometry.fit}' if own.function else setup}")
    say(f"output: {setup.decoding.in_words()}")
    _say_what_is_assumed(setup)
    one_scale = setup.layout.family.project.one_scale and preprocessing.geometry.fit == "letterbox"
    return setup, preprocessing._replace(geometry=preprocessing.geometry._replace(one_scale=one_scale))
