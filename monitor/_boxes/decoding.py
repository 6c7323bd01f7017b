"""From a detector's outputs to its boxes, in steps that all families share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._format.codes import NO_CLASS
from .._format.contents import Floats, Mask
from .._format.errors import InputError
from .._format.probe import noise
from .._task import Decoder
from .contents import MAX_BOXES, BoxFile
from .layout import CUSTOM, DECODER_FINGERPRINT, Columns, Decoding, Level, Output
from .steps import SUPPRESS

Raw = Sequence[NDArray[Any]]

_GENERATED_ROWS = 16  # of an output whose number of rows varies
_COMPARED_ROWS = 4
NO_ROWS = np.zeros((0, 6), np.float32)


class Found(NamedTuple):
    """Rows like those of `stacked`, the most confident first."""

    boxes: Floats
    candidates: Floats
    """Those under the detector's confidence, with no NMS."""


def survivors(rows: Floats, groups: NDArray[np.float64], most_overlap: float) -> Mask:
    """Says which of the rows NMS keeps. They begin with a box, and the most confident comes first."""
    if rows.shape[1] < 4 or len(groups) != len(rows):
        raise ValueError("each row needs a box and a group")
    boxes, groups = np.ascontiguousarray(rows, np.float32), np.ascontiguousarray(groups, np.float64)
    keep = np.empty(len(rows), np.bool_)
    SUPPRESS.function(boxes, *rows.shape, groups, most_overlap, np.empty(MAX_BOXES, np.int64), keep)
    return keep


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


def _sigmoid(values: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-values)))


def _direct(values: Floats, priors: Floats) -> Floats:
    return values


def _offsets(values: Floats, priors: Floats) -> Floats:
    """The centre is an offset in anchors, and the size a logarithm."""
    return np.concatenate([priors[:2] + values[:2] * priors[2:4], np.exp(values[2:]) * priors[2:4]])


