"""Random monitors of any size, and the kernel's twin in NumPy."""

from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plausi.monitor import Monitor
from plausi.monitor._crops.contents import Adaptation, CropRule, Fusion, Head, Marked, Pooling
from plausi.monitor._crops.self_test import run_self_tests
from plausi.monitor._file import encode
from plausi.monitor._format.codes import SKETCH
from plausi.monitor._format.contents import Calibration, Linear, Model, MonitorFile
from plausi.monitor._format.knowledge import Knowledge, Subject
from plausi.monitor._format.preprocessing import Preprocessing
from plausi.monitor._format.tensor import Tensor
from plausi.monitor._jit import steps


def random_contents(seed=0, *, score="fused", classes=7, sizes=(3, 2, 4), width=70, dtype="float32", int8=True):
    """A fused one has a second tap, 4 x 6 x 6, of which 20 cells of 2 x 2 are read."""
    random, values = np.random.default_rng(seed), sum(sizes)

    def floats(*shape):
        return random.normal(size=shape).astype(np.float32)

    def linear(inputs, outputs):
        weights = random.integers(-127, 128, (inputs, outputs), np.int8) if int8 else floats(inputs, outputs) * 70
        return Linear(weights, abs(floats(outputs)) / 70, floats(outputs) / 10)

    def tensor(name, shape, layout="flat"):
        quantisation = {"int8": (0.05, -100), "uint8": (0.05, 20), "int16": (0.05, -7)}.get(dtype, (1.0, 0))
        return Tensor(name, shape, layout, dtype, float(np.float32(quantisation[0])), quantisation[1])

    knowledge = Knowledge(
        tuple(range(10, 10 + 2 * classes, 2)),
        tuple(f"class {c}" for c in range(classes)),
        tuple(f"group {g}" for g in range(len(sizes))),
        tuple(tuple(f"value {g}.{v}" for v in range(size)) for g, size in enumerate(sizes)),
        tuple(tuple(int(random.integers(size)) for size in sizes) for _ in range(classes)),
    )
    taps, fusion = [Pooling.whole(tensor("hidden", (width,)))], None
    if score == "fused":
        corners = np.sort(random.choice(144 - 7, 20, replace=False)).astype(np.uint16)
        taps.append(Pooling(tensor("map", (4, 6, 6), "chw"), corners, np.array([0, 1, 6, 7], np.uint16)))
        heads = []
        for tap in taps:
            directions = linear(values - 1, classes)
            unit = 1 / np.linalg.norm(directions.weights.astype(np.float32), axis=0)
            directions = directions._replace(scale=unit, bias=0 * unit)
            coordinates = 5 * len(heads)
            heads.append(Head(linear(tap.width, values + coordinates), directions, linear(coordinates, classes)))
        fusion = Fusion(tuple(heads), linear(2 * values - 2, values), floats(2, 13) / 2)
    logits = tensor("logits", (classes,))
    model = Model(bytes(32), "onnx", (), 1, Preprocessing(Tensor("image", (3, 8, 8), "chw", "float32")), logits)
    order = tuple(random.permutation(classes).tolist())
    rule = CropRule(logits, False, order, tuple(taps), linear(width, values), score, fusion, ())
    threshold = {"fused": 0.5, "distance": 0.875, "attributes": 0.0}[score]
    return MonitorFile(knowledge, model, rule, threshold, Calibration(), floats(classes + SKETCH * len(taps)))


def with_fields(contents, **changes):
    """With other values for fields of the file or of its rule."""
    shared = {name: changes.pop(name) for name in vars(contents) if name in changes}
    return replace(contents, **shared).with_rule(**changes)


def _map(random, inputs, outputs, gain, int8):
    weights = random.integers(-127, 128, (inputs, outputs), np.int8)
    scale, bias = np.full(outputs, gain / 70 / inputs**0.5, np.float32), np.float32(random.normal(size=outputs) / 10)
    return Linear(weights if int8 else np.float32(weights), scale, bias)


def with_novelty(contents, int8=False):
    """Its levels are about as large as the decoded values, so that "other" is seen in some groups."""
    novelty = _map(np.random.default_rng(4), 2 + 6 * len(contents.rule.taps), contents.knowledge.offsets[-1], 1, int8)
    return with_fields(contents, fusion=contents.rule.fusion._replace(novelty=novelty))


