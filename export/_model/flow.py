"""How an image flows through a model, in terms that ONNX and TFLite share.

That includes the tensors whose size depends on what the image shows, as it does behind a suppression in the graph.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...monitor._format.codes import MAX_PIXELS
from ...monitor._format.errors import InputError
from ...monitor._format.tensor import Layout, Tensor

_INPUT_TYPES = ("float32", "float16", "float64", "uint8", "int8", "int16")
StandIns = Mapping[str, NDArray[Any]]
Shapes = Mapping[str, tuple[int, ...]]

_SELECTED_ROWS = (3, 2, 1, 0)
_LISTS = {"NonMaxSuppression": 0, "NonZero": 1, "WHERE": 0}  # the axis along which each lists what it selects


class Role(Enum):
    """What an operator means for the search for taps."""

    DENSE = auto()
    CONVOLUTION = auto()
    POOL = auto()
    PAD = auto()
    COPY = auto()
    """Keeps the values, in another shape or type."""
    SQUASH = auto()
    """May turn logits into probabilities."""
    SELECT = auto()
    """May change the order of the values."""
    LABEL = auto()
    """Picks the highest values, or their places."""
    SHAPE = auto()
    """Reads only its input's shape."""
    OTHER = auto()


def roles(**operators: str) -> dict[str, Role]:
    """A table by operator, from each role's space-separated operators."""
    return {operator: Role[role.upper()] for role, names in operators.items() for operator in names.split()}


class Node(NamedTuple):
    role: Role
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    permutation: tuple[int, ...] = ()
    """Of the axes, for a transposition."""
    operator: str = ""
    """As the model's format names it."""
    options: Mapping[str, Any] = MappingProxyType({})
    """Those of TFLite_Detection_PostProcess, such as `num_classes`."""


class Value(NamedTuple):
    """A tensor as a trial run showed it, batch included."""

    shape: tuple[int, ...]
    dtype: str
    quantisation: tuple[float, int] | None
    """Scale and zero point, where the whole tensor has one fixed pair."""
    slot: int = 0
    varying: int | None = None
    """The axis whose size depends on what the image shows. That size in `shape` is only an example."""


class Flow(NamedTuple):
    input: Tensor
    """With the size of the trial run."""
    batch: int
    nodes: Sequence[Node]
    """Those that depend on the image, in order of execution, with only such inputs."""
    values: Mapping[str, Value]
    outputs: Sequence[str]
    convolution_layout: Layout
    held: tuple[str, ...] = ()
    """The inputs beside the image, which are held at the values that leave boxes in the input's pixels."""


def makers_of(nodes: Sequence[Node]) -> dict[str, Node]:
    """The node that makes each tensor."""
    return {name: node for node in nodes for name in node.outputs}


def fed_by(source: str, nodes: Sequence[Node]) -> list[Node]:
    """The nodes that the values of `source` reach, without their weights and other constant inputs."""
    reached, kept = {source}, []
    for node in nodes:
        inputs = tuple(name for name in node.inputs if name in reached)
        if inputs and node.role is not Role.SHAPE:
            kept.append(node._replace(inputs=inputs))
            reached.update(node.outputs)
    return kept


def image_among(path: Path, ranks: Sequence[int]) -> int:
    """Which of the inputs is the image, by their numbers of axes."""
    if not ranks:
        raise InputError(f"{path} has no input; export it with the image as an input")
    return ranks.index(max(ranks))


