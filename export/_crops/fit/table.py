"""The samples that a fused score is fitted on, as the model saw them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....monitor._crops.batch import as_logits, floored_log, log_odds, semantic_distances, signals_of, unit_length
from ....monitor._crops.contents import Head
from ....monitor._format.contents import Doubles, Floats, Indices, Linear, Mask
from ....monitor._format.errors import InputError
from ..._examples import NO_ROW
from .features import Block
from .regression import Errors


class SampleTable(NamedTuple):
    """A bounded number of samples, as the model saw them."""

    labels: Indices
    folds: Indices
    predicted: Indices
    log_odds: Doubles
    features: list[NDArray[np.float16]]
    """Of unit length."""
    lengths: Floats
    """Samples x taps: the lengths that the features had."""

    def only(self, rows: Mask) -> "SampleTable":
        """Keeps these rows, without their features."""
        columns = self.labels[rows], self.folds[rows], self.predicted[rows], self.log_odds[rows]
        return SampleTable(*columns, [], self.lengths[rows])

    def narrowed(self, kept: Sequence[Indices]) -> "SampleTable":
        """Keeps only these features of each tap."""
        features, lengths = [], self.lengths.copy()
        for tap, (stored, columns) in enumerate(zip(self.features, kept, strict=True)):
            rest = stored.take(columns, axis=1).astype(np.float32)
            lengths[:, tap] *= np.linalg.norm(rest, axis=1)
            features.append(unit_length(rest).astype(np.float16))
        return self._replace(features=features, lengths=lengths)

    def followed_by(self, other: "SampleTable") -> "SampleTable":
        labels, folds, predicted, odds = (np.r_[pair] for pair in zip(self[:4], other[:4], strict=True))
        features = [np.vstack(pair) for pair in zip(self.features, other.features, strict=True)]
        return SampleTable(labels, folds, predicted, odds, features, np.vstack([self.lengths, other.lengths]))

    @property
    def outcomes(self) -> Errors:
        outlier = self.labels == NO_ROW
        return Errors((self.labels != self.predicted) & ~outlier, outlier)


def tabulate(blocks: Iterable[Block], most: int, order: Indices, probabilities: bool) -> SampleTable:
    labels, folds, predicted = np.empty((3, most), np.int64)
    odds, features, end = np.empty(most), list[NDArray[np.float16]](), 0
    for block in blocks:
        if not features:
            features = [np.empty((most, values.shape[1]), np.float16) for values in block.features]
            lengths = np.empty((most, len(features)), np.float32)
        rows = slice(end, end := end + len(block.labels))
        labels[rows], folds[rows], predicted[rows] = block.labels, block.folds, order[block.chosen]
        odds[rows] = log_odds(as_logits(block.logits, probabilities), block.chosen)
        for tap, values in enumerate(block.features):
            features[tap][rows], lengths[rows, tap] = unit_length(values), np.linalg.norm(values, axis=1)
    if not end:
        raise InputError("none of the images can be read and judged: check their files, and the model's input")
    return SampleTable(
        labels[:end], folds[:end], predicted[:end], odds[:end], [f[:end] for f in features], lengths[:end]
    )


def distance_signal(table: SampleTable, autoencoder: Linear, prototypes: Floats) -> Floats:
    """The log of the semantic distance, which the features' length does not change."""
    parts = zip(np.array_split(table.features[0], 8), np.array_split(table.predicted, 8), strict=True)
    distances = [semantic_distances(autoencoder, part.astype(np.float32), prototypes, rows) for part, rows in parts]
    return floored_log(np.concatenate(distances))


def joined(table: SampleTable, signals: Sequence[Floats]) -> Floats:
    return np.column_stack([table.log_odds, *signals]).astype(np.float32)


def all_signals(table: SampleTable, heads: Sequence[Head], autoencoder: Linear, prototypes: Floats) -> Floats:
    """Gives the signals as the kernel works them out. The table has one tap for each head."""
    by_head = (
        signals_of(head, features.astype(np.float32), lengths, table.predicted)
        for head, features, lengths in zip(heads, table.features, table.lengths.T, strict=True)
    )
    return joined(table, [distance_signal(table, autoencoder, prototypes), *by_head])
