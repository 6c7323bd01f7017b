"""The semantic autoencoder of Kodirov, Xiang and Gong (2017): the paper's projection."""

import numpy as np

from ....monitor._format.contents import Doubles, Floats, Linear
from .gram import Gram
from .linear import linear

LAMBDA = 0.1


def solve_autoencoder(gram: Gram, prototypes: Floats) -> Doubles:
    """W, values x features, from S Sᵀ W + λ W F Fᵀ = (1 + λ) S Fᵀ.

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
