"""The sections of a monitor file, each writer beside its reader. See docs/format.md."""

from dataclasses import replace
from pathlib import Path

from .._boxes.contents import MAX_MAP_VALUES, AnyContents, DetectorContents
from .._boxes.section import read_detector, write_detector
from .._crops.validation import validate
from .additions import ADDED_TAGS, read_additions, read_signals, write_additions
from .binding import read_binding, write_preprocessing, write_single_logit
from .codes import FIRST_SIGNAL, NO_CLASS, SCORES, SIGNALS, SKETCH
from .contents import GUARANTEES, Calibration, Contents, Format, Fusion, Head, Model, Pooling, SelfTest
from .errors import InputError
from .fields import Reader, Writer, damaged, join_sections, split_sections, unknown_sections
from .knowledge import Knowledge
from .limits import MAX_CLASSES, MAX_FEATURES, MAX_FILE_BYTES, MAX_PIXELS, MAX_TAPS, MAX_VALUES
from .preprocessing import RESIZES, Preprocessing
from .tensor import Tensor

TAGS = (b"KNOW", b"MODL", b"TAPS", b"PROJ", b"FUSE", b"RULE", b"TEST", b"PREP", b"SIGM", *ADDED_TAGS)
DETECTOR_TAGS = (b"KNOW", b"MODL", b"RULE", b"PREP", b"DETC")
_MAY_BE_ABSENT = (b"FUSE", b"PREP", b"SIGM", *ADDED_TAGS)
_FORMATS: tuple[Format, ...] = ("onnx", "tflite")
_MAX_SELF_TESTS = 16
_MAX_COORDINATES = 63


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


def _read_model(data: Reader, classes: int) -> Model:
    digest, format, batch = data.array("u1", 32).tobytes(), data.choice(_FORMATS), data.number(1, 2**16)
    resize, bgr, divisor = data.choice(RESIZES), data.flag(), data.real()
    mean, deviation = ((data.real(), data.real(), data.real()) for _ in range(2))
    input, output = data.tensor(3 * MAX_PIXELS), data.tensor(classes)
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
    logits, order, probabilities = data.tensor(classes), data.array("<u2", classes), data.flag()
    taps = []
    for _ in range(data.number(1, MAX_TAPS)):
        tensor = data.tensor(MAX_FEATURES)
        cells, terms = data.number(0, tensor.size), data.number(0, tensor.size)
        corners, window = data.array("<u2", cells), data.array("<u2", terms)
        taps.append(Pooling(tensor, corners, window))
    return logits, probabilities, tuple(order.tolist()), tuple(taps)


def _write_fusion(out: Writer, fusion: Fusion) -> None:
    for head in fusion.heads:
        out.numbers(head.axes, len(head.templates.weights))
        for linear in head:
            out.linear(linear)
    out.linear(fusion.decoder)
    out.array(fusion.coefficients, "<f4")


def _read_fusion(data: Reader, taps: tuple[Pooling, ...], classes: int, values: int) -> Fusion:
    heads = []
    for tap in taps:
        axes, coordinates = data.number(1, values), data.number(0, _MAX_COORDINATES)
        projection = data.linear(tap.width, axes + 1 + coordinates)
        heads.append(Head(projection, data.linear(axes, classes), data.linear(coordinates, classes)))
    decoder = data.linear(sum(head.axes for head in heads), values)
    return Fusion(tuple(heads), decoder, data.array("<f4", 2, 1 + FIRST_SIGNAL + SIGNALS * len(heads)))


def _write_rule(out: Writer, contents: AnyContents) -> None:
    made = contents.calibration
    out.numbers(SCORES.index(contents.score), GUARANTEES.index(made.guarantee), made.frames, made.tracks)
    out.numbers(made.seen_in_training)
    out.floats(contents.threshold, made.bound, made.confidence, made.reject_rate, made.track_deviation)


