"""Hands boxes and feature maps to the kernel, and makes verdicts of its results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._crops.validation import validate
from .._format.codes import BAD_INPUT, NO_CLASS, SKETCH
from .._format.contents import Floats
from .._format.errors import InputError
from .._format.probe import noise, signed_sums
from .._format.tensor import Tensor
from .._jit.arena import Arena
from .._jit.bind import headers_are_as_expected
from .._jit.compile import compiled
from .._jit.linear import LINEAR
from .._jit.memory import records
from .._tracking.rule import TensorProblem
from . import rule
from .contents import BOX_RESULT, TERMS, DetectorContents
from .decoding import stacked
from .sampling import MAP_TYPES, averager, sampler
from .verdict import BoxVerdict, unjudged_frame

_TOLERANCE = 2e-3
_PROBE_TOLERANCE = 0.15  # as for a classifier
RECORD = np.dtype((np.void, BOX_RESULT.itemsize))
_PROBLEM = BOX_RESULT.itemsize - BOX_RESULT["problem"].itemsize  # its offset in a record
_PROBLEMS = [
    TensorProblem(text) if code in (rule.NOT_FINITE, rule.BAD_MAPS) else text for code, text in enumerate(rule.PROBLEMS)
]
_TYPE_NAMES = {np.dtype(name): name for name in MAP_TYPES}


def _readable(tensor: Tensor, given: Any) -> NDArray[Any]:
    """The array itself wherever the kernel can read it. Raises ValueError if it is not this tensor."""
    values = np.asarray(given)
    if values.shape[1:] != tensor.shape or len(values) != 1:
        sides = [side for side in values.shape if side != 1]
        if sides not in ([side for side in tensor.shape if side != 1], [tensor.size]):
            raise ValueError(f"{tensor.name!r} has the shape {values.shape}, not {tensor.shape}")
    if values.dtype.kind != "f" and values.dtype != tensor.dtype:
        raise ValueError(f"{tensor.name!r} holds {values.dtype}, not {tensor.dtype} or real values")
    if values.dtype not in _TYPE_NAMES:
        with np.errstate(over="ignore"):  # an overflow makes infinity, which the kernel rejects
            values = values.astype(np.float32) if values.dtype.kind == "f" else tensor.decode(values)
    return values if values.flags.c_contiguous and values.flags.aligned else values.copy()


def _source(tensor: Tensor, dtype: np.dtype[Any], address: int = 0) -> tuple[int, ...]:
    """A map for the kernel, less what `bind` needs. Floats count as real values."""
    average = averager(_TYPE_NAMES[dtype], tensor.layout == "chw")
    return address, average, tensor.zero_point * (dtype.kind != "f"), *tensor.extent


class Maps:
    """Where the kernel finds one frame's feature maps."""

    def __init__(self, tensors: Sequence[Tensor], arrays: Sequence[Any]) -> None:
        self._arrays = [_readable(tensor, given) for tensor, given in zip(tensors, arrays, strict=True)]
        sources = (_source(t, a.dtype, a.ctypes.data) for t, a in zip(tensors, self._arrays, strict=True))
        self.table = np.array([(*source, 0, 0, 0, 0) for source in sources], np.int64).ravel()
        self.channels = sum(tensor.extent[0] for tensor in tensors)
        self.copied = any(a is not given for a, given in zip(self._arrays, arrays, strict=True))


def whole_view(input: Tensor) -> Floats:
    """The kernel's `view` where the frame is not known, so that boxes stay in the input's pixels."""
    _, height, width = input.extent
    return np.array([width, height, 0, 0, width, height, 0, 0], np.float32)


def verdicts_of(results: NDArray[Any], contents: DetectorContents) -> list[BoxVerdict]:
    """`results` are the kernel's records, as plain bytes."""
    return [BoxVerdict(record, contents, _PROBLEMS[record[_PROBLEM]]) for record in results.tolist()]


def describe(rows: Floats, maps: Maps, view: Floats) -> tuple[Floats, Floats]:
    """The features and the terms that the rule sees of each box. NaN where it cannot judge one."""
    features = np.full((len(rows), maps.channels), np.nan, np.float32)
    terms = np.full((len(rows), TERMS), np.nan, np.float32)
    compiled(rule.describe, rule.DESCRIBE)(*sampler(), maps.table, view, rows, features, terms)
    return features, terms


