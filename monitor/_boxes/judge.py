"""Hands boxes and feature maps to the kernel, and makes verdicts of its results."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.codes import BAD_INPUT, GRID, NO_CLASS, OVERLOOKED
from .._format.contents import Floats
from .._format.probe import SELF_TEST_TOLERANCE, generated
from .._format.tensor import Tensor
from .._jit.arena import Arena
from .._jit.linear import LINEAR
from .._verdict import FrameResult, Problem
from . import steps
from .contents import (
    BOX_RESULT,
    CONFIDENCES,
    MAX_CANDIDATES,
    MAX_SIGHT_CHANNELS,
    MAX_UNITS,
    REGIONS,
    SIGHT,
    TERMS,
    BoxFile,
    Probability,
    Visibility,
)
from .decoding import NO_ROWS
from .section import validate
from .steps import MAP_TYPES
from .verdict import BoxVerdict, failed_frame, with_problem

RECORD = np.dtype((np.void, BOX_RESULT.itemsize))
_PROBLEM = BOX_RESULT.itemsize - MAX_UNITS - BOX_RESULT["problem"].itemsize  # its offset in a record
_PROBLEMS = [None] + [Problem(text, code in steps.IN_MODEL) for code, text in enumerate(steps.PROBLEMS) if text]
_LAYERS = "local", "overall", "mix", "kept"
_PROBABILITY = attrgetter("probability")
_NO_SIGHT = np.zeros(0, np.float32)
_TYPE_NAMES = {np.dtype(name): name for name in MAP_TYPES}


def readable(tensor: Tensor, given: Any) -> NDArray[Any]:
    """The array itself wherever the kernel can read it. Raises ValueError if it is not this tensor."""
    values = np.asarray(given)
    if values.shape[1:] != tensor.shape or len(values) != 1:
        tensor.require_shape(values)
    if values.dtype.kind != "f" and values.dtype != tensor.dtype:
        raise ValueError(f"{tensor.name!r} holds {values.dtype}, not {tensor.dtype} or real values")
    if values.dtype not in _TYPE_NAMES:
        with np.errstate(over="ignore"):  # an overflow makes infinity, which the kernel rejects
            values = values.astype(np.float32) if values.dtype.kind == "f" else tensor.decode(values)
    return values if values.flags.c_contiguous and values.flags.aligned else values.copy()


def _source(tensor: Tensor, dtype: np.dtype[Any]) -> tuple[int, ...]:
    """The fields of a MAP before its BINDING. Floats count as real values."""
    variant, is_real = (_TYPE_NAMES[dtype], tensor.layout), dtype.kind == "f"
    readers = steps.AVERAGE.address(*variant), steps.SUMS.address(*variant)
    return *readers, 0 if is_real else tensor.zero_point, *tensor.extent, is_real


class Maps:
    """Where the kernel finds one frame's feature maps."""

    def __init__(self, tensors: Sequence[Tensor], arrays: Sequence[Any]) -> None:
        self._arrays = [readable(tensor, given) for tensor, given in zip(tensors, arrays, strict=True)]
        pairs = zip(tensors, self._arrays, strict=True)
        self.table = np.array([(*_source(t, a.dtype), a.ctypes.data, 0, 0, 0) for t, a in pairs], np.int64)
        self.channels = sum(tensor.extent[0] for tensor in tensors)
        self.copied = any(a is not given for a, given in zip(self._arrays, arrays, strict=True))


Given = Maps | tuple[Any, ...]  # a frame's maps, or a node's own arrays


def whole_view(input: Tensor) -> Floats:
    """The kernel's `view` where the frame is not known, so that boxes stay in the input's pixels."""
    _, height, width = input.extent
    return np.array([width, height, 0, 0, width, height, 0, 0], np.float32)


def verdicts_of(results: NDArray[Any], contents: BoxFile) -> list[BoxVerdict]:
    """`results` are the kernel's records, as plain bytes."""
    return [BoxVerdict(record, contents, _PROBLEMS[record[_PROBLEM]]) for record in results.tolist()]


def all_rejected(rows: Floats, contents: BoxFile, problem: Problem) -> FrameResult[BoxVerdict]:
    """The result of a frame that cannot be judged, in which each known box still gets its own verdict."""
    if not len(rows):
        return failed_frame(BAD_INPUT, contents, problem)
    records, ids = np.zeros(len(rows), BOX_RESULT), np.array(contents.knowledge.ids, np.float64)
    records["reason"], records["problem"] = BAD_INPUT, steps.BAD_MAPS
    records["predicted"] = np.where(np.isin(rows[:, 5], ids), ids.searchsorted(rows[:, 5]), NO_CLASS)
    for name, column in zip(("x", "y", "width", "height", "confidence"), rows.T, strict=False):
        records[name] = column
    records["probability"] = records["confidence"]
    result = FrameResult(BoxVerdict(record.tobytes(), contents, problem) for record in records)
    return with_problem(result, contents, problem)


