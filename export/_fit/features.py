"""Runs the model over images, and hands on their features in blocks."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...monitor._backend.loader import Backend, open_backend
from ...monitor._format.contents import Floats, Model, Pooling
from ...monitor._format.tensor import Tensor
from .._augment.degrade import Pixels

MAX_WIDTH = 4096  # features of a tap, after pooling. Their Gram matrix takes 128 MiB.
_BLOCK = 512
_WORKERS = min(os.cpu_count() or 1, 4)
_JOB_BYTES = 4 << 20

Item = TypeVar("Item")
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


class _Worker:
    """One copy of the model, for one thread at a time."""

    def __init__(self, backend: Backend, taps: Sequence[Pooling]) -> None:
        self._backend = backend
        self._cells = [np.add.outer(tap.window, tap.corners, dtype=np.intp) for tap in taps]

    def run(self, job: list[tuple[NDArray[Any], int, int]]) -> list[tuple[Any, ...]]:
        (output, logits, *raw), rows = self._backend.tensors, []
        for input, label, fold in job:
            self._backend.input[...] = input
            self._backend.run()
            features = [r.take(c).max(axis=0) if c.size else r.copy() for r, c in zip(raw, self._cells, strict=True)]
            rows.append((label, fold, output.argmax(), logits.copy(), *features))
        return rows


def _batched(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    return iter(lambda: list(islice(items, size)), [])


class Extractor(NamedTuple):
    path: Path
    model: Model
    logits: Tensor

    def blocks(self, samples: Iterable[Sample], taps: Sequence[Pooling]) -> Iterator[Block]:
        """In the samples' order, without those that a monitor would reject as bad input."""
        tensors = [self.logits, *(tap.tensor for tap in taps)]
        return (_block(rows, tensors) for rows in _batched(self._rows(samples, taps), _BLOCK))

    def _rows(self, samples: Iterable[Sample], taps: Sequence[Pooling]) -> Iterator[tuple[Any, ...]]:
        """The runtimes let go of the interpreter lock, so copies of the model run while more samples are made."""
        input, tensors = self.model.preprocessing.input, [self.model.output, self.logits, *(t.tensor for t in taps)]
        prepared = np.empty(input.shape, input.dtype)
        fill = self.model.preprocessing.filler(prepared)
        inputs = ((prepared.copy(), label, fold) for image, label, fold in samples if not fill(image))
        with ExitStack() as stack:
            backends = (open_backend(self.path, input, self.model.batch, tensors) for _ in range(_WORKERS))
            workers = [_Worker(stack.enter_context(closing(backend)), taps) for backend in backends]
            pool = stack.enter_context(ThreadPoolExecutor(_WORKERS))
            running: deque[Future[list[tuple[Any, ...]]]] = deque()
            for worker, job in zip(cycle(workers), _batched(inputs, max(1, min(64, _JOB_BYTES // prepared.nbytes)))):
                if len(running) == _WORKERS:  # the oldest job is this worker's
                    yield from running.popleft().result()
                running.append(pool.submit(worker.run, job))
            for future in running:
                yield from future.result()


def _block(rows: list[tuple[Any, ...]], tensors: Sequence[Tensor]) -> Block:
    labels, folds, chosen, *raw = map(np.array, zip(*rows, strict=True))
    logits, *features = (tensor.decode(values) for tensor, values in zip(tensors, raw, strict=True))
    usable = np.isfinite(logits).all(axis=1)
    for values in features:
        usable &= np.isfinite(np.einsum("ij,ij->i", values, values))
    usable &= features[0].any(axis=1)
    return Block(labels[usable], folds[usable], chosen[usable], logits[usable], [f[usable] for f in features])
