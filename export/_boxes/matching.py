"""Which classes of the model each label of the data covers, and how a box compares with the labelled objects."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse import csgraph

from ...data._annotations.annotated import Annotation
from ...data._datasets.dataset import Frames
from ...data._messages import listed, warn
from ...data._table import fold
from ...monitor._boxes.contents import MAX_LABELS, BoxRule
from ...monitor._boxes.overlap import overlaps, shared_areas
from ...monitor._boxes.verdict import BACKGROUND_NAME
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Floats, Indices, Mask
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from .._examples import Examples
from .._match import flag, read_match
from .._options import Match

RIGHT, PHANTOM = 0.5, 0.1  # a box is right from this IoU on, and a phantom below that one
_ON_UNMATCHED = 0.3  # the IoU from which a box may show an object whose label covers no class
_INSIDE = 0.5  # the share of a box's area from which it lies in a crowd or a region
# Fitted on three detectors: the log-odds that a box on a model-labelled object is right, from a constant, the object's
# support and the box's confidence. Then the chance for a box that has no such object to itself.
_CHANCE_ODDS, _CHANCE_ALONE = np.array([1.4, 0.35, 0.83]), 0.05
JOINT = " or "  # between the names of labels that cover the same class, and so count as one


class Matching(NamedTuple):
    names: tuple[str, ...]
    """Of the monitor's labels."""
    label_of: tuple[int, ...]
    """For each row of the knowledge base: an index into `names`, or NO_CLASS."""
    aliases: Mapping[str, int] = {}
    """For further labels of the data, folded: an index into `names`, or NO_CLASS for one that is ignored."""
    offered: tuple[int, ...] = ()
    """The labels that are only there because the model has a class of that name."""

    @classmethod
    def of(cls, rule: BoxRule) -> "Matching":
        return cls(tuple(label.name for label in rule.labels), rule.label_of)

    @property
    def known(self) -> dict[str, int]:
        """What each label that the data may have stands for, by its folded name."""
        own = {fold(part): index for index, name in enumerate(self.names) for part in (name, *name.split(JOINT))}
        return own | dict(self.aliases)

    def with_match(self, match: Match | None, knowledge: Knowledge) -> "Matching":
        """Takes other names for the labels. --match may name one of the labels, or classes that it covers."""
        targets = dict(zip(map(fold, knowledge.names), self.label_of, strict=True)) | self._replace(aliases={}).known
        aliases = dict(self.aliases)
        for label, names in read_match(match).items():
            for name in names:
                _index(name, [*self.names, *targets], "a class or a label of the monitor")
            found = {targets[fold(name)] for name in names} - {NO_CLASS}
            if names and len(found) != 1:
                raise InputError(
                    f"{flag(label, ','.join(names))} must lead to one label of the monitor: name one of "
                    f"{listed(self.names)}, or ignore it with {flag(label)}"
                )
            aliases[label] = found.pop() if names else NO_CLASS
        return self._replace(aliases=aliases)

    def examples(self, frames: Frames) -> Examples:
        """The frames, each with its `Objects` under the monitor's labels. Refuses a label that matches none."""
        known, used = self.known, _used(frames)
        if unmatched := [name for name in frames.labels if fold(name) in used - known.keys()]:
            raise InputError(self._refusal(frames, unmatched))
        given = zip(frames.boxes, frames.phantoms, frames.images.label_kinds, strict=True)
        objects = [_objects(found, phantoms, known, bool(kind)) for found, phantoms, kind in given]
        return Examples(frames.images, np.arange(len(frames)), np.array(objects, object), frames.images.tracks)

    def absent(self, frames: Frames) -> list[int]:
        """The labels that the data neither lists nor uses."""
        known = self.known
        return sorted(set(range(len(self.names))) - {known.get(fold(name), NO_CLASS) for name in frames.labels})

    def _refusal(self, frames: Frames, unmatched: Sequence[str]) -> str:
        first, absent = unmatched[0], [self.names[index] for index in self.absent(frames)]
        likely = difflib.get_close_matches(first, self.names, 1) or (absent if len(absent) == 1 else ["LABEL"])
        return (
            f"the monitor has no label for {listed(unmatched)} of {frames.images.path}, only {listed(self.names, 10)}: "
            f"match each, as {flag(first, likely[0])}, or ignore it, as {flag(first)}"
        )


def _objects(
    found: Sequence[Annotation], phantoms: Sequence[Annotation], known: Mapping[str, int], is_open: bool
) -> "Objects":
    every = [*found, *phantoms]
    boxes = np.array([box.box for box in every], np.float32).reshape(-1, 4)
    labels = np.array([NO_CLASS if box.region else known[fold(box.label)] for box in every], np.int64)
    real, named = np.arange(len(every)) < len(found), labels != NO_CLASS
    return Objects(
        boxes[real],
        labels[real],
        np.array([box.crowd or box.region for box in found], np.bool_),
        np.array([box.difficult for box in found], np.bool_),
        np.array([box.otherwise for box in found], np.float32) if found and found[0].otherwise else None,
        Marks(boxes[named], labels[named], real[named]) if is_open else None,
        is_open,
    )


