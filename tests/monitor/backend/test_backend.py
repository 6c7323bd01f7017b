"""Needs only one runtime, NumPy and the prebuilt models, so that it also runs on a board's own packages."""

import ctypes
import importlib
import importlib.util
import subprocess
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from plausi.monitor._backend import tflite
from plausi.monitor._backend.loader import open_backend
from plausi.monitor._backend.onnx import parse_provider
from plausi.monitor._backend.tflite import _operators, without_banner
from plausi.monitor._format.errors import InputError
from plausi.monitor._format.tensor import Tensor

MODELS = Path(__file__).parents[2] / "models"
EXPECTED = dict(np.load(MODELS / "expected.npz"))
TFLITE = next((name for name in ("ai_edge_litert", "tflite_runtime") if importlib.util.find_spec(name)), None)
needs_onnx = pytest.mark.skipif(not importlib.util.find_spec("onnxruntime"), reason="needs onnxruntime")
needs_tflite = pytest.mark.skipif(not TFLITE, reason="needs LiteRT or tflite-runtime")

# The input, the output, the last hidden layer and the pooled map.
TENSORS = {
    "float.onnx": [
        Tensor("image", (8, 8, 3), "hwc", "float32"),
        Tensor("scores", (5,), "flat", "float32"),
        Tensor("hidden", (12,), "flat", "float32"),
        Tensor("pool", (4, 4, 4), "chw", "float32"),
    ],
    "float.tflite": [
        Tensor("image", (8, 8, 3), "hwc", "float32", slot=0),
        Tensor("scores", (5,), "flat", "float32", slot=13),
        Tensor("hidden", (12,), "flat", "float32", slot=9),
        Tensor("pool", (4, 4, 4), "hwc", "float32", slot=4),
    ],
    "uint8.tflite": [
        Tensor("image", (8, 8, 3), "hwc", "uint8", slot=0),
        Tensor("output", (5,), "flat", "uint8", slot=15),
        Tensor("hidden", (12,), "flat", "int8", 0.005651, -128, slot=10),
        Tensor("pool", (4, 4, 4), "hwc", "int8", 0.010484, -128, slot=5),
    ],
}
each_model = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs_onnx if name.endswith("onnx") else needs_tflite) for name in TENSORS]
)


def opened(name, **options):
    input, *tensors = TENSORS[name]
    return open_backend(MODELS / name, input, 1, tensors, **options)


def show(backend, image):
    backend.input[...] = image if backend.input.dtype == np.uint8 else image / 255
    backend.run()


def bare_output(name, frame):
    if name.endswith("onnx"):
        session = importlib.import_module("onnxruntime").InferenceSession(str(MODELS / name))
        return session.run(None, {"image": frame[None]})[0]
    interpreter = importlib.import_module(f"{TFLITE}.interpreter").Interpreter(str(MODELS / name))
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, frame[None])
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@each_model
def test_taps_hold_the_hidden_layers(name):
    backend = opened(name)
    show(backend, EXPECTED["image"])
    for tensor, raw in zip(TENSORS[name][2:], backend.tensors[1:], strict=True):
        real = tensor.scale * (raw.astype(float) - tensor.zero_point).reshape(tensor.shape)
        expected = EXPECTED[tensor.name].transpose(2, 0, 1) if tensor.layout == "chw" else EXPECTED[tensor.name]
        np.testing.assert_allclose(real, expected, atol=0.04 if tensor.dtype == "int8" else 1e-5)


@each_model
def test_each_run_gives_the_bare_models_output_in_the_same_arrays(name):
    backend = opened(name)
    arrays = [backend.input, *backend.tensors]
    addresses = [array.ctypes.data for array in arrays]
    for image in np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3)):
        show(backend, image)
        assert arrays[1].tobytes() == bare_output(name, backend.input).tobytes()
    assert all(now is before for now, before in zip([backend.input, *backend.tensors], arrays, strict=True))
    assert [array.ctypes.data for array in arrays] == addresses
    assert [array.shape for array in arrays] == [(8, 8, 3), (5,), (12,), (64,)]
    assert all(array.flags.c_contiguous and array.flags.writeable for array in arrays)


