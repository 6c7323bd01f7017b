"""Models as people have them: with one sigmoid, with TopK, with further heads, or with no batch axis."""

import numpy as np
import onnxruntime
import pytest
from toy_models import Onnx, Tflite

from plausi.export import export
from plausi.export._model.model import read_graph
from plausi.monitor import attach
from plausi.monitor._backend.loader import open_backend
from plausi.monitor._format.errors import InputError

COLOURS = np.float32([[220, 30, 30], [220, 220, 30], [30, 220, 30], [30, 30, 220]])


def colours(classes=(0, 1, 2, 3), count=80):
    labels = np.arange(count) % len(classes)
    pixels = COLOURS[list(classes)][labels, None, None] + np.random.default_rng(0).normal(0, 15, (count, 8, 8, 3))
    return {"images": pixels.clip(0, 255).astype(np.uint8), "labels": labels}


def hidden(g, image="image"):
    """Each channel's mean, and 1 less that."""
    means = g.Flatten(g.GlobalAveragePool(image))
    return g.Relu(g.Gemm(means, np.float32(np.hstack([np.eye(3), -np.eye(3)])), np.float32([0, 0, 0, 1, 1, 1])))


def logits(g, x, out="y"):
    return g.Gemm(x, 8 * np.vstack([COLOURS.T / 255, 1 - COLOURS.T / 255]), out=out)


def box(g, x, width, out="z"):
    weights = np.random.default_rng(3).normal(0, 0.1, (6, width)) + np.eye(1, width)
    return g.Sigmoid(g.Gemm(x, np.float32(weights)), out=out)


def predictions(model, data, **flags):
    with attach(model, export(model, data, score="distance", **flags)) as classifier:
        return [verdict.class_id for verdict in classifier.batch(data["images"])]


OUTPUTS = {
    "top k": lambda g, x: g.TopK(g.Softmax(logits(g, x)), np.int64([2]), out=["top", "index"]),
    "all sorted": lambda g, x: g.TopK(logits(g, x), np.int64([4]), out=["top", "index"]),
    "softmax of top k": lambda g, x: [g.Softmax(g.TopK(logits(g, x), np.int64([3]), out=["top", "i"])[0]), "i"],
    "centre beside": lambda g, x: [box(g, x, 2), logits(g, x)],
    "box as wide as the classes": lambda g, x: [box(g, x, 4), logits(g, x)],
    "objectness beside": lambda g, x: [box(g, x, 1), logits(g, x)],
}


@pytest.mark.parametrize("form", OUTPUTS)
def test_the_class_scores_are_found_among_the_outputs(tmp_path, form):
    g = Onnx()
    model, data = g.save(tmp_path / "m.onnx", *OUTPUTS[form](g, hidden(g))), colours()
    assert predictions(model, data) == data["labels"].tolist()


def test_head_names_one_of_two_that_both_fit(plausi, tmp_path):
    g = Onnx()
    model = g.save(tmp_path / "m.onnx", logits(g, x := hidden(g), "near"), logits(g, x, "far"))
    with pytest.raises(InputError, match=r"'near', 'far'.*--head"):
        export(model, colours())
    with pytest.raises(InputError, match="one of: 'near', 'far'"):
        export(model, colours(), head="fra")
    assert export(model, colours(), head="far", score="distance")._contents.rule.logits.name == "far"
    assert "logits   far" in plausi("inspect", model, "--head", "far").out


def test_a_name_does_not_choose_between_two_heads_that_both_tell_the_classes(tmp_path):
    g = Onnx()
    model = g.save(tmp_path / "m.onnx", logits(g, x := hidden(g), "output"), logits(g, x, "aux_logits"))
    with pytest.raises(InputError, match=r"'aux_logits', 'output'.*--head"):
        export(model, colours(), score="distance")


@pytest.mark.parametrize(("sigmoid", "batch"), [(True, "n"), (False, "n"), (True, 3)])
def test_one_output_is_two_classes_split_at_a_half(plausi, tmp_path, sigmoid, batch):
    g = Onnx((batch, 3, 8, 8))
    z = g.Gemm(hidden(g), np.float32([[-8], [8], [0], [0], [0], [0]]))
    model = g.save(tmp_path / "m.onnx", g.Sigmoid(z) if sigmoid else z)
    export(model, colours((0, 2)), score="distance").save(monitor := tmp_path / "m.plausi")
    assert plausi("tap", model, monitor, "-o", tmp_path / "tapped.onnx").status == 0
    doubtful, session = colours((1,))["images"], onnxruntime.InferenceSession(model)
    feeds = (np.float32([image.transpose(2, 0, 1) / 255] * 3) for image in doubtful)
    due = [int(session.run(None, {"image": feed})[0][0, 0] > 0.5 * sigmoid) for feed in feeds]
    assert 20 < sum(due) < 60
    for file in model, tmp_path / "tapped.onnx":
        with attach(file, monitor) as classifier:
            assert [verdict.class_id for verdict in classifier.batch(doubtful)] == due


def test_one_tflite_sigmoid_is_read_as_the_logits_0_and_z(tmp_path):
    g, weights = Tflite(), np.float32(np.random.default_rng(0).normal(size=(4, 12)))
    x = image = g.tensor("image", (1, 2, 2, 3))
    for name, layer in ("hidden", weights), ("z", np.ones((1, 4), np.float32)):
        x = g.add(
            "FULLY_CONNECTED", [x, g.constant(layer), -1], g.tensor(name, (1, len(layer))), "FullyConnectedOptions"
        )
    graph = read_graph(path := g.save(tmp_path / "m", [image], [g.add("LOGISTIC", [x], g.tensor("p", (1, 1)))]))
    backend = open_backend(path, graph.input, 1, [graph.output])
    backend.input[...] = 1
    backend.run()
    np.testing.assert_allclose(backend.tensors[0], [0, weights.sum()], rtol=1e-5)


@pytest.mark.parametrize("shape", [(3, 8, 8), (8, 8, 3)])
def test_an_input_needs_no_batch_axis(tmp_path, shape):
    g = Onnx(shape)
    image = g.Unsqueeze("image" if shape[0] == 3 else g.Transpose("image", perm=[2, 0, 1]), np.int64([0]))
    model, data = g.save(tmp_path / "m.onnx", logits(g, hidden(g, image))), colours()
    assert predictions(model, data) == data["labels"].tolist()


def test_the_ort_format_is_named(plausi, toy, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "toy.ort"), 3
    onnxruntime.InferenceSession(toy.model, options)
    assert ".ort format" in plausi("inspect", tmp_path / "toy.ort").err
