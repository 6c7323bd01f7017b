"""`batch` gives the model many crops in one run, and no crop's verdict depends on its neighbours."""

import logging

import numpy as np
import pytest
import toy_models
from monitors import loading_nothing
from PIL import Image
from toy_models import Onnx

from plausi.export import export
from plausi.monitor import attach
from plausi.monitor._backend import onnx
from plausi.monitor._session import MOST_CROPS

COLOURS = np.float32([[200, 30, 30], [30, 200, 30], [30, 30, 200]])
LABELS = np.arange(90) % 3
_dice = np.random.default_rng(0)
IMAGES = np.uint8(
    (COLOURS[LABELS, None, None] + _dice.uniform(0, 50, (90, 8, 8, 3))) * _dice.uniform(0.3, 1, (90, 1, 1, 1))
)


def classifier_with(path, layer=lambda g, x: x, batch="n", dtype="float32", classes=3):
    """`layer` changes the channels' means. With two classes, the model ends in one logit."""
    g = Onnx((batch, 3, 8, 8), dtype)
    means = layer(g, g.Flatten(g.GlobalAveragePool("image")))
    hidden = g.Relu(g.MatMul(means, np.hstack([np.eye(3)] * 2).astype(dtype)))
    head = 4 * np.vstack([np.eye(3)] * 2)
    model = g.save(path, g.MatMul(hidden, (head if classes == 3 else head[:, 1:2] - head[:, :1]).astype(dtype)))
    data = {"images": IMAGES[classes > LABELS], "labels": LABELS[classes > LABELS]}
    return attach(model, export(model, data, score="distance"))


def counting_runs(classifier):
    """The list gets the number of crops in each run."""
    counts, run = [], classifier._session.backend.run
    classifier._session.backend.run = lambda count=1: (counts.append(count), run(count))
    return counts


def assert_as_alone(classifier, crops):
    together, alone = classifier.batch(crops), [classifier(crop) for crop in crops]
    assert [(v.class_id, v.reason) for v in together] == [(v.class_id, v.reason) for v in alone]
    assert [v.score for v in together] == pytest.approx([v.score for v in alone], abs=1e-5)
    assert len({v.score for v in alone}) > len(crops) / 2


@pytest.mark.parametrize(
    ("count", "runs"),
    [(0, []), (1, [1]), (8, [8]), (MOST_CROPS, [MOST_CROPS]), (2 * MOST_CROPS + 1, [MOST_CROPS] * 2 + [1])],
)
def test_a_free_batch_axis_takes_all_crops_at_once_up_to_a_limit(toy, count, runs):
    with attach(toy.model, toy.monitor) as classifier, loading_nothing():
        counts, crops = counting_runs(classifier), toy.images(40)[0][:count]
        assert len(classifier.batch(crops)) == count
        assert counts == runs
        if count:
            assert_as_alone(classifier, crops)


@pytest.mark.parametrize(
    ("form", "runs"),
    [({"batch": 4}, [4, 4, 2]), ({"batch": 1}, [1] * 10), ({"dtype": "float16"}, [10]), ({"classes": 2}, [10])],
)
def test_fixed_batches_copied_tensors_and_single_logits_get_their_own_rows(tmp_path, caplog, form, runs):
    with classifier_with(tmp_path / "m.onnx", **form) as classifier:
        counts = counting_runs(classifier)
        assert_as_alone(classifier, IMAGES[:10])
    assert counts[: len(runs)] == runs
    assert "one crop at a time" not in caplog.text


