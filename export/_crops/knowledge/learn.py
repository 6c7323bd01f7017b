"""Learns attribute groups from a classifier: families of classes that look alike or get confused, coarse to fine."""

import math
from collections.abc import Sequence
from itertools import count

import numpy as np
from scipy.cluster import hierarchy
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import squareform

from ....data._table import fold
from ....monitor._format.codes import MAX_VALUES
from ....monitor._format.contents import Doubles, Indices
from ....monitor._format.errors import InputError
from ....monitor._format.knowledge import LEARNED, Knowledge
from ..._knowledge.label_file import distinct_names
from ..fit.gram import add_by_class
from .survey import Survey, directions

_COARSER = (9, 3, 1)  # than the finest group
_FINEST = 64  # values, for up to 256 classes. A monitor pays for each value in size and time.
_SWEEPS = 5
_LONGEST_NAME = 40  # letters of class names in one value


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
