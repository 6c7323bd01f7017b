"""Random monitors of any size, and the kernel's twin in NumPy."""

from dataclasses import replace

import numpy as np

from plausi.monitor import Monitor
from plausi.monitor._format.contents import Calibration, Contents, Fusion, Linear, Model, Opinion, Pooling
from plausi.monitor._format.knowledge import Knowledge
from plausi.monitor._format.probe import SKETCH, run_self_tests
from plausi.monitor._format.sections import encode
from plausi.monitor._format.tensor import Tensor
from plausi.monitor._image.prepare import Preprocessing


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
        opinions = []
        for tap in taps:
            directions = linear(values - 1, classes)
            unit = 1 / np.linalg.norm(directions.weights.astype(np.float32), axis=0)
            directions = directions._replace(scale=unit, bias=0 * unit)
            look = 5 * len(opinions)
            opinions.append(Opinion(linear(tap.width, values + look), directions, linear(look, classes)))
        fusion = Fusion(tuple(opinions), linear(2 * values - 2, values), floats(2, 13) / 2)
    logits = tensor("logits", (classes,))
    model = Model(bytes(32), "onnx", (), 1, Preprocessing(Tensor("image", (3, 8, 8), "chw", "float32")), logits)
    return Contents(
        *(knowledge, model, logits, False, tuple(random.permutation(classes).tolist()), tuple(taps)),
        *(linear(width, values), score, fusion, {"fused": 0.5, "distance": 0.875, "attributes": 0.0}[score]),
        *(Calibration(), floats(classes + SKETCH * len(taps)), ()),
    )


def file_of(contents, **changes):
    contents = replace(contents, **changes)
    return encode(replace(contents, self_tests=run_self_tests(contents, [1, 2])))


def loaded(contents, **changes):
    return Monitor(file_of(contents, **changes), "the monitor")


def random_frame(contents, random):
    """Raw tensors. Half of the features are zero, as after a ReLU."""
    logits, *taps = contents.tensors
    hidden = [tap.encode(np.maximum(random.normal(size=tap.shape) * 2, 0)) for tap in taps]
    return [logits.encode(random.normal(size=logits.shape) * 2), *hidden]


def twin(contents, logits, *raw):
    """The predicted row, the score, the distance and the attribute values as read."""

    def through(linear, x):
        return x @ linear.weights * linear.scale + linear.bias

    def pool(tap, values):
        values = tap.tensor.decode(values).ravel().astype(float)
        return values[np.add.outer(tap.window, tap.corners)].max(0) if len(tap.corners) else values

    z, features = contents.logits.decode(logits).astype(float), list(map(pool, contents.taps, raw))
    z = np.log(np.maximum(z, 1e-30)) if contents.probabilities else z
    row, reading = contents.order[z.argmax()], through(contents.autoencoder, features[0])
    prototype = contents.knowledge.prototypes()[row]
    score = distance = 1 - reading @ prototype / np.linalg.norm(reading) / np.linalg.norm(prototype)
    if contents.fusion:
        signals, points = [1, z.max() - np.logaddexp.reduce(np.delete(z, z.argmax()))], []
        signals.append(np.log(max(distance, 0) + 1e-4))
        for opinion, f in zip(contents.fusion.opinions, features, strict=True):
            outputs = through(opinion.projection, f / np.linalg.norm(f))
            point, (strangeness, *look) = np.split(outputs, [opinion.axes])
            gaps = 1 - through(opinion.directions, point) / (point @ point + 1e-4) ** 0.5
            signals += [np.log(max(gap, 0) + 1e-4) for gap in (gaps[row], np.delete(gaps, row).min())]
            signals += [np.log(np.linalg.norm(f)), strangeness, through(opinion.templates, np.array(look))[row]]
            points.append(point)
        score = np.logaddexp(*contents.fusion.odds @ signals)
        reading = through(contents.fusion.reader, np.concatenate(points))
    return row, score, distance, np.split(reading, contents.knowledge.offsets[1:-1])