class BoxJudge(Arena):
    """Any number of threads may use it."""

    def __init__(self, contents: DetectorContents) -> None:
        validate(contents)
        super().__init__()
        self.contents, self._view = contents, whole_view(contents.model.preprocessing.input)
        # Every argument is made here, so the kernel is called without numba's slow test of their types.
        kernel: Any = compiled(rule.judge, rule.JUDGE)
        self._kernel, self._rule, own = kernel.get_overload(rule.JUDGE), self._lay_out(contents), []
        for tensor in contents.tensors:
            dtype = np.dtype(tensor.dtype if tensor.dtype in MAP_TYPES else np.float32)
            own += [*_source(tensor, dtype), id(np.ndarray), id(dtype), 3, self._place(tensor.shape, np.int64)]
            for floats in ("float32", "float16"):  # which a node may give for any map
                averager(floats, tensor.layout == "chw")
        self._own = np.array(own, np.int64)
        self._in_place = headers_are_as_expected()

    def _lay_out(self, contents: DetectorContents) -> int:
        heads = contents.heads
        fields = {
            "classes": len(contents.knowledge.ids),
            "labels": len(contents.labels),
            "maps": len(contents.tensors),
            **dict(zip(("features", "units"), contents.hidden.weights.shape, strict=True)),
            **dict(zip(("sample", "normalise"), sampler(), strict=True)),
            "hidden": self._keep(records(LINEAR, self._linear(contents.hidden))),
            "ids": self._place(contents.knowledge.ids, np.float64),
            "label_of": self._place(contents.label_of, np.int64),
            "heads": self._place(np.vstack([heads.weights * heads.scale, heads.bias]).T, np.float32),
            "odds": self._place(contents.odds, np.float32),
            "limits": self._place([label.limit for label in contents.labels], np.float32),
            "threshold": contents.threshold,
        }
        return self._keep(records(rule.RULE, fields))

    def results(self, rows: Floats, maps: Maps, view: Floats | None = None) -> NDArray[Any]:
        """`rows` are as `stacked` gives them. With a `view`, the results' boxes are in the frame's pixels."""
        results, rows = np.zeros(len(rows), RECORD), np.ascontiguousarray(rows, np.float32)
        self._kernel(self._rule, maps.table, 0, self._view if view is None else view, rows, results)
        return results

    def _require_each(self, arrays: Sequence[Any]) -> None:
        if len(arrays) != len(tensors := self.contents.tensors):
            names = ", ".join(repr(tensor.name) for tensor in tensors)
            raise TypeError(f"this monitor takes {len(tensors)} feature maps ({names}), not {len(arrays)}")

    def verify(self, arrays: Sequence[Any]) -> None:
        """Raises InputError unless these are the maps that the monitor's own model makes of the probe."""
        self._require_each(arrays)
        batch = self.contents.model.batch
        try:
            tensor = differing_map(self.contents, [a[0] if np.shape(a)[:1] == (batch,) else a for a in arrays])
        except ValueError as error:
            raise InputError(f"{error}: pass the feature maps that `taps` lists") from None
        if tensor:
            raise InputError(
                f"{tensor.name!r} differs from what the monitor's model makes of the probe: "
                "run that model, and pass its feature maps in the order and layout that `taps` lists"
            )

    def __call__(
        self, boxes: Any, confidences: Any, classes: Any, arrays: tuple[Any, ...], problem: str | None = None
    ) -> list[BoxVerdict]:
        """For a node's own boxes and maps, whatever they are. With a `problem`, every box is rejected for it."""
        try:
            rows = stacked(boxes, confidences, classes)
        except Exception as error:  # whatever the arrays are, or raise when they are read
            return [unjudged_frame(BAD_INPUT, self.contents, TensorProblem(error))]
        results = np.zeros(len(rows), RECORD)
        if (
            self._in_place
            and not problem
            and self._kernel(self._rule, self._own, id(arrays), self._view, rows, results)
        ):
            return verdicts_of(results, self.contents)
        self._require_each(arrays)
        if problem:
            return self._all_rejected(rows, problem)
        try:
            maps = Maps(self.contents.tensors, arrays)
        except Exception as error:
            return self._all_rejected(rows, TensorProblem(error))
        return verdicts_of(self.results(rows, maps), self.contents)

    def _all_rejected(self, rows: Floats, problem: str) -> list[BoxVerdict]:
        """Each box still gets its own verdict."""
        results, ids = np.zeros(len(rows), BOX_RESULT), np.array(self.contents.knowledge.ids, np.float64)
        results["reason"], results["problem"] = BAD_INPUT, rule.BAD_MAPS
        results["predicted"] = np.where(np.isin(rows[:, 5], ids), ids.searchsorted(rows[:, 5]), NO_CLASS)
        for name, column in zip(("x", "y", "width", "height", "confidence"), rows.T, strict=False):
            results[name] = column
        verdicts = [BoxVerdict(result.tobytes(), self.contents, problem) for result in results]
        return verdicts or [unjudged_frame(BAD_INPUT, self.contents, problem)]

    def self_test(self, rows: Floats) -> Floats:
        """The log-odds of boxes on generated maps, or 0 where one is not judged. Map t gets the noise of seed t."""
        arrays = []
        for seed, tensor in enumerate(self.contents.tensors):
            levels, dtype = noise(seed, tensor.size).astype(np.int16), tensor.dtype
            raw = levels if dtype == "uint8" else levels - 128 if dtype == "int8" else np.maximum(levels - 96, 0) / 32
            arrays.append(raw.astype(dtype if dtype in ("uint8", "int8") else np.float32))
        return self.results(rows[:, :6], Maps(self.contents.tensors, arrays)).view(BOX_RESULT)["distance"]

    def passes_self_tests(self) -> bool:
        got, due = self.self_test(self.contents.self_tests), self.contents.self_tests[:, 6]
        return bool((np.abs(got - due) <= _TOLERANCE * np.maximum(np.abs(due), 1)).all())


def sketch_maps(tensors: Sequence[Tensor], arrays: Sequence[Any]) -> Floats:
    """Raises ValueError if an array is not its tensor."""
    sums = np.empty((len(tensors), SKETCH), np.float32)
    for row, tensor, given in zip(sums, tensors, arrays, strict=True):
        values = _readable(tensor, given).ravel()
        with np.errstate(all="ignore"):
            row[:] = signed_sums(values.astype(np.float32) if values.dtype.kind == "f" else tensor.decode(values))
    return np.nan_to_num(sums).ravel()


def differing_map(contents: DetectorContents, arrays: Sequence[Any]) -> Tensor | None:
    """The first feature map that is not what the monitor's model makes of the probe."""
    found, recorded = (
        np.reshape(sums, (-1, SKETCH)).astype(float) for sums in (sketch_maps(contents.tensors, arrays), contents.probe)
    )
    for tensor, got, due in zip(contents.tensors, found, recorded, strict=True):
        if not np.linalg.norm(got - due) <= _PROBE_TOLERANCE * np.linalg.norm(due):
            return tensor
    return None
