"""Groups embeddings by average linkage on their cosine distances, a block at a time, so that memory is bounded."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from ..monitor._crops.batch import unit_length
from ..monitor._format.contents import Floats, Indices

BLOCK = 3000  # events. Their distances take 100 MiB.
_REACH = 0.33  # the mean cosine distance up to which two groups are one
_CENTRING = 0.9  # not 1, or a log of one kind of object would be grouped by its noise
_MAX_OPEN = 4000  # groups that later blocks can join. The largest stay open.


class Placed(NamedTuple):
    groups: Indices
    """Numbered from 0, in the order in which they were founded."""
    oddness: Floats
    """The mean cosine distance from the members of the group."""


def _linked(units: Floats) -> Indices:
    if len(units) < 2:
        return np.zeros(len(units), np.int64)
    distances = np.maximum(1 - squareform(units @ units.T, checks=False), 0)
    return np.asarray(fcluster(linkage(distances, "average"), _REACH, "distance") - 1, np.int64)


class LookAlikes:
    """An event joins the nearest group of the earlier blocks if that is within reach. The others found new groups."""

    def __init__(self, first: Floats, centred: bool = True) -> None:
        """`first` is a block of embeddings, whose spread sets the scale of each dimension.

        Those that are not `centred` on the training data all point much the same way, so most of their mean is removed.
        """
        self._origin = 0 if centred else _CENTRING * first.mean(axis=0)
        spread = np.sqrt(np.mean((first - self._origin) ** 2, axis=0))
        self._scale = 1 / np.maximum(spread, 0.1 * spread.mean() + 1e-30)
        self._sums = np.zeros((0, first.shape[1]), np.float32)
        self._counts, self._numbers, self._founded = np.zeros(0, np.float32), np.zeros(0, np.int64), 0

    def place(self, embeddings: Floats) -> Placed:
        units, known = unit_length((embeddings - self._origin) * self._scale), len(self._counts)
        rows = np.full(len(units), -1)
        if known:
            similarity = units @ (self._sums / self._counts[:, None]).T
            rows = np.where(1 - similarity.max(axis=1) <= _REACH, similarity.argmax(axis=1), -1)
        rows[rows < 0] = known + _linked(units[rows < 0])
        self._add(units, rows)
        oddness = 1 - np.einsum("ij,ij->i", units, self._sums[rows]) / self._counts[rows]
        placed = Placed(self._numbers[rows], oddness)
        kept = np.argsort(-self._counts, kind="stable")[:_MAX_OPEN]
        self._sums, self._counts, self._numbers = self._sums[kept], self._counts[kept], self._numbers[kept]
        return placed

    def _add(self, units: Floats, rows: Indices) -> None:
        new = max(0, int(rows.max()) + 1 - len(self._counts))
        self._sums, self._counts = np.pad(self._sums, ((0, new), (0, 0))), np.pad(self._counts, (0, new))
        self._numbers = np.r_[self._numbers, self._founded : self._founded + new]
        self._founded += new
        np.add.at(self._sums, rows, units)
        np.add.at(self._counts, rows, 1)
