"""Labels frames with the detector itself, which sees more on enlarged and mirrored tiles. See docs/methods.md.

A reviewer's marks overrule those labels: at the marked boxes, and at the boxes that look like them.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...monitor._boxes.decoding import survivors
from ...monitor._boxes.overlap import overlaps, shared_areas
from ...monitor._format.contents import Floats, Indices, Mask, Pixels
from ...monitor._format.knowledge import Knowledge
from ...monitor._image.placement import in_frame
from .._examples import Examples
from .._fitting.workers import in_parallel
from .gather import Binding, Sampler
from .judging import numbered_frames
from .probability import LOWEST
from .truth import NO_MARKS, RIGHT, Marks, Objects

_ZOOMS, _TILES = (2, 3), 3  # the most tiles at each zoom
_PLACES = 9  # for a tile, along each axis
_AGAIN = 0.25  # the worth of seeing a box once more at the same zoom
_PROPOSED = 0.05  # the confidence from which a box proposes an object. Any candidate may support one.
_HELD = 0.9  # of an object's area, from which a view holds it
_SUPPORTS, _FUSED, _SAME = 0.3, 0.6, 0.7  # IoUs
_POSSIBLE, _SURE = 0.04, 0.2  # an object's mean confidence in the views that hold it
_MARKED = 0.6  # what a reviewer's word counts as
_EDGE = 2  # pixels, within which a tile's border has cut a box
_ALIKE = 0.6  # the cosine from which two boxes of one label look alike
_AGAINST = 2  # marks against a label, for each one that supports it
_MOST_MARKS, _BLOCK = 4000, 2000  # of one label, and the boxes that are compared with them at a time


class _View(NamedTuple):
    window: Floats
    """The part of the frame that the model saw. Like the boxes, it is in the frame's pixels."""
    boxes: Floats
    confidences: Floats
    labels: Indices


def _looked_at(sampler: Sampler, frame: Pixels, window: Floats, mirrored: bool) -> _View | None:
    """Gives None for a part with nothing in it, which is bad input."""
    x, y, width, height = window.astype(int).tolist()
    part = frame[y : y + height, x : x + width][:, :: -1 if mirrored else 1]
    if (found := sampler.boxes(np.ascontiguousarray(part))) is None:
        return None
    rows, labels, view = found
    boxes = in_frame(rows, view)
    if mirrored:
        boxes[:, 0] = width - boxes[:, 0] - boxes[:, 2]
    boxes[:, :2] += x, y
    return _View(window, boxes, rows[:, 4], labels)


def _tiles(plain: _View, reach: Floats) -> Iterator[Floats]:
    """Puts the tiles where the boxes are. `reach` is the size of the model's input, in the frame's pixels."""
    size = plain.window[2:]
    for zoom in _ZOOMS:
        tile = np.minimum(np.ceil(reach / zoom), size)
        corners = np.floor(np.linspace(0, size - tile, _PLACES))
        windows = np.array([(x, y, *tile) for x in corners[:, 0] for y in corners[:, 1]], np.float32)
        holds, worth = shared_areas(plain.boxes, windows)[1] >= _HELD, np.sqrt(plain.confidences.clip(max=0.25))
        centres, middles = (boxes[:, :2] + boxes[:, 2:] / 2 for boxes in (plain.boxes, windows))
        offsets = np.abs((centres[:, None] - middles) / tile).max(axis=2)  # a box needs its surroundings
        gains = holds * (1 - offsets / 2)
        for _ in range(_TILES):
            if not (totals := worth @ gains).any():
                break
            yield windows[best := totals.argmax()]
            worth = np.where(holds[:, best], _AGAIN * worth, worth)
            gains[:, (windows == windows[best]).all(axis=1)] = 0


def _is_whole(view: _View, size: Floats) -> Mask:
    near, far = view.window[:2], view.window[:2] + view.window[2:]
    starts_inside = (view.boxes[:, :2] >= near + _EDGE) | (near == 0)
    ends_inside = (view.boxes[:, :2] + view.boxes[:, 2:] <= far - _EDGE) | (far == size)
    return np.asarray((starts_inside & ends_inside & (view.boxes[:, 2:] > 0)).all(axis=1))


def _proposed(views: list[_View]) -> tuple[Floats, Indices]:
    """Gives the places where a view has found something, each as the mean of the boxes there."""
    boxes, confidences, labels = (np.concatenate(column) for column in zip(*(view[1:] for view in views), strict=True))
    usable = np.concatenate([_is_whole(view, views[0].window[2:]) for view in views]) & (confidences >= _PROPOSED)
    order = np.flatnonzero(usable)[np.argsort(-confidences[usable], kind="stable")]
    boxes, confidences, labels = boxes[order], confidences[order], labels[order]
    first = survivors(boxes, labels.astype(np.float64), RIGHT)
    weights = (overlaps(boxes[first], boxes) >= _FUSED) * (labels[first, None] == labels) * confidences
    return np.asarray(weights @ boxes / weights.sum(axis=1, keepdims=True).clip(1e-9), np.float32), labels[first]