@each_model
def test_a_tensor_may_be_requested_twice(name):
    input, output, hidden, _ = TENSORS[name]
    backend, single = open_backend(MODELS / name, input, 1, [hidden, output, hidden, output]), opened(name)
    show(backend, EXPECTED["image"])
    show(single, EXPECTED["image"])
    assert [array.tolist() for array in backend.tensors] == [single.tensors[i].tolist() for i in (1, 0, 1, 0)]


@each_model
def test_a_closed_backend_raises_and_keeps_its_arrays(name):
    backend = opened(name)
    show(backend, EXPECTED["image"])
    before = backend.tensors[1].tolist()
    backend.close()
    backend.close()
    with pytest.raises((AttributeError, TypeError)):
        backend.run()
    assert backend.tensors[1].tolist() == before


@each_model
@pytest.mark.parametrize("change", [{"shape": (13,)}, {"dtype": "uint8"}, {"name": "absent", "slot": 99}])
def test_a_tensor_that_the_model_does_not_have_is_refused_at_load(name, change):
    input, _, hidden, _ = TENSORS[name]
    with pytest.raises(InputError, match=r"^[^\n]+$"):
        open_backend(MODELS / name, input, 1, [hidden._replace(**change)])


@each_model
def test_a_missing_runtime_is_named(name, monkeypatch):
    for module in ("onnxruntime", "ai_edge_litert.interpreter", "tflite_runtime.interpreter"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"install onnxruntime" if name.endswith("onnx") else "install ai-edge-litert"):
        opened(name)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        pytest.param("float.onnx", {"providers": ["NoSuchProvider"]}, "NoSuch.*CPUExecution", marks=needs_onnx),
        pytest.param("float.tflite", {"delegates": ["/absent/delegate.so"]}, "the delegate", marks=needs_tflite),
        ("float.onnx", {"providers": "CPUExecutionProvider"}, "lists"),
        ("float.onnx", {"delegates": ["delegate.so"]}, "no delegates"),
        ("float.tflite", {"providers": ["CPUExecutionProvider"]}, "no providers"),
        ("float.onnx", {"threads": 0}, "threads"),
    ],
)
def test_options_that_cannot_be_met_are_refused(name, options, cause):
    with pytest.raises(InputError, match=cause):
        opened(name, **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("QNN", {}),
        ("QNN:backend_path=/opt/my sdk/libQnnHtp.so", {"backend_path": "/opt/my sdk/libQnnHtp.so"}),
        ("QNN: shapes=image:1x3x8x8, path = a=b", {"shapes": "image:1x3x8x8", "path": "a=b"}),
    ],
)
def test_a_providers_options_follow_its_name(text, options):
    assert parse_provider(text) == ("QNN", options)


@pytest.mark.parametrize("text", ["QNN:", "QNN:fp16", "QNN:a=1,fp16", "QNN:a=", "QNN:=1", "QNN:a=1,", "QNN:a=1,a=2"])
def test_an_unclear_option_is_refused(text):
    with pytest.raises(InputError, match="has the option"):
        parse_provider(text)


@needs_onnx
def test_a_provider_that_does_not_start_is_not_replaced(monkeypatch):
    runtime = importlib.import_module("onnxruntime")
    monkeypatch.setattr(runtime.InferenceSession, "get_providers", lambda self: ["OtherProvider"])
    with pytest.raises(InputError, match="did not start"):
        opened("float.onnx", providers=[("CPUExecutionProvider", {})])


