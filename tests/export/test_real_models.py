"""The main job on real classifiers and real frames."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from plausi.export._fitting.linear import auroc
from plausi.monitor import attach

pytestmark = pytest.mark.slow
CLASSIFIERS = [
    *("cnn.onnx", "mobile.onnx", "mobile-qdq.onnx", "mobile-qoperator.onnx"),
    *("keras-batchnorm.onnx", "keras-narrow.onnx", "keras-uint8.tflite"),
]
AS_TEXT = np.array(sorted(range(43), key=str))


@pytest.fixture(scope="module")
def some(real, tmp_path_factory):
    """A thirtieth of the training set, and a few test images."""
    path, train = tmp_path_factory.mktemp("real") / "some.npz", np.load(real / "data/gtsrb/train.npz")
    np.savez(path, **{name: train[name][20::30] for name in train})
    return path, np.load(real / "data/gtsrb/test.npz")["images"][:200]


def bare_predictions(model, images):
    if model.name.startswith("keras") and "narrow" not in model.name:
        images = np.array([Image.fromarray(image).resize((30, 30), Image.Resampling.BILINEAR) for image in images])
    if model.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        interpreter, predictions = Interpreter(str(model)), []
        interpreter.allocate_tensors()
        for image in images:
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None])
            interpreter.invoke()
            predictions.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).argmax())
        return predictions
    import onnxruntime

    session = onnxruntime.InferenceSession(model)
    inputs = (images if model.name.startswith("keras") else images.transpose(0, 3, 1, 2)).astype(np.float32) / 255
    return [session.run(None, {session.get_inputs()[0].name: x[None]})[0].argmax() for x in inputs]


def altered(source, path, change):
    """A copy with one more operator before its input or after its output."""
    model = onnx.load(source)
    graph, channel_axis = model.graph, 3 if source.name.startswith("keras") else 1
    end = graph.output[0] if change == "classes by text" else graph.input[0]
    inner, end.name = end.name, "outer"
    operator, constant, settings = {
        "bgr": ("Gather", np.array([2, 1, 0]), {"axis": channel_axis}),
        "scale 0-255": ("Div", np.float32(255), {}),
        "classes by text": ("Gather", AS_TEXT, {"axis": 1}),
    }[change]
    graph.initializer.append(numpy_helper.from_array(np.array(constant), "change"))
    if change == "classes by text":
        graph.node.append(helper.make_node(operator, [inner, "change"], ["outer"], **settings))
    else:
        graph.node.insert(0, helper.make_node(operator, ["outer", "change"], [inner], **settings))
    onnx.save(model, path)
    return path


def predictions(plausi, model, some, tmp_path):
    outcome = plausi("export", model, some[0], "-k", "gtsrb", "--score", "distance", "-o", tmp_path / "m.plausi")
    assert outcome.status == 0, outcome.err
    np.savez(tmp_path / "test.npz", images=some[1])
    lines = plausi("run", model, tmp_path / "m.plausi", tmp_path / "test.npz", "--json").out.splitlines()
    return [json.loads(line)["class_id"] for line in lines]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_classifier_exports_without_flags_and_predicts_as_it_does_bare(real, plausi, some, tmp_path, name):
    model = real / "models" / name
    assert predictions(plausi, model, some, tmp_path) == bare_predictions(model, some[1])


@pytest.mark.parametrize("change", ["bgr", "scale 0-255", "classes by text"])
@pytest.mark.parametrize("name", ["mobile.onnx", "keras-batchnorm.onnx"])
def test_an_altered_copy_predicts_as_its_original(real, plausi, some, tmp_path, name, change):
    model = altered(real / "models" / name, tmp_path / name, change)
    assert predictions(plausi, model, some, tmp_path) == bare_predictions(real / "models" / name, some[1])


def test_the_papers_distance_is_reproduced(real, plausi, tmp_path):
    model, data, monitor = real / "models/cnn.onnx", real / "data/gtsrb", tmp_path / "m.plausi"
    assert plausi("export", model, data / "train.npz", "-k", "gtsrb", "--score", "distance", "-o", monitor).status == 0
    test = np.load(data / "test.npz")
    verdicts = attach(model, monitor).batch(test["images"])
    wrong = [verdict.class_id for verdict in verdicts] != test["labels"]
    assert auroc(np.array([verdict.score for verdict in verdicts]), wrong) == pytest.approx(0.976, abs=0.003)
    assert monitor.stat().st_size <= 40 << 10