def _support(boxes: Floats, labels: Indices, views: list[_View]) -> Floats:
    """Gives each place's mean confidence, in the views that hold it."""
    total, count = np.zeros((2, len(boxes)), np.float32)
    for view in views:
        holds = shared_areas(boxes, view.window[None])[1][:, 0] >= _HELD
        agree = (overlaps(boxes, view.boxes) >= _SUPPORTS) & (labels[:, None] == view.labels)
        total, count = total + holds * (agree * view.confidences).max(axis=1, initial=0), count + holds
    return np.asarray(total / count.clip(1), np.float32)


def with_marks(boxes: Floats, labels: Indices, support: Floats, marks: Marks) -> Objects:
    """What a reviewer has said overrules the model. The model's box stays for a real object, since it fits better."""
    alike = overlaps(boxes, marks.boxes) * (labels[:, None] == marks.labels)
    confirms = (alike >= RIGHT) & marks.real
    kept = confirms.any(axis=1) | ~((alike >= _SUPPORTS) & ~marks.real).any(axis=1)
    new = np.flatnonzero(marks.real & ~confirms.any(axis=0))
    new = new[survivors(marks.boxes[new], marks.labels[new].astype(np.float64), RIGHT)]
    support = np.append(np.maximum(support, _MARKED * confirms.any(axis=1))[kept], np.full(len(new), _MARKED))
    boxes, labels = np.vstack([boxes[kept], marks.boxes[new]]), np.append(labels[kept], marks.labels[new])
    return Objects(boxes, labels, np.zeros(len(labels), np.bool_), support < _SURE, marks=marks, support=support)


def objects_in(sampler: Sampler, frame: Any, kinds: Indices) -> tuple[Floats, Indices, Floats] | None:
    """Gives the box, the label and the support of each possible object, or None for a frame that is bad input.

    `kinds` has one number for all labels whose classes have the same attributes.
    """
    whole = np.array([0, 0, *frame.shape[1::-1]], np.float32) if isinstance(frame, np.ndarray) else None
    if whole is None or (plain := _looked_at(sampler, frame, whole, mirrored=False)) is None:
        return None
    view = sampler.view_of(frame)
    windows = enumerate([whole, *_tiles(plain, view[:2] * view[6:] / (view[4:6] - view[2:4]))])
    others = [seen for turn, window in windows if (seen := _looked_at(sampler, frame, window, turn % 2 == 0))]
    boxes, labels = _proposed([plain, *others])
    support = _support(boxes, labels, others)
    # A van that the tiles call a truck is no phantom where the frame calls it a car.
    renamed = (overlaps(boxes, boxes) >= _SAME) & (kinds[labels, None] == kinds[labels]) & (support >= _SURE)
    kept = (support >= _POSSIBLE) | renamed.any(axis=1)
    return boxes[kept], labels[kept], support[kept]


def taught(binding: Binding, knowledge: Knowledge, frames: Examples, wanted: Mask) -> Examples:
    """Gives the frames with the model's own labels in those that are `wanted`."""
    if not wanted.any():
        return frames
    some, labels, matching = frames.where(wanted), frames.labels.copy(), binding.matching
    attributes = dict(zip(matching.label_of, knowledge.choices, strict=True))
    rows = [attributes.get(label, knowledge.choices[0]) for label in range(len(matching.names))]
    kinds = np.unique(rows, axis=0, return_inverse=True)[1].ravel()

    def work(sampler: Sampler, job: tuple[int, Any]) -> Objects:
        given, found = some.labels[job[0]], objects_in(sampler, job[1], kinds)
        return with_marks(*found, given.marks or NO_MARKS) if found else given

    labels[wanted] = list(in_parallel(partial(Sampler, binding, [], LOWEST), work, numbered_frames(some, "labelling")))
    return replace(frames, labels=labels)


def _looks(features: Floats) -> Floats:
    spread = features.std(axis=0)
    scaled = (features - features.mean(axis=0)) / (spread + 0.1 * spread.mean() + 1e-6)
    return np.asarray(scaled / np.linalg.norm(scaled, axis=1, keepdims=True).clip(1e-6), np.float32)


def overruled(features: Floats, rows: NDArray[Any]) -> Mask:
    """Finds the model-labelled rows that the marks on their look-alikes contradict.

    Otherwise an error that the model always makes would have a few marks against it, and many of its labels for it.
    """
    found = np.zeros(len(rows), np.bool_)
    for label in np.unique(rows["label"][rows["marked"] & ~rows["faint"]]):
        own = np.flatnonzero((rows["label"] == label) & ~rows["faint"])
        looks, phantom, marked = _looks(features[own]), rows["phantom"][own], rows["marked"][own]
        marks = np.random.default_rng(0).permutation(np.flatnonzero(marked))[:_MOST_MARKS]
        for block in np.array_split(np.flatnonzero(rows["by_model"][own] & ~marked), len(own) // _BLOCK + 1):
            alike, agree = looks[block] @ looks[marks].T >= _ALIKE, phantom[block, None] == phantom[marks]
            found[own[block]] = (alike & ~agree).sum(axis=1) > _AGAINST * (alike & agree).sum(axis=1)
    return found
