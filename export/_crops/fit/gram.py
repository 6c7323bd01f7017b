"""Sums over streamed features, which are all that a linear fit needs. Memory does not grow with their number."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....monitor._format.contents import Doubles, Indices


def add_by_class(sums: Doubles, rows: NDArray[np.floating[Any]], labels: Indices) -> None:
    present, position = np.unique(labels, return_inverse=True)
    sums[present] += (position == np.arange(len(present))[:, None]).astype(rows.dtype) @ rows


class Gram:
    def __init__(self, width: int, classes: int, dtype: type[np.floating] = np.float64) -> None:
        self.products = np.zeros((width, width), dtype)
        """The sum of each sample's outer product with itself."""
        self.sums = np.zeros((classes, width))
        self.counts = np.zeros(classes)

    def add(self, features: NDArray[np.floating[Any]], labels: Indices) -> None:
        rows = features.astype(self.products.dtype, copy=False)
        self.products += rows.T @ rows
        add_by_class(self.sums, rows, labels)
        self.counts += np.bincount(labels, minlength=len(self.counts))

    def only(self, kept: Indices) -> "Gram":
        """As if there had been no other features."""
        part = Gram(0, 0)
        part.products, part.sums, part.counts = self.products[np.ix_(kept, kept)], self.sums[:, kept], self.counts
        return part

    def scatter(self) -> tuple[Doubles, Doubles, Doubles]:
        """The mean, then `products` and `sums` as if it had been taken off every sample."""
        total = self.counts.sum()
        mean = self.sums.sum(axis=0) / total
        root = (mean * np.sqrt(total)).astype(self.products.dtype)
        return mean, self.products - np.outer(root, root), self.sums - np.outer(self.counts, mean)


def merged(grams: Iterable[Gram]) -> Gram:
    first, *rest = grams
    total = Gram(first.sums.shape[1], len(first.counts))
    for gram in (first, *rest):
        total.products += gram.products
        total.sums += gram.sums
        total.counts += gram.counts
    return total
