"""Learns visibility with no labels: from the boxes that the detector itself loses in degraded copies of the frames."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image

from ...data._messages import say, warn
from ...monitor._boxes.contents import CONFIDENCES, REGIONS, Visibility
from ...monitor._boxes.judge import describe_regions, whole_view
from ...monitor._boxes.overlap import overlaps
from ...monitor._format.codes import GRID
from ...monitor._format.contents import Floats, Indices
from ...monitor._format.tensor import Tensor
from ...monitor._tracking.sight import BLIND_BELOW
from .._examples import Examples
from .._fitting.workers import in_parallel
from .degrade import KINDS, other_camera
from .gather import Binding, Reading, Sampler
from .judging import numbered_frames
from .truth import RIGHT
from .visibility_fit import NO_KIND, Views, fit_visibility

_SCENES, _HELD_OUT_SCENES = 560, 160
_MOST_ROUNDS = 3  # over a small set of frames
_COPIES = 4
_TWO_KINDS = 0.2  # of the copies
_LARGEST = 1.6  # a frame's longer side, in those of the input
_FOUND, _MARGIN = 0.25, 0.05  # a box counts from this confidence, and is sure if it is higher by the margin
_FEWEST_SCENES, _FEWEST_HELD_OUT = 20, 5  # with a sure box
_MOST_ERROR, _MOST_FALSE_ALARMS = 0.25, 0.05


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
