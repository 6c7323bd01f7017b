"""Lays a monitor out in memory for the kernel, which trusts every size and address that it finds there.

A plan is the only way to the kernel, and it validates the contents first.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.codes import RESULT, SCORES
from .._format.contents import Floats, Linear
from .._format.knowledge import Knowledge
from .._format.tensor import Tensor
from .._jit.arena import Arena, aligned
from .._jit.linear import LINEAR, NATIVE_TYPES, READ, SOURCE, TERMS_AT_ONCE
from .contents import FIELD_SIGNALS, FIRST_SIGNAL, SIGNALS, Adaptation, CropFile, Head, Pooling
from .steps import ADAPT, ADAPTATION, DECIDE, FUSE, JUDGE_ROWS, PLAN
from .validation import validate

_VECTOR_BYTES = 16  # on every processor


def buffer_for(tensor: Tensor, rows: int = 1) -> NDArray[Any]:
    """Flat room for a tensor's raw values, in a type that the kernel reads."""
    return aligned(rows * tensor.size, tensor.dtype if tensor.dtype in NATIVE_TYPES else np.float32)


def _templates(head: Head) -> Floats:
    """A row for each class: its bias, then its weights."""
    weights, scale, bias = head.templates
    return np.column_stack([bias, (weights * scale).T]).ravel()


class Plan(Arena):
    """Judges the tensors in its buffers. One thread at a time.

    `buffers` are those of `contents.tensors`: flat, or with a flat row for each crop of a batch. The prediction is the
    argmax of `output`, if given, else of the logits.
    """

    judge_rows: Callable[[int], list[bytes]]
    """Gives the record of each of so many rows."""

    def __init__(self, contents: CropFile, buffers: Sequence[NDArray[Any]], output: NDArray[Any] | None = None) -> None:
        validate(contents)
        super().__init__()
        self._kept += [buffers, output]
        knowledge, fusion = contents.knowledge, contents.rule.fusion
        heads = fusion.heads if fusion else ()
        taps = [Pooling.whole(contents.rule.logits), *contents.rule.taps]
        sources = [self._source(tap, buffer) for tap, buffer in zip(taps, buffers, strict=True)]
        chooser = sources[0] if output is None else self._source(Pooling.whole(contents.model.output), output)
        rows = min(len(np.atleast_2d(buffer)) for buffer in (*buffers, output) if buffer is not None)
        adaptation = fusion.adaptation if fusion else None
        linears: list[Linear | None] = [contents.rule.autoencoder]
        if fusion:
            linears += [fusion.decoder, fusion.novelty, adaptation.matcher if adaptation else None]
            linears += [linear for head in heads for linear in (head.projection, head.directions)]
        outputs, groups, values = fusion.outputs if fusion else 0, len(knowledge.groups), knowledge.offsets[-1]
        room = max(*(tap.width for tap in taps), outputs)
        # A map writes past its last output, so the record's parts lie in the order in which they are made.
        result = aligned(RESULT.itemsize // 4 + outputs + groups + values, np.float32)
        body = result.ctypes.data + RESULT.itemsize
        fields = {
            "score": SCORES.index(contents.rule.score),
            "classes": len(knowledge.ids),
            "groups": groups,
            "values": values,
            "probabilities": contents.rule.probabilities,
            "taps": len(contents.rule.taps),
            "rows": rows,
            "order": self._place(contents.rule.order, np.uint16),
            "starts": self._place(knowledge.offsets, np.int64),
            "prototypes": self._place(np.add(knowledge.choices, knowledge.offsets[:-1]), np.uint16),
            "sources": self._keep(SOURCE.array(chooser, *sources)),
            "linears": self._keep(LINEAR.array(*(self._linear(linear) if linear else {} for linear in linears))),
            "coefficients": self._place(fusion.coefficients if fusion else [], np.float32),
            "templates": self._place(np.concatenate([[], *map(_templates, heads)]), np.float32),
            "offsets": self._place(contents.rule.offsets or np.zeros(len(knowledge.ids)), np.float32),
            "adaptation": self._adaptation(adaptation, knowledge) if adaptation else 0,
            "decide": DECIDE.address(),
            "fuse": FUSE.address() if fusion else 0,
            **{name: self._place(np.zeros(room), np.float32) for name in ("features", "by_class", "embeddings")},
            "signals": self._place(np.zeros(FIRST_SIGNAL + (SIGNALS + 1) * len(heads)), np.float32),
            "levels": self._place(np.full(values, -np.inf), np.float32),
            "seen": self._place(np.zeros(groups), np.int64),
            "result": self._keep(result),
            "result_bytes": result.nbytes,
            "outputs": body,
            "others": body + 4 * outputs,
            "reading": body + 4 * (outputs + groups),
            "threshold": contents.threshold,
        }
        self._address = self._keep(PLAN.array(fields))
        self.judge_rows = self._bound(JUDGE_ROWS.function)

    def _bound(self, entry: Callable[..., Any]) -> Callable[..., Any]:
        bound = partial(entry, self._address)
        bound.kept = self._kept  # type: ignore[attr-defined]  # so it may outlive the plan
        return bound

    def judge(self) -> bytes:
        """Gives the record of the first row."""
        return self.judge_rows(1)[0]

    def _source(self, tap: Pooling, buffer: NDArray[Any]) -> dict[str, float]:
        fits = buffer.ndim <= 2 and buffer.shape[-1] == tap.tensor.size and buffer.flags.c_contiguous
        if not fits or buffer.dtype.name not in NATIVE_TYPES:
            raise ValueError(f"the buffer does not fit {tap.tensor}")
        # Floats given for 16-bit integers are real values, which the buffer's type would take for raw ones.
        direct = np.dtype(tap.tensor.dtype).kind == buffer.dtype.kind
        places = int(tap.corners.max(initial=0)) + 1
        is_small = len(tap.window) > 1 and places * buffer.itemsize <= _VECTOR_BYTES * tap.width
        return {
            "read": READ.address(buffer.dtype.name),
            "count": tap.tensor.size,
            "width": tap.width,
            "terms": len(tap.window),
            "buffer": buffer.ctypes.data,
            "stride": tap.tensor.size * buffer.itemsize,
            "format": ord(buffer.dtype.char) if direct else 0,
            "everywhere": self._place(np.zeros(places), buffer.dtype) if is_small else 0,
            "places": places,
            "rank": len(tap.tensor.shape),
            "shape": self._place(tap.tensor.shape, np.int64),
            "corners": self._place(tap.corners, np.uint16),
            "window": self._place([*tap.window, *tap.window[-1:].repeat(TERMS_AT_ONCE)], np.uint16),
            "scale": tap.tensor.scale,
            "zero": tap.tensor.zero_point,
        }

    def _adaptation(self, adaptation: Adaptation, knowledge: Knowledge) -> int:
        rows, reaches, matches = adaptation.marked
        fields = {
            "score": ADAPT.address(),
            "classes": len(knowledge.ids),
            "subjects": len(knowledge.subjects),
            **{name: self._place(np.zeros(len(adaptation.matcher.bias)), np.float32) for name in ("matches", "gaps")},
            "signals": self._place(np.zeros(FIELD_SIGNALS), np.float32),
            "used": len(adaptation.signals),
            "ids": self._place(adaptation.signals, np.int64),
            "coefficients": self._place(adaptation.coefficients, np.float32),
            "marked": len(rows),
            "marked_rows": self._place(rows, np.int64),
            "marked_reaches": self._place(reaches, np.float32),
            "marked_matches": self._place(matches, np.float32),
            "least_match": adaptation.least_match,
        }
        return self._keep(ADAPTATION.array(fields))