def _distances(values: Floats, priors: Floats) -> Floats:
    """The corners lie so many strides from the cell. Each distance is a number, or the logits of its bins."""
    if (count := len(values) // 4) > 1:
        bins = values.reshape(4, count, -1)
        weights = np.exp(bins - bins.max(axis=1, keepdims=True))
        values = np.arange(count, dtype=np.float32) @ weights / weights.sum(axis=1)
    reach = values * priors[4:]
    return np.concatenate([priors[:2] - reach[:2], priors[:2] + reach[2:]])


def _anchors(values: Floats, priors: Floats) -> Floats:
    """The centre lies within a stride of the cell, and the size is at most four anchors."""
    return np.concatenate([priors[:2] + (2 * values[:2] - 1) * priors[4:], (2 * values[2:]) ** 2 * priors[2:4]])


# Here each candidate is a column, since NumPy is far quicker on a few long rows than on many short ones.
_CODINGS = {"direct": _direct, "offsets": _offsets, "distances": _distances, "anchors": _anchors}


def _level(decoding: Decoding, level: Level, priors: Floats, raw: Raw, least: np.float32) -> Floats:
    """Gives a column for each candidate from `least` on, with its box in the decoding's order."""

    def real(columns: Columns, values: NDArray[Any], is_share: bool = True) -> Floats:
        tensor = decoding.outputs[columns.output].tensor
        reals = values if values.dtype == np.float32 and tensor.dtype == "float32" else tensor.decode(values)
        return _sigmoid(reals) if is_share and decoding.logits else reals

    def picked(columns: Columns) -> NDArray[Any]:
        """A row of raw values for each chosen candidate."""
        if columns.step == 1:
            return columns.of(raw)[chosen, :, 0]
        return columns.of(raw)[chosen // columns.step, :, chosen % columns.step]

    gate = level.objectness or level.scores
    highest = real(gate, gate.of(raw).max(axis=1) if gate.length > 1 else gate.of(raw)).ravel()
    chosen = (~(highest < least)).nonzero()[0]  # keeps NaN
    if level.filled:
        chosen = chosen[chosen < int(real(level.filled, level.filled.of(raw), False).item())]
    scores = picked(level.scores)
    if decoding.nms.every_class:
        every = real(level.scores, scores) * (highest[chosen, None] if level.objectness else 1)
        which, classes = np.nonzero(~(every < least))
        chosen = chosen[which]
    else:
        which, classes = np.arange(len(chosen)), scores.argmax(axis=1)
    confidences = real(level.scores, scores[which, classes])
    if level.objectness:  # A quantised score can be over 1, but must not lift a candidate that the detector gates out.
        objectness = highest[chosen]
        confidences = confidences * objectness
        np.minimum(confidences, objectness, out=confidences, where=objectness < np.float32(decoding.confidence))
    values = real(level.box, picked(level.box), decoding.coding == "anchors").T.copy()
    values = values[[1, 0, 3, 2]] if decoding.order.endswith("yx") else values
    found = np.empty((6, len(chosen)), np.float32)
    found[:4] = _CODINGS[decoding.coding](values, priors.take(chosen, axis=1) if priors.size else priors)
    found[4], found[5] = (
        confidences,
        real(level.classes, picked(level.classes)[:, 0], False) if level.classes else classes,
    )
    return found


def candidates(decoding: Decoding, height: int, width: int, lowest: float = 1.0) -> Callable[[Raw], Floats]:
    """A function from raw outputs to rows like those of `stacked`, in the input's pixels, before NMS.

    It may leave out those under both `lowest` and the detector's confidence.
    """
    least = np.float32(min(lowest, decoding.confidence))
    size = np.array([[width], [height]] * 2, np.float32)
    levels = [(level, priors.T.copy()) for level, priors in zip(decoding.levels, decoding.priors(), strict=False)]

    def decode(raw: Raw) -> Floats:
        if decoding.function:
            return stacked(*decoding.function(*as_real(decoding.outputs, raw)))
        found = np.concatenate([_level(decoding, level, priors, raw, least) for level, priors in levels], axis=1)
        if not decoding.in_pixels:
            found[:4] *= size
        if decoding.order.startswith("centre"):
            found[:2] -= found[2:4] / 2
        else:
            corners = found[:4].clip(0, size) if decoding.nms.clips else found
            found[2:4], found[:2] = corners[2:4] - corners[:2], corners[:2]
        return found.T

    return decode


def _sorted(rows: Floats, kept: Mask) -> Floats:
    """The most confident comes first."""
    chosen = kept.nonzero()[0]
    return np.ascontiguousarray(rows[chosen[(-rows[:, 4][chosen]).argsort(kind="stable")]])


def weak_ones(rows: Floats, lowest: float, deployed: float) -> Floats:
    """The rows from the `lowest` confidence on that are under the `deployed` one, the most confident first."""
    return _sorted(rows, (rows[:, 4] >= np.float32(lowest)) & (rows[:, 4] < np.float32(deployed)))


def box_finder(
    decoding: Decoding, height: int, width: int, label_of: Mapping[int, int] | None = None, lowest: float = 1.0
) -> Callable[[Raw, Floats], Found]:
    """A function from raw outputs and the frame's `view` to the model's boxes, and its candidates from `lowest` on.

    `label_of` is by class, for an NMS within labels. A candidate that holds NaN is kept, so that it gets a verdict.
    """
    decode, nms, least = candidates(decoding, height, width, lowest), decoding.nms, np.float32(decoding.confidence)
    joined = {id: -1.0 - label for id, label in (label_of or {}).items() if label != NO_CLASS and nms.groups == "label"}

    def find(raw: Raw, view: Floats) -> Found:
        with np.errstate(all="ignore"):
            rows = decode(raw)
        weak = weak_ones(rows, lowest, decoding.confidence) if lowest < least else NO_ROWS
        rows = rivals = _sorted(rows, ~(rows[:, 4] < least))
        if nms.iou < 1:
            groups = np.zeros(len(rows)) if nms.groups == "all" else rows[:, 5].astype(np.float64)
            for id, group in joined.items():
                groups[groups == id] = group
            if nms.inclusive:
                rivals = rows.copy()
                rivals[:, 2:4] += (view[4:6] - view[2:4]) / view[6:]
            rows = rows[survivors(rivals, groups, nms.iou)]
        return Found(rows[: nms.most or None], weak)

    return find


def finder_of(contents: BoxFile, lowest: float = 1.0) -> Callable[[Raw, Floats], Found]:
    label_of = dict(zip(contents.knowledge.ids, contents.rule.label_of, strict=True))
    return box_finder(contents.rule.decoding, *contents.model.preprocessing.input.extent[1:], label_of, lowest)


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


def _noise_for(output: Output) -> Floats:
    size = output.tensor.size * (_GENERATED_ROWS if output.tensor.varies else 1)
    return np.asarray(noise(1, size) / np.float32(255), np.float32)


def _rows_of_noise(function: Decoder, outputs: Sequence[Output]) -> Floats:
    rows = decoded_by(function, [_noise_for(output).reshape(1, *output.shape) for output in outputs])
    return np.asarray(rows[np.isfinite(rows).all(axis=1)])


def fingerprint(function: Decoder, outputs: Sequence[Output]) -> tuple[float, ...]:
    """The mean row that the function makes of generated outputs between 0 and 1."""
    rows = _rows_of_noise(function, outputs)
    return tuple(rows.mean(axis=0, dtype=np.float64).tolist()) if len(rows) else (0.0,) * DECODER_FINGERPRINT


def decodes_alike(own: Decoding, known: Decoding, height: int, width: int) -> bool:
    """Whether the most confident boxes that the user's function makes of generated outputs are the known decoding's."""
    floats = tuple(Output(tensor._replace(scale=1.0, zero_point=0), shape) for tensor, shape in known.outputs)
    due = candidates(known._replace(outputs=floats), height, width)(list(map(_noise_for, floats)))
    rows = _rows_of_noise(own.function, own.outputs) if own.function else due[:0]
    best = rows[np.argsort(-rows[:, 4])[:_COMPARED_ROWS]]
    # The generated class of a list is no whole number, and a function may round it.
    return bool(len(best)) and all(np.isclose(due[:, :5], row[:5], atol=1e-3).all(axis=1).any() for row in best)


def with_decoder(contents: BoxFile, function: Decoder | None) -> BoxFile:
    """Raises InputError unless `function` is the one that the monitor was exported with, or neither has one."""
    decoding = contents.rule.decoding
    function = function or decoding.function
    if decoding.family != CUSTOM:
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