def _used(frames: Frames) -> set[str]:
    """The folded labels that an object has."""
    return set(map(fold, {box.label for boxes in frames.boxes + frames.phantoms for box in boxes if not box.region}))


def _index(name: str, known: Sequence[str], what: str) -> int:
    folded = list(map(fold, known))
    if fold(name) not in folded:
        close = listed(dict.fromkeys(difflib.get_close_matches(name, known, 3) or known[:10]), 10)
        raise InputError(f"--match names {name!r}, which is not {what}: use one such as {close}")
    return folded.index(fold(name))


def _warn_unmatched(name: str, knowledge: Knowledge) -> None:
    classes = [
        own
        for own, choices in zip(knowledge.names, knowledge.choices, strict=True)
        if fold(name) in (fold(values[choice]) for values, choice in zip(knowledge.values, choices, strict=True))
    ]
    warn(
        f"the label {name!r} covers no class of the model, so the monitor and its guarantee leave such objects out: "
        f"to use them, add {flag(name, ','.join(classes[:8]) or 'CLASS')}"
    )


def match_labels(frames: Frames, knowledge: Knowledge, match: Match, others: Frames | None = None) -> Matching:
    """Equal names match by themselves. Labels that cover the same class are joined.

    `others` are the calibration frames, which may have other names for the labels. Where nobody has labelled every
    object, each label of --match counts, and each further class is offered as a label.
    """
    full = [own for own in (frames, others) if own and "" in own.images.label_kinds]
    used, stated = _used(frames).union(*map(_used, full[:1])), read_match(match)
    named = [*frames.labels, *(others.labels if others else ())]
    asked = used
    if not full:
        asked = used | {label for label, classes in stated.items() if classes}
        joined = {fold(name) for classes in stated.values() if len(classes) > 1 for name in classes}
        own = [name for name in knowledge.names if fold(name) not in joined and name != BACKGROUND_NAME]
        named, used = [*named, *own, *stated], asked | set(map(fold, own))
    labels = [name for place, name in enumerate(named) if fold(name) not in map(fold, named[:place])]
    keys = list(map(fold, knowledge.names))
    covers = np.array([np.isin(keys, [fold(name), *map(fold, name.split(JOINT))]) for name in labels], np.bool_)
    covers = covers.reshape(len(labels), len(keys))
    for label, classes in stated.items():
        row = _index(label, labels, "a label of the data")
        covers[row] &= bool(classes)
        covers[row, [_index(name, knowledge.names, "a class") for name in classes]] = True
    present = np.array([fold(name) in used for name in labels], np.bool_)
    for index in np.flatnonzero(present & ~covers.any(axis=1)):
        if fold(labels[index]) not in stated:
            _warn_unmatched(labels[index], knowledge)
    matched = np.flatnonzero(present & covers.any(axis=1))
    if not len(matched):
        raise InputError(
            f"no label with a box in {frames.images.path} is a class of the model: say which classes each covers, "
            "as --match vehicle=car,truck,bus"
        )
    count, group = csgraph.connected_components(covers[matched] @ covers[matched].T, directed=False)
    members = [[labels[index] for index in matched[group == own]] for own in range(count)]
    names = tuple(JOINT.join(dict.fromkeys(JOINT.join(own).split(JOINT))) for own in members)
    offered = tuple(label for label, own in enumerate(members) if asked.isdisjoint(map(fold, own)))
    if count - len(offered) > MAX_LABELS or BACKGROUND_NAME in names:
        raise InputError(f"a monitor takes at most {MAX_LABELS} labels, and none called {BACKGROUND_NAME!r}")
    label_of = np.where(covers[matched].any(axis=0), group[covers[matched].argmax(axis=0)], NO_CLASS)
    aliases = {}
    for row, label in enumerate(map(fold, labels)):
        found = set(label_of[covers[row]].tolist()) - {NO_CLASS}
        if len(found) == 1 or (not found and (present[row] or covers[row].any() or label in stated)):
            aliases[label] = found.pop() if found else NO_CLASS
    return Matching(names, tuple(label_of.tolist()), aliases, offered)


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
    is_open: bool = False
    """Whether the frame may hold further objects, so that only a mark makes a box a phantom."""
    support: Floats | None = None
    """Where the model has labelled the frame: each object's mean confidence in other views of it."""

    @property
    def by_model(self) -> bool:
        return self.support is not None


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


def labels_of(classes: Floats, ids: Sequence[int], label_of: Sequence[int]) -> Indices:
    """NO_CLASS for a class that has no label, or that is no class."""
    rows = np.searchsorted(ids, classes).clip(max=len(ids) - 1)
    return np.where(np.take(ids, rows) == classes, np.take(label_of, rows), NO_CLASS)
