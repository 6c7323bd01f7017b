"""What is known of the objects in a frame, and how a box compares with them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ...monitor._boxes.overlap import overlaps, shared_areas
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Floats, Indices, Mask

RIGHT, PHANTOM = 0.5, 0.1  # a box is right from this IoU on, and a phantom below that one
_ON_UNMATCHED = 0.3  # the IoU from which a box may show an object whose label covers no class
_INSIDE = 0.5  # the share of a box's area from which it lies in a crowd or a region
# Fitted on three detectors: the log-odds that a box on a model-labelled object is right, from a constant, the object's
# support and the box's confidence. Then the chance for a box that has no such object to itself.
_CHANCE_ODDS, _CHANCE_ALONE = np.array([1.4, 0.35, 0.83]), 0.05


class Marks(NamedTuple):
    """The boxes of one frame that a reviewer has judged."""

    boxes: Floats
    labels: Indices
    real: Mask
    """Otherwise the box holds no object of its label."""

    def cover(self, boxes: Floats, labels: Indices) -> Mask:
        """Gives boxes x marks: whether the mark is about the box."""
        return np.asarray((overlaps(boxes, self.boxes) >= RIGHT) & (labels[:, None] == self.labels))


NO_MARKS = Marks(np.zeros((0, 4), np.float32), np.zeros(0, np.int64), np.zeros(0, np.bool_))


@dataclass(frozen=True)
class Objects:
    """What is labelled in one frame."""

    boxes: Floats
    labels: Indices
    """Of the monitor, or NO_CLASS."""
    crowd: Mask
    """A crowd of NO_CLASS is a region in which nothing was labelled."""
    difficult: Mask | np.bool_ = np.False_
    """Such an object need not be found, and a box on it is neither right nor a phantom."""
    otherwise: Floats | None = None
    """The boxes if the labelling tool treated the photo's EXIF orientation the other way."""
    marks: Marks | None = None
    """None where people have labelled every object."""
    support: Floats | None = None
    """Where the model has labelled the frame: each object's mean confidence in other views of it."""

    @property
    def by_model(self) -> bool:
        return self.support is not None

    @property
    def is_open(self) -> bool:
        """Whether the frame may hold further objects, so that only a mark makes a box a phantom."""
        return self.marks is not None and not self.by_model


class BoxTruth(NamedTuple):
    """For each box. One that is neither right nor a phantom is loose."""

    overlap: Floats
    right: Mask
    phantom: Mask
    shows: Indices
    """The label of the object in the box, NO_CLASS for background, or -1 where that is unclear."""
    matched: Mask
    """Right and no duplicate. As in COCO, each box in turn takes the free object that it overlaps most."""
    ignored: Mask
    """Not matched, but where nothing counts: in a region, or in a crowd or on a difficult object of its label."""


def one_to_one(iou: Floats, least: float = RIGHT) -> Indices:
    """Gives each object's box, or -1. Each box in turn takes the free object that it overlaps most."""
    finder = np.full(iou.shape[1], -1)
    for box in np.flatnonzero((iou >= least).any(axis=1)):
        if (offers := iou[box] * (finder < 0)).max() >= least:
            finder[offers.argmax()] = box
    return finder


def _in_region(iou: Floats, inside: Floats, own: Mask, objects: Objects) -> Mask:
    within = objects.crowd & (own | (objects.labels == NO_CLASS)) & (inside > _INSIDE)
    return np.asarray((within | (objects.difficult & own & (iou >= PHANTOM))).any(axis=1), np.bool_)


def compare(boxes: Floats, labels: Indices, objects: Objects) -> BoxTruth:
    """The most confident box comes first.

    A box inside a crowd or a region, or on an object that is difficult or ignored, is never called a phantom.
    """
    (iou, inside), theirs = shared_areas(boxes, objects.boxes), objects.boxes
    own, unmatched = labels[:, None] == objects.labels, objects.labels == NO_CLASS
    fitting, in_region = (
        np.where(own & ~objects.crowd & ~objects.difficult, iou, 0),
        _in_region(iou, inside, own, objects),
    )
    overlap, in_region = fitting.max(axis=1, initial=0), in_region | objects.is_open
    # As in Pascal VOC, a box belongs to the object that it overlaps most.
    is_on_difficult = np.where(own & objects.difficult, iou, 0).max(axis=1, initial=0) > overlap
    doubtful = in_region | (unmatched & (iou >= _ON_UNMATCHED)).any(axis=1)
    right, phantom = (overlap >= RIGHT) & ~is_on_difficult, (overlap < PHANTOM) & ~doubtful
    if marks := objects.marks:
        says = marks.cover(boxes, labels)
        denied = (says & ~marks.real).any(axis=1) & ~(says & marks.real).any(axis=1)
        right, phantom, in_region = right & ~denied, phantom | denied, in_region & ~denied
    best = iou.max(axis=1, initial=0)
    nearest = objects.labels[iou.argmax(axis=1)] if len(theirs) else labels
    shows = np.select([right, phantom & (best >= RIGHT), phantom & (best < PHANTOM)], [labels, nearest, NO_CLASS], -1)
    matched = np.isin(np.arange(len(boxes)), one_to_one(fitting * right[:, None]))
    return BoxTruth(overlap, right, phantom, shows, matched, in_region & ~matched)


def chances_by_model(boxes: Floats, confidences: Floats, labels: Indices, objects: Objects) -> Floats:
    """Gives each box's chance of being right and no duplicate, where the model has labelled the frame.

    Its own labels would call nearly every box right, since they share the boxes' faults.
    """
    assert objects.support is not None
    finder = one_to_one(overlaps(boxes, objects.boxes) * (labels[:, None] == objects.labels))
    found, chances = finder[finder >= 0], np.full(len(boxes), _CHANCE_ALONE, np.float32)
    odds = special.logit(np.clip([objects.support[finder >= 0], confidences[found]], 0.01, 0.99))
    chances[found] = special.expit(_CHANCE_ODDS[0] + _CHANCE_ODDS[1:] @ odds)
    return chances
