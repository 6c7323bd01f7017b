"""Fits the matcher: one ridge regression from the features of all taps onto the classes, the subjects and the field.

A second pass over the features would double a check's time. So the regression reads the outputs that the heads make
anyway, and each head gets a few more, which carry most of what the others lack.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ....monitor._crops.batch import mapped
from ....monitor._crops.contents import Head
from ....monitor._format.contents import Doubles, Floats, Indices, Linear
from ..._examples import NO_ROW
from ..._fitting.linear import as_int8, linear
from ..fit.head import with_outputs
from .crops import Crops

_HOME = 24.0  # all the training data weighs as much as this many tracks of the field
_RIDGE = 10.0  # in the same unit, for features of variance 1
_CONSTANT = 30.0  # the last feature. It is large, so that the ridge leaves the bias alone.
_LANES, _FEWEST_ADDED = 16, 7  # the kernel works on whole vectors, so a head's outputs are rounded up to those


class Sums(NamedTuple):
    """The weighted products of the features with themselves, and with the targets."""

    features: Floats
    targets: Floats

    def plus(self, other: "Sums", factor: float = 1) -> "Sums":
        return Sums(*(ours + np.float32(factor) * theirs for ours, theirs in zip(self, other, strict=True)))


class Matcher(NamedTuple):
    heads: tuple[Head, ...]
    linear: Linear

    def __call__(self, crops: Crops) -> Floats:
        cuts = np.cumsum([len(head.projection.weights) for head in self.heads])[:-1]
        matches = np.empty((len(crops.labels), len(self.linear.bias)), np.float32)
        for rows, features in crops.blocks():
            taps = zip(self.heads, np.split(features, cuts, axis=1), strict=True)
            matches[rows] = mapped(self.linear, np.hstack([mapped(head.projection, tap) for head, tap in taps]))
        return matches


class Regression:
    """Holds the training data's share of the fit, so that the field can be fitted again without some of its tracks."""

    def __init__(self, heads: Sequence[Head], home: Crops, labels: int) -> None:
        """`labels` counts the classes and the named subjects."""
        edges = np.cumsum([0, *(len(head.projection.weights) for head in heads)])
        self._heads, self._labels, self._taps = heads, labels, [slice(*pair) for pair in pairwise(edges)]
        self._mean = home.features.mean(axis=0, dtype=np.float32)
        self._spread = np.empty_like(self._mean)
        for tap in self._taps:  # of unit-length features, whose variances sum to 1 - |mean|^2
            self._spread[tap] = np.sqrt(max(1 - self._mean[tap] @ self._mean[tap], 1e-4) / len(self._mean[tap]))
        self.home = self.sums(home, np.full(len(home.labels), _HOME / len(home.labels)), in_field=False)
        self.home.features[np.diag_indices_from(self.home.features)] += _RIDGE

    def columns(self, labels: Indices) -> Indices:
        """Among the matches."""
        return np.where(labels == NO_ROW, self._labels, labels)

    def sums(self, crops: Crops, weights: Doubles, in_field: bool = True) -> Sums:
        width = len(self._mean) + 1
        total = Sums(np.zeros((width, width), np.float32), np.zeros((width, self._labels + 2), np.float32))
        for rows, features in crops.blocks():
            roots = np.sqrt(weights[rows]).astype(np.float32)[:, None]
            standard = np.column_stack([(features - self._mean) / self._spread, np.full_like(roots, _CONSTANT)]) * roots
            targets = np.zeros((len(features), self._labels + 2), np.float32)
            targets[np.arange(len(features)), self.columns(crops.labels[rows])], targets[:, -1] = 1, in_field
            total.features[...] += standard.T @ standard
            total.targets[...] += standard.T @ (targets * roots)
        return total

    def solve(self, sums: Sums) -> Matcher:
        factor = linalg.cho_factor(sums.features, check_finite=False)
        ideal = linalg.cho_solve(factor, sums.targets, check_finite=False)
        heads = tuple(self._widened(head, tap, sums, ideal) for head, tap in zip(self._heads, self._taps, strict=True))
        bases = [*(self._basis(head, tap) for head, tap in zip(heads, self._taps, strict=True)), np.ones((1, 1), "f4")]
        blocks = list(zip(bases, [*self._taps, slice(-1, None)], strict=True))
        half, targets = (np.vstack([basis.T @ part[tap] for basis, tap in blocks]) for part in sums)
        products = np.hstack([half[:, tap] @ basis for basis, tap in blocks])
        weights = _least_squares(products, targets)
        at_mean = [mapped(head.projection, self._mean[tap]) for head, tap in zip(heads, self._taps, strict=True)]
        return Matcher(heads, linear(weights[:-1], _CONSTANT * weights[-1] - np.hstack(at_mean) @ weights[:-1]))

    def _basis(self, head: Head, tap: slice) -> Floats:
        """A head's projection, for standardised features."""
        return np.asarray(head.projection.weights * head.projection.scale * self._spread[tap, None], np.float32)

    def _widened(self, head: Head, tap: slice, sums: Sums, ideal: Floats) -> Head:
        """Adds the main directions of that part of the `ideal` weights which the head's outputs cannot express."""
        products, basis = sums.features[tap, tap], self._basis(head, tap)
        width, outputs = basis.shape
        count = min(-(outputs + _FEWEST_ADDED) % _LANES + _FEWEST_ADDED, width - outputs, ideal.shape[1])
        if count <= 0:
            return head
        half = basis.T @ products
        lacking = (ideal[tap] - basis @ _least_squares(half @ basis, half @ ideal[tap])).astype(np.float32)
        added = lacking @ np.linalg.eigh(lacking.T @ products @ lacking)[1][:, -count:] / self._spread[tap, None]
        exact = linear(added, -self._mean[tap] @ added)
        return with_outputs(
            head, as_int8(exact, self._mean[tap]) if head.projection.weights.dtype == np.int8 else exact
        )


def _least_squares(products: Floats, targets: Floats) -> Doubles:
    """A small ridge keeps the weights moderate where some outputs repeat others."""
    steadied = products + np.diag(1e-4 * products.diagonal().astype(np.float64) + 1e-12)
    return np.asarray(np.linalg.solve(steadied, targets), np.float64)
