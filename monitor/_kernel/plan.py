"""Lays a monitor out in memory for the kernel, which trusts every size and address that it finds there."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._format.contents import SCORES, Contents, Linear, Pooling
from .._format.tensor import Tensor
from . import rule
from .compile import compiled
from .lanes import LANES
from .linear import LINEAR, NATIVE_TYPES, SOURCE

_CACHE_LINE = 64


def _aligned(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, with room behind them for the kernel's last 64 lanes."""
    size = np.dtype(dtype).itemsize
    block = np.zeros((count + LANES) * size + _CACHE_LINE, np.uint8)
    start = -block.ctypes.data % _CACHE_LINE
    return block[start : start + count * size].view(dtype)


def buffer_for(tensor: Tensor) -> NDArray[Any]:
    """Room for a tensor's raw values, in a type that the kernel reads."""
    return _aligned(tensor.size, tensor.dtype if tensor.dtype in NATIVE_TYPES else np.float32)


class Plan:
    """`judge()` reads the buffers and fills `record`. One thread at a time.

    `kernel(address, id(arrays))` reads a tuple of arrays instead, and returns whether it could.
    `buffers` are those of `contents.tensors`. The prediction is the argmax of `output`, if given, else of the logits.
    """

    def __init__(self, contents: Contents, buffers: Sequence[NDArray[Any]], output: NDArray[Any] | None = None) -> None:
        self._kept: list[object] = [buffers, output]  # whatever the kernel has the address of
        knowledge, fusion = contents.knowledge, contents.fusion
        opinions = fusion.opinions if fusion else ()
        taps = [Pooling.whole(contents.logits), *contents.taps]
        sources = [self._source(tap, buffer) for tap, buffer in zip(taps, buffers, strict=True)]
        chooser = sources[0] if output is None else self._source(Pooling.whole(contents.model.output), output)
        linears = [contents.autoencoder, *([fusion.reader] if fusion else [])]
        linears += [linear for opinion in opinions for linear in opinion]
        room = max(*(tap.width for tap in taps), sum(len(opinion.projection.bias) for opinion in opinions))
        values = knowledge.offsets[-1]
        result = _aligned(rule.RESULT.itemsize // 4 + values, np.float32)
        fields = {
            "score": SCORES.index(contents.score),
            "classes": len(knowledge.ids),
            "groups": len(knowledge.groups),
            "values": values,
            "probabilities": contents.probabilities,
            "taps": len(contents.taps),
            "order": self._place(contents.order, np.uint16),
            "offsets": self._place(knowledge.offsets, np.int64),
            "prototypes": self._place(np.add(knowledge.choices, knowledge.offsets[:-1]), np.uint16),
            "sources": self._place([chooser, *sources], SOURCE),
            "linears": self._place([self._linear(linear) for linear in linears], LINEAR),
            "odds": self._place(fusion.odds if fusion else [], np.float32),
            "room": room,
            **{name: self._place(np.zeros(room), np.float32) for name in ("features", "by_class", "points")},
            "signals": self._place(np.zeros(rule.FIRST_SIGNAL + rule.SIGNALS * len(opinions)), np.float32),
            "seen": self._place(np.zeros(len(knowledge.groups)), np.int64),
            "result": result.ctypes.data,
            "reading": result.ctypes.data + rule.RESULT.itemsize,
            "threshold": contents.threshold,
        }
        self.address = self._place([tuple(fields[name] for name in rule.PLAN.names or ())], rule.PLAN)
        kernel: Any = compiled(rule.judge, rule.SIGNATURE)
        self.kernel = kernel.get_overload(rule.SIGNATURE)  # two integers need no dispatch
        self.judge = partial(self.kernel, self.address, 0)
        self.judge.kept = self._kept, result  # type: ignore[attr-defined]  # so `judge` may outlive the plan
        self.record = result.data.cast("B")

    def _place(self, values: ArrayLike, dtype: DTypeLike) -> int:
        flat = np.array(values, dtype).ravel()
        copy = _aligned(len(flat), dtype)
        copy[:] = flat
        self._kept.append(copy)
        return int(copy.ctypes.data)

    def _source(self, tap: Pooling, buffer: NDArray[Any]) -> tuple[float, ...]:
        if buffer.shape != (tap.tensor.size,) or not buffer.flags.c_contiguous:
            raise ValueError(f"the buffer does not fit {tap.tensor}")
        raw = 0, buffer.ctypes.data, NATIVE_TYPES.index(buffer.dtype.name), buffer.size
        # Floats given for 16-bit integers are real values, which the buffer's type would take for raw ones.
        direct = np.dtype(tap.tensor.dtype).kind == buffer.dtype.kind
        shape = len(tap.tensor.shape), self._place(tap.tensor.shape, np.int64)
        array = id(np.ndarray), id(np.dtype(buffer.dtype.name)) if direct else 0, *shape
        cells = tap.width, self._place(tap.corners, np.uint16), len(tap.window), self._place(tap.window, np.uint16)
        return *raw, *array, *cells, tap.tensor.scale, tap.tensor.zero_point

    def _linear(self, linear: Linear) -> tuple[int, ...]:
        weights = self._place(linear.weights, linear.weights.dtype), NATIVE_TYPES.index(linear.weights.dtype.name)
        vectors = self._place(linear.scale, np.float32), self._place(linear.bias, np.float32)
        return *weights, *linear.weights.shape, *vectors
