"""Holds an export to what the deployed node predicted, where the data has a `prediction` column."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data._messages import warn
from ...monitor._backend.loader import Backend
from ...monitor._format.contents import Indices
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.preprocessing import Preprocessing
from ...monitor._image.prepare import filler
from .._examples import NO_ROW, Examples, Sample
from .labels import class_indices

_NAMED = 10  # images in the refusal
_KEPT = 32  # images for another search


class Mismatch(NamedTuple):
    source: str
    deployed: int
    """Like `ours`, a row of the knowledge base."""
    ours: int
    sample: Sample | None


def deployed_predictions(data: Examples, knowledge: Knowledge) -> Examples | None:
    """The images that have a prediction, labelled with it."""
    cells = data.dataset.column("prediction")
    if cells is None:
        return None
    try:
        predicted = class_indices(replace(data.dataset, labels=tuple(cell or "-1" for cell in cells)), knowledge)
    except InputError as error:
        raise InputError(f"in the column 'prediction', {error}") from None
    data = replace(data, labels=predicted[data.rows])
    if lacking := int((data.labels == NO_ROW).sum()):
        warn(f"{lacking:,} of {len(data):,} images of {data.dataset.path} have no class as their prediction to match")
    return data.where(data.labels != NO_ROW) if lacking < len(data) else None


def mismatches(backend: Backend, way: Preprocessing, order: Indices, deployed: Sequence[Examples]) -> list[Mismatch]:
    """The backend's first tensor is the model's output, and `order` gives each output's class."""
    fill, missed = filler(way, backend.input), list[Mismatch]()
    for data in deployed:
        for position, image in data.images("comparing predictions"):
            if fill(image):
                continue
            backend.run()
            if (ours := int(order[np.argmax(backend.tensors[0])])) != (theirs := int(data.labels[position])):
                sample = Sample(image, theirs) if len(missed) < _KEPT else None
                missed.append(Mismatch(data.source(position), theirs, ours, sample))
    return missed


def refusal(missed: Sequence[Mismatch], total: int, way: Preprocessing, knowledge: Knowledge) -> InputError:
    names = knowledge.names
    listed = [f"{m.source} (node {names[m.deployed]!r}, plausi {names[m.ours]!r})" for m in missed[:_NAMED]]
    listed += [f"and {len(missed) - _NAMED:,} more"] if len(missed) > _NAMED else []
    fix = "Check the function and the model" if way.function else "Give your node's own function with --preprocess"
    return InputError(
        f"{len(missed):,} of {total:,} predictions differ from the column 'prediction', even with the closest input "
        f"({way.in_words()}): {', '.join(listed)}. {fix}, or empty the cells that you know to be near ties"
    )
