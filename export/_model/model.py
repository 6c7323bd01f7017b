"""What plausi needs to know of a model: its input, its class scores and the tensors worth tapping."""

import difflib
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ...monitor._backend.loader import open_backend
from ...monitor._backend.model_file import model_format
from ...monitor._format.codes import MAX_CLASSES, MAX_FEATURES
from ...monitor._format.contents import Floats, Format, Model
from ...monitor._format.errors import InputError
from ...monitor._format.probe import sketch
from ...monitor._format.tensor import Tensor
from ...monitor._session import run_probe
from .flow import Flow, with_size
from .taps import choose_head, distinct_heads, find_heads, find_taps, usable_tensors

_TRIAL_SIZES = (32, 64, 128, 224)
_TRIAL_FRAMES = 8


@dataclass(frozen=True)
class Graph:
    format: Format
    input: Tensor
    """Its height or width is 0 where the model leaves it free. The taps' shapes are then those of a trial size."""
    batch: int
    output: Tensor
    """The class scores, whose argmax is the model's prediction."""
    logits: Tensor
    taps: tuple[Tensor, ...]
    """The last hidden layer, then the earlier layers from deep to shallow."""
    external: tuple[str, ...]
    """The files that hold weights, relative to the model's folder."""
    heads: tuple[str, ...]
    """The outputs that could be class scores, the chosen one first."""
    twins: tuple[str, ...]
    """The other heads that have as many classes as the chosen one."""
    _tensors: Mapping[str, Tensor] = field(repr=False, compare=False)

    def tap(self, name: str) -> Tensor:
        """Any computed tensor, by name."""
        if name not in self._tensors:
            similar = difflib.get_close_matches(name, self._tensors, n=1, cutoff=0.8)
            listed = ", ".join(map(repr, dict.fromkeys([*similar, *(tap.name for tap in self.taps)])))
            raise InputError(f"the model has no tensor {name!r} that can be tapped; use one of: {listed}")
        if (width := self._tensors[name].size) > MAX_FEATURES:
            raise InputError(f"{name!r} has {width:,} features, over the limit of {MAX_FEATURES:,}; tap a later layer")
        return self._tensors[name]


class _Reader(Protocol):
    input: Tensor
    batch: int
    external: tuple[str, ...]

    def trace(self, input: Tensor) -> Flow: ...


def trace_model(path: Path, size: tuple[int, int] | None = None) -> tuple[Format, Flow, tuple[str, ...]]:
    """Any model's format, flow and weight files."""
    format = model_format(path)
    reader = _open_reader(path, format)
    return format, _trace(path, reader, size), reader.external


def leaves_size_free(path: Path) -> bool:
    return not _open_reader(path, model_format(path)).input.size


def read_graph(
    path: str | Path, size: tuple[int, int] | None = None, head_name: str | None = None, classes: int | None = None
) -> Graph:
    """Reads a classifier and tries it.

    `size` is the height and width for a model that leaves them free. The other two choose among several heads.
    """
    path = Path(path)
    format = model_format(path)
    reader = _open_reader(path, format)
    flow = _trace(path, reader, size)
    if flow.held:
        raise InputError(
            f"{path} takes {flow.held[0]!r} beside the image, which only a detector may do;"
            " export a classifier with the image as its only input"
        )
    tensors = usable_tensors(flow)
    heads = find_heads(flow, tensors)
    head = choose_head(path, flow, heads, head_name, classes)
    others = [other for other in distinct_heads(heads) if other.layer != head.layer]
    names = (head.name, *(other.name for other in others))
    twins = tuple(other.name for other in others if other.output.size == head.output.size and find_taps(other.body))
    if head.output.size > MAX_CLASSES:
        raise InputError(f"{path} has {head.output.size:,} classes; use a model with at most {MAX_CLASSES:,}")
    taps = find_taps(head.body)
    if not taps:
        raise InputError(f"{path} has no hidden layer to tap; use a model with a layer before its last one")
    if taps[0].size > MAX_FEATURES:
        raise InputError(
            f"the last hidden layer of {path} has {taps[0].size:,} features, over the limit of {MAX_FEATURES:,};"
            " use a smaller input, or a model that pools before its last layer"
        )
    last, *earlier = (tap for tap in taps if tap.size <= MAX_FEATURES)
    earlier = harmless_taps(path, flow, _random_inputs(flow.input), [head.output, head.logits, last], earlier)
    input, offered = flow.input if size else flow.input._replace(shape=reader.input.shape), (last, *earlier)
    return Graph(format, input, flow.batch, head.output, head.logits, offered, reader.external, names, twins, tensors)


