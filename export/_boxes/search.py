"""Works out what a detector expects of its input and how its boxes are written, by trying on labelled frames."""

from collections.abc import Collection, Sequence
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data._messages import say, warn
from ...monitor._backend.loader import Backend, open_backend
from ...monitor._boxes.contents import Decoding
from ...monitor._boxes.decoding import box_finder
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.preprocessing import Geometry, Preprocessing
from ...monitor._format.tensor import Tensor
from ...monitor._image.placement import in_frame, view_of
from ...monitor._image.prepare import Unreadable, filler
from .._examples import Examples
from .._preprocessing.conventions import MOST_DIFFERING, SCALINGS, Convention, Overrides, Scaling, undecided
from .graph import DetectorGraph
from .matching import Matching, Objects, compare, labels_of

_ROUND = 8  # frames
_FRAMES, _FRAMES_IF_UNKNOWN = 32, 160  # the most to try, for a family that plausi knows and for any other
_FRAMES_IF_CLOSE = 480
_CLEAR = 3.0  # standard errors
_MARGIN = 0.03  # by which another input must beat the one that the family's own code makes
_FIT_MARGIN = 0.3  # a stretch gives a wide frame more pixels, so it may find more than the deployed letterbox does
_MOST_BOXES = 100
_LEAST_MERIT = 0.03  # of a frame

_STRETCH = Geometry()
_CENTRED = Geometry("letterbox", pad_value=114)
_TOP_LEFT = Geometry("letterbox", align="top-left", rounding="down", pad_value=114)


class Setup(NamedTuple):
    """One way to feed a detector and to read its outputs."""

    decoding: Decoding
    knowledge: Knowledge
    convention: Convention

    def __str__(self) -> str:
        channels, scaling, _, _, geometry, _ = self.convention
        return f"{channels}, scale {scaling.name}, {geometry}"


def _usual(family: str, input: Tensor) -> Convention:
    """What the family's own code does. A uint8 input mostly gets the pixels as they are, with no arithmetic."""
    name, channels, geometry = {
        "yolox": ("0-255", "bgr", _TOP_LEFT),
        "ssd": ("signed", "rgb", _STRETCH),
        "custom": ("0-1", "rgb", _STRETCH),
    }.get(family, ("0-1", "rgb", _CENTRED))
    scaling, zero, step = SCALINGS[name], float(input.zero_point), 1 / input.scale
    if input.dtype == "uint8" and family in ("ssd", "custom"):
        scaling = Scaling("as stored", 1, (zero, zero, zero), (step, step, step))
    return Convention("grey" if input.extent[0] == 1 else channels, scaling, "id", "linear", geometry)


class _Trials:
    """Runs the model once for each input and frame, however many decodings then read its outputs."""

    def __init__(self, backend: Backend, graph: DetectorGraph, frames: Examples, matching: Matching) -> None:
        self._backend, self._graph, self._frames, self._matching = backend, graph, frames, matching
        self._merits: dict[Setup, list[float]] = {}
        self._boxes: dict[Setup, list[Objects]] = {}
        self.shapes: set[tuple[int, ...]] = set()

    def _merit(self, setup: Setup, preprocessing: Preprocessing, objects: Objects, shape: tuple[int, ...]) -> float:
        """The IoU of each right box, times the share of right ones among the boxes down to it.

        The confidence only orders the boxes: an input that is too strong makes a model surer, but no better.
        """
        outputs = dict(zip(self._graph.outputs, self._backend.tensors, strict=True))
        ids, label_of = setup.knowledge.ids, self._matching.label_of
        find = box_finder(setup.decoding, *preprocessing.input.extent[1:], ids, label_of)
        boxes = find([outputs[output] for output in setup.decoding.outputs])
        boxes = boxes[np.isfinite(boxes).all(axis=1)]
        labels = labels_of(boxes[:, 5], ids, label_of)
        boxes, labels = boxes[labels != NO_CLASS][:_MOST_BOXES], labels[labels != NO_CLASS][:_MOST_BOXES]
        with np.errstate(over="ignore"):
            placed = in_frame(boxes, view_of(preprocessing, *shape))
        self._boxes.setdefault(setup, []).append(Objects(placed, labels, np.zeros(len(labels), np.bool_)))
        found = compare(placed, labels, objects)
        right = found.right & (boxes[:, 4] <= 1.01)
        return float((found.overlap * right * right.cumsum() / np.arange(1, len(right) + 1)).sum())

    def merits(self, setups: Sequence[Setup], count: int) -> NDArray[Any]:
        """setups x the first `count` frames."""
        inputs: dict[Preprocessing, list[Setup]] = {}
        for setup in setups:
            self._merits.setdefault(setup, [])
            inputs.setdefault(setup.convention.preprocessing(self._graph.flow.input), []).append(setup)
        for preprocessing, readers in inputs.items():
            done, fill = min(len(self._merits[setup]) for setup in readers), filler(preprocessing, self._backend.input)
            for position in range(len(self._frames))[done:count]:
                (frame,), objects = (
                    self._frames.dataset.read([self._frames.rows[position]]),
                    self._frames.labels[position],
                )
                shape = () if isinstance(frame, Unreadable) or fill(frame) else frame.shape[:2]
                if shape:
                    self._backend.run()
                    self.shapes.add(shape)
                for setup in (setup for setup in readers if len(self._merits[setup]) == position):
                    self._merits[setup].append(self._merit(setup, preprocessing, objects, shape) if shape else 0.0)
        return np.array([self._merits[setup][:count] for setup in setups])

    def race(self, setups: Sequence[Setup], most: int, margin: float) -> list[Setup]:
        """Those that no other setup clearly beats by more than the share `margin`, in their order."""
        setups = list(dict.fromkeys(setups))
        for count in range(_ROUND, min(most, len(self._frames)) + _ROUND, _ROUND):
            if len(setups) == 1:
                break
            merits = self.merits(setups, count)
            best = merits[merits.sum(axis=1).argmax()]
            behind = (1 - margin) * best - merits
            clearly = behind.sum(axis=1) > _CLEAR * behind.std(axis=1) * merits.shape[1] ** 0.5
            hopeless = merits.sum(axis=1) < 0.5 * best.sum() - 1
            setups = [setup for setup, out in zip(setups, clearly | hopeless, strict=True) if not out]
        return setups

    def leader(self, setups: Sequence[Setup], count: int) -> Setup:
        return setups[int(self.merits(setups, count).sum(axis=1).argmax())]

    def differing(self, setup: Setup, other: Setup) -> float:
        """The share of their boxes, in the frames that both have seen, that only one of the two gives."""
        self.merits([setup, other], _FRAMES)
        pairs = list(zip(self._boxes.get(setup, ()), self._boxes.get(other, ()), strict=False))
        alike = [compare(a.boxes, a.labels, b).right for pair in pairs for a, b in (pair, pair[::-1])]
        return sum(int((~found).sum()) for found in alike) / max(sum(map(len, alike)), 1)

    def doubts(self, setups: Sequence[Setup]) -> list[Setup]:
        """The best of them, and then those that give other boxes and are not ruled out.

        A fit is not held against another here, since finding more does not show which one the node uses.
        """
        left = []
        for geometry in dict.fromkeys(setup.convention.geometry for setup in setups):
            alike = [setup for setup in setups if setup.convention.geometry == geometry]
            if any(self.differing(setup, alike[0]) > MOST_DIFFERING for setup in alike[1:]):
                alike = self.race(alike, _FRAMES_IF_CLOSE, 0)
            left += alike
        best = self.leader(left, _FRAMES) if len(left) > 1 else left[0]
        return [best, *(setup for setup in left if setup != best and self.differing(setup, best) > MOST_DIFFERING)]


