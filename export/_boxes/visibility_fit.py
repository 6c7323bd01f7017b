"""Fits the network that estimates visibility. docs/format.md has its formulas."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import special

from ...monitor._boxes.contents import CONFIDENCES, REGIONS, Visibility
from ...monitor._format.codes import CAUSES, GRID
from ...monitor._format.contents import Floats, Indices, Mask
from ...monitor._tracking.sight import ALWAYS_NAMED, CLEAR_FROM
from .._fitting.linear import Adam, linear
from .degrade import KINDS, PATCHY

NO_KIND = -1
_NO_CAUSE = len(CAUSES)  # of a clear view, or of a kind that has no name
_CAUSE_OF = np.array([CAUSES.index(cause) if cause else _NO_CAUSE for _, cause in KINDS.values()] + [_NO_CAUSE])
_IS_PATCHY = np.array([name in PATCHY for name in KINDS] + [False])
_UNITS, _BATCH = 32, 32
_EPOCHS, _LEAST_STEPS = 60, 300
_RATE, _DECAY, _DROPOUT = 4e-3, 0.3, 0.35
_SPLICED = 0.5  # of the views
# This share of the clear views loses its boxes, but for a few weak ones, so that an empty road does not look blind.
_EMPTY_ROAD, _WEAK_BOXES = 0.3, 1.5
_KNOWN, _ABSOLUTE, _CAUSE = 1.5, 4.0, 1.0  # in the loss: of the known regions, the absolute error and the cause
_CHANCES, _PRECISION, _FEWEST_NAMINGS = (0.8, 0.9, 0.95, 0.99), 0.9, 8


class Views(NamedTuple):
    """Clear frames, each followed by its degraded copies. Each array has one item a view."""

    features: Floats
    """Regions x twice the channels."""
    counts: Floats
    """Of the view's own boxes, as the network takes them."""
    objects: Floats
    """For each region: how many sure boxes the clear frame has there."""
    kept: Floats
    """How many of those the view still has."""
    kinds: Indices
    """The two kinds that degraded it, each an index into KINDS or NO_KIND."""
    scene: Indices
    """Equal for the views whose regions show the same things."""

    def where(self, chosen: NDArray[Any]) -> "Views":
        return Views._make(column[chosen] for column in self)

    @property
    def clear(self) -> Mask:
        return np.asarray((self.kinds == NO_KIND).all(axis=1))

    @property
    def causes(self) -> Mask:
        """For each cause and for none, whether it is the view's. A view of two kinds has no true one."""
        return np.asarray((_CAUSE_OF[self.kinds[:, :1]] == np.arange(_NO_CAUSE + 1)) & (self.kinds[:, 1:] == NO_KIND))

    @property
    def visibility(self) -> Floats:
        return np.where(self.clear, 1, self.kept.sum(axis=1) / np.maximum(self.objects.sum(axis=1), 1))

    @property
    def everywhere(self) -> Floats:
        """The visibility, or NaN where it differs from place to place."""
        return np.where(_IS_PATCHY[self.kinds].any(axis=1), np.nan, self.visibility)


class _Network(NamedTuple):
    local: Floats
    places: Floats
    overall: Floats
    overall_bias: Floats
    mix: Floats
    kept: Floats
    kept_bias: Floats

    def __call__(self, views: Views, shares: Floats) -> tuple[Floats, ...]:
        """Gives the result of each layer. The last two are the regions' visibilities and the causes' chances."""
        units = np.maximum(np.tensordot(views.features, self.local, 1) + self.places, 0)
        summary = np.hstack([shares @ units, views.counts])
        context, causes = np.hsplit(summary @ self.overall + self.overall_bias, [_UNITS])
        mixed = np.maximum(units @ self.mix + context[:, None], 0)
        return units, summary, mixed, special.expit(mixed @ self.kept + self.kept_bias), special.softmax(causes, axis=1)


def _batch(views: Views, rows: Indices, rng: Generator) -> tuple[Views, Floats]:
    """Some views get one side from another view of their scene, as if only a part of the lens were dirty.

    Also gives each region's visibility where that is known without boxes, and NaN elsewhere.
    """
    batch, other = views.where(rows), views.where((rows + rng.choice([-2, -1, 1, 2], _BATCH)) % len(views.scene))
    down, across = np.divmod(np.arange(REGIONS), GRID)
    line = np.where(rng.random((_BATCH, 1)) < 0.7, across, down)
    spliced = (rng.random(_BATCH) < _SPLICED) & (other.scene == batch.scene)
    side = ((line < rng.integers(1, GRID, (_BATCH, 1))) == (rng.random((_BATCH, 1)) < 0.5)) & spliced[:, None]
    known = np.where(side, other.everywhere[:, None], batch.everywhere[:, None])
    taken = ((batch.objects * side).sum(axis=1) / np.maximum(batch.objects.sum(axis=1), 1))[:, None]
    batch.features[side], batch.kept[side] = other.features[side], other.kept[side]
    batch.counts[...] = np.log1p(np.expm1(batch.counts) * (1 - taken) + np.expm1(other.counts) * taken)
    batch.kinds[spliced] = np.maximum(batch.kinds, other.kinds)[spliced, :1]

    emptied = batch.clear & (rng.random(_BATCH) < _EMPTY_ROAD)
    batch.counts[emptied] = 0
    batch.counts[emptied, 0] = np.log1p(rng.poisson(_WEAK_BOXES, emptied.sum()))
    batch.features[...] *= (rng.random((_BATCH, 1, views.features.shape[2])) > _DROPOUT) / np.float32(1 - _DROPOUT)
    return batch, known