def _open_reader(path: Path, format: Format) -> _Reader:
    """The readers are imported late, since the demo adapts a monitor without the `export` extra."""
    try:
        if format == "onnx":
            from .onnx_reader import OnnxReader

            return OnnxReader(path)
        from .tflite_reader import TfliteReader

        return TfliteReader(path)
    except ModuleNotFoundError as error:
        raise InputError(
            f"reading {path} needs {error.name}: run pip install '.[export]' in plausi's folder"
        ) from error


def _trace(path: Path, reader: _Reader, size: tuple[int, int] | None) -> Flow:
    if size:
        if min(size) < 1:
            raise InputError(f"the size {size[0]} x {size[1]} is empty; give a height and a width of 1 or more")
        input = with_size(reader.input, reader.batch, *size)
        _, height, width = input.extent
        if (height, width) != tuple(size):
            raise InputError(f"{path} takes {height} x {width} images, not {size[0]} x {size[1]}; give that size")
        return reader.trace(input)
    if reader.input.size:
        return reader.trace(with_size(reader.input, reader.batch, 0, 0))
    for side in _TRIAL_SIZES[:-1]:
        with suppress(InputError):
            return reader.trace(with_size(reader.input, reader.batch, side, side))
    try:
        return reader.trace(with_size(reader.input, reader.batch, _TRIAL_SIZES[-1], _TRIAL_SIZES[-1]))
    except InputError as error:
        if not error.__cause__:  # It is not the runtime that failed, so another size would not help.
            raise
        raise InputError(f"{path} leaves the image's size free; give the size that it takes ({error})") from error


def harmless_taps(
    path: Path, flow: Flow, trials: Sequence[NDArray[Any]], outputs: Sequence[Tensor], taps: Sequence[Tensor]
) -> list[Tensor]:
    """Leaves out each tap that changes the `outputs` for one of the `trials`, by splitting a fused operator."""

    def results(some: Sequence[Tensor]) -> list[bytes]:
        found = []
        with closing(open_backend(path, flow.input, flow.batch, [*outputs, *some])) as backend:
            for trial in trials:
                backend.input[...] = trial
                backend.run()
                found += [values.tobytes() for values in backend.tensors[: len(outputs)]]
        return found

    def harmless(some: Sequence[Tensor]) -> list[Tensor]:
        if results(some) == expected:
            return list(some)
        return harmless(some[: len(some) // 2]) + harmless(some[len(some) // 2 :]) if len(some) > 1 else []

    expected = results([])
    return harmless(taps)


def _random_inputs(input: Tensor) -> list[NDArray[Any]]:
    """Whether a float model takes 0-1 or 0-255 is not known yet, so it gets both."""
    random, is_float = np.random.default_rng(0), np.dtype(input.dtype).kind == "f"
    images = (random.integers(0, 256, input.shape) for _ in range(_TRIAL_FRAMES))
    return [pixels / 255 if is_float and frame % 2 else pixels for frame, pixels in enumerate(images)]


def probe_of(path: Path, model: Model, tensors: Sequence[Tensor], first_tap: int) -> Floats:
    """What a monitor file records of these tensors for the probe image."""
    with closing(open_backend(path, model.preprocessing.input, model.batch, tensors)) as backend:
        run_probe(path, backend, model.preprocessing)
        return sketch(tensors, backend.tensors, first_tap)


def described(tensor: Tensor) -> dict[str, Any]:
    return {"name": tensor.name, "shape": list(tensor.shape), "layout": tensor.layout, "dtype": tensor.dtype}


def describe_classifier(graph: Graph) -> tuple[dict[str, Any], list[str]]:
    """What the model is, for JSON and for a person."""
    facts: dict[str, Any] = {
        "format": graph.format,
        "input": described(graph.input),
        "classes": graph.output.size,
        "logits": graph.logits.name,
        "other_heads": list(graph.heads[1:]),
        "taps": [described(tap) | {"width": tap.size} for tap in graph.taps],
    }

    def shape(tensor: dict[str, Any]) -> str:
        return f"{' x '.join(str(side or 'free') for side in tensor['shape'])} {tensor['layout']} {tensor['dtype']}"

    return facts, [
        f"format   {facts['format']}",
        f"input    {facts['input']['name']} ({shape(facts['input'])})",
        f"logits   {facts['logits']} ({facts['classes']:,} classes)",
        *([f"heads    --head also takes: {', '.join(facts['other_heads'])}"] if facts["other_heads"] else []),
        "taps, from the last hidden layer back:",
        *(f"{tap['width']:>7,}  {tap['name']} ({shape(tap)})" for tap in facts["taps"]),
    ]