def describe(rows: Floats, maps: Maps, view: Floats) -> tuple[Floats, Floats]:
    """The features and the terms that the rule sees of each box. NaN where it cannot judge one."""
    features = np.full((len(rows), maps.channels), np.nan, np.float32)
    terms = np.full((len(rows), TERMS), np.nan, np.float32)
    sampler = steps.SAMPLE.address(), steps.NORMALISE.address()
    given = maps.table, len(maps.table), _plain(view), _plain(rows, 6), len(rows)
    steps.DESCRIBE_BOXES.function(*sampler, *given, features, maps.channels, terms)
    return features, terms


def describe_regions(tensor: Tensor, maps: Maps, view: Floats) -> Floats:
    """The features that the estimate of visibility sees of each region. `maps` holds the one tensor."""
    channels, read = min(tensor.extent[0], MAX_SIGHT_CHANNELS), steps.NETWORK_STEPS["read"].address()
    features, spare = np.empty((REGIONS, 2 * channels), np.float32), np.empty(2 * tensor.extent[2], np.float32)
    steps.DESCRIBE_REGIONS.function(read, maps.table, channels, tensor.scale, _plain(view), features, spare)
    return features


def describe_scene(tensors: Sequence[Tensor], maps: Maps) -> list[Floats]:
    """The means by which each map would show how familiar the scene is."""
    means, found = steps.PROBABILITY_STEPS["means"].address(), []
    for index, tensor in enumerate(tensors):
        channels = min(tensor.extent[0], MAX_SIGHT_CHANNELS)
        out = np.empty(2 * GRID * channels + 2 * tensor.extent[2], np.float32)
        steps.DESCRIBE_SCENE.function(means, maps.table, index, channels, tensor.scale, out)
        found.append(out[:channels].copy())
    return found


def _plain(values: Floats, columns: int = 8) -> Floats:
    """Rows of boxes, or a view, as the kernel reads them."""
    if values.shape[-1] < columns:
        raise ValueError(f"the kernel needs {columns} columns, not {values.shape[-1]}")
    return np.ascontiguousarray(values if values.shape[-1] == columns else values[..., :columns], np.float32)