def _gradients(network: _Network, batch: Views, known: Floats, shares: Floats) -> list[Floats]:
    """Of the frame's absolute error, and of the cross-entropies for each sure box, known region, frame and cause.

    A frame with few boxes weighs less, since its share is mostly chance.
    """
    units, summary, mixed, regions, chances = network(batch, shares)
    total, clear, causes, seen = batch.objects.sum(axis=1), batch.clear, batch.causes, regions @ shares
    at_boxes = (batch.objects * regions - batch.kept) / (total[:, None] + 1)
    at_regions = at_boxes + _KNOWN / REGIONS * np.nan_to_num(regions - known)
    error, weight = seen - batch.visibility, np.where(clear, 1, total / (total + 1))
    at_frame = weight * (error / (seen * (1 - seen) + 0.02) + _ABSOLUTE * np.sign(error))
    at_odds = (at_regions + at_frame[:, None] * shares * regions * (1 - regions)).astype(np.float32)
    at_mixed = at_odds[..., None] * network.kept * (mixed > 0)
    at_causes = _CAUSE * causes.any(axis=1, keepdims=True) * (chances - causes)
    at_overall = np.hstack([at_mixed.sum(axis=1), at_causes], dtype=np.float32)
    at_summary = at_overall @ network.overall[:_UNITS].T
    at_units = (at_mixed @ network.mix.T + shares[:, None] * at_summary[:, None]) * (units > 0)

    def over_regions(inputs: Floats, errors: Floats) -> Floats:
        return np.tensordot(inputs, errors, ([0, 1], [0, 1]))

    return [
        *(over_regions(batch.features, at_units), at_units.sum(axis=0)),
        *(summary.T @ at_overall, at_overall.sum(axis=0)),
        *(over_regions(units, at_mixed), over_regions(mixed, at_odds), at_odds.sum()),
    ]


def _train(views: Views, shares: Floats) -> _Network:
    rng, outputs = np.random.default_rng(0), _UNITS + _NO_CAUSE + 1
    first = (views.features.shape[2], _UNITS), (REGIONS, _UNITS)
    shapes = *first, (_UNITS + len(CONFIDENCES), outputs), (outputs,), (_UNITS, _UNITS), (_UNITS,), (1,)
    network = _Network._make(rng.normal(0, 0.7 / shape[0] ** 0.5, shape).astype(np.float32) for shape in shapes)
    mean, spread = views.features.mean(axis=(0, 1)), views.features.std(axis=(0, 1))
    spread = np.maximum(spread, 0.05 * spread.mean() + 1e-6)  # a channel that hardly moves here may move on the road
    views = views._replace(features=(views.features - mean) / spread)
    rows = np.r_[np.arange(len(views.scene)), np.flatnonzero(views.clear)]  # the clear ones are few, and count twice
    adam = Adam(network, max(_EPOCHS * len(rows) // _BATCH, _LEAST_STEPS), _RATE, _DECAY)
    for _ in range(adam.steps):
        adam.step(_gradients(network, *_batch(views, rng.choice(rows, _BATCH), rng), shares))
    unscaled = network.local / spread[:, None]
    return network._replace(local=unscaled, places=network.places - mean @ unscaled)


def _named_from(chances: Floats, true: Mask) -> float:
    """Gives the lowest chance from which nearly all namings of a cause were true, or else 2."""
    for least in _CHANCES:
        if (named := chances >= least).sum() >= _FEWEST_NAMINGS and true[named].mean() >= _PRECISION:
            return least
    return 2.0


def fit_visibility(tap: int, views: Views, held_out: Views) -> tuple[Visibility, Floats]:
    """Also gives the estimate for each of the `held_out` views, which set its error and when it names a cause."""
    shares = (views.objects / np.maximum(views.objects.sum(axis=1, keepdims=True), 1)).sum(axis=0)
    shares = (0.9 * shares / shares.sum() + 0.1 / REGIONS).astype(np.float32)  # other cameras have objects elsewhere
    network = _train(views, shares)
    *_, regions, chances = network(held_out, shares)
    seen, causes, named_from = regions @ shares, held_out.causes, []
    for cause, own, true in zip(CAUSES, chances.T, causes.T, strict=False):
        counted = causes.any(axis=1) & ((seen < CLEAR_FROM) | (cause == ALWAYS_NAMED))  # as health would name it
        named_from.append(_named_from(own[counted], true[counted]))
    visibility = Visibility(
        tap=tap,
        local=linear(network.local),
        places=network.places,
        shares=shares,
        overall=linear(network.overall, network.overall_bias),
        mix=linear(network.mix),
        kept=linear(network.kept[:, None], network.kept_bias),
        named_from=np.array(named_from, np.float32),
        error=float(np.abs(seen - held_out.visibility)[~held_out.clear].mean()),
    )
    return visibility, seen
