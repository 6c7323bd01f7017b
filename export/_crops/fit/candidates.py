"""Taps with their heads, ready to be compared: each sample gets signals from a head that never saw its track."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....data._messages import progress
from ....monitor._crops.batch import signals_of
from ....monitor._crops.contents import SIGNALS, Head, Pooling
from ....monitor._format.contents import Floats, Indices, Linear
from ....monitor._format.errors import InputError
from ..._examples import FOLDS
from ..._fitting.linear import auroc
from .gram import Gram, fit_autoencoder, merged
from .head import COORDINATES, fit_head
from .table import SampleTable, distance_signal

RIDGES = (0.003, 0.03, 0.3)


class CrossFit(NamedTuple):
    head: Head
    """Fitted on every fold."""
    signals: Floats


def cross_fit(
    table: SampleTable, tap: int, prototypes: Floats, ridges: Sequence[float] = RIDGES, first: int | None = None
) -> CrossFit:
    """Fits with the best of the `ridges`. Heads learn from only the `first` so many samples, but all get signals."""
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


class Candidates(NamedTuple):
    """The first tap is the autoencoder's."""

    taps: list[Pooling]
    table: SampleTable
    autoencoder: Linear
    heads: list[Head]
    signals: list[Floats]
    """For each tap, by heads that never saw the sample's track. The first tap's start with the semantic distance."""

    @classmethod
    def fitted(cls, taps: Sequence[Pooling], table: SampleTable, gram: Gram, prototypes: Floats) -> "Candidates":
        """`gram` holds the first tap's features of the user's own images."""
        autoencoder = fit_autoencoder(gram, prototypes)
        fits = [cross_fit(table, tap, prototypes) for tap in progress(range(len(taps)), "projecting", "tap")]
        signals = [fit.signals for fit in fits]
        signals[0] = np.column_stack([distance_signal(table, autoencoder, prototypes), signals[0]])
        return cls(list(taps), table, autoencoder, [fit.head for fit in fits], signals)

    def only(self, chosen: Sequence[int]) -> "Candidates":
        table = self.table._replace(
            features=[self.table.features[tap] for tap in chosen], lengths=self.table.lengths[:, chosen]
        )
        taps, heads = [self.taps[tap] for tap in chosen], [self.heads[tap] for tap in chosen]
        return Candidates(taps, table, self.autoencoder, heads, [self.signals[tap] for tap in chosen])

    def fairly(self, lone: Indices) -> tuple[SampleTable, list[Floats]]:
        """Leaves out the `lone` classes. They have one track, so their signals look better than they are."""
        fair = ~np.isin(self.table.labels, lone) | self.table.outcomes.outlier
        return self.table.only(fair), [signals[fair] for signals in self.signals]
