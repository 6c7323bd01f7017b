"""Learns attribute groups from a classifier: families of classes that look alike or get confused, coarse to fine."""

import math
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import squareform

from ....data._table import fold
from ....monitor._format.codes import MAX_VALUES
from ....monitor._format.contents import Doubles, Indices
from ....monitor._format.errors import InputError
from ....monitor._format.knowledge import LEARNED, Knowledge
from ....monitor._format.tensor import Tensor
from ..._examples import Examples
from ..._knowledge.label_file import distinct_names
from ..fit.features import Block, Extractor, pooled
from ..fit.gram import add_by_class

_SURVEYED_IMAGES = 60  # of a class, at most
_SURVEYED_TAPS = 6
_FEATURES = 768  # of a tap
_CHEAP = 16_384  # values
_COARSER = (9, 3, 1)  # than the finest group
_FINEST = 64  # values, for up to 256 classes. A monitor pays for each value in size and time.
_SWEEPS = 5
_LONGEST_NAME = 40  # letters of class names in one value


class Survey(NamedTuple):
    """What a classifier makes of its classes. Each field has a row for each class of the knowledge base."""

    looks: Doubles
    """The direction from the average class to this one's mean features. Zeros for a class without images."""
    rivalry: Doubles
    """How often each other class is the strongest rival. An error counts 1, and a clear win next to nothing.

    A classifier seldom errs on the images that it was trained on, but its near misses are between the same classes.
    """
    images: Indices


def survey(extractor: Extractor, taps: Sequence[Tensor], data: Examples, order: Indices) -> Survey:
    """Looks at several depths: the last hidden layer holds all classes about equally far apart."""
    small = [taps[0], *(tap for tap in taps[1:] if tap.size <= _CHEAP)]
    chosen = [pooled(small[round(i)]) for i in np.linspace(0, len(small) - 1, min(len(small), _SURVEYED_TAPS))]
    found = summarise(extractor.blocks(data.of_each_class(_SURVEYED_IMAGES).samples("learning"), chosen), order)
    if not found.images.any():
        raise InputError(f"the tap {taps[0].name!r} is all zeros, or not finite, for every image: check the model")
    return found


def summarise(blocks: Iterable[Block], order: Indices) -> Survey:
    """`order` gives the class of each of the model's outputs."""
    classes, outputs = len(order), np.argsort(order)
    rivalry, images = np.zeros((classes, classes)), np.zeros(classes, np.int64)
    sums: list[Doubles] = []
    for block in blocks:
        sums = sums or [np.zeros((classes, min(tap.shape[1], _FEATURES))) for tap in block.features]
        for total, features in zip(sums, block.features, strict=True):
            some = np.random.default_rng(0).permutation(features.shape[1])[:_FEATURES]
            add_by_class(total, directions(features[:, some].astype(np.float64)), block.labels)
        own, others = (np.arange(len(block.labels)), outputs[block.labels]), block.logits.copy()
        others[own] = -np.inf
        lead = np.maximum(block.logits[own] - others.max(axis=1), 0)
        np.add.at(rivalry, (block.labels, order[others.argmax(axis=1)]), 1 / (1 + lead))
        images += np.bincount(block.labels, minlength=classes)
    seen = images[:, None] > 0
    looks = [directions(seen * (means - means.sum(axis=0) / max(seen.sum(), 1))) for means in map(directions, sums)]
    return Survey(
        directions(np.column_stack(looks or [np.zeros(classes)])), rivalry / np.maximum(images, 1)[:, None], images
    )


