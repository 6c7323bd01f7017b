"""The sections of a monitor file, each writer beside its reader. See docs/format.md."""

from pathlib import Path

import numpy as np

from .._backend.model_file import Format
from .._image.prepare import RESIZES, Preprocessing
from .._kernel.rule import FIRST_SIGNAL, NO_CLASS, SIGNALS
from .contents import PROMISES, SCORES, Calibration, Contents, Fusion, Model, Opinion, Pooling, SelfTest
from .errors import InputError
from .fields import Reader, Writer, damaged, join_sections, split_sections
from .knowledge import Knowledge
from .limits import MAX_CLASSES, MAX_FEATURES, MAX_FILE_BYTES, MAX_PIXELS, MAX_TAPS, MAX_VALUES
from .probe import SKETCH
from .tensor import Tensor

TAGS = (b"KNOW", b"MODL", b"TAPS", b"PROJ", b"FUSE", b"RULE", b"TEST")
_FORMATS: tuple[Format, ...] = ("onnx", "tflite")
_MAX_SELF_TESTS = 16
_MAX_LOOK = 63
_MAX_POOLED = 4 * MAX_FEATURES  # values read for one tap. Cells may overlap.


def _write_knowledge(out: Writer, knowledge: Knowledge) -> None:
    out.numbers(len(knowledge.ids), len(knowledge.groups), *map(len, knowledge.values))
    out.array(knowledge.ids, "<i4")
    out.array(knowledge.choices, "<u2")
    for text in (*knowledge.names, *knowledge.groups, *(value for group in knowledge.values for value in group)):
        out.text(text)


def _read_knowledge(data: Reader) -> Knowledge:
    classes = data.number(2, MAX_CLASSES)
    sizes = [data.number(1, MAX_VALUES) for _ in range(data.number(1, MAX_VALUES))]
    data.require(sum(sizes) <= MAX_VALUES, "too many values")
    ids, choices = data.array("<i4", classes), data.array("<u2", classes, len(sizes))
    data.require(ids[0] >= 0 and (ids[1:] > ids[:-1]).all(), "ids out of order")
    data.require((choices < sizes).all(), "a value outside its group")
    names, groups, *values = (tuple(data.text() for _ in range(count)) for count in (classes, len(sizes), *sizes))
    return Knowledge(tuple(ids.tolist()), names, groups, tuple(values), tuple(map(tuple, choices.tolist())))


def _write_model(out: Writer, model: Model) -> None:
    preprocessing = model.preprocessing
    out.array(list(model.digest), "u1")
    out.numbers(_FORMATS.index(model.format), model.batch, RESIZES.index(preprocessing.resize), preprocessing.bgr)
    out.floats(preprocessing.divisor, *preprocessing.mean, *preprocessing.deviation)
    out.tensor(preprocessing.input)
    out.tensor(model.output)
    out.numbers(len(model.external))
    for name in model.external:
        out.text(name)


def _read_scores(data: Reader, classes: int) -> Tensor:
    tensor = data.tensor(classes)
    data.require(tensor.shape == (classes,), "not one score for each class")
    return tensor


def _read_model(data: Reader, classes: int) -> Model:
    digest, format, batch = data.array("u1", 32).tobytes(), data.choice(_FORMATS), data.number(1, 2**16)
    resize, bgr, divisor = data.choice(RESIZES), data.flag(), data.real()
    mean, deviation = ((data.real(), data.real(), data.real()) for _ in range(2))
    input, output = data.tensor(3 * MAX_PIXELS), _read_scores(data, classes)
    data.require(input.layout != "flat" and input.extent[0] in (1, 3), "an input that is no image")
    data.require(min(divisor, *deviation) > 0, "a scale that is not positive")
    external = tuple(data.text() for _ in range(data.number()))
    return Model(digest, format, external, batch, Preprocessing(input, resize, bgr, divisor, mean, deviation), output)


def _write_taps(out: Writer, contents: Contents) -> None:
    out.tensor(contents.logits)
    out.array(contents.order, "<u2")
    out.numbers(contents.probabilities, len(contents.taps))
    for tap in contents.taps:
        out.tensor(tap.tensor)
        out.numbers(len(tap.corners), len(tap.window))
        out.array(tap.corners, "<u2")
        out.array(tap.window, "<u2")


def _read_taps(data: Reader, classes: int) -> tuple[Tensor, bool, tuple[int, ...], tuple[Pooling, ...]]:
    logits, order, probabilities = _read_scores(data, classes), data.array("<u2", classes), data.flag()
    data.require((np.sort(order) == np.arange(classes)).all(), "a class order that misses a class")
    taps = []
    for _ in range(data.number(1, MAX_TAPS)):
        tensor = data.tensor(MAX_FEATURES)
        cells, terms = data.number(0, tensor.size), data.number(0, tensor.size)
        data.require((cells == 0) == (terms == 0) and cells * terms <= _MAX_POOLED, "bad cells")
        corners, window = data.array("<u2", cells), data.array("<u2", terms)
        data.require(int(corners.max(initial=0)) + int(window.max(initial=0)) < tensor.size, "a cell outside its tap")
        taps.append(Pooling(tensor, corners, window))
    return logits, probabilities, tuple(order.tolist()), tuple(taps)


