import numpy as np
import onnx
import onnxruntime
import pytest
import toy_models
from ai_edge_litert.interpreter import Interpreter

from plausi.monitor import InputError, Monitor, attach


def tap(plausi, model, monitor, output):
    """The printed names."""
    outcome = plausi("tap", model, monitor, "-o", output)
    assert outcome.status == 0, outcome.err
    return [line.split()[0] for line in outcome.out.splitlines()[1:]]


@pytest.fixture(params=["float", "int8 with external weights"])
def files(request, plausi, toy, tmp_path):
    if request.param == "float":
        return toy.model, toy.monitor
    options = {"integer": "int8", "external": "weights.bin", "images": toy.images(60)[0] / 255}
    (tmp_path / "own").mkdir()
    model, monitor = tmp_path / "own/model.onnx", tmp_path / "model.plausi"
    toy_models.onnx_classifier(model, toy.weights(), softmax=True, **options)
    data = toy.save(tmp_path / "data.npz", 180)
    flags = "--score", "distance", "--scale", "0-1"  # so few images do not show this toy's scale
    outcome = plausi("export", model, data, "-k", toy.knowledge, *flags, "-o", monitor)
    assert outcome.status == 0, outcome.err
    return model, monitor


def test_a_tapped_onnx_model_stands_alone_and_gives_the_verdicts_of_attach(plausi, toy, files, tmp_path):
    model, path = files
    names, monitor = tap(plausi, model, path, tmp_path / "tapped.onnx"), Monitor.load(path)
    written = onnx.load(tmp_path / "tapped.onnx")
    del written.graph.output[0]  # the toy's own, which has no type
    onnx.checker.check_model(written, full_check=True)
    assert names[1:] == [tap.name for tap in monitor.taps]
    tapped, bare = (onnxruntime.InferenceSession(file) for file in (tmp_path / "tapped.onnx", model))
    monitor.verify(*tapped.run(names, {"image": monitor.probe()}))
    with pytest.raises(InputError):
        monitor.verify(*tapped.run(names, {"image": 1 - monitor.probe()}))
    with attach(model, path) as classifier:
        for image in toy.images(9)[0]:
            feed = {"image": image.transpose(2, 0, 1)[None] / np.float32(255)}
            np.testing.assert_array_equal(tapped.run(None, feed)[0], bare.run(None, feed)[0])
            assert monitor.check(*tapped.run(names, feed)) == classifier(image)


def test_a_tapped_tflite_model_passes_verify(plausi, toy, tmp_path):
    names, monitor = (
        tap(plausi, toy.tflite, toy.tflite_monitor, tmp_path / "t.tflite"),
        Monitor.load(toy.tflite_monitor),
    )
    interpreter = Interpreter(str(tmp_path / "t.tflite"))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], monitor.probe())
    interpreter.invoke()
    outputs = {output["name"]: interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()}
    assert set(names) <= set(outputs)
    monitor.verify(*(outputs[name] for name in names))


def test_another_model_and_an_overwrite_are_refused(plausi, toy, tmp_path):
    other = plausi("tap", toy.tflite, toy.monitor, "-o", tmp_path / "out")
    assert (other.status, "not the model" in other.err, (tmp_path / "out").exists()) == (2, True, False)
    (tmp_path / "copy.onnx").write_bytes(toy.model.read_bytes())
    assert "overwritten" in plausi("tap", tmp_path / "copy.onnx", toy.monitor, "-o", tmp_path / "copy.onnx").err