def with_adaptation(contents, subjects=3, signals=(0, 1, 2, 3, 4), int8=False):
    """Every other subject has attributes, but not in the first group."""
    random, groups = np.random.default_rng(5), len(contents.knowledge.groups)
    attributes = [("", ("",) * groups), ("square, blue", ("", *(f"given {g}" for g in range(1, groups))))]
    named = tuple(Subject(f"subject {s}", *attributes[s % 2]) for s in range(subjects))
    matches = len(contents.knowledge.ids) + subjects + 2
    unmarked = Marked(np.zeros(0, int), np.zeros(0, np.float32), np.zeros((0, matches), np.float32))
    coefficients = np.float32(random.normal(size=(2, 1 + len(signals))) / 2)
    adaptation = Adaptation(
        _map(random, contents.rule.fusion.outputs, matches, 1, int8), signals, coefficients, 1.0, unmarked
    )
    knowledge = replace(contents.knowledge, subjects=named)
    return with_fields(contents, knowledge=knowledge, fusion=contents.rule.fusion._replace(adaptation=adaptation))


def file_of(contents, **changes):
    contents = with_fields(contents, **changes)
    return encode(with_fields(contents, self_tests=run_self_tests(contents, [1, 2])))


def loaded(contents, **changes):
    return Monitor(file_of(contents, **changes), "the monitor")


def random_frame(contents, random):
    """Raw tensors. Half of the features are zero, as after a ReLU."""
    logits, *taps = contents.tensors
    hidden = [tap.encode(np.maximum(random.normal(size=tap.shape) * 2, 0)) for tap in taps]
    return [logits.encode(random.normal(size=logits.shape) * 2), *hidden]


class Twin(NamedTuple):
    row: int
    score: float
    distance: float
    groups: list
    """Each group's decoded values, and then its value "other" where the monitor has one."""
    outputs: np.ndarray
    matches: np.ndarray | None


def _adapted(adaptation, matches, row, score, classes):
    others = np.delete(matches[:-1], row)
    by_id = [score, matches[row], np.log(others @ others + 1e-4), matches[classes:-1].max(), matches[-1]]
    error, in_field = adaptation.coefficients @ [1, *(by_id[signal] for signal in adaptation.signals)]
    chance = (1 + np.tanh(in_field / 2)) / 2
    score = chance * error + (1 - chance) * score
    near = [
        at == row and ((point - matches) ** 2).sum() <= reach
        for at, reach, point in zip(*adaptation.marked, strict=True)
    ]
    return max(score, 1000) if any(near) else score


def twin(contents, logits, *raw):

    def through(linear, x):
        return x @ linear.weights * linear.scale + linear.bias

    def pool(tap, values):
        values = tap.tensor.decode(values).ravel().astype(float)
        return values[np.add.outer(tap.window, tap.corners)].max(0) if len(tap.corners) else values

    z, features = contents.rule.logits.decode(logits).astype(float), list(map(pool, contents.rule.taps, raw))
    z = np.log(np.maximum(z, 1e-30)) if contents.rule.probabilities else z
    row, reading = contents.rule.order[z.argmax()], through(contents.rule.autoencoder, features[0])
    prototype = contents.knowledge.prototypes()[row]
    score = distance = 1 - reading @ prototype / np.linalg.norm(reading) / np.linalg.norm(prototype)
    fusion, all_outputs, matches = contents.rule.fusion, [], None
    if fusion:
        signals, embeddings = [1, z.max() - np.logaddexp.reduce(np.delete(z, z.argmax()))], []
        signals.append(np.log(max(distance, 0) + 1e-4))
        for head, f in zip(contents.rule.fusion.heads, features, strict=True):
            outputs = through(head.projection, f / np.linalg.norm(f))
            embedding, (outlier_score, *coordinates) = np.split(outputs, [head.axes])
            gaps = 1 - through(head.directions, embedding) / (embedding @ embedding + 1e-4) ** 0.5
            signals += [np.log(max(gap, 0) + 1e-4) for gap in (gaps[row], np.delete(gaps, row).min())]
            signals += [np.log(np.linalg.norm(f)), outlier_score, through(head.templates, np.array(coordinates))[row]]
            embeddings.append(embedding)
            all_outputs.append(outputs)
        score = np.logaddexp(*contents.rule.fusion.coefficients @ signals)
        reading = through(contents.rule.fusion.decoder, np.concatenate(embeddings))
    groups, outputs = np.split(reading, contents.knowledge.offsets[1:-1]), np.concatenate(all_outputs or [reading])
    if fusion and fusion.novelty:
        levels = through(fusion.novelty, np.array([*signals[1:], *(last for *_, last in all_outputs)]))
        by_group = zip(groups, np.split(levels, contents.knowledge.offsets[1:-1]), strict=True)
        groups = [np.append(group, levels[group.argmax()]) for group, levels in by_group]
    if fusion and fusion.adaptation:
        matches = through(fusion.adaptation.matcher, outputs)
        score = _adapted(fusion.adaptation, matches, row, score, len(z))
    return Twin(
        row, score + (contents.rule.offsets[row] if contents.rule.offsets else 0), distance, groups, outputs, matches
    )


@contextmanager
def loading_nothing():
    """Fails if a step is asked for inside it, even one that an earlier test has loaded."""
    before = steps._loaded.cache_info()
    yield
    assert steps._loaded.cache_info() == before
