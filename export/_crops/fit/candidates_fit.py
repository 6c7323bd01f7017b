"""Taps with their heads, ready to be compared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....data._messages import progress
from ....monitor._format.contents import Floats, Head, Indices, Linear, Pooling
from .autoencoder import fit_autoencoder
from .candidates import cross_fit
from .gram import Gram
from .table import Table, distance_signal


class Candidates(NamedTuple):
    """The first tap is the autoencoder's."""

    taps: list[Pooling]
    table: Table
    autoencoder: Linear
    heads: list[Head]
    signals: list[Floats]
    """For each tap, by heads that never saw the sample's track. The first tap's start with the semantic distance."""

    @classmethod
    def fitted(cls, taps: Sequence[Pooling], table: Table, gram: Gram, prototypes: Floats) -> "Candidates":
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

    def fairly(self, lone: Indices) -> tuple[Table, list[Floats]]:
        """Without the `lone` classes. They have one track, so their signals look better than they are."""
        fair = ~np.isin(self.table.labels, lone) | self.table.outcomes.outlier
        return self.table.only(fair), [signals[fair] for signals in self.signals]