def _read_rule(data: Reader) -> tuple[str, float, Calibration]:
    score, guarantee, frames, tracks = data.choice(SCORES), data.choice(GUARANTEES), data.number(), data.number()
    seen_in_training, threshold = data.flag(), data.real()
    bound, confidence, reject_rate, deviation = shares = [data.real() for _ in range(4)]
    data.require(all(0 <= share <= 1 for share in shares), "a share outside 0 to 1")
    return (
        score,
        threshold,
        Calibration(guarantee, bound, confidence, frames, tracks, reject_rate, deviation, seen_in_training),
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


def _encode_detector(contents: DetectorContents) -> bytes:
    out = {tag: Writer() for tag in DETECTOR_TAGS}
    _write_knowledge(out[b"KNOW"], contents.knowledge)
    _write_model(out[b"MODL"], contents.model)
    _write_rule(out[b"RULE"], contents)
    write_preprocessing(out[b"PREP"], contents.model.preprocessing)
    write_detector(out[b"DETC"], contents)
    return join_sections({tag: bytes(section.data) for tag, section in out.items() if section.data}, contents.extra)


def _decode_detector(data: bytes) -> DetectorContents:
    sections = split_sections(data, DETECTOR_TAGS)
    readers = {tag: Reader(sections, tag) for tag in DETECTOR_TAGS if tag != b"PREP" or tag in sections}
    knowledge, model = _read_knowledge(readers[b"KNOW"]), _read_model(readers[b"MODL"], MAX_MAP_VALUES)
    model, _ = read_binding(readers, model, model.output)
    contents = read_detector(readers[b"DETC"], knowledge, model, *_read_rule(readers[b"RULE"])[1:])
    for reader in readers.values():
        reader.finish()
    return replace(contents, extra=unknown_sections(sections, DETECTOR_TAGS))


def encode(contents: AnyContents) -> bytes:
    if isinstance(contents, DetectorContents):
        return _encode_detector(contents)
    out = {tag: Writer() for tag in TAGS}
    _write_knowledge(out[b"KNOW"], contents.knowledge)
    _write_model(out[b"MODL"], contents.model)
    _write_taps(out[b"TAPS"], contents)
    out[b"PROJ"].linear(contents.autoencoder)
    if contents.fusion:
        _write_fusion(out[b"FUSE"], contents.fusion)
    _write_rule(out[b"RULE"], contents)
    _write_tests(out[b"TEST"], contents)
    write_preprocessing(out[b"PREP"], contents.model.preprocessing)
    write_single_logit(out[b"SIGM"], contents.logits)
    write_additions(out, contents)
    return join_sections({tag: bytes(section.data) for tag, section in out.items() if section.data}, contents.extra)


def _decode(data: bytes) -> Contents:
    sections = split_sections(data, TAGS)
    if b"ADPT" in sections:  # an unknown signal counts as an unknown section, so it comes before any damage
        read_signals(Reader(sections, b"ADPT"))
    readers = {tag: Reader(sections, tag) for tag in TAGS if tag not in _MAY_BE_ABSENT or tag in sections}
    knowledge = _read_knowledge(readers[b"KNOW"])
    classes, values = len(knowledge.ids), knowledge.offsets[-1]
    model = _read_model(readers[b"MODL"], classes)
    logits, probabilities, order, taps = _read_taps(readers[b"TAPS"], classes)
    model, logits = read_binding(readers, model, logits)
    autoencoder = readers[b"PROJ"].linear(taps[0].width, values)
    score, threshold, calibration = _read_rule(readers[b"RULE"])
    if (score == "fused") != (b"FUSE" in sections):
        raise damaged(f"sections that do not fit the {score} score")
    fusion = _read_fusion(readers[b"FUSE"], taps, classes, values) if score == "fused" else None
    self_tests = _read_self_tests(readers[b"TEST"])
    probe = readers[b"TEST"].array("<f4", classes + SKETCH * len(taps))
    tapped = logits, probabilities, order, taps
    plain = Contents(knowledge, model, *tapped, autoencoder, score, fusion, threshold, calibration, probe, self_tests)
    contents = read_additions(readers, replace(plain, extra=unknown_sections(sections, TAGS)))
    for reader in readers.values():
        reader.finish()
    return contents


def decode_any(data: bytes, name: str) -> AnyContents:
    """`name` stands for the bytes in an error."""
    try:
        if len(data) > MAX_FILE_BYTES:
            raise InputError("is past the limit of 64 MiB for a monitor file: give one that `plausi export` wrote")
        is_detector = b"DETC" in split_sections(data, (*TAGS, *DETECTOR_TAGS))
        contents = _decode_detector(data) if is_detector else _decode(data)
    except InputError as error:
        raise InputError(f"{name} {error}") from None
    validate(contents, name)
    return contents


def of_classifier(contents: AnyContents, name: str) -> Contents:
    if isinstance(contents, DetectorContents):
        raise InputError(
            f"{name} is a detector's monitor, and this needs a classifier's. In Python, use attach_detector or "
            "Guard.boxes"
        )
    return contents


def decode(data: bytes, name: str) -> Contents:
    """For what only a classifier's monitor can do."""
    return of_classifier(decode_any(data, name), name)


def read_monitor_bytes(path: Path) -> bytes:
    """At most one byte past the limit, which `decode` then refuses."""
    try:
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size or MAX_FILE_BYTES, MAX_FILE_BYTES) + 1)
    except OSError as error:
        raise InputError(f"cannot read the monitor {path}: {error.strerror}; check the path") from None
