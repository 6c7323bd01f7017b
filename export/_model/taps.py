"""Finds the class output, the logits and the taps in a model's flow.

Everything rests on the trunk: the tensors that every path from the image to the output passes through. A residual
block, a squeeze-and-excite gate or a dynamically quantised product is one step along it, so none needs a pattern.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...monitor._backend.model_file import ONNX_TYPES
from ...monitor._format.errors import InputError
from ...monitor._format.tensor import Tensor
from .flow import Flow, Node, Role, makers_of

_WEIGHTED = {Role.DENSE, Role.CONVOLUTION}
_CLASS_WORDS = re.compile("class|cls|logit|prob|label", re.IGNORECASE)


class Step(NamedTuple):
    """A tensor of the trunk, with the roles of all the nodes between it and the one before."""

    tensor: Tensor
    roles: frozenset[Role]


class ScoreOutput(NamedTuple):
    output: Tensor
    logits: Tensor
    body: list[Step]
    """The trunk up to the last layer with weights."""
    name: str
    """Of the model's output, which may lie behind `output`."""
    softmax: bool
    layer: Step
    """The last layer with weights. Outputs that share it are forms of one head."""


def usable_tensors(flow: Flow) -> dict[str, Tensor]:
    """Every computed tensor that holds real numbers for each frame, in order of execution."""
    axes = _channel_axes(flow)
    tensors = {}
    for name in (name for node in flow.nodes for name in node.outputs if name in flow.values):
        value = flow.values[name]
        is_real = value.dtype in ONNX_TYPES and (value.dtype.startswith("float") or value.quantisation)
        shape = value.shape if flow.batch > 1 or value.shape[:1] == (1,) else (1, *value.shape)
        if not is_real or shape[:1] != (flow.batch,) or value.varying is not None:
            continue
        scale, zero_point = value.quantisation or (1.0, 0)
        tensor = Tensor(name, shape[1:], "flat", value.dtype, scale, zero_point, value.slot)
        is_map = len(shape) == 3 or (len(shape) == 4 and axes.get(name) in (1, 3))
        if not is_map or tensor.size in tensor.shape:
            tensors[name] = tensor._replace(shape=(tensor.size,))
        elif axes.get(name) == 1:
            tensors[name] = tensor._replace(shape=(*shape[1:], 1)[:3], layout="chw")
        else:
            spatial = shape[1:] if len(shape) == 4 else (shape[1], 1, shape[2])
            tensors[name] = tensor._replace(shape=spatial, layout="hwc")
    return tensors


def _channel_axes(flow: Flow) -> dict[str, int]:
    """Follows the channels' axis from the input, and anew from each layer with weights."""
    axes = {flow.input.name: 1 if flow.input.layout == "chw" else 3}
    for node in flow.nodes:
        source = next((name for name in node.inputs if name in axes), None)
        for name in (name for name in node.outputs if name in flow.values):
            shape = flow.values[name].shape
            if node.role in (Role.CONVOLUTION, Role.POOL):
                axes[name] = 1 if flow.convolution_layout == "chw" else len(shape) - 1
            elif node.role is Role.DENSE:
                axes[name] = len(shape) - 1
            elif source and axes[source] in node.permutation:
                axes[name] = node.permutation.index(axes[source])
            elif source and axes[source] < len(before := flow.values[source].shape):
                axis = axes[source]
                if node.role is not Role.COPY and len(shape) == len(before):
                    axes[name] = axis
                elif axis == len(before) - 1 and shape[-1:] == before[-1:]:
                    axes[name] = len(shape) - 1
                elif shape[: axis + 1] == before[: axis + 1]:
                    axes[name] = axis
    return axes


def find_heads(flow: Flow, tensors: Mapping[str, Tensor]) -> list[ScoreOutput]:
    """Each of the model's outputs that could be class scores, or that picks the highest of such."""
    makers = makers_of(flow.nodes)
    # Scores that are outputs come first, so that a label stands in only where they are not.
    behind = sorted(
        ((_scores_behind(name, makers), name) for name in flow.outputs), key=lambda pair: pair[0] != pair[1]
    )
    heads = []
    for scores, name in behind:
        if scores in tensors and _is_row(tensors[scores], flow.values[scores].shape):
            trunk = _trunk(makers, tensors, scores)
            weighted = [index for index, step in enumerate(trunk) if step.roles & _WEIGHTED]
            if not weighted:
                continue
            output, logits, tail = tensors[scores], _logits(trunk), trunk[weighted[-1] + 1 :]
            if output.size == 1:
                # A score that is picked from several, or turned round, is not the logit of class 1.
                after = trunk[[step.tensor.name for step in trunk].index(logits.name) + 1 :]
                if trunk[weighted[-1]].tensor.extent[0] > 1 or any(s.roles - {Role.COPY, Role.SQUASH} for s in after):
                    continue
                output = logits = logits._replace(shape=(2,), single=True)
            softmax = any("softmax" in makers[step.tensor.name].operator.lower() for step in tail)
            heads.append(ScoreOutput(output, logits, trunk[: weighted[-1]], name, softmax, trunk[weighted[-1]]))
    return heads


