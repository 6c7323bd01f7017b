"""Runs the model over images, and hands on their features in blocks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ....monitor._backend.loader import open_backend
from ....monitor._backend.model_file import ModelFile, read_model
from ....monitor._backend.neighbours import why_not_together
from ....monitor._crops.batch import cells_of, pool
from ....monitor._crops.contents import Pooling
from ....monitor._format.contents import Floats, Indices, Mask, Model
from ....monitor._format.tensor import Tensor
from ....monitor._image.prepare import filler
from ....monitor._session import trial_inputs
from ..._examples import Sample
from ..._fitting.workers import in_parallel

MAX_WIDTH = 4096  # features of a tap, after pooling. Their Gram matrix takes 128 MiB.
_BLOCK = 512
_JOB, _JOB_BYTES = 64, 4 << 20  # the most inputs that a worker gets at a time
_BATCH = 16

Item = TypeVar("Item")


class Block(NamedTuple):
    labels: Indices
    folds: Indices
    chosen: Indices
    """The argmax of the model's own output."""
    logits: Floats
    features: list[Floats]
    """Samples x width, for each tap."""

    def where(self, rows: Mask) -> "Block":
        features = [values[rows] for values in self.features]
        return Block(self.labels[rows], self.folds[rows], self.chosen[rows], self.logits[rows], features)


def pooled(tensor: Tensor, most: int = MAX_WIDTH) -> Pooling:
    """The tap whole, or in the finest grid of cells that gives no more than `most` features."""
    if tensor.size <= most:
        return Pooling.whole(tensor)
    channels, height, width = tensor.extent
    index = np.arange(tensor.size).reshape(tensor.shape)
    if channels > most:  # then runs of neighbouring values are cells
        channels, height, width = 1, 1, tensor.size
    index = index.transpose(2, 0, 1) if tensor.layout == "hwc" and height * width < tensor.size else index
    index = index.reshape(channels, height, width)
    rows = max(1, min(height, math.isqrt(most // channels * height // width), most // channels))
    columns = min(width, most // channels // rows)
    corners = index[:, np.arange(rows) * height // rows][:, :, np.arange(columns) * width // columns]
    window = index[0, : math.ceil(height / rows), : math.ceil(width / columns)]
    return Pooling(tensor, np.sort(corners, axis=None).astype(np.uint16), window.ravel().astype(np.uint16))


def narrowed(tap: Pooling, kept: Indices) -> Pooling:
    """The same tap with only some of its features."""
    if len(kept) == tap.width:
        return tap
    if len(tap.corners):
        return tap._replace(corners=tap.corners[kept])
    return Pooling(tap.tensor, kept.astype(np.uint16), np.zeros(1, np.uint16))


class _Job(NamedTuple):
    inputs: NDArray[Any]
    labels: Indices
    folds: Indices


class _Worker:
    """One copy of the model, for one thread at a time."""

    def __init__(self, file: ModelFile, model: Model, logits: Tensor, taps: Sequence[Pooling], most: int) -> None:
        """It runs up to `most` crops at once."""
        self._tensors = tensors = [model.output, logits, *(tap.tensor for tap in taps)]
        self.backend = open_backend(file, model.preprocessing.input, model.batch, tensors, most=most)
        self._rows = len(self.backend.inputs)
        if self._rows > 1 and why_not_together(self.backend, tensors, *trial_inputs(model.preprocessing)):
            self._rows = 1
        self._cells = [cells_of(tap) for tap in (*map(Pooling.whole, tensors[:2]), *taps)]

    def run(self, job: _Job) -> Block:
        runs = []
        for start in range(0, len(job.inputs), self._rows):
            count = len(inputs := job.inputs[start : start + self._rows])
            self.backend.inputs[:count] = inputs
            self.backend.run(count)
            runs.append([pool(raw[:count], c) for raw, c in zip(self.backend.batches, self._cells, strict=True)])
        output, *raw = map(_with_constant, self._tensors, map(np.concatenate, zip(*runs, strict=True)))
        logits, *features = (tensor.decode(values) for tensor, values in zip(self._tensors[1:], raw, strict=True))
        usable = np.asarray(np.isfinite(logits).all(axis=1) & features[0].any(axis=1))
        for values in features:
            usable &= np.isfinite(np.einsum("ij,ij->i", values, values))
        block = Block(job.labels, job.folds, output.argmax(axis=1), logits, features)
        return block if usable.all() else block.where(usable)


def _with_constant(tensor: Tensor, rows: NDArray[Any]) -> NDArray[Any]:
    """A single logit stands behind a constant 0."""
    return np.insert(rows, 0, tensor.zero_point, axis=1) if tensor.single else rows


def _batched(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    return iter(lambda: list(islice(items, size)), [])


def _joined(blocks: Sequence[Block]) -> Block:
    labels, folds, chosen, logits, *features = map(
        np.concatenate, zip(*((*block[:-1], *block.features) for block in blocks), strict=True)
    )
    return Block(labels, folds, chosen, logits, features)


class Extractor(NamedTuple):
    path: Path
    model: Model
    logits: Tensor

    def blocks(self, samples: Iterable[Sample], taps: Sequence[Pooling]) -> Iterator[Block]:
        """Yields features in the samples' order, without those that a monitor would reject as bad input."""
        input = self.model.preprocessing.input
        size = max(1, min(_JOB, _JOB_BYTES // (input.size * np.dtype(input.dtype).itemsize)))
        # The jobs and their batches do not depend on the number of workers, so neither do the results.
        new_worker = partial(_Worker, read_model(self.path), self.model, self.logits, taps, min(size, _BATCH))
        blocks = in_parallel(new_worker, _Worker.run, self._jobs(samples, size))
        return map(_joined, _batched(blocks, _BLOCK // size))

    def _jobs(self, samples: Iterable[Sample], size: int) -> Iterator[_Job]:
        input = self.model.preprocessing.input
        prepared = np.empty(input.shape, input.dtype)
        fill = filler(self.model.preprocessing, prepared)
        rows = ((prepared.copy(), label, fold) for image, label, fold in samples if not fill(image))
        return (_Job(*map(np.array, zip(*job, strict=True))) for job in _batched(rows, size))