class BoxJudge(Arena):
    """Any number of threads may use it."""

    def __init__(self, contents: BoxFile) -> None:
        validate(contents)
        super().__init__()
        self.contents, self._view = contents, whole_view(contents.model.preprocessing.input)
        self._kernel, self._rule, own = steps.JUDGE.function, self._lay_out(contents), []
        for tensor in contents.tensors:
            dtype = np.dtype(tensor.dtype if tensor.dtype in MAP_TYPES else np.float32)
            own.append([*_source(tensor, dtype), 0, ord(dtype.char), 3, self._place(tensor.shape, np.int64)])
            for floats in ("float32", "float16"):  # which a node may give for any map
                _source(tensor, np.dtype(floats))
        self._own = np.array(own, np.int64)

    def _lay_out(self, contents: BoxFile) -> int:
        heads = contents.rule.heads
        fields = {
            "classes": len(contents.knowledge.ids),
            "labels": len(contents.rule.labels),
            "maps": len(contents.tensors),
            "scratch": steps.MAP_ROWS_AT + 2 * max(tensor.extent[2] for tensor in contents.tensors),
            **dict(zip(("features", "units"), contents.rule.hidden.weights.shape, strict=True)),
            "sample": steps.SAMPLE.address(),
            "normalise": steps.NORMALISE.address(),
            "hidden": self._keep(LINEAR.array(self._linear(contents.rule.hidden))),
            "ids": self._place(contents.knowledge.ids, np.float64),
            "label_of": self._place(contents.rule.label_of, np.int64),
            "heads": self._place(np.vstack([heads.weights * heads.scale, heads.bias]).T, np.float32),
            "odds": self._place(contents.rule.odds, np.float32),
            "limits": self._place([label.limit for label in contents.rule.labels], np.float32),
            "confidences": self._place(CONFIDENCES, np.float32),
            "threshold": contents.threshold,
            "network": self._lay_out_network(contents.rule.visibility) if contents.rule.visibility else 0,
            "probability": self._lay_out_probability(contents.rule.probability) if contents.rule.probability else 0,
        }
        return self._keep(steps.RULE.array(fields))

    def _lay_out_network(self, network: Visibility) -> int:
        fields = {
            "tap": network.tap,
            "channels": network.channels,
            "units": len(network.local.bias),
            **{name: step.address() for name, step in steps.NETWORK_STEPS.items()},
            **{name: self._keep(LINEAR.array(self._linear(getattr(network, name)))) for name in _LAYERS},
            "places": self._place(network.places, np.float32),
            "shares": self._place(network.shares, np.float32),
            "scale": self.contents.tensors[network.tap].scale,
        }
        return self._keep(steps.NETWORK.array(fields))

    def _lay_out_probability(self, network: Probability) -> int:
        fields = {
            "tap": network.tap,
            "channels": len(network.usual),
            "units": len(network.hidden.bias),
            **{name: step.address() for name, step in steps.PROBABILITY_STEPS.items()},
            **{name: self._keep(LINEAR.array(self._linear(getattr(network, name)))) for name in ("hidden", "context")},
            **{
                name: self._place(getattr(network, name), np.float32)
                for name in ("usual", "gains", "starts", "out", "plain")
            },
            "scale": self.contents.tensors[network.tap].scale,
            "least": network.least,
        }
        return self._keep(steps.PROBABILITY.array(fields))

    def _run(
        self, maps: Given, rows: Floats, candidates: Floats, view: Floats, seen: Floats, sight: Floats
    ) -> tuple[NDArray[Any], float]:
        """Gives the records and the familiarity. A node's own arrays are read in place if they can be, or it raises."""
        results = np.zeros(len(rows) + min(len(candidates), MAX_CANDIDATES), RECORD)
        boxes = _plain(rows, 6), len(rows), _plain(candidates, 6), len(candidates)
        given = _plain(view), *boxes, results, _plain(seen), sight, len(sight)
        if isinstance(maps, tuple):
            if maps and (familiarity := self._kernel(self._rule, self._own, maps, *given)) >= 0:
                return results, familiarity
            maps = Maps(self.contents.tensors, maps)
        return results, self._kernel(self._rule, maps.table, (), *given)

    def results(self, maps: Given, rows: Floats) -> NDArray[Any]:
        """The records alone, for `rows` as `stacked` gives them."""
        return self._run(maps, rows, NO_ROWS, self._view, self._view, _NO_SIGHT)[0]

    def frame(
        self, maps: Given, rows: Floats, view: Floats, in_frame: bool = True, candidates: Floats = NO_ROWS
    ) -> FrameResult[BoxVerdict]:
        """Judges a frame that lies in the input as `view` says. Without `in_frame`, its boxes stay in input pixels.

        `candidates` are as `weak_ones` gives them.
        """
        contents = self.contents
        sight = np.empty(SIGHT, np.float32) if contents.rule.visibility else _NO_SIGHT
        results, familiarity = self._run(maps, rows, candidates, view if in_frame else self._view, view, sight)
        result = FrameResult(verdicts_of(results[: len(rows)], contents))
        if sight is not _NO_SIGHT:
            result.visibility, result._sight = sight.item(0), sight
        if contents.rule.probability:
            found = [
                BoxVerdict(record, contents) for record in results[len(rows) :].tolist() if record[0] == OVERLOOKED
            ]
            result.overlooked, result.familiarity = sorted(found, key=_PROBABILITY, reverse=True), familiarity
        return result

    def self_test(self, rows: Floats) -> tuple[Floats, Floats, float]:
        """For boxes on generated maps: their log-odds or 0, their probabilities, and that frame's visibility or 0."""
        tensors, sight = self.contents.tensors, np.zeros(SIGHT if self.contents.rule.visibility else 0, np.float32)
        maps = Maps(tensors, [generated(seed, tensor.size, tensor.dtype) for seed, tensor in enumerate(tensors)])
        results = self._run(maps, rows[:, :6], NO_ROWS, self._view, self._view, sight)[0].view(BOX_RESULT)
        return results["log_odds"], results["probability"], float(sight[:1].sum())

    def passes_self_tests(self) -> bool:
        rule = self.contents.rule
        got = np.hstack(self.self_test(rule.self_tests))
        chances = rule.probability.self_tests if rule.probability else rule.self_tests[:, 4]
        due = np.hstack([rule.self_tests[:, 6], chances, rule.visibility.self_test if rule.visibility else 0])
        return bool((np.abs(got - due) <= SELF_TEST_TOLERANCE * np.maximum(np.abs(due), 1)).all())
