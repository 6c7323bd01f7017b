"""Matching a data set's labels to the classes of a knowledge base."""

from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from ...data._datasets.dataset import Data, Dataset, open_dataset
from ...data._splits import Purpose
from ...data._table import fold, tidy, whole_number
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from .._examples import NO_ROW, Examples
from .._match import Match, flag, label_key, read_match

NO_CLASS_NAMES = ("unknown", "none", "background")
NEEDS_LABELS = (
    "give crops with their classes, as a folder per class, a manifest with a 'label' column, or an .npz with 'labels'. "
    "A classifier's monitor learns from the model's errors, and only labels show those. Only a detector can do without"
)


def labels_of(dataset: Dataset) -> tuple[int | str, ...]:
    if dataset.labels is None:
        raise InputError(f"{dataset.path} has no labels: {NEEDS_LABELS}")
    if "" in dataset.labels:
        source = dataset.source(dataset.labels.index(""))
        raise InputError(f"{source} has no label: give it one, by its folder or in the manifest, or remove it")
    return dataset.labels


def subject_name(label: int | str) -> str | None:
    """NAME, of the label `new:NAME`. That is a subject which the model has no class for."""
    prefix, colon, name = str(label).partition(":")
    return tidy(name) if colon and fold(prefix) == "new" else None


def label_groups(dataset: Dataset) -> NDArray[np.int64]:
    """A number from 0 for each distinct label, or NO_ROW. It needs no knowledge base."""
    spelled = {label: label_key(label) if subject_name(label) is None else -1 for label in set(labels_of(dataset))}
    known = sorted(set(spelled.values()) - {-1, *NO_CLASS_NAMES}, key=str)
    groups = {key: group for group, key in enumerate(known)}
    return np.array([groups.get(spelled[label], NO_ROW) for label in labels_of(dataset)], np.int64)


def without_labels(dataset: Dataset, names: Collection[str]) -> Dataset:
    """Relabels the images of those labels as images of no class."""
    if not names:
        return dataset
    keys = set(map(fold, names))
    return replace(dataset, labels=tuple("-1" if fold(str(label)) in keys else label for label in labels_of(dataset)))


def with_match(dataset: Dataset, match: Match | None) -> Dataset:
    """Gives each label the class that --match names for it, and leaves out the images of those that it ignores."""
    if not (stated := read_match(match)):
        return dataset
    # A crop has one class, so a comma is part of its name.
    renamed = {label_key(label): ",".join(names) for label, names in stated.items()}
    labels = tuple(renamed.get(label_key(label), label) for label in labels_of(dataset))
    if not (kept := [row for row, label in enumerate(labels) if label != ""]):
        raise InputError(f"--match ignores every image of {dataset.path}: give some of its labels a class")
    return replace(dataset, labels=labels).where(kept)


def class_indices(dataset: Dataset, knowledge: Knowledge) -> NDArray[np.int64]:
    """Each image's row in the knowledge base, or NO_ROW for an image of none of the classes."""
    labels = labels_of(dataset)
    ids = {-1: NO_ROW} | {class_id: row for row, class_id in enumerate(knowledge.ids)}
    names = dict.fromkeys(NO_CLASS_NAMES, NO_ROW) | {fold(name): row for row, name in enumerate(knowledge.names)}
    distinct = dict.fromkeys(labels)
    by_id = {label: ids[number] for label in distinct if (number := whole_number(str(label))) in ids}
    by_name = {label: names[key] for label in distinct if (key := _name(label)) in names}
    by_name = {label: NO_ROW for label in distinct if subject_name(label) is not None} | by_name
    for label in distinct:
        if label not in by_id and label not in by_name:
            raise InputError(_unmatched(dataset.source(labels.index(label)), label, knowledge))

    # Where names are numbers, "30" may be one class's id and another's name. The other labels may show which is meant.
    only_ids = any(row != NO_ROW and label not in by_name for label, row in by_id.items())
    only_names = any(row != NO_ROW and label not in by_id for label, row in by_name.items())
    for label, row in by_id.items():
        if by_name.get(label, row) != row and only_ids == only_names:
            raise InputError(
                f"{dataset.path}: the label {label!r} is the id of one class and the name of another; "
                "give the classes names that are not plain numbers"
            )
    rows = by_name | by_id if only_ids else by_id | by_name
    return np.array([rows[label] for label in labels], np.int64)


def _name(label: int | str) -> str | None:
    if isinstance(label, int):
        return None
    number = whole_number(label)
    return fold(label) if number is None or label.isdecimal() else str(number)


def _unmatched(source: str, label: int | str, knowledge: Knowledge) -> str:
    names = {fold(name): name for name in knowledge.names}
    close = get_close_matches(fold(str(label)), names, n=1)
    hint = f"did you mean {names[close[0]]!r}? Use" if close else "use"
    rename = flag(label, names[close[0]] if close else "CLASS")
    return (
        f"the label {label!r} of {source} is not in the knowledge base: {hint} a class's name or id "
        f"({knowledge.ids[0]} to {knowledge.ids[-1]}), or -1 for none of the classes. Export, calibrate and evaluate "
        f"also take {rename}, or {flag(label)} to ignore its images"
    )


def open_examples(
    data: Data,
    knowledge: Knowledge,
    track_pattern: str | None = None,
    purpose: Purpose = "fit",
    match: Match | None = None,
) -> Examples:
    return examples_of(with_match(open_dataset(data, track_pattern, purpose=purpose), match), knowledge)


def examples_of(dataset: Dataset, knowledge: Knowledge) -> Examples:
    dataset = dataset.in_name_order()
    return Examples(dataset, np.arange(len(dataset)), class_indices(dataset, knowledge), dataset.tracks)
