"""The candidates that the kernel would judge, and the neighbours that it would see, for the fit."""

import numpy as np

from ...monitor._boxes.contents import APART, MAX_CANDIDATES
from ...monitor._boxes.decoding import survivors
from ...monitor._boxes.overlap import overlaps, shared_areas
from ...monitor._format.contents import Floats, Indices


def _clipped(rows: Floats, view: Floats) -> Floats:
    near, far = rows[:, :2].clip(0, view[:2]), (rows[:, :2] + rows[:, 2:4]).clip(0, view[:2])
    return np.hstack([near, far - near])


def chosen(rows: Floats, labels: Indices, reported: int, view: Floats) -> Indices:
    """The first `reported` rows, which are the model's boxes, and the later ones that overlap none that is chosen."""
    boxes, groups = _clipped(rows, view), labels.astype(np.float64)
    is_taken = ((overlaps(boxes, boxes[:reported]) > APART) & (labels[:, None] == labels[:reported])).any(axis=1)
    free = reported + np.flatnonzero(~is_taken[reported:])
    return np.append(np.arange(reported), free[survivors(boxes[free], groups[free], APART)][:MAX_CANDIDATES])


def neighbours(rows: Floats, labels: Indices, reported: int, view: Floats) -> Floats:
    """For rows in the order of their confidence: the most that the model's earlier boxes overlap each, in four ways."""
    boxes = _clipped(rows, view)
    (iou, inside), rivals = shared_areas(boxes, boxes), np.tri(len(rows), k=-1) * (labels[:, None] == labels)
    ways = np.stack([iou, inside, inside.T, iou * rows[:, 4]]) * rivals
    return np.asarray(ways[..., :reported].max(axis=2, initial=0).T, np.float32)