def find_decoding(
    path: Path,
    graph: DetectorGraph,
    readings: Sequence[tuple[Decoding, Knowledge]],
    frames: Examples,
    matching: Matching,
    fixed: Overrides,
) -> tuple[Setup, Preprocessing]:
    """Finds the decoding and the input, one thing at a time. The family's own yield only to clear evidence.

    Raises InputError where neither the family nor the labels decide between inputs that give different boxes.
    """
    input = graph.flow.input
    if dict(fixed.geometry).get("fit") == "crop":
        raise InputError(
            "a detector takes no --fit crop, since plausi must place its boxes in the frame: "
            "use the flags for a stretch or a letterbox"
        )
    fixed.start(input)
    order = np.random.default_rng(0).permutation(len(frames))
    frames = frames.where(order[[(objects.labels != NO_CLASS).any() for objects in frames.labels[order]]])
    unknown = readings[0][0].family == "custom"
    most, margin = (_FRAMES_IF_UNKNOWN, 0) if unknown else (_FRAMES, _MARGIN)

    def varied(setup: Setup, **changes: Any) -> Setup:
        return setup._replace(convention=fixed.imposed_on(setup.convention._replace(**changes)))

    close: dict[str, list[Any]] = {}  # for a field of the convention, the values that nothing has decided between

    def settled(field: str, usual: Sequence[Setup], values: Collection[Any], margin: float) -> Setup:
        left = trials.race([*usual, *(varied(s, **{field: value}) for s in usual for value in values)], most, margin)
        if len(left) == 1 or (not unknown and left[0] in usual):
            return left[0]
        best = trials.leader(left, most) if unknown else left[0]
        close[field] = [getattr(setup.convention, field) for setup in (best, *left) if setup.decoding == best.decoding]
        return best

    with closing(open_backend(path, input, graph.flow.batch, [output.tensor for output in graph.outputs])) as backend:
        trials = _Trials(backend, graph, frames, matching)
        usual = [varied(Setup(*reading, _usual(reading[0].family, input))) for reading in readings]
        setup = settled("scaling", usual, SCALINGS.values(), margin)
        if input.extent[0] == 3:
            setup = settled("channels", [setup], ("rgb", "bgr"), margin)
        if not (merit := trials.merits([setup], _FRAMES)).size or merit.mean() < _LEAST_MERIT:
            raise InputError(
                f"{path} finds almost none of the labelled objects, at best with {setup}: check --match and the "
                "knowledge base, set --channels and --scale, or give the model's own decoding with --decode "
                "FILE.py:FUNCTION"
            )
        _, height, width = input.extent
        if any(abs(tall * width / (wide * height) - 1) > 0.02 for tall, wide in trials.shapes):
            setup = settled("geometry", [setup], (_CENTRED, _TOP_LEFT, _STRETCH), _FIT_MARGIN)
        elif unknown and not fixed.geometry:
            warn("the frames have the input's proportions, so they cannot tell a stretch from a letterbox: set --fit")
        mixes = (varied(setup, **dict(zip(close, values, strict=True))) for values in product(*close.values()))
        setup, *rivals = trials.doubts(list(dict.fromkeys(mixes)))
        if rivals:
            others = [f"{s.convention.flags()} (differs on {trials.differing(s, setup):.1%})" for s in rivals]
            raise undecided([f"{setup.convention.flags()} (finds the most)", *others])
    say(f"input: {setup}")
    say(f"output: {setup.decoding.in_words()}")
    return setup, setup.convention.preprocessing(input)
