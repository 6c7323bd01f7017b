"""From a detector's outputs to its boxes, as the family's own code decodes them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .._format.codes import NO_CLASS
from .._format.contents import Floats
from .._format.errors import InputError
from .._format.probe import noise
from .._jit.compile import compiled
from .._jit.lanes import higher, short_loops
from .._jit.memory import ahead, start_of
from .._task import Decoder
from .contents import DECODER_FINGERPRINT, MAX_BOXES, BoxFile, Decoding, Output

Raw = Sequence[NDArray[Any]]

STRIDES = (8, 16, 32, 64)


def suppress(boxes: Any, groups: Any, most_overlap: float, kept: Any, keep: Any) -> None:
    """Marks in `keep` the boxes to keep, given as x, y, width, height from the most confident down.

    Groups do not compete. Only the first `len(kept)` that are kept suppress others, which bounds the time for a broken
    model.
    """
    short_loops()
    count = 0
    for index in range(boxes.shape[0]):
        a, alone = ahead(start_of(boxes), index * boxes.shape[1]), True
        for slot in range(count):
            if groups[kept[slot]] == groups[index]:
                b = ahead(start_of(boxes), kept[slot] * boxes.shape[1])
                wide = higher(min(a[0] + a[2], b[0] + b[2]) - higher(a[0], b[0]), 0.0)
                tall = higher(min(a[1] + a[3], b[1] + b[3]) - higher(a[1], b[1]), 0.0)
                if wide * tall > most_overlap * (a[2] * a[3] + b[2] * b[3] - wide * tall):
                    alone = False
                    break
        keep[index] = alone
        if alone and count < kept.shape[0]:
            kept[count] = index
            count += 1


SUPPRESS = types.void(types.float32[:, ::1], types.float64[::1], types.float64, types.int64[::1], types.boolean[::1])


def grid(height: int, width: int, cells: int) -> Floats | None:
    """The column, row and stride of each of YOLOX's cells. None if a pyramid on this input has another number."""
    for depth in range(1, len(STRIDES) + 1):
        levels = [np.mgrid[: height // s, : width // s, s : s + 1].reshape(3, -1).T for s in STRIDES[:depth]]
        if sum(map(len, levels)) == cells:
            return np.concatenate(levels, dtype=np.float32)[:, [1, 0, 2]]
    return None


def stacked(boxes: Any, confidences: Any, classes: Any) -> Floats:
    """One row a box: x, y, width, height, confidence and class. Raises ValueError where the three do not match."""
    places, sure, kinds = np.asarray(boxes), np.asarray(confidences), np.asarray(classes)
    count = sure.size
    if places.size != 4 * count or kinds.size != count or (count and places.shape[-1] != 4):
        raise ValueError(
            f"the boxes have the shape {places.shape}, for {count} confidences and {kinds.size} classes:"
            " give x, y, width and height, one confidence and one class for each box"
        )
    rows = np.empty((count, 6), np.float32)
    rows[:, :4], rows[:, 4], rows[:, 5] = places.reshape(count, 4), sure.ravel(), kinds.ravel()
    return rows


def as_real(outputs: Sequence[Output], raw: Raw) -> list[Floats]:
    return [tensor.decode(values).reshape(1, *shape) for (tensor, shape), values in zip(outputs, raw, strict=True)]


def _dense(decoding: Decoding, raw: Raw) -> tuple[Floats, NDArray[np.intp]]:
    """Decodes an output with a score for every class of every cell. Only cells that may pass become floats."""
    (tensor, shape), objectness = decoding.outputs[0], decoding.family != "yolov8"
    table = raw[0].reshape(shape).T if decoding.transposed else raw[0].reshape(shape)
    highest = table[:, 4] if objectness else table[:, 4:].max(axis=1)
    cells = np.flatnonzero(~(tensor.decode(highest) < np.float32(decoding.confidence)))  # keeps NaN
    rows = tensor.decode(table[cells])
    scores = rows[:, 5:] * rows[:, 4:5] if objectness else rows[:, 4:]
    return np.column_stack([rows[:, :4], scores.max(axis=1), scores.argmax(axis=1).astype(np.float32)]), cells


def candidates(decoding: Decoding, height: int, width: int) -> Callable[[Raw], Floats]:
    """A function from raw outputs to rows like those of `stacked`, in the input's pixels, before NMS."""
    unit = np.float32(1) if decoding.in_pixels else np.array([width, height] * 2, np.float32)
    cells: Any = grid(height, width, max(decoding.outputs[0].shape, default=0)) if decoding.family == "yolox" else None

    def decode(raw: Raw) -> Floats:
        if decoding.function:
            return stacked(*decoding.function(*as_real(decoding.outputs, raw)))
        if decoding.family == "ssd":
            boxes, classes, confidences, count = as_real(decoding.outputs, raw)
            rows = stacked(boxes, confidences, classes)[: max(int(count.item()), 0)]
        elif decoding.family == "end-to-end":
            rows = as_real(decoding.outputs, raw)[0][0]
        else:
            rows, chosen = _dense(decoding, raw)
            if decoding.family == "yolox":
                cell = cells[chosen]
                rows[:, :2] = (rows[:, :2] + cell[:, :2]) * cell[:, 2:]
                rows[:, 2:4] = np.exp(rows[:, 2:4]) * cell[:, 2:]
        if decoding.order == "corners-yx":
            rows[:, :4] = rows[:, [1, 0, 3, 2]]
        rows[:, :4] *= unit
        if decoding.order == "centre":
            rows[:, :2] -= rows[:, 2:4] / 2
        else:
            rows[:, 2:4] -= rows[:, :2]
        return rows

    return decode


def box_finder(
    decoding: Decoding, height: int, width: int, ids: Sequence[int], label_of: Sequence[int]
) -> Callable[[Raw], Floats]:
    """`candidates`, then the confidence threshold, then NMS within each label. The most confident box comes first.

    A candidate that holds NaN is kept, so that it gets a verdict.
    """
    decode, thin_out = candidates(decoding, height, width), compiled(suppress, SUPPRESS)
    known, least = np.array(ids, np.float64), np.float32(decoding.confidence)
    groups = np.where(np.equal(label_of, NO_CLASS), known, -1.0 - np.array(label_of))

    def find(raw: Raw) -> Floats:
        with np.errstate(all="ignore"):
            rows = decode(raw)
        rows = rows[~(rows[:, 4] < least)]
        rows = rows[np.argsort(-rows[:, 4], kind="stable")]
        if decoding.nms_iou < 1:
            group, keep = groups.take(known.searchsorted(rows[:, 5]), mode="clip"), np.empty(len(rows), bool)
            thin_out(rows, group, decoding.nms_iou, np.empty(MAX_BOXES, np.int64), keep)
            rows = rows[keep]
        return np.asarray(rows)

    return find


def decoded_by(function: Decoder, outputs: Raw) -> Floats:
    """The rows that the user's function makes of the outputs. Raises InputError if it fails."""
    try:
        return stacked(*function(*outputs))
    except InputError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"the decoding function failed ({type(error).__name__}: {error}): it takes the model's {len(outputs)}"
            " output(s), and returns boxes (x, y, width, height in the input's pixels), confidences and classes"
        ) from error


def fingerprint(function: Decoder, outputs: Sequence[Output]) -> tuple[float, ...]:
    """The mean row that the function makes of generated outputs between 0 and 1."""
    rows = decoded_by(function, [(noise(1, t.size) / np.float32(255)).reshape(1, *shape) for t, shape in outputs])
    usable = rows[np.isfinite(rows).all(axis=1)]
    return tuple(usable.mean(axis=0, dtype=np.float64).tolist()) if len(usable) else (0.0,) * DECODER_FINGERPRINT


def with_decoder(contents: BoxFile, function: Decoder | None) -> BoxFile:
    """Raises InputError unless `function` is the one that the monitor was exported with, or neither has one."""
    decoding = contents.rule.decoding
    function = function or decoding.function
    if decoding.family != "custom":
        if function:
            raise InputError(f"this monitor decodes the model's {decoding.family} output itself: leave out --decode")
        return contents
    if function is None:
        raise InputError("this monitor was exported with your own decoding function: give it again, with --decode")
    if not np.allclose(fingerprint(function, decoding.outputs), decoding.fingerprint, rtol=1e-3, atol=1e-4):
        raise InputError(
            "the decoding function gives other boxes than the one that this monitor was exported with:"
            " give that function, or export again"
        )
    return contents.with_rule(decoding=decoding._replace(function=function))