def test_a_fixed_tflite_batch_is_filled_with_crops(tmp_path):
    g = toy_models.Tflite()
    x = image = g.tensor("image", (4, 8, 8, 3))
    for name, layer in ("hidden", np.tile(np.eye(3) / 64, (2, 64))), ("logits", np.hstack([np.eye(3)] * 2) * 4):
        inputs = [x, g.constant(np.float32(layer)), -1]
        x = g.add("FULLY_CONNECTED", inputs, g.tensor(name, (4, len(layer))), "FullyConnectedOptions")
    model = g.save(tmp_path / "m.tflite", [image], [x])
    with attach(model, export(model, {"images": IMAGES, "labels": LABELS}, score="distance")) as classifier:
        counts = counting_runs(classifier)
        assert_as_alone(classifier, IMAGES[:7])
    assert counts[:2] == [4, 3]


def widest_for_a_dull_crop(g, x):
    """Quantises with a range that falls as the brightest pixel rises, so that a dull crop sets it."""
    room = g.Sub(np.float32(2), g.Flatten(g.ReduceMax("image", axes=[1, 2, 3])))
    levels, scale, zero = g.DynamicQuantizeLinear(g.Add(x, g.Mul(room, np.float32(2))), out=["q", "scale", "zero"])
    return g.Add(x, g.Mul(g.DequantizeLinear(levels, scale, zero), np.float32(0.1)))


def quantised_dynamically(g, x):
    levels, scale, zero = g.DynamicQuantizeLinear(x, out=["levels", "scale", "zero"])
    return g.DequantizeLinear(levels, scale, zero)


@pytest.mark.parametrize(
    ("layer", "batch", "words"),
    [
        (quantised_dynamically, "n", "depends on the others"),
        (widest_for_a_dull_crop, "n", "depends on the others"),
        (quantised_dynamically, 4, "depends on the others"),
        (lambda g, x: g.Add(x, g.Mul(g.ReduceMean(x, axes=[0]), np.float32(1e-3))), "n", "depends on the others"),
        (lambda g, x: g.CumSum(x, np.int64(0)), "n", "depends on the others"),
        (lambda g, x: g.Reshape(x, np.int64([1, 3])), "n", f"fails on a batch of {MOST_CROPS}"),
    ],
)
def test_a_model_that_mixes_its_crops_runs_them_alone_and_says_so(tmp_path, caplog, layer, batch, words):
    with caplog.at_level(logging.WARNING), classifier_with(tmp_path / "m.onnx", layer, batch) as classifier:
        counts, first = counting_runs(classifier), classifier(IMAGES[0])
        assert classifier.batch(IMAGES[:10])[0] == classifier.batch(IMAGES[9::-1])[-1] == first
    assert set(counts) == {1}
    assert words in caplog.text


def test_a_bad_crop_or_a_failure_on_one_crop_leaves_its_neighbours_alone(toy, caplog):
    crops = list(toy.images(5)[0])

    def own(crop):
        if crop.shape == (7, 7, 3):
            raise ValueError("too small")
        return np.asarray(Image.fromarray(crop).resize((12, 12), Image.Resampling.BILINEAR)).transpose(2, 0, 1) / 255

    with attach(toy.model, toy.monitor, preprocess=own) as classifier:
        due = classifier.batch(crops)
        for odd, reason in (None, "bad_input"), (crops[0] * 0, "bad_input"), (crops[0][:7, :7], "fault"):
            *before, middle, last = classifier.batch([*crops[:4], odd, crops[4]])
            assert middle.reason == reason
            assert [v.score for v in (*before, last)] == pytest.approx([v.score for v in due], abs=1e-4)
    assert "a batch failed" in caplog.text


def test_an_accelerator_meets_every_number_of_crops_before_the_first_frame(toy, monkeypatch):
    counts, run = set(), onnx.OnnxBackend.run
    monkeypatch.setattr(onnx, "_CPU", "not the provider in use")
    monkeypatch.setattr(onnx.OnnxBackend, "run", lambda self, count=1: (counts.add(count), run(self, count)))
    with attach(toy.model, toy.monitor, providers=["CPUExecutionProvider"]) as classifier:
        assert counts == set(range(1, MOST_CROPS + 1))
        assert_as_alone(classifier, toy.images(5)[0])
