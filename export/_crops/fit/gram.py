"""Sums over streamed features, and the paper's autoencoder that is solved from them. Memory does not grow with them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....monitor._format.contents import Doubles, Floats, Indices, Linear
from ..._fitting.linear import linear

LAMBDA = 0.1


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
        """Gives the sums as if there had been no other features."""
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


def solve_autoencoder(gram: Gram, prototypes: Floats) -> Doubles:
    """The semantic autoencoder of Kodirov, Xiang and Gong (2017): W, values x features, from
    S Sᵀ W + λ W F Fᵀ = (1 + λ) S Fᵀ.

    Both Gram matrices are usually singular. In their eigenbases the equation holds entry by entry, and zeroing the
    entries that it leaves free gives the solution of least norm.
    """
    alive = np.flatnonzero(gram.products.diagonal())
    left, left_basis = np.linalg.eigh(prototypes.T * gram.counts @ prototypes)
    right, right_basis = np.linalg.eigh(LAMBDA * gram.products[np.ix_(alive, alive)])
    target = left_basis.T @ ((1 + LAMBDA) * prototypes.T @ gram.sums[:, alive]) @ right_basis
    # S Fᵀ has no part along a null vector of either side, so what shows there is rounding.
    determined = np.outer(left > 1e-12 * left.max(), right > 1e-13 * right.max(initial=0))
    solution = np.divide(target, np.add.outer(left, right), out=np.zeros_like(target), where=determined)
    weights = np.zeros((prototypes.shape[1], len(gram.products)))
    weights[:, alive] = left_basis @ solution @ right_basis.T
    return weights


def fit_autoencoder(gram: Gram, prototypes: Floats) -> Linear:
    return linear(solve_autoencoder(gram, prototypes).T)
