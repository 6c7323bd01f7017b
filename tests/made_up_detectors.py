"""Detectors' monitors of random numbers, frames for them, and the rule for a box as docs/format.md gives it."""

import numpy as np
from monitors import with_fields
from scipy import ndimage, special

from plausi.export._boxes.calibrate import with_self_tests
from plausi.export._fitting.linear import as_int8, linear
from plausi.monitor import Guard, Monitor
from plausi.monitor._boxes.contents import Label, Probability, Visibility
from plausi.monitor._file import decode, encode
from plausi.monitor._format.tensor import Tensor

MAPS = {
    "float": [Tensor("a", (5, 8, 6), "chw", "float32"), Tensor("b", (3, 4, 19), "hwc", "float32")],
    "half": [Tensor("a", (9, 4, 4), "chw", "float16"), Tensor("b", (1, 1, 7), "hwc", "float16")],
    "bytes": [Tensor("a", (7, 5, 33), "hwc", "int8", 0.1, -20), Tensor("b", (6, 2, 9), "chw", "uint8", 0.3, 9)],
}
SIGHTS = {"float": (0, 4, 7), "half": (0, 9, 3), "bytes": (0, 30, 64)}  # the map, its channels, and the units


def made_up_visibility(rng, map, channels, units):
    def layer(inputs, outputs, gain=1.0):
        return linear(rng.normal(0, gain / inputs**0.5, (inputs, outputs)), rng.normal(0, 0.3, outputs))

    local, places = layer(2 * channels, units, 0.5), np.float32(rng.normal(0, 0.5, (16, units)))
    layers = layer(units + 4, units + 6, 2), layer(units, units), layer(units, 1)
    shares, named_from = np.float32(rng.dirichlet(np.ones(16))), np.float32([0.5, 0.5, 0.6, 2, 0.5])
    return Visibility(map, as_int8(local) if units == 64 else local, places, shares, *layers, named_from)


def made_up(golden, kind):
    rng, tensors = np.random.default_rng(0), MAPS[kind]
    width, units = sum(tensor.extent[0] for tensor in tensors), 64 if kind == "bytes" else 21
    hidden = linear(rng.normal(0, 1, (width, units)), rng.normal(0, 0.3, units))
    heads = rng.normal(0, 1.5 / units**0.5, (units, 5))
    contents = with_fields(
        decode(golden.monitor.read_bytes(), ""),
        tensors=tuple(tensors),
        labels=(Label("vehicle", -0.5), Label("person", 0.25)),
        hidden=hidden if kind == "float" else as_int8(hidden),
        heads=linear(heads - heads.mean(axis=0)),
        odds=rng.normal(0, 0.15, (2, 14)).astype(np.float32),
        threshold=0.25,
        probe=np.zeros(64, np.float32),
        visibility=made_up_visibility(rng, *SIGHTS[kind]),
    )
    return Monitor(encode(with_self_tests(contents)), kind)


def with_probability(monitor):
    """The second of its frames is neither familiar nor foreign."""
    rng, rule, units = np.random.default_rng(3), monitor._contents.rule, len(monitor._contents.rule.hidden.bias)
    tap = int(rule.tensors[1].extent[1] > 1)
    means = np.array([planes_of(rule.tensors[tap], maps[tap])[:5].mean(axis=(1, 2)) for _, maps in frames_for(monitor)])
    hidden = linear(rng.normal(0, 0.5, rule.hidden.weights.shape), rng.normal(0, 0.3, units))
    network = Probability(
        tap=tap,
        usual=np.float32(means.mean(axis=0)),
        gains=np.float32(1.45 / np.abs(means[1] - means.mean(axis=0))),
        hidden=as_int8(hidden) if units == 64 else hidden,
        context=linear(rng.normal(0, 0.1, (18, units))),
        starts=np.float32(rng.normal(0, 0.5, (2, units))),
        out=np.float32(rng.normal(0, 1 / units**0.5, units + 1)),
        plain=np.float32(np.c_[rng.normal(0, 0.05, (2, 14)), rng.normal(0, 1, (2, 4))]),
        lowest=0.01,
        least=0.4,
        self_tests=np.zeros(len(rule.self_tests), np.float32),
    )
    return changed(monitor, probability=network)


def planes_of(tensor, raw):
    return (tensor.decode(raw) if tensor.layout == "chw" else tensor.decode(raw).transpose(2, 0, 1)).astype(float)


def frames_for(monitor, count=12):
    rng = np.random.default_rng(1)
    for _ in range(count):
        maps = [tap.encode(rng.normal(0, 3, tap.shape)) for tap in monitor._contents.tensors]
        sizes = np.exp(rng.uniform(0, 4.5, (20, 2)))
        rows = np.c_[rng.uniform(0.5, 63.5, (20, 2)) - sizes / 2, sizes, rng.random(20), rng.integers(3, size=20)]
        yield rows.astype(np.float32), maps


def judged(monitor, rows, maps):
    return Guard(monitor).boxes(rows[:, :4], rows[:, 4], rows[:, 5], *maps)


def features_and_terms(contents, row, maps):
    (left, top), (right, bottom) = (np.stack([row[:2], row[:2] + row[2:4]]) / 64).clip(0, 1)
    ys, xs = np.meshgrid(top + np.array([0.25, 0.75]) * (bottom - top), left + np.array([0.25, 0.75]) * (right - left))
    features = []
    for tensor, raw in zip(contents.tensors, maps, strict=True):
        planes = planes_of(tensor, raw)
        points = [ys * planes.shape[1] - 0.5, xs * planes.shape[2] - 0.5]
        mean = np.array([ndimage.map_coordinates(plane, points, order=1, mode="nearest").mean() for plane in planes])
        features += list(mean / np.linalg.norm(mean))
    w, h, x, y = np.log(right - left), np.log(bottom - top), abs((left + right) / 2 - 0.5), bottom
    sure = special.logit(np.clip(row[4], 0.001, 0.999))
    return np.array(features), np.array([1, 1, sure, 1, w, h, x, y, w * w, h * h, y * y, w * h, w * y, h * y])


def through(layer, x):
    return x @ layer.weights * layer.scale + layer.bias


def by_the_formulas(contents, row, maps, trust=1):
    """The score, the evidence that weighs most, and what the box looks like."""
    (features, terms), label = features_and_terms(contents, row, maps), contents.rule.label_of[int(row[5])]
    outputs = through(contents.rule.heads, np.maximum(through(contents.rule.hidden, features), 0))
    odds, limit = contents.rule.odds[label], contents.rule.labels[label].limit
    evidence = {
        "confidence": odds[1:3] @ terms[1:3],
        "appearance": trust * outputs[label],
        "size": trust * odds[3:] @ terms[3:],
    }
    total = odds[0] + sum(evidence.values())
    return total - limit, max(evidence, key=evidence.get), ("vehicle", "person", "background")[outputs[2:].argmax()]


def spoiled(rows, maps):
    rows = rows[:9].copy()
    for index, (column, value) in enumerate(
        [(0, np.nan), (3, np.inf), (4, np.nan), (4, 7), (5, 3), (5, -1), (2, 0), (0, 64)]
    ):
        rows[index, column] = value
    yield rows, maps
    if maps[0].dtype.kind == "f":
        for value in (np.nan, np.inf, 0):
            yield rows[8:], [maps[0], np.full_like(maps[1], value)]


def changed(monitor, **changes):
    return Monitor(encode(with_self_tests(with_fields(monitor._contents, **changes))), "changed")