def directions(rows: Doubles) -> Doubles:
    """Scales each row to unit length, apart from rows that hold only rounding errors."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(np.divide(rows, lengths, out=np.zeros(rows.shape), where=lengths > 1e-9))


def learn_attributes(known: Knowledge, survey: Survey) -> Knowledge:
    """`known`, which may have no groups, with as many more as give every class a prototype of its own."""
    classes, written = len(known.ids), len(set(known.choices))
    finest = min(classes, max(_FINEST, round(4 * math.sqrt(classes))))
    # A group that is no finer than the written ones would only lengthen every explanation.
    if sizes := [size for coarser in _COARSER if (size := round(finest / coarser)) > written]:
        merges = hierarchy.linkage(squareform(_gaps(survey), checks=False), "ward")
        for size in sizes:
            known = _with_group(known, _cut(merges, size), survey.looks, survey.images)
    if len(set(known.choices)) < classes:
        known = _with_group(known, *_part_twins(known, survey.looks), survey.images)
    if known.offsets[-1] > MAX_VALUES:
        raise InputError(f"learned groups would pass the limit of {MAX_VALUES} attribute values: drop a written group")
    return known


def _gaps(survey: Survey) -> Doubles:
    """Between the classes' looks, and narrower by up to a half for those that the classifier confuses."""
    looks, unseen = survey.looks.copy(), survey.images == 0
    # Classes without images would otherwise be one huge family.
    looks[unseen] = directions(np.random.default_rng(0).normal(size=looks[unseen].shape))
    confused = np.minimum(survey.rivalry + survey.rivalry.T, 1)
    return np.asarray(np.sqrt(np.maximum(2 - 2 * looks @ looks.T, 0)) * (1 - confused / 2))


def _cut(merges: Doubles, size: int) -> Indices:
    """Each class's family once `size` are left. SciPy's `fcluster` gives fewer where distances tie."""
    classes = len(merges) + 1
    family = np.arange(2 * classes - size)
    for step in reversed(range(classes - size)):
        family[merges[step, :2].astype(int)] = family[classes + step]
    return family[:classes]


def _part_twins(known: Knowledge, looks: Doubles) -> tuple[Indices, Doubles]:
    """Different values for classes with the same attributes, and how each class departs from those twins.

    This is k-means of the departures, in which each set of twins takes a value at most once.
    """
    sets: dict[tuple[int, ...], list[int]] = {}
    for row, choices in enumerate(known.choices):
        sets.setdefault(choices, []).append(row)
    departures, values = np.zeros_like(looks), np.zeros(len(looks), np.int64)
    for rows in sets.values():
        departures[rows] = directions(looks[rows] - looks[rows].mean(axis=0))
    centres = departures[max(sets.values(), key=len)]
    for _ in range(_SWEEPS):
        likeness = departures @ directions(centres).T
        for rows in sets.values():
            values[rows] = linear_sum_assignment(likeness[rows], maximize=True)[1]
        centres[:] = 0
        add_by_class(centres, departures, values)
    return values, departures


def _with_group(known: Knowledge, values: Indices, looks: Doubles, images: Indices) -> Knowledge:
    """Values are numbered as they appear, which is how a CSV file of them reads back."""
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values.tolist()))}
    names = []
    for value in numbers:
        rows = np.flatnonzero(values == value)
        typical = (looks[rows] @ looks[rows].sum(axis=0)).round(6)
        names.append(like([known.names[row] for row in rows[np.lexsort((-typical, images[rows] == 0))]]))
    taken = set(map(fold, known.groups))
    group = next(name for number in count(1) if (name := f"{LEARNED}{number}") not in taken)
    choices = tuple((*row, numbers[value]) for row, value in zip(known.choices, values.tolist(), strict=True))
    distinct = tuple(distinct_names(names))  # Shortened names may be equal, and would read back as one value.
    return Knowledge(known.ids, known.names, (*known.groups, group), (*known.values, distinct), choices)


def like(members: Sequence[str]) -> str:
    """The name of a value, from those of its classes, the most typical first."""
    if len(members) == 2 and len(members[0] + members[1]) <= _LONGEST_NAME:
        return f"like {members[0]} or {members[1]}"
    first = members[0] if len(members[0]) <= _LONGEST_NAME else members[0][: _LONGEST_NAME - 3].rstrip() + "..."
    return f"like {first} and {len(members) - 1} more" if len(members) > 1 else f"like {first}"
