"""Runs the model over images, and hands on their features in blocks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..monitor._backend import open_backend
from ..monitor._contents import Floats, Model, Pooling
from ..monitor._tensor import Tensor
from ._degrade import Pixels

MAX_WIDTH = 4096  # features of a tap, after pooling. Their Gram matrix takes 128 MiB.
_BLOCK = 512

Indices = NDArray[np.int64]


class Sample(NamedTuple):
    image: Pixels
    label: int
    """A row of the knowledge base, or NO_CLASS."""
    fold: int = 0


class Block(NamedTuple):
    labels: Indices
    folds: Indices
    chosen: Indices
    """The argmax of the model's own output."""
    logits: Floats
    features: list[Floats]
    """Samples x width, for each tap."""


def pooled(tensor: Tensor) -> Pooling:
    """The tap whole, or in the finest grid of cells that gives at most MAX_WIDTH features."""
    if tensor.size <= MAX_WIDTH:
        return Pooling.whole(tensor)
    channels, height, width = tensor.extent
    index = np.arange(tensor.size).reshape(tensor.shape)
    if channels > MAX_WIDTH:  # then runs of neighbouring values are cells
        channels, height, width = 1, 1, tensor.size
    index = index.transpose(2, 0, 1) if tensor.layout == "hwc" and height * width < tensor.size else index
    index = index.reshape(channels, height, width)
    rows = max(1, min(height, math.isqrt(MAX_WIDTH // channels * height // width), MAX_WIDTH // channels))
    columns = min(width, MAX_WIDTH // channels // rows)
    corners = index[:, np.arange(rows) * height // rows][:, :, np.arange(columns) * width // columns]
    window = index[0, : -(-height // rows), : -(-width // columns)]
    return Pooling(tensor, np.sort(corners, axis=None).astype(np.uint16), window.ravel().astype(np.uint16))


def narrowed(tap: Pooling, kept: Indices) -> Pooling:
    """The same tap with only some of its features."""
    if len(kept) == tap.width:
        return tap
    if len(tap.corners):
        return tap._replace(corners=tap.corners[kept])
    return Pooling(tap.tensor, kept.astype(np.uint16), np.zeros(1, np.uint16))


class Extractor(NamedTuple):
    path: Path
    model: Model
    logits: Tensor

    def blocks(self, samples: Iterable[Sample], taps: Sequence[Pooling]) -> Iterator[Block]:
        """Leaves out the samples that a monitor would reject as bad input."""
        preprocessing = self.model.preprocessing
        tensors = [self.model.output, self.logits, *(tap.tensor for tap in taps)]
        cells = [np.add.outer(tap.window, tap.corners, dtype=np.intp) for tap in taps]
        with closing(open_backend(self.path, preprocessing.input, self.model.batch, tensors)) as backend:
            fill, (output, logits, *raw) = preprocessing.filler(backend.input), backend.tensors
            rows: list[tuple[Any, ...]] = []
            for image, label, fold in samples:
                if fill(image):
                    continue
                backend.run()
                features = [r.take(c).max(axis=0) if c.size else r.copy() for r, c in zip(raw, cells, strict=True)]
                rows.append((label, fold, output.argmax(), logits.copy(), *features))
                if len(rows) == _BLOCK:
                    yield _block(rows, tensors[1:])
                    rows = []
            if rows:
                yield _block(rows, tensors[1:])


def _block(rows: list[tuple[Any, ...]], tensors: Sequence[Tensor]) -> Block:
    labels, folds, chosen, *raw = map(np.array, zip(*rows, strict=True))
    logits, *features = (tensor.decode(values) for tensor, values in zip(tensors, raw, strict=True))
    usable = np.isfinite(logits).all(axis=1)
    for values in features:
        usable &= np.isfinite(np.einsum("ij,ij->i", values, values))
    usable &= features[0].any(axis=1)
    return Block(labels[usable], folds[usable], chosen[usable], logits[usable], [f[usable] for f in features])
