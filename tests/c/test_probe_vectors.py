"""The probe check's conformance vectors, for Python and C. What is due follows from docs/format.md alone."""

import re
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from c_driver import CHOSEN, PROGRAMS, TARGETS, in_node
from made_up_detectors import changed, made_up
from monitors import loaded, random_contents, random_frame, with_fields
from toy import GOLDEN

from plausi.monitor import InputError, Monitor
from plausi.monitor._format.preprocessing import RESIZES, Preprocessing
from plausi.monitor._format.tensor import Tensor


@pytest.fixture(scope="module", params=["python", *CHOSEN])
def node(request, tmp_path_factory):
    """The C program, or None for Python."""
    if request.param == "python":
        return None
    return TARGETS[request.param].build(tmp_path_factory.mktemp("node"), PROGRAMS / "node.c", kind="detector")


def probe_of(node, monitor):
    input = monitor._contents.model.preprocessing.input
    if not node:
        return monitor.probe()[0]
    return in_node(node, monitor._bytes, [], np.zeros(input.shape, input.dtype))[0].reshape(input.shape)


def differing(node, monitor, *arrays):
    if node:
        return in_node(node, monitor._bytes, [(arrays, None)])[1][0][0]
    if monitor._contents.tensors[0].single:
        arrays = arrays[0][1:], *arrays[1:]
    try:
        monitor.verify(*arrays)
    except InputError as error:
        return re.match(r"'(\w+)'", str(error))[1]
    return None