def image_input(path: Path, name: str, sizes: Sequence[int], dtype: str, usual: Layout) -> tuple[Tensor, int]:
    """The input and the batch size, from declared `sizes` with 0 where free. `usual` settles a 3 x 3 x 3 input."""
    layouts: list[Layout] = []
    shape = tuple(sizes[1:])
    if len(sizes) == 4:
        layouts += ["chw"] if sizes[1] in (1, 3) else []
        layouts += ["hwc"] if sizes[3] in (1, 3) else []
    elif len(sizes) == 3 and sizes[0] <= 1 and not {1, 3} & set(shape):
        layouts, shape = ["hwc"], (*shape, 1)
    elif len(sizes) == 3 and sizes[1] != 1 and (sizes[0] == 3 or sizes[2] in (1, 3)):  # one image with no batch axis
        return image_input(path, name, [1, *sizes], dtype, usual)
    if not layouts:
        shown = " x ".join(str(size or "?") for size in sizes) or "unknown"
        raise InputError(
            f"the input of {path} is not a batch of images: its shape is {shown};"
            " export it with an N x C x H x W or N x H x W x C input of 1 or 3 channels, where N may be left out"
        )
    if dtype not in _INPUT_TYPES:
        raise InputError(f"the input of {path} has the type {dtype}; export it with one of: {', '.join(_INPUT_TYPES)}")
    return Tensor(name, shape, usual if usual in layouts else layouts[0], dtype), sizes[0] or 1


def with_size(input: Tensor, batch: int, height: int, width: int) -> Tensor:
    """`input` with its free sizes filled in."""
    channels, fixed_height, fixed_width = input.extent
    height, width = fixed_height or height, fixed_width or width
    if batch * height * width > MAX_PIXELS:
        raise InputError(f"an input of {batch} x {height} x {width} is over {MAX_PIXELS:,} pixels; use a smaller one")
    return input._replace(shape=(channels, height, width) if input.layout == "chw" else (height, width, channels))


def _selections(nodes: Sequence[Node], values: Mapping[str, Value], rows: int) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each tensor that decides a number of rows, with a value that selects so many."""
    makers = makers_of(nodes)

    def is_mask(name: str) -> bool:
        return name in values and values[name].dtype == "bool"

    for node in nodes:
        if not node.outputs or not (value := values.get(name := node.outputs[-1])):
            continue
        source = makers.get(node.inputs[0])
        counts = node.operator in ("ReduceSum", "SUM") and source and is_mask(source.inputs[0])
        if node.operator in _LISTS:
            shape = [rows if axis == _LISTS[node.operator] else size for axis, size in enumerate(value.shape)]
            yield name, np.zeros(shape, value.dtype)
        elif node.operator.startswith("NON_MAX_SUPPRESSION") or (counts and set(value.shape) <= {1}):
            yield name, np.full(value.shape, rows, value.dtype)
        elif node.operator == "Compress" and is_mask(mask := node.inputs[-1]):
            yield mask, np.arange(values[mask].shape[0]) < rows


def with_varying(
    nodes: Sequence[Node], values: Mapping[str, Value], run: Callable[[StandIns], Shapes], nested: Sequence[str] = ()
) -> dict[str, Value]:
    """`values` with their varying axes. `run` gives the shapes where stand-ins replace all that some nodes make.

    No trial image can be trusted to give boxes, and declared shapes may be missing or wrong. So the model runs with
    stand-ins for the operators that select rows, which select a few rows in one run and fewer in the next.

    `nested` are the results of the suppressions inside branches and loops, of which the flow shows nothing.
    """
    runs: list[Shapes] = []
    for rows in _SELECTED_ROWS:
        chosen = dict(_selections(nodes, values, rows)) | dict.fromkeys(nested, np.zeros((rows, 3), np.int64))
        if chosen:
            made = [name for node in nodes if chosen.keys() & node.outputs for name in node.outputs if name in values]
            with suppress(InputError):  # A graph may need more rows than that.
                runs.append(run({name: np.zeros(values[name].shape, values[name].dtype) for name in made} | chosen))
    found = {}
    for name, value in values.items():
        shapes = [*(shapes[name] for shapes in runs if name in shapes), value.shape]
        longest = max(shapes, key=len)  # A Squeeze takes the axis of a single row away.
        sizes = zip(*(shape for shape in shapes if len(shape) == len(longest)), strict=True)
        axis = next((axis for axis, seen in enumerate(sizes) if len(set(seen)) > 1 or 0 in seen), None)
        found[name] = value if axis is None else value._replace(shape=longest, varying=axis)
    return found