def _write_fusion(out: Writer, fusion: Fusion) -> None:
    for opinion in fusion.opinions:
        out.numbers(opinion.axes, len(opinion.templates.weights))
        for linear in opinion:
            out.linear(linear)
    out.linear(fusion.reader)
    out.array(fusion.odds, "<f4")


def _read_fusion(data: Reader, taps: tuple[Pooling, ...], classes: int, values: int) -> Fusion:
    opinions = []
    for tap in taps:
        axes, look = data.number(1, values), data.number(0, _MAX_LOOK)
        projection = data.linear(tap.width, axes + 1 + look)
        opinions.append(Opinion(projection, data.linear(axes, classes), data.linear(look, classes)))
    reader = data.linear(sum(opinion.axes for opinion in opinions), values)
    return Fusion(tuple(opinions), reader, data.array("<f4", 2, 1 + FIRST_SIGNAL + SIGNALS * len(opinions)))


def _write_rule(out: Writer, contents: Contents) -> None:
    made = contents.calibration
    out.numbers(SCORES.index(contents.score), PROMISES.index(made.promise), made.frames, made.tracks)
    out.numbers(made.seen_in_training)
    out.floats(contents.threshold, made.bound, made.confidence, made.reject_rate, made.track_deviation)


def _read_rule(data: Reader) -> tuple[str, float, Calibration]:
    score, promise, frames, tracks = data.choice(SCORES), data.choice(PROMISES), data.number(), data.number()
    seen_in_training, threshold = data.flag(), data.real()
    bound, confidence, reject_rate, deviation = shares = [data.real() for _ in range(4)]
    data.require(all(0 <= share <= 1 for share in shares), "a share outside 0 to 1")
    return (
        score,
        threshold,
        Calibration(promise, bound, confidence, frames, tracks, reject_rate, deviation, seen_in_training),
    )


def _write_tests(out: Writer, contents: Contents) -> None:
    out.numbers(len(contents.self_tests))
    for test in contents.self_tests:
        out.numbers(test.seed, test.predicted)
        out.floats(test.score, test.distance)
    out.array(contents.probe, "<f4")


def _read_self_tests(data: Reader) -> tuple[SelfTest, ...]:
    count = data.number(1, _MAX_SELF_TESTS)
    return tuple(SelfTest(data.number(), data.number(0, NO_CLASS), data.real(), data.real()) for _ in range(count))


def encode(contents: Contents) -> bytes:
    out = {tag: Writer() for tag in TAGS}
    _write_knowledge(out[b"KNOW"], contents.knowledge)
    _write_model(out[b"MODL"], contents.model)
    _write_taps(out[b"TAPS"], contents)
    out[b"PROJ"].linear(contents.autoencoder)
    if contents.fusion:
        _write_fusion(out[b"FUSE"], contents.fusion)
    _write_rule(out[b"RULE"], contents)
    _write_tests(out[b"TEST"], contents)
    return join_sections({tag: bytes(section.data) for tag, section in out.items() if section.data})


def _decode(data: bytes) -> Contents:
    sections = split_sections(data, TAGS)
    readers = {tag: Reader(sections, tag) for tag in TAGS if tag != b"FUSE" or tag in sections}
    knowledge = _read_knowledge(readers[b"KNOW"])
    classes, values = len(knowledge.ids), knowledge.offsets[-1]
    model = _read_model(readers[b"MODL"], classes)
    logits, probabilities, order, taps = _read_taps(readers[b"TAPS"], classes)
    autoencoder = readers[b"PROJ"].linear(taps[0].width, values)
    score, threshold, calibration = _read_rule(readers[b"RULE"])
    if (score == "fused") != (b"FUSE" in sections) or (score != "fused" and len(taps) > 1):
        raise damaged(f"sections that do not fit the {score} score")
    fusion = _read_fusion(readers[b"FUSE"], taps, classes, values) if score == "fused" else None
    self_tests = _read_self_tests(readers[b"TEST"])
    probe = readers[b"TEST"].array("<f4", classes + SKETCH * len(taps))
    for reader in readers.values():
        reader.finish()
    tapped = logits, probabilities, order, taps
    return Contents(knowledge, model, *tapped, autoencoder, score, fusion, threshold, calibration, probe, self_tests)


def decode(data: bytes, name: str) -> Contents:
    """`name` stands for the bytes in an error."""
    try:
        if len(data) > MAX_FILE_BYTES:
            raise InputError("is past the limit of 64 MiB for a monitor file: give one that `plausi export` wrote")
        return _decode(data)
    except InputError as error:
        raise InputError(f"{name} {error}") from None


def read_monitor_bytes(path: Path) -> bytes:
    """At most one byte past the limit, which `decode` then refuses."""
    try:
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size or MAX_FILE_BYTES, MAX_FILE_BYTES) + 1)
    except OSError as error:
        raise InputError(f"cannot read the monitor {path}: {error.strerror}; check the path") from None