def probe_by_the_formulas(preprocessing):
    input = preprocessing.input
    channels, height, width = input.extent
    y, x = np.mgrid[:height, :width] * 256 // np.array([height, width])[:, None, None]
    rings = ((y - 120) ** 2 + (x - 136) ** 2) // 24
    levels = np.stack([abs((rings * pace + y + x // 2) % 510 - 255) for pace in (1, 2, 3)], axis=2)
    if channels == 1:
        levels = (levels @ [[19595], [38470], [7471]] + 32768) >> 16
    elif preprocessing.bgr:
        levels = levels[..., ::-1]
    mean, deviation = np.float32([preprocessing.mean, preprocessing.deviation])[:, :channels]
    values = input.encode((np.float32(levels) / np.float32(preprocessing.divisor) - mean) / deviation)
    return values.transpose(2, 0, 1) if input.layout == "chw" else values


def record_by_the_formulas(tensors, arrays, first_tap):
    parts = [tensor.decode(raw).ravel().astype(float) for tensor, raw in zip(tensors, arrays, strict=True)]
    for t in range(first_tap, len(parts)):
        mixed = np.arange(parts[t].size, dtype=np.uint32) * np.uint32(2654435761)
        noise = (mixed ^ mixed >> 15) * np.uint32(2246822519) >> 24
        parts[t] = [np.where(noise < 128, parts[t], -parts[t])[noise % 32 == n].sum() for n in range(32)]
    return np.nan_to_num(np.float32(np.concatenate(parts)))


def classifier(dtype="float32", format="onnx", change=lambda arrays: None):
    """A monitor, and what its model makes of the probe."""
    contents = random_contents(dtype=dtype)
    arrays = random_frame(contents, np.random.default_rng(1))
    change(arrays)
    probe = record_by_the_formulas(contents.tensors, arrays, 1)
    return loaded(contents, model=contents.model._replace(format=format), probe=probe), arrays


def detector(kind):
    monitor, random = made_up(SimpleNamespace(monitor=GOLDEN / "v1-detector.plausi"), kind), np.random.default_rng(1)
    arrays = [tensor.encode(random.normal(0, 3, tensor.shape)) for tensor in monitor._contents.tensors]
    return changed(monitor, probe=record_by_the_formulas(monitor._contents.tensors, arrays, 0)), arrays


IMAGENET = {"mean": (0.485, 0.456, 0.406), "deviation": (0.229, 0.224, 0.225)}
INPUTS = [
    *(Preprocessing(Tensor("image", (3, 30, 41), "chw", "float32"), resize, **IMAGENET) for resize in RESIZES),
    Preprocessing(Tensor("image", (3, 9, 300), "chw", "float32"), bgr=True, **IMAGENET),
    Preprocessing(Tensor("image", (270, 7, 3), "hwc", "float32"), divisor=1),
    Preprocessing(Tensor("image", (1, 64, 64), "chw", "float32"), bgr=True, mean=(0.5,) * 3),
    Preprocessing(Tensor("image", (28, 28, 1), "hwc", "uint8"), divisor=1),
    Preprocessing(Tensor("image", (32, 32, 3), "hwc", "uint8", 2, 3), bgr=True, divisor=1),  # half of the levels tie
    Preprocessing(Tensor("image", (3, 32, 32), "chw", "int8", 1 / 128, -14), **IMAGENET),  # both ends saturate
]


@pytest.mark.parametrize("preprocessing", INPUTS)
def test_the_probe_is_exactly_that_of_the_format(node, preprocessing):
    contents = random_contents()
    monitor = loaded(contents, model=contents.model._replace(preprocessing=preprocessing))
    np.testing.assert_array_equal(probe_of(node, monitor), probe_by_the_formulas(preprocessing))


@pytest.mark.parametrize("name", ["detector", "steps", "visibility", "equalised", "function", "letterbox", "tflite"])
def test_a_released_file_has_that_probe_too(node, name):
    monitor = Monitor.load(GOLDEN / f"v1-{name}.plausi")
    np.testing.assert_array_equal(probe_of(node, monitor), probe_by_the_formulas(monitor._contents.model.preprocessing))


MONITORS = {
    "float": (classifier, 0.15),
    "float TFLite": (partial(classifier, format="tflite"), 0.25),
    "int8": (partial(classifier, "int8"), 0.25),
    "uint8": (partial(classifier, "uint8"), 0.25),
    "float maps": (partial(detector, "float"), 0.15),
    "8-bit maps": (partial(detector, "bytes"), 0.25),
}


@pytest.mark.parametrize("name", MONITORS)
def test_each_tensor_may_differ_by_the_tolerance_and_no_more(node, name):
    make, tolerance = MONITORS[name]
    monitor, arrays = make()
    assert differing(node, monitor, *arrays) is None
    tensors = monitor._contents.tensors
    assert differing(node, monitor, *(t.decode(raw) for t, raw in zip(tensors, arrays, strict=True))) is None
    for index, tensor in enumerate(tensors):
        for share, due in (tolerance - 0.02, None), (tolerance + 0.02, tensor.name):
            fainter = tensor.encode(tensor.decode(arrays[index]) * (1 - share))
            assert differing(node, monitor, *arrays[:index], fainter, *arrays[index + 1 :]) == due


@pytest.mark.parametrize("name", MONITORS)
@pytest.mark.parametrize(
    "spoil",
    [lambda raw: raw.transpose(2, 0, 1).reshape(raw.shape), np.flip, np.zeros_like, lambda raw: raw.ravel()[1:]],
    ids=["another layout", "another order", "zeros", "another size"],
)
def test_a_wrong_tensor_is_named(node, name, spoil):
    monitor, (*others, last) = MONITORS[name][0]()
    assert differing(node, monitor, *others, spoil(last)) == monitor.taps[-1].name


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("index", range(3))
def test_one_value_that_is_not_finite_passes_only_where_the_export_saw_it_too(node, index, value):
    def spoil(arrays):
        arrays[index].flat[2] = value

    (sound, _), (odd, arrays) = classifier(format="tflite"), classifier(format="tflite", change=spoil)
    assert differing(node, sound, *arrays) == sound._contents.tensors[index].name
    assert differing(node, odd, *arrays) is None


def test_a_single_logit_near_0_is_measured_against_1(node):
    contents = random_contents(score="distance", classes=2)
    logits = contents.rule.logits._replace(single=True)
    contents = with_fields(replace(contents, model=contents.model._replace(output=logits)), logits=logits)
    hidden = random_frame(contents, np.random.default_rng(1))[1]
    monitor = loaded(contents, probe=record_by_the_formulas(contents.tensors, [np.float32([0, 0.01]), hidden], 1))
    assert differing(node, monitor, np.float32([0, 0.15]), hidden) is None
    assert differing(node, monitor, np.float32([0, 0.17]), hidden) == "logits"
