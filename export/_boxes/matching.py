"""Which classes of the model each label of the data covers, and how a box compares with the labelled objects."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from ...data._datasets.dataset import Frames
from ...data._messages import warn
from ...data._table import fold
from ...monitor._boxes.contents import MAX_LABELS, BoxRule
from ...monitor._boxes.verdict import BACKGROUND_NAME
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Floats, Indices, Mask
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from .._examples import Examples
from .._options import Match

RIGHT, PHANTOM = 0.5, 0.1  # a box is right from this IoU on, and a phantom below that one
_ON_UNMATCHED = 0.3  # the IoU from which a box may show an object whose label covers no class
_IN_CROWD = 0.5  # of the box's area
JOINT = " or "  # between the names of labels that cover the same class, and so count as one


class Matching(NamedTuple):
    names: tuple[str, ...]
    """Of the monitor's labels."""
    label_of: tuple[int, ...]
    """For each row of the knowledge base: an index into `names`, or NO_CLASS."""

    @classmethod
    def of(cls, rule: BoxRule) -> "Matching":
        return cls(tuple(label.name for label in rule.labels), rule.label_of)

    def examples(self, frames: Frames) -> Examples:
        """The frames, each with its `Objects` under the monitor's labels."""
        known = {fold(p): index for index, name in enumerate(self.names) for p in (name, *name.split(JOINT))}
        labels = {name: known.get(fold(name), NO_CLASS) for name in frames.labels}
        objects = [
            Objects(
                np.array([annotation.box for annotation in found], np.float32).reshape(-1, 4),
                np.array([labels[annotation.label] for annotation in found], np.int64),
                np.array([annotation.crowd for annotation in found], np.bool_),
            )
            for found in frames.boxes
        ]
        return Examples(frames.images, np.arange(len(frames)), np.array(objects, object), frames.images.tracks)


def _pairs(match: Match) -> list[tuple[str, str]]:
    """Each label with each class that it is said to cover."""
    if isinstance(match, Mapping):
        items = list(match.items())
    else:
        texts = [match] if isinstance(match, str) else match
        items = [(label, classes) for label, _, classes in (text.partition("=") for text in texts)]
    pairs = []
    for label, classes in items:
        names = [name.strip() for name in (classes.split(",") if isinstance(classes, str) else classes) if name.strip()]
        if not names:
            raise InputError(f"--match {label} names no class: write LABEL=CLASS,CLASS, such as vehicle=car,truck,bus")
        pairs += [(label.strip(), name) for name in names]
    return pairs


def _index(name: str, known: Sequence[str], what: str) -> int:
    folded = list(map(fold, known))
    if fold(name) not in folded:
        listed = ", ".join(map(repr, difflib.get_close_matches(name, known, 3) or known[:10]))
        raise InputError(f"--match names {name!r}, which is not {what}: use one such as {listed}")
    return folded.index(fold(name))


def _warn_unmatched(name: str, knowledge: Knowledge) -> None:
    classes = [
        own
        for own, choices in zip(knowledge.names, knowledge.choices, strict=True)
        if fold(name) in (fold(values[choice]) for values, choice in zip(knowledge.values, choices, strict=True))
    ]
    warn(
        f"the label {name!r} covers no class of the model, so boxes on such objects are not used: "
        f"to use them, add --match '{name}={','.join(classes[:8]) or 'CLASS'}'"
    )


def match_labels(frames: Frames, knowledge: Knowledge, match: Match) -> Matching:
    """Equal names match by themselves. Labels that cover the same class are joined."""
    used = {fold(annotation.label) for boxes in frames.boxes for annotation in boxes}
    labels = list({fold(name): name for name in frames.labels}.values())
    covers = np.equal.outer(list(map(fold, labels)), list(map(fold, knowledge.names)))
    for label, name in _pairs(match):
        covers[_index(label, labels, "a label of the data"), _index(name, knowledge.names, "a class")] = True
    present = np.array([fold(name) in used for name in labels], np.bool_)
    for index in np.flatnonzero(present & ~covers.any(axis=1)):
        _warn_unmatched(labels[index], knowledge)
    matched = np.flatnonzero(present & covers.any(axis=1))
    if not len(matched):
        raise InputError(
            f"no label with a box in {frames.images.path} is a class of the model: say which classes each covers, "
            "as --match vehicle=car,truck,bus"
        )
    count, group = csgraph.connected_components(covers[matched] @ covers[matched].T, directed=False)
    names = tuple(JOINT.join(labels[index] for index in matched[group == own]) for own in range(count))
    if count > MAX_LABELS or BACKGROUND_NAME in names:
        raise InputError(f"a monitor takes at most {MAX_LABELS} labels, and none called {BACKGROUND_NAME!r}")
    label_of = np.where(covers[matched].any(axis=0), group[covers[matched].argmax(axis=0)], NO_CLASS)
    return Matching(names, tuple(label_of.tolist()))


@dataclass(frozen=True)
class Objects:
    """What is labelled in one frame."""

    boxes: Floats
    labels: Indices
    """Of the monitor, or NO_CLASS."""
    crowd: Mask


class BoxTruth(NamedTuple):
    """For each box. One that is neither right nor a phantom is loose."""

    overlap: Floats
    right: Mask
    phantom: Mask
    shows: Indices
    """The label of the object in the box, NO_CLASS for background, or -1 where that is unclear."""


def compare(boxes: Floats, labels: Indices, objects: Objects) -> BoxTruth:
    """A box inside a crowd, or on an object whose label covers no class, is never called a phantom."""
    ours, theirs = boxes[:, None], objects.boxes
    near = np.maximum(ours[..., :2], theirs[:, :2])
    far = np.minimum(ours[..., :2] + ours[..., 2:], theirs[:, :2] + theirs[:, 2:])
    shared, area = (far - near).clip(0).prod(axis=2), ours[..., 2:].prod(axis=2)
    iou = shared / np.maximum(area + theirs[:, 2:].prod(axis=1) - shared, 1e-9)
    own, unmatched = labels[:, None] == objects.labels, objects.labels == NO_CLASS
    overlap = np.where(own & ~objects.crowd, iou, 0).max(axis=1, initial=0)
    doubtful = (own & objects.crowd & (shared > _IN_CROWD * area)) | (unmatched & (iou >= _ON_UNMATCHED))
    right, phantom = overlap >= RIGHT, (overlap < PHANTOM) & ~doubtful.any(axis=1)
    best = iou.max(axis=1, initial=0)
    nearest = objects.labels[iou.argmax(axis=1)] if len(theirs) else labels
    shows = np.select([right, phantom & (best >= RIGHT), phantom & (best < PHANTOM)], [labels, nearest, NO_CLASS], -1)
    return BoxTruth(overlap, right, phantom, shows)


def labels_of(classes: Floats, ids: Sequence[int], label_of: Sequence[int]) -> Indices:
    """NO_CLASS for a class that has no label, or that is no class."""
    rows = np.searchsorted(ids, classes).clip(max=len(ids) - 1)
    return np.where(np.take(ids, rows) == classes, np.take(label_of, rows), NO_CLASS)
