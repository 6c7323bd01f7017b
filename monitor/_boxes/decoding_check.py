"""Checks a node's own decoding, on generated outputs of the model that hold a few known boxes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.codes import NO_CLASS
from .._format.contents import Floats
from .._format.errors import InputError
from .._task import Decoder
from .contents import BoxFile, Decoding
from .decoding import as_real, candidates, decoded_by, grid, with_decoder
from .forms import BoxForm

# The centre and the size of each box, in shares of the frame. None is square, and none overlaps another.
_BOXES = np.array([(x, y, 0.2, 0.3 + x / 10) for y in (0.27, 0.72) for x in (0.2, 0.45, 0.8)])
_CONFIDENCE, _OBJECTNESS, _LEAST_CONFIDENCE = 0.8, 0.9, 0.25
_PLACE_TOLERANCE = 0.01  # of the input's longer side, and one pixel more for a node that rounds
_CONFIDENCE_TOLERANCE = 0.03


def _coordinates(decoding: Decoding, boxes: NDArray[Any], size: Floats) -> NDArray[Any]:
    """Turns centres and sizes in the input's pixels into the model's own order and unit."""
    if decoding.order != "centre":
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    boxes = boxes if decoding.in_pixels else boxes / np.tile(size, 2)
    return boxes[:, [1, 0, 3, 2]] if decoding.order == "corners-yx" else boxes


def _in_cells(boxes: NDArray[Any], cells: Any) -> tuple[list[int], NDArray[Any]]:
    """Gives a cell of YOLOX for each box, from each level in turn, and the values that this cell must hold."""
    strides, chosen = np.unique(cells[:, 2]), []
    for index, box in enumerate(boxes):
        gaps = np.abs((cells[:, :2] + 0.5) * cells[:, 2:] - box[:2]).sum(axis=1)
        chosen.append(int(np.where(cells[:, 2] == strides[index % len(strides)], gaps, np.inf).argmin()))
    corner, stride = cells[chosen, :2], cells[chosen, 2:]
    return chosen, np.hstack([boxes[:, :2] / stride - corner, np.log(boxes[:, 2:] / stride)])


def _generated(contents: BoxFile, view: Floats) -> list[NDArray[Any]]:
    """The model's raw outputs for a frame that shows _BOXES, each of a monitored class."""
    decoding, span = contents.rule.decoding, view[4:6] - view[2:4]
    monitored = [id for id, own in zip(contents.knowledge.ids, contents.rule.label_of, strict=True) if own != NO_CLASS]
    arrays = [np.zeros(output.shape, np.float32) for output in decoding.outputs]
    table = arrays[0].T if decoding.transposed else arrays[0]
    boxes = np.hstack([_BOXES[:, :2] * span + view[2:4], _BOXES[:, 2:] * span])[: len(table)]
    rows, classes = list(range(len(boxes))), np.resize(monitored, len(boxes))
    if decoding.family == "yolox":
        rows, boxes = _in_cells(boxes, grid(int(view[1]), int(view[0]), len(table)))
    table[rows, :4] = boxes if decoding.family == "yolox" else _coordinates(decoding, boxes, view[:2])
    if decoding.family == "ssd":
        arrays[1][rows], arrays[2][rows], arrays[3][...] = classes, _CONFIDENCE, len(rows)
    elif decoding.family == "end-to-end":
        table[rows, 4], table[rows, 5] = _CONFIDENCE, classes
    elif decoding.family == "yolov8":
        table[rows, 4 + classes] = _CONFIDENCE
    else:
        table[rows, 4], table[rows, 5 + classes] = _OBJECTNESS, _CONFIDENCE
    return [output.tensor.encode(array.ravel()) for output, array in zip(decoding.outputs, arrays, strict=True)]


def _in_words(row: Floats) -> str:
    x, y, width, height, confidence, class_id = row.tolist()
    return f"class {class_id:g} with confidence {confidence:.2f} at ({x:.0f}, {y:.0f}), {width:.0f} x {height:.0f}"


def require_same_boxes(contents: BoxFile, function: Decoder, form: BoxForm, view: Floats) -> None:
    """Raises InputError unless `function` gives boxes that the outputs hold, in `form`. It may leave some out."""
    decoding = contents.rule.decoding
    if decoding.family == "custom":

        def plain(*outputs: Floats) -> tuple[Floats, Floats, Floats]:
            rows = form.in_input(decoded_by(function, outputs), view)
            return rows[:, :4], rows[:, 4], rows[:, 5]

        with_decoder(contents, plain)
        return
    raw = _generated(contents, view)
    given = form.in_input(decoded_by(function, as_real(decoding.outputs, raw)), view)
    due = candidates(decoding, int(view[1]), int(view[0]))(raw)
    given, due = (rows[~(rows[:, 4] < _LEAST_CONFIDENCE)] for rows in (given, due))
    if not len(given):
        raise InputError(
            f"your decoding finds no box in outputs that hold {len(due)} ({decoding.in_words()}): correct it"
        )
    tolerance = np.array([1 + _PLACE_TOLERANCE * view[:2].max()] * 4 + [_CONFIDENCE_TOLERANCE, 0])
    for row in given:
        gaps = np.abs(due - row)
        if not (gaps <= tolerance).all(axis=1).any():
            raise InputError(
                f"your decoding gives {_in_words(row)} in the input's pixels, where the model's output holds "
                f"{_in_words(due[gaps[:, :4].sum(axis=1).argmin()])}: count the classes from 0, and check {form}"
            )
