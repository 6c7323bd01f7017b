"""Learns visibility with no labels: from the boxes that the detector itself loses in degraded copies of the frames.

docs/format.md has the network's formulas.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from scipy import special

from ...data._messages import say, warn
from ...monitor._boxes.contents import CONFIDENCES, REGIONS, Visibility
from ...monitor._boxes.judge import describe_regions, whole_view
from ...monitor._boxes.overlap import overlaps
from ...monitor._format.codes import CAUSES, GRID
from ...monitor._format.contents import Floats, Indices, Mask
from ...monitor._format.tensor import Tensor
from ...monitor._tracking.sight import ALWAYS_NAMED, BLIND_BELOW, CLEAR_FROM
from .._examples import Examples
from .._fitting.linear import Adam, linear
from .._fitting.workers import in_parallel
from .degrade import KINDS, PATCHY, other_camera
from .gather import Binding, Reading, Sampler
from .judging import numbered_frames
from .truth import RIGHT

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
_SCENES, _HELD_OUT_SCENES = 560, 160
_MOST_ROUNDS = 3  # over a small set of frames
_COPIES = 4
_TWO_KINDS = 0.2  # of the copies
_LARGEST = 1.6  # a frame's longer side, in those of the input
_FOUND, _MARGIN = 0.25, 0.05  # a box counts from this confidence, and is sure if it is higher by the margin
_FEWEST_SCENES, _FEWEST_HELD_OUT = 20, 5  # with a sure box
_MOST_ERROR, _MOST_FALSE_ALARMS = 0.25, 0.05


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


def _copies(clear: Image.Image, scene: int, rng: Generator) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    """Gives each with its two kinds, of which the first ones take turns."""
    degrade = [function for function, _ in KINDS.values()]
    for first in (turn % len(KINDS) for turn in range(scene * _COPIES, (scene + 1) * _COPIES)):
        image, second = degrade[first](clear, rng.random(), rng), int(rng.integers(len(KINDS)))
        if rng.random() < _TWO_KINDS:
            yield degrade[second](image, 0.6 * rng.random(), rng), (first, second)
        else:
            yield image, (first, NO_KIND)


def _regions(boxes: Floats, view: Floats) -> Indices:
    centres = (boxes[:, :2] + boxes[:, 2:4] / 2 - view[2:4]) / (view[4:6] - view[2:4])
    return np.asarray((centres * GRID).astype(int).clip(0, GRID - 1) @ (1, GRID))


def _views_of(sampler: Sampler, clear: Image.Image, scene: int, rng: Generator, whole: bool) -> list[tuple[Any, ...]]:
    """Gives rows of `Views`. With `whole`, each also comes as a node has it that does not say where its frame lies."""
    least, tensor = max(_FOUND, sampler.confidence), sampler.maps[0]
    if not (first := sampler.read(np.asarray(clear))):
        return []
    is_sure = first.boxes[:, 4] >= least + _MARGIN
    sure, labels, views = first.boxes[is_sure], first.labels[is_sure], [first.view]
    if whole and not np.allclose(first.view[:6], (padded := whole_view(sampler.input))[:6], atol=2):
        views.append(padded)

    def rows(reading: Reading, kinds: tuple[int, int]) -> Iterator[tuple[Any, ...]]:
        confidences = reading.boxes[:, 4]
        same = (overlaps(sure[:, :4], reading.boxes[:, :4]) >= RIGHT) & (labels[:, None] == reading.labels)
        kept = (same & (confidences >= least)).any(axis=1)
        counts = (confidences[:, None] >= np.array(CONFIDENCES, np.float32)).sum(axis=0)
        for index, view in enumerate(views):
            found = (np.bincount(_regions(sure, view), weights, REGIONS) for weights in (None, kept))
            features = describe_regions(tensor, reading.maps, view)
            if np.isfinite(features).all():
                yield features, np.log1p(counts), *found, kinds, 2 * scene + index

    gathered = list(rows(first, (NO_KIND, NO_KIND)))
    for image, kinds in _copies(clear, scene, rng) if len(sure) else ():
        if reading := sampler.read(np.asarray(image)):
            gathered += rows(reading, kinds)
    return sorted(gathered, key=lambda row: row[-1])


def gather_views(binding: Binding, tensor: Tensor, frames: Examples, fitting: bool) -> Views | None:
    """For the fit, every other scene is shown as another camera would see it. None if too few have a sure box."""
    frames = frames.some(_SCENES if fitting else _HELD_OUT_SCENES)
    longest = _LARGEST * max(binding.model.preprocessing.input.extent[1:])
    rounds = min(_SCENES // len(frames), _MOST_ROUNDS) if fitting else 1

    def work(sampler: Sampler, job: tuple[int, Any]) -> list[tuple[Any, ...]]:
        position, frame = job
        if not isinstance(frame, np.ndarray):
            return []
        rng, image, rows = np.random.default_rng([frames.rows[position], fitting]), Image.fromarray(frame), []
        image.thumbnail((longest, longest), Image.Resampling.NEAREST, None)  # which keeps the sensor's noise
        for scene in range(position * rounds, (position + 1) * rounds):
            clear = other_camera(image, rng) if fitting and scene % 2 else image
            rows += _views_of(sampler, clear, scene, rng, fitting and scene % 4 < 2)
        return rows

    task = "degrading" if fitting else "checking visibility"
    found = in_parallel(partial(Sampler, binding, [tensor]), work, numbered_frames(frames, task))
    if not (rows := [row for rows in found for row in rows]):
        return None
    *floats, kinds, scenes = zip(*rows, strict=True)
    views = Views._make([*(np.array(column, np.float32) for column in floats), np.array(kinds), np.array(scenes)])
    with_objects = len(np.unique(views.scene[~views.clear] // (2 * rounds)))
    return views if with_objects >= (_FEWEST_SCENES if fitting else _FEWEST_HELD_OUT) else None


def learn_visibility(
    binding: Binding, taps: Sequence[Tensor], tap: int, fitting: Examples, held_out: Examples
) -> Visibility | None:
    """Gives None, with a warning, unless the estimate proves itself on the `held_out` frames."""
    held = gather_views(binding, taps[tap], held_out, fitting=False)
    if held is None or (views := gather_views(binding, taps[tap], fitting, fitting=True)) is None:
        fault = f"it needs a sure box in {_FEWEST_SCENES} frames to fit on, and in {_FEWEST_HELD_OUT} to calibrate with"
    else:
        network, seen = fit_visibility(tap, views, held)
        false_alarms = float((seen[held.clear] < BLIND_BELOW).mean())
        fault = f"its mean error would be {network.error:.2f}, and {false_alarms:.0%} of clear frames would look blind"
        if network.error <= _MOST_ERROR and false_alarms <= _MOST_FALSE_ALARMS:
            say(f"{len(views.clear):,} clear and degraded views of the frames taught the visibility")
            return network
    warn(f"the monitor gets no estimate of visibility, because {fault}: add frames")
    return None
