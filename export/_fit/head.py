"""One tap's opinion: a ridge projection onto the attributes, measured in units of the spread within a class."""

import numpy as np
from scipy import linalg

from ...monitor._format.contents import Floats, Opinion
from ...monitor._kernel.rule import FLOOR
from .features import Indices
from .gram import Doubles, Gram
from .linear import linear, mapped

LOOK = 23  # outputs. With GTSRB's 40 axes and the strangeness, they fill the kernel's 64 lanes.
_SHRINK = 0.7  # of the features survive each round of pruning


def unit_length(features: Floats) -> Floats:
    return np.asarray(features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), np.float32(1e-30)))


def _with_ridge(scatter: Doubles, strength: float) -> Doubles:
    """In place. `strength` is a share of the mean variance, so it means the same for every tap."""
    scatter[np.diag_indices_from(scatter)] += strength * scatter.diagonal().mean() + 1e-6
    return scatter


def most_useful(gram: Gram, count: int) -> Indices:
    """The `count` features that a ridge regression onto the classes would miss most, by backward elimination."""
    _, scatter, sums = gram.scatter()
    scatter = _with_ridge(scatter, 0.03)
    targets = (sums.T / np.sqrt(np.maximum(gram.counts, 1))).astype(scatter.dtype)
    kept = np.arange(len(scatter))
    while len(kept) > count:
        lower = linalg.cholesky(scatter[np.ix_(kept, kept)].T, lower=True, overwrite_a=True)
        root = linalg.get_lapack_funcs("trtri", (lower,))(lower, lower=True, overwrite_c=True)[0]
        weights = root.T @ (root @ targets[kept])
        loss = np.einsum("ij,ij->i", weights, weights) / np.einsum("ij,ij->j", root, root)  # if that one went
        kept = np.sort(kept[np.argsort(-loss, kind="stable")[: max(count, int(len(kept) * _SHRINK))]])
    return np.asarray(kept, np.int64)


def _strangeness(known: Gram, strangers: Gram, ridge: float) -> tuple[Doubles, float]:
    """Weights and bias of a ridge regression onto 1 for a stranger and 0 for a known class."""
    both = Gram(len(known.products), 2)
    both.products = known.products + strangers.products
    both.sums = np.stack([known.sums.sum(axis=0), strangers.sums.sum(axis=0)])
    both.counts = np.array([known.counts.sum(), strangers.counts.sum()])
    mean, scatter, sums = both.scatter()
    weights = linalg.cho_solve(linalg.cho_factor(_with_ridge(scatter, ridge)), sums[1])
    return weights, both.counts[1] / both.counts.sum() - mean @ weights


def _templates(sums: Doubles, look: int) -> tuple[Doubles, Doubles]:
    """The direction of each class's mean features, as the product of two matrices with `look` columns and rows.

    A resemblance to the class is no evidence by itself. It tells the fusion how much of a small gap is owed to
    lighting and outline, which a stranger may share.
    """
    units = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30)
    axes = linalg.svd(units, full_matrices=False)[2][:look] if look else units[:0]
    return axes.T, axes @ units.T


def fit_opinion(known: Gram, strangers: Gram, prototypes: Floats, ridge: float, look: int) -> Opinion:
    """Both Grams are of unit-length features."""
    mean, scatter, sums = known.scatter()
    counts, total = known.counts, known.counts.sum()
    targets = prototypes - counts @ prototypes / total
    weights = linalg.cho_solve(linalg.cho_factor(_with_ridge(scatter.copy(), ridge)), sums.T @ targets)
    if targets.shape[1] > 2 * min(len(weights), len(targets)):  # then most values add no direction, only time
        basis = linalg.svd(weights, full_matrices=False)[2][: len(targets)].T
        weights, targets = weights @ basis, targets @ basis
    # A class without images keeps its prototype as its centre.
    centres = np.where(counts[:, None] > 0, sums @ weights / np.maximum(counts, 1)[:, None], targets)
    overall = weights.T @ scatter @ weights / total
    variances, axes = np.linalg.eigh(overall)
    axes = axes[:, variances >= min(1e-7 * variances[-1], variances[-1])]  # a group's values always sum to 1
    within, turn = np.linalg.eigh(axes.T @ (overall - centres.T * counts @ centres / total) @ axes)
    whitening = axes @ turn / np.sqrt(np.maximum(within, 0) + 1e-3 * abs(within.mean()) + 1e-12)
    weights, centres = weights @ whitening, centres @ whitening
    directions = centres.T / np.maximum(np.linalg.norm(centres, axis=1), 1e-30)
    strange, offset = _strangeness(known, strangers, ridge)
    looks, templates = _templates(sums, look)
    projection = linear(np.column_stack([weights, strange, looks]), np.r_[-mean @ weights, offset, -mean @ looks])
    return Opinion(projection, linear(directions), linear(templates))


def signals_of(opinion: Opinion, features: Floats, lengths: Floats, predicted: Indices) -> Floats:
    """Samples x SIGNALS, as the kernel works them out, from unit-length features and the lengths that they had."""
    point, strangeness, look = np.split(mapped(opinion.projection, features), [opinion.axes, opinion.axes + 1], axis=1)
    squares, own = np.einsum("ij,ij->i", point, point)[:, None] + np.float32(FLOOR), (np.arange(len(point)), predicted)
    gaps = np.log(np.maximum(1 - mapped(opinion.directions, point) / np.sqrt(squares), 0) + np.float32(FLOOR))
    own_gap, gaps[own] = gaps[own], np.inf
    length = np.log(np.maximum(lengths, np.float32(1e-20)))
    return np.column_stack([own_gap, gaps.min(axis=1), length, strangeness, mapped(opinion.templates, look)[own]])
