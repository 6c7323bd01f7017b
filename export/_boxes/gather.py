"""One pass over the frames to fit on, which samples every candidate feature map at every box."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data._datasets.frames import Frames
from ...data._messages import warn
from ...monitor._backend.loader import open_backend
from ...monitor._boxes import rule
from ...monitor._boxes.contents import Decoding
from ...monitor._boxes.decoding import box_finder
from ...monitor._boxes.judge import Maps, describe
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Floats, Indices, Model
from ...monitor._format.tensor import Tensor
from ...monitor._image.placement import in_frame, view_of
from ...monitor._image.prepare import filler
from ...monitor._jit.compile import compiled
from .augment import augmented
from .matching import Matching, Objects, compare, labels_of
from .passes import over_frames
from .table import FOLDS, ROW, Reservoir, Table

_WEAKER = 0.25  # of the confidence threshold: boxes down to this are fitted on too
_MOST_BOXES = 300  # of one frame


class Binding(NamedTuple):
    """A detector, with all that it takes to run it and to compare its boxes with the labels."""

    path: Path
    model: Model
    decoding: Decoding
    ids: tuple[int, ...]
    matching: Matching


class _Sampler:
    def __init__(self, binding: Binding, maps: Sequence[Tensor]) -> None:
        path, model, decoding, ids, matching = self._binding = binding
        outputs, input = [output.tensor for output in decoding.outputs], model.preprocessing.input
        self.backend = open_backend(path, input, model.batch, [*outputs, *maps])
        self._outputs, self._maps = self.backend.tensors[: len(outputs)], maps
        self._fill = filler(model.preprocessing, self.backend.input)
        lenient = decoding._replace(confidence=_WEAKER * decoding.confidence)
        self._find = box_finder(lenient, *input.extent[1:], ids, matching.label_of)
        compiled(rule.describe, rule.DESCRIBE)  # before several threads want it at once

    def sample(self, frame: Any, objects: Objects) -> tuple[NDArray[Any], Floats] | None:
        """Rows for the table, and their features. None for a frame that is bad input."""
        _, model, decoding, ids, matching = self._binding
        if self._fill(frame):
            return None
        self.backend.run()
        view, boxes = view_of(model.preprocessing, *frame.shape[:2]), self._find(self._outputs)
        labels = labels_of(boxes[:, 5], ids, matching.label_of)
        boxes, labels = boxes[labels != NO_CLASS][:_MOST_BOXES], labels[labels != NO_CLASS][:_MOST_BOXES]
        features, terms = describe(boxes, Maps(self._maps, self.backend.tensors[len(self._outputs) :]), view)
        usable = np.isfinite(terms).all(axis=1)
        boxes, labels, rows = boxes[usable], labels[usable], np.zeros(usable.sum(), ROW)
        for name, values in compare(in_frame(boxes, view), labels, objects)._asdict().items():
            rows[name] = values
        rows["terms"], rows["label"], rows["confident"] = terms[usable], labels, boxes[:, 4] >= decoding.confidence
        return rows, features[usable]


def gather(binding: Binding, maps: Sequence[Tensor], frames: Frames, rows: Indices, drives: Indices) -> Table:
    """Each frame is seen as it is and once augmented. `drives` has a number for each of all the frames."""
    labels, longest = binding.matching.of_data(frames), max(binding.model.preprocessing.input.extent[1:])
    folds = dict(zip(rows.tolist(), np.unique(drives[rows], return_inverse=True)[1] % FOLDS, strict=True))

    def work(sampler: _Sampler, row: int, frame: Any) -> list[tuple[NDArray[Any], Floats]]:
        objects = Objects.of(frames, row, labels)
        if not (plain := sampler.sample(frame, objects)):
            return []
        other = sampler.sample(*augmented(frame, objects, longest, np.random.default_rng(row)))
        return [plain, other] if other else [plain]

    reservoir, skipped = Reservoir([tensor.extent[0] for tensor in maps]), []
    results = over_frames(frames, rows.tolist(), "fitting", partial(_Sampler, binding, maps), work)
    for samples, row in zip(results, rows.tolist(), strict=True):
        skipped += [row] * (not samples)
        for copy, (boxes, features) in enumerate(samples):
            boxes["fold"], boxes["augmented"] = folds[row], copy
            reservoir.add(boxes, features)
    if skipped:
        warn(f"{len(skipped):,} frames are left out as unreadable or blank, such as {frames.images.source(skipped[0])}")
    return reservoir.table()
