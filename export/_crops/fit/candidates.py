"""Fits a tap's head several times, so that each sample gets signals from a head that never saw its track."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....monitor._crops.batch import signals_of
from ....monitor._format.codes import SIGNALS
from ....monitor._format.contents import Floats, Head
from ....monitor._format.errors import InputError
from ..split import FOLDS
from .gram import Gram, merged
from .head import COORDINATES, fit_head
from .regression import auroc
from .table import Table

RIDGES = (0.003, 0.03, 0.3)


class CrossFit(NamedTuple):
    head: Head
    """Fitted on every fold."""
    signals: Floats


def cross_fit(
    table: Table, tap: int, prototypes: Floats, ridges: Sequence[float] = RIDGES, first: int | None = None
) -> CrossFit:
    """With the best of the `ridges`. The heads learn from only the `first` so many samples, but all get signals."""
    features, outlier = table.features[tap].astype(np.float32), table.outcomes.outlier
    coordinates = COORDINATES if tap else 0  # in the last layer, it would only repeat the embedding
    known, outliers = ([Gram(features.shape[1], n) for _ in range(FOLDS)] for n in (len(prototypes), 1))
    for fold in range(FOLDS):
        ours, theirs = (np.flatnonzero(((table.folds == fold) & rows)[:first]) for rows in (~outlier, outlier))
        known[fold].add(features[ours], table.labels[ours])
        outliers[fold].add(features[theirs], np.zeros_like(theirs))
    trials = {ridge: np.empty((len(features), SIGNALS), np.float32) for ridge in ridges}
    for fold in range(FOLDS):
        rows = table.folds == fold
        rest = [merged(grams[:fold] + grams[fold + 1 :]) for grams in (known, outliers)]
        if not rest[0].counts.sum():
            raise InputError("there are too few images to fit the fused score: add more, or use --score distance")
        held_out = features[rows], table.lengths[rows, tap], table.predicted[rows]
        for ridge, signals in trials.items():
            signals[rows] = signals_of(fit_head(rest[0], rest[1], prototypes, ridge, coordinates), *held_out)
    wrong = ~table.outcomes.right
    ridge = max(ridges, key=lambda ridge: auroc(trials[ridge][:, 0] - trials[ridge][:, 1], wrong))
    return CrossFit(fit_head(merged(known), merged(outliers), prototypes, ridge, coordinates), trials[ridge])
