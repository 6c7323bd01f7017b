"""Tries ways to feed a detector and to read its outputs on some frames, and compares how well they do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...monitor._backend.loader import Backend
from ...monitor._boxes.decoding import NO_ROWS, Raw, box_finder, survivors
from ...monitor._boxes.layout import Columns, Decoding, Output
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Floats, Pixels
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.preprocessing import Preprocessing
from ...monitor._image.placement import in_frame, view_of
from ...monitor._image.prepare import Fill, Unreadable, filler
from .._examples import Examples
from .._preprocessing.conventions import MOST_DIFFERING, Convention
from .layouts import Layout
from .matching import labels_of
from .truth import PHANTOM, BoxTruth, Objects, compare

FRAMES = 32  # the most to try, for a family that plausi knows
_FRAMES_IF_CLOSE = 480
_ROUND = 8  # frames
_CLEAR = 3.0  # standard errors
_MOST_BOXES, _BEST_BOXES = 100, 3  # of a frame
_SAME_BOX = 0.75  # the IoU from which a box repeats another. No family's NMS leaves such a pair.
_ROUNDING = 0.05  # by which a quantised share may be off
_FLOOD = 0.9  # of the candidates: no detector is sure of more
_CUT, _SURE = 0.1, 0.25  # the share of each side that a second opinion does not see, and its least confidence
_ASIDE = 0.125  # of the frame
_UNLABELLED_FRAMES = 64
_UNLABELLED_MARGIN = 0.2  # a wrong input can agree with itself a little more than the right one does


class Setup(NamedTuple):
    """One way to feed a detector and to read its outputs."""

    layout: Layout
    knowledge: Knowledge
    convention: Convention

    @property
    def decoding(self) -> Decoding:
        return self.layout.decoding

    def label_of(self, by_name: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(by_name.get(name, NO_CLASS) for name in self.knowledge.names)

    def __str__(self) -> str:
        channels, scaling, _, _, geometry, _ = self.convention
        return f"{channels}, scale {scaling.name}, {geometry}"


def could_hold(decoding: Decoding, raw: Raw) -> bool:
    """Whether each column has the values that the decoding expects there: shares, logits or whole numbers."""

    def real(columns: Columns, values: NDArray[Any]) -> Floats:
        return decoding.outputs[columns.output].tensor.decode(values)

    for level in (level for level in decoding.levels if level.box.of(raw).size):
        for columns in filter(None, (level.scores, level.objectness)):
            low, high = real(columns, np.array([columns.of(raw).min(), columns.of(raw).max()]))
            # Some lists are padded with -1.
            are_shares = high <= 1 + _ROUNDING and (low >= -_ROUNDING or (level.classes and low == -1))
            if bool(are_shares) == decoding.logits:
                return False
        if level.classes:
            classes = real(level.classes, level.classes.of(raw))
            if not (classes == classes.round()).all():
                return False
        elif not level.objectness:
            highest = real(level.scores, level.scores.of(raw).max(axis=1))
            if highest.size > 1 / (1 - _FLOOD) and (highest > (0 if decoding.logits else 0.5)).mean() > _FLOOD:
                return False
    return True


class Trials:
    """Runs the model once for each input and frame, however many decodings then read its outputs.

    `own` is the user's own preprocessing, or a plain one. `labels` are the monitor's, by the name of the class.
    """

    def __init__(
        self,
        backend: Backend,
        outputs: Sequence[Output],
        own: Preprocessing,
        frames: Examples,
        labels: Mapping[str, int],
    ) -> None:
        self._backend, self._outputs, self._own, self._frames, self._labels = backend, outputs, own, frames, labels
        self._merits: dict[Setup, list[float]] = {}
        self._boxes: dict[Setup, list[Objects]] = {}
        self._overlaps: dict[Setup, list[float]] = {}
        self._classes: dict[Setup, set[float]] = {}
        self.unlabelled = any(objects.is_open for objects in frames.labels)
        """Whether the model's own second opinion stands in for labels."""
        self.shapes: set[tuple[int, ...]] = set()
        self.any_held = False
        """Whether the outputs have ever had values that a decoding expects."""

    def preprocessing(self, setup: Setup) -> Preprocessing:
        return self._own if self._own.function else setup.convention.preprocessing(self._own.input)

    def _found(self, setup: Setup, preprocessing: Preprocessing, shape: tuple[int, ...]) -> tuple[Floats, Objects]:
        """Reads the latest run. Gives the boxes that have a label, and the same as objects in the frame."""
        raw = [self._backend.tensors[self._outputs.index(output)] for output in setup.decoding.outputs]
        view, boxes = view_of(preprocessing, *shape), NO_ROWS
        if could_hold(setup.decoding, raw):
            self.any_held, boxes = True, box_finder(setup.decoding, *preprocessing.input.extent[1:])(raw, view).boxes
        boxes = boxes[np.isfinite(boxes).all(axis=1)]
        labels = labels_of(boxes[:, 5], setup.knowledge.ids, setup.label_of(self._labels))
        boxes, labels = boxes[labels != NO_CLASS][:_MOST_BOXES], labels[labels != NO_CLASS][:_MOST_BOXES]
        with np.errstate(over="ignore"):
            placed = in_frame(boxes, view)
        return boxes, Objects(placed, labels, np.zeros(len(labels), np.bool_))

    def _second_opinions(
        self, readers: Sequence[Setup], fill: Fill, frame: Pixels | Unreadable
    ) -> dict[Setup, Objects]:
        """What each setup is sure of in the mirrored middle of a frame. A wrong one does not agree with itself."""
        if isinstance(frame, Unreadable):
            return {}
        top, left = (int(_CUT * side) for side in frame.shape[:2])
        part = np.ascontiguousarray(frame[top : len(frame) - top, left : frame.shape[1] - left][:, ::-1])
        if fill(part):
            return {}
        self._backend.run()
        opinions = {}
        for setup in readers:
            boxes, found = self._found(setup, self.preprocessing(setup), part.shape[:2])
            sure = boxes[:, 4] >= _SURE
            placed = found.boxes[sure] * (-1, 1, 1, 1) + (frame.shape[1] - left, top, 0, 0)
            placed[:, 0] -= placed[:, 2]
            opinions[setup] = Objects(placed.astype(np.float32), found.labels[sure], found.crowd[sure])
        return opinions

    def _merit(self, setup: Setup, preprocessing: Preprocessing, objects: Objects, shape: tuple[int, ...]) -> float:
        """The IoU of each right box, times the share of right ones among the boxes down to it.

        The confidence only orders the boxes: an input that is too strong makes a model surer, but no better.
        """
        boxes, own = self._found(setup, preprocessing, shape)
        self._boxes.setdefault(setup, []).append(own)
        self._classes.setdefault(setup, set()).update(boxes[boxes[:, 4] >= _SURE, 5].tolist())
        found = compare(own.boxes, own.labels, objects)
        self._overlaps.setdefault(setup, []).extend(found.overlap[found.overlap >= PHANTOM][:_BEST_BOXES])
        counts = (boxes[:, 4] <= 1.01) & survivors(boxes, boxes[:, 5].astype(np.float64), _SAME_BOX)

        def worth(found: BoxTruth) -> float:
            right = found.right & counts
            return float((found.overlap * right * right.cumsum() / np.arange(1, len(right) + 1)).sum())

        if not self.unlabelled:
            return worth(found)
        # A flood of boxes agrees with any second opinion, also with one that has been moved aside.
        aside = objects.boxes + np.array([shape[1], shape[0], 0, 0], np.float32) * _ASIDE
        return max(worth(found) - worth(compare(own.boxes, own.labels, replace(objects, boxes=aside))), 0)

    def merits(self, setups: Sequence[Setup], count: int) -> NDArray[Any]:
        """setups x the first `count` frames."""
        inputs: dict[Preprocessing, list[Setup]] = {}
        for setup in setups:
            self._merits.setdefault(setup, [])
            inputs.setdefault(self.preprocessing(setup), []).append(setup)
        for preprocessing, readers in inputs.items():
            done, fill = min(len(self._merits[setup]) for setup in readers), filler(preprocessing, self._backend.input)
            for position in range(len(self._frames))[done:count]:
                (frame,) = self._frames.dataset.read([self._frames.rows[position]])
                opinions = self._second_opinions(readers, fill, frame) if self.unlabelled else {}
                shape = () if isinstance(frame, Unreadable) or fill(frame) else frame.shape[:2]
                if shape:
                    self._backend.run()
                    self.shapes.add(shape)
                for setup in (setup for setup in readers if len(self._merits[setup]) == position):
                    objects = opinions.get(setup, self._frames.labels[position])
                    self._merits[setup].append(self._merit(setup, preprocessing, objects, shape) if shape else 0.0)
        return np.array([self._merits[setup][:count] for setup in setups])

    def has_found(self, setup: Setup, class_id: int) -> bool:
        self.merits([setup], FRAMES)
        return class_id in self._classes.get(setup, ())

    def tightness(self, setup: Setup) -> float:
        """The median IoU of the most confident boxes that lie on an object."""
        self.merits([setup], FRAMES)
        return float(np.median(self._overlaps.get(setup) or [0]))

    def race(self, setups: Sequence[Setup], most: int, margin: float) -> list[Setup]:
        """Those that no other setup clearly beats by more than the share `margin`, in their order."""
        if self.unlabelled:
            most, margin = min(most, _UNLABELLED_FRAMES), max(margin, _UNLABELLED_MARGIN)
        return self.unbeaten(setups, most, margin)

    def unbeaten(self, setups: Sequence[Setup], most: int, margin: float) -> list[Setup]:
        """As `race`, but with this very margin also where there are no labels."""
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
        return setups[
            int(self.merits(setups, min(count, _UNLABELLED_FRAMES) if self.unlabelled else count).sum(axis=1).argmax())
        ]

    def likeliest(self, setups: Sequence[Setup]) -> Setup:
        """The leader among those with the first one's coding. Some models give their boxes both decoded and raw."""
        return self.leader([s for s in setups if s.decoding.coding == setups[0].decoding.coding], FRAMES)

    def differing(self, setup: Setup, other: Setup) -> float:
        """The share of their boxes, in the frames that both have seen, that only one of the two gives."""
        self.merits([setup, other], FRAMES)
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
        best = self.leader(left, FRAMES) if len(left) > 1 else left[0]
        return [best, *(setup for setup in left if setup != best and self.differing(setup, best) > MOST_DIFFERING)]