def _is_row(tensor: Tensor, shape: tuple[int, ...]) -> bool:
    return tensor.size == 1 or tensor.size in (shape[1:] or shape)


def _scores_behind(label: str, makers: Mapping[str, Node]) -> str:
    """What an ArgMax or TopK chooses from, or else the output itself."""
    name = label
    while name in makers and makers[name].role in (Role.COPY, Role.SQUASH, Role.SELECT):
        name = makers[name].inputs[0]
    return makers[name].inputs[0] if name in makers and makers[name].role is Role.LABEL else label


def _trunk(makers: Mapping[str, Node], tensors: Mapping[str, Tensor], output: str) -> list[Step]:
    """Walks back from `output`. Wherever only one tensor is still to be explained, every path runs through it."""
    open_ends = {output}
    steps: list[tuple[Tensor, set[Role]]] = []
    for name in reversed(list(makers)):
        if name in open_ends:
            if len(open_ends) == 1 and name in tensors:
                steps.append((tensors[name], set()))
            steps[-1][1].add(makers[name].role)
            open_ends.remove(name)
            open_ends.update(makers[name].inputs)
    return [Step(tensor, frozenset(roles)) for tensor, roles in reversed(steps)]


def _logits(trunk: Sequence[Step]) -> Tensor:
    """What goes into the first softmax or sigmoid after which the classes keep their order."""
    logits = output = trunk[-1].tensor
    for index in range(len(trunk) - 1, 0, -1):
        if trunk[index].roles & {*_WEIGHTED, Role.SELECT} or trunk[index - 1].tensor.size != output.size:
            break
        if Role.SQUASH in trunk[index].roles:
            logits = _best_copy(trunk, index - 1)
    return logits._replace(shape=(logits.size,), layout="flat")


def find_taps(body: Sequence[Step]) -> list[Tensor]:
    """What each layer hands to the next, from deep to shallow. Empty where the head is the only layer."""
    taps: list[Tensor] = []
    has_layer = False
    for index, step in enumerate(body):
        following = body[index + 1] if index + 1 < len(body) else None
        has_layer = has_layer or bool(step.roles & _WEIGHTED)
        # Runtimes fold padding into the layer after it.
        if not has_layer or (following and step.roles == {Role.PAD}):
            continue
        if following is None or following.roles & {*_WEIGHTED, Role.PAD} or _pools_globally(step, following):
            taps.append(_best_copy(body, index))
    return list(dict.fromkeys(reversed(taps)))


def _pools_globally(step: Step, following: Step) -> bool:
    """The map before such a pooling still says where things are, so it is a tap of its own."""
    return step.tensor.layout != "flat" and following.tensor.size == step.tensor.extent[0]


def _best_copy(trunk: Sequence[Step], last: int) -> Tensor:
    """The form to tap, among the tensors up to `last` that hold the same values.

    The floats around a QuantizeLinear and DequantizeLinear pair exist only on paper: a runtime fuses them away, unless
    they are tapped. So the integers come first, then a spatial form, then the one nearest to the layer that made it.
    """
    first = last
    while first > 0 and trunk[first].roles == {Role.COPY}:
        first -= 1
    copies = [step.tensor for step in trunk[first : last + 1]]
    return min(copies, key=lambda tensor: (tensor.dtype.startswith("float"), tensor.layout == "flat"))


class SeveralHeadsError(InputError):
    def __init__(self, path: Path, names: Sequence[str]) -> None:
        listed = ", ".join(map(repr, names))
        super().__init__(f"{path} has several outputs that could be class scores ({listed}); choose one with --head")
        self.names = names


def distinct_heads(heads: Sequence[ScoreOutput]) -> list[ScoreOutput]:
    """One for each last layer. An output that a further layer reads is an embedding, and no head."""
    forms = {head.layer: head for head in reversed(heads)}
    return [h for h in heads if forms[h.layer] is h and not any(h.layer in other.body for other in heads)]


def choose_head(
    path: Path, flow: Flow, heads: Sequence[ScoreOutput], name: str | None, classes: int | None
) -> ScoreOutput:
    """The one called `name`, or else the only one that looks like scores for so many `classes`."""
    if not heads:
        shapes = ", ".join(str(list(flow.values[name].shape)) for name in flow.outputs if name in flow.values)
        raise InputError(
            f"{path} is not a classifier: no output ({shapes}) is a row of class scores from a dense or convolutional"
            " layer; use a model that gives one score for each class"
        )
    if name is not None:
        if named := [head for head in heads if name in (head.name, head.output.name, head.logits.name)]:
            return named[0]
        listed = ", ".join(repr(head.name) for head in heads)
        raise InputError(f"{path} has no output {name!r} that could be class scores; give --head one of: {listed}")
    # A sigmoid is no clue, since box heads end in one too.
    clues: list[Callable[[ScoreOutput], bool]] = [
        lambda head: head.output.size == classes,
        lambda head: any(other.softmax for other in heads if other.layer == head.layer),
        lambda head: not head.output.single,
        lambda head: bool(_CLASS_WORDS.search(head.name)),
    ]
    left = distinct_heads(heads)
    for clue in clues:
        left = [head for head in left if clue(head)] or left
    if len(left) > 1:
        raise SeveralHeadsError(path, [head.name for head in left])
    return left[0]
