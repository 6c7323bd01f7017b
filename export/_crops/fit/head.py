"""One tap's head: a ridge projection onto the attributes, measured in units of the spread within a class."""

import numpy as np
from scipy import linalg

from ....monitor._crops.contents import Head
from ....monitor._format.contents import Doubles, Floats, Indices, Linear
from ..._fitting.linear import linear
from .gram import Gram

COORDINATES = 22  # With GTSRB's 40 axes, the outlier score and the outline score, they fill the kernel's 64 lanes.
_SHRINK = 0.7  # of the features survive each round of pruning


def _with_ridge(scatter: Doubles, strength: float) -> Doubles:
    """Adds the ridge in place. `strength` is a share of the mean variance, so it means the same for every tap."""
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
        # The increase in loss if a feature is removed.
        loss = np.einsum("ij,ij->i", weights, weights) / np.einsum("ij,ij->j", root, root)
        kept = np.sort(kept[np.argsort(-loss, kind="stable")[: max(count, int(len(kept) * _SHRINK))]])
    return np.asarray(kept, np.int64)


def two_way_ridge(known: Gram, outliers: Gram, ridge: float) -> tuple[Doubles, float]:
    """Weights and bias of a ridge regression onto 1 for the outliers and 0 for the known."""
    both = Gram(len(known.products), 2)
    both.products = known.products + outliers.products
    both.sums = np.stack([known.sums.sum(axis=0), outliers.sums.sum(axis=0)])
    both.counts = np.array([known.counts.sum(), outliers.counts.sum()])
    mean, scatter, sums = both.scatter()
    weights = linalg.cho_solve(linalg.cho_factor(_with_ridge(scatter, ridge)), sums[1])
    return weights, both.counts[1] / both.counts.sum() - mean @ weights


def _templates(sums: Doubles, coordinates: int) -> tuple[Doubles, Doubles]:
    """The direction of each class's mean features, as the product of two matrices with `coordinates` columns and rows.

    A similarity to the class is no evidence by itself. It tells the fusion how much of a small cosine distance is
    owed to lighting and outline, which an outlier may share.
    """
    units = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30)
    axes = linalg.svd(units, full_matrices=False)[2][:coordinates] if coordinates else units[:0]
    return axes.T, axes @ units.T


def fit_head(known: Gram, outliers: Gram, prototypes: Floats, ridge: float, coordinates: int) -> Head:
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
    outlier, offset = two_way_ridge(known, outliers, ridge)
    template_axes, templates = _templates(sums, coordinates)
    projection = linear(
        np.column_stack([weights, outlier, template_axes]), np.r_[-mean @ weights, offset, -mean @ template_axes]
    )
    return Head(projection, linear(directions), linear(templates))


def with_outputs(head: Head, added: Linear, last: bool = False) -> Head:
    """The head with further template coordinates that the templates ignore, so that its signals stay as they are.

    The head's last coordinate keeps its place, which the novelty relies on, unless the new ones are to come `last`.
    """
    coordinates = len(head.templates.weights)
    at = np.full(len(added.bias), coordinates if last else max(coordinates - 1, 0))
    parts = zip(head.projection, added, strict=True)
    projection = Linear(*(np.insert(ours, head.axes + 1 + at, theirs, axis=-1) for ours, theirs in parts))
    templates = head.templates._replace(weights=np.insert(head.templates.weights, at, 0, axis=0))
    return Head(projection, head.directions, templates)


def without_added_outputs(head: Head, keep_last: bool) -> Head:
    """Undoes `with_outputs`."""
    used = np.asarray(head.templates.weights.any(axis=1))
    used[-1:] |= keep_last
    kept = np.r_[np.ones(head.axes + 1, bool), used]
    projection = Linear(*(part[..., kept] for part in head.projection))
    return Head(projection, head.directions, head.templates._replace(weights=head.templates.weights[used]))
