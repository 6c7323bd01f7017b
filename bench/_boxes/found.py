"""All boxes of one frame, and which labelled objects they find."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...export._boxes.judging import places
from ...export._boxes.truth import RIGHT, Objects, one_to_one
from ...monitor._boxes.overlap import overlaps
from ...monitor._format.codes import NO_CLASS, OK, OVERLOOKED, UNMONITORED
from ...monitor._format.contents import Floats, Indices, Mask


class FrameBoxes(NamedTuple):
    """The model's boxes, the most confident first, and then the overlooked ones."""

    boxes: Floats
    labels: Indices
    """NO_CLASS where the data cannot tell whether the box is right."""
    confidence: Floats
    probability: Floats
    accepted: Mask
    overlooked: Mask

    @classmethod
    def of(cls, results: NDArray[Any], label_of: Sequence[int]) -> "FrameBoxes":
        results = results[np.isfinite(places(results)).all(axis=1) & np.isfinite(results["confidence"])]
        labels, reason = np.take([*label_of, NO_CLASS], results["predicted"], mode="clip"), results["reason"]
        scores = results["confidence"], np.nan_to_num(results["probability"])
        return cls(places(results), labels, *scores, np.isin(reason, (OK, UNMONITORED)), reason == OVERLOOKED)

    def where(self, kept: Mask | Indices) -> "FrameBoxes":
        return FrameBoxes._make(column[kept] for column in self)


def to_find(objects: Objects) -> Mask:
    """Says which of the labelled boxes are objects that a detector should find."""
    return np.asarray((objects.labels != NO_CLASS) & ~objects.crowd & ~objects.difficult)


def likeness(found: FrameBoxes, objects: Objects) -> Floats:
    """Gives the IoU of each box with each labelled one. It is 0 unless that is an object to find, of the same label."""
    fits = (found.labels[:, None] == objects.labels) & to_find(objects)
    return np.where(fits, overlaps(found.boxes, objects.boxes), 0)


def finders(found: FrameBoxes, objects: Objects, least: float = RIGHT) -> Indices:
    """Gives each object's box, or -1."""
    return one_to_one(likeness(found, objects), least)
