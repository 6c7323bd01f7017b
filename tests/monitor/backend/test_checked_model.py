"""The model that runs is the model that was checked, and running it leaves the host program alone."""

import os
import shutil
import sys
import tempfile

import numpy as np
import onnx
import onnxruntime
import pytest
import toy_models

from plausi.export import export
from plausi.monitor import InputError, attach


def classes(classifier, toy):
    return [(verdict.class_id, verdict.score) for verdict in classifier.batch(toy.images(60)[0])]


@pytest.fixture(scope="module")
def external(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("external")
    model = toy_models.onnx_classifier(folder / "m.onnx", toy.weights(), external="weights.bin")
    data = toy.save(folder / "data.npz", 108)
    export(model, data, knowledge=toy.knowledge, score="distance").save(folder / "m.plausi")
    return folder


def test_writing_over_external_weights_changes_no_verdict(toy, external, tmp_path, monkeypatch):
    folder = shutil.copytree(external, tmp_path / "model")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    with attach(folder / "m.onnx", folder / "m.plausi") as classifier, (folder / "weights.bin").open("r+b") as file:
        before = classes(classifier, toy)
        file.write(bytes(os.fstat(file.fileno()).st_size))
        file.flush()
        assert classes(classifier, toy) == before
        file.truncate(0)
        assert classes(classifier, toy) == before
    assert not list((tmp_path / "temporary").iterdir())


def test_external_weights_need_a_temporary_folder(external, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="set TMPDIR"):
        attach(external / "m.onnx", external / "m.plausi")


def test_a_runtime_that_computes_something_else_is_refused(toy, tmp_path, monkeypatch):
    stale, real = onnx.load(toy.model), onnxruntime.InferenceSession
    for tensor in stale.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.flip(onnx.numpy_helper.to_array(tensor)), tensor.name))

    def from_a_stale_cache(model, *arguments, **options):
        tapped = onnx.load_from_string(model)
        for tensor, other in zip(tapped.graph.initializer, stale.graph.initializer, strict=True):
            if tensor.data_type == onnx.TensorProto.FLOAT:
                tensor.CopyFrom(other)
        return real(tapped.SerializeToString(), *arguments, **options)

    monkeypatch.setattr(onnxruntime, "InferenceSession", from_a_stale_cache)
    with pytest.raises(InputError, match="for the probe image"):
        attach(toy.model, toy.monitor)


def test_each_model_has_its_own_tensorrt_cache(toy, external, monkeypatch):
    """This shows what onnxruntime is asked for. TensorRT itself does not run here."""
    asked = []

    def record(*_, providers, **__):
        asked.append(providers[0][1])
        raise RuntimeError("no GPU")

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["TensorrtExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", record)
    options = {"trt_engine_cache_enable": True, "trt_engine_cache_prefix": "signs"}
    for files in (toy.model, toy.monitor), (toy.model, toy.monitor), (external / "m.onnx", external / "m.plausi"):
        with pytest.raises(InputError, match="no GPU"):
            attach(*files, providers=[("TensorrtExecutionProvider", options)])
    first, again, other = (given["trt_engine_cache_prefix"] for given in asked)
    assert first == again != other
    assert first.startswith("signs")
    assert asked[0]["trt_engine_cache_enable"]


@pytest.mark.parametrize("own", [None, "signs"])
@pytest.mark.parametrize("provider", ["TensorrtExecutionProvider", ("TensorrtExecutionProvider", {})])
def test_tensorrt_that_is_set_up_by_the_environment_gets_the_digest_there(toy, external, monkeypatch, provider, own):
    """Any option would make it ignore the environment. TensorRT itself does not run here."""
    variable, asked = "ORT_TENSORRT_CACHE_PREFIX", []

    def record(*_, providers, **__):
        asked.append((providers, os.environ[variable]))
        raise RuntimeError("no GPU")

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["TensorrtExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", record)
    monkeypatch.delenv(variable, raising=False)
    if own:
        monkeypatch.setenv(variable, own)
    for files in (toy.model, toy.monitor), (toy.model, toy.monitor), (external / "m.onnx", external / "m.plausi"):
        with pytest.raises(InputError, match="no GPU"):
            attach(*files, providers=[provider])
        assert os.environ.get(variable) == own
    first, again, other = asked
    assert first == again != other
    assert (first[0], first[1].startswith(own or "")) == ([provider], True)


def test_attach_takes_what_tap_wrote_and_nothing_made_from_it(plausi, toy, external, tmp_path):
    tapped, pairs = tmp_path / "tapped", [(toy.model, toy.monitor), (toy.tflite, toy.tflite_monitor)]
    for model, monitor in [*pairs, (external / "m.onnx", external / "m.plausi")]:
        assert plausi("tap", model, monitor, "-o", tapped).status == 0
        with attach(model, monitor) as original, attach(tapped, monitor) as copy:
            assert classes(copy, toy) == classes(original, toy)
    with pytest.raises(InputError, match="not the model"):
        attach(tapped, toy.monitor)
    edited = onnx.load(tapped)
    edited.graph.initializer[0].raw_data = edited.graph.initializer[0].raw_data[::-1]
    onnx.save(edited, tapped, "protobuf")
    with pytest.raises(InputError, match="not the model"):
        attach(tapped, monitor)


def test_the_hosts_stderr_is_never_redirected(toy, monkeypatch):
    redirected = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "dup2", lambda *arguments: redirected.append(arguments))
        attach(toy.tflite, toy.tflite_monitor).close()
    assert not redirected


@pytest.mark.parametrize("failure", ["raise ImportError('built for NumPy 1')", "import absent_library"])
@pytest.mark.parametrize("package", ["onnxruntime", "ai_edge_litert"])
def test_a_broken_runtime_is_not_called_missing(toy, tmp_path, monkeypatch, package, failure):
    (tmp_path / f"{package}.py").write_text(failure)
    monkeypatch.syspath_prepend(tmp_path)
    for module in package, f"{package}.interpreter":
        monkeypatch.delitem(sys.modules, module, raising=False)
    files = (toy.model, toy.monitor) if package == "onnxruntime" else (toy.tflite, toy.tflite_monitor)
    with pytest.raises(InputError, match=r"is installed, but fails to import.*(NumPy 1|absent_library)") as caught:
        attach(*files)
    assert "pip install" not in str(caught.value)