@needs_onnx
@pytest.mark.parametrize("order", ["A", "AC", "CA"])
def test_a_provider_that_takes_no_node_is_refused(order, tmp_path, monkeypatch):
    """Azure's provider has no operator of a plain model, and opens no connection for one."""
    names = {"A": "AzureExecutionProvider", "C": "CPUExecutionProvider"}
    if names["A"] not in importlib.import_module("onnxruntime").get_available_providers():
        pytest.skip("needs a build with Azure's provider")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(InputError, match="'AzureExecutionProvider' takes no node"):
        opened("float.onnx", providers=[names[letter] for letter in order])
    assert not list(tmp_path.iterdir())


@needs_onnx
def test_a_provider_that_takes_nodes_runs_and_leaves_no_profile(tmp_path, monkeypatch):
    """The CPU's provider stands in for an accelerator's."""
    monkeypatch.setattr("plausi.monitor._backend.onnx._CPU", "another")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    backend = opened("float.onnx", providers=["CPUExecutionProvider"])
    show(backend, EXPECTED["image"])
    assert backend.tensors[0].tobytes() == bare_output("float.onnx", backend.input).tobytes()
    assert (backend._session.end_profiling(), list(tmp_path.iterdir())) == ("", [])


@needs_tflite
def test_a_delegate_that_takes_no_node_is_refused():
    prepare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda *_: 0)
    idle = (ctypes.c_void_p * 16)(None, ctypes.cast(prepare, ctypes.c_void_p))  # a TfLiteDelegate: its data, Prepare
    delegate = SimpleNamespace(_get_native_delegate_pointer=lambda: ctypes.addressof(idle))
    with pytest.raises(InputError, match="no delegate takes a node"):
        opened("float.tflite", delegates=[delegate])


@needs_tflite
@pytest.mark.parametrize("name", ["float.tflite", "uint8.tflite"])
def test_tensors_that_are_read_in_place_equal_their_copies_and_closing_frees_the_interpreter(monkeypatch, name):
    in_place = opened(name)
    monkeypatch.setattr(tflite, "_FIXED_SHAPES", tflite._FIXED_SHAPES - {"FULLY_CONNECTED"})
    copying = opened(name)
    for image in np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3)):
        for backend in in_place, copying:
            show(backend, image)
        np.testing.assert_equal(in_place.tensors, copying.tensors)
    slot = TENSORS[name][1].slot
    for backend in in_place, copying:
        assert np.shares_memory(backend.tensors[0], backend._interpreter.tensor(slot)()) == (backend is in_place)
    interpreter = weakref.ref(in_place._interpreter)
    in_place.close()
    assert interpreter() is None


@needs_tflite
def test_the_nodes_that_a_delegate_takes_are_seen():
    """XNNPACK stands in for an accelerator's delegate."""
    assert "DELEGATE" in _operators(opened("float.tflite")._interpreter)


@needs_onnx
@pytest.mark.parametrize(("provider", "binds"), [("CPUExecutionProvider", 0), ("DeviceProvider", 1)])
def test_each_frame_is_bound_anew_only_for_a_device(monkeypatch, provider, binds):
    runtime, calls = importlib.import_module("onnxruntime"), []
    monkeypatch.setattr(runtime.InferenceSession, "get_providers", lambda self: [provider])
    backend = opened("float.onnx")
    monkeypatch.setattr(runtime.IOBinding, "bind_input", lambda *arguments: calls.append(arguments))
    backend.run()
    assert len(calls) == binds


@needs_tflite
def test_for_a_command_loading_prints_nothing_and_leaves_stderr_working(capfd):
    with without_banner():
        opened("float.tflite")
    print("after", file=sys.__stderr__, flush=True)
    assert capfd.readouterr() == ("", "after\n")


@needs_onnx
@pytest.mark.slow
def test_telemetry_is_off_before_the_runtime_is_imported(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    script = f"""
import os, sys
from plausi.monitor._backend.loader import open_backend
from plausi.monitor._format.tensor import Tensor

class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            sys.exit(os.environ.get("ORT_DISABLE_TELEMETRY", "unset"))

sys.meta_path.insert(0, Watch())
open_backend({str(MODELS / "float.onnx")!r}, {TENSORS["float.onnx"][0]!r}, 1, [])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == "1\n"
