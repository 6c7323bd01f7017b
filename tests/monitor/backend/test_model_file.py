import hashlib
from pathlib import Path

import pytest

from plausi.monitor._backend.model_file import model_digest, model_format, with_outputs
from plausi.monitor._format.errors import InputError
from plausi.monitor._format.tensor import Tensor

MODELS = Path(__file__).parents[2] / "models"
ONNX, TFLITE = (MODELS / "float.onnx").read_bytes(), (MODELS / "float.tflite").read_bytes()
HIDDEN = Tensor("hidden", (12,), "flat", "float32", slot=9)
SCORES = Tensor("scores", (5,), "flat", "float32", slot=13)


def test_the_content_decides_the_format(tmp_path):
    (tmp_path / "a.tflite").write_bytes(ONNX)
    (tmp_path / "b.onnx").write_bytes(TFLITE)
    assert [model_format(tmp_path / name) for name in ("a.tflite", "b.onnx")] == ["onnx", "tflite"]


@pytest.mark.parametrize("content", [b"", b"\x08", b"version https://git-lfs", b"PK\3\4", b"\xff" * 99, ONNX[:2000]])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match="not a whole ONNX or TFLite model"):
        model_format(tmp_path / "m.onnx")


@pytest.mark.parametrize("name", ["absent.onnx", "."])
def test_an_unreadable_path_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot read"):
        model_format(tmp_path / name)


def test_the_digest_covers_the_file_and_then_its_weights(tmp_path):
    (tmp_path / "m").write_bytes(b"graph")
    (tmp_path / "w").write_bytes(b"weights")
    assert model_digest(tmp_path / "m", []) == hashlib.sha256(b"graph").digest()
    assert model_digest(tmp_path / "m", ["w"]) == hashlib.sha256(b"graphweights").digest()


@pytest.mark.parametrize(("name", "cause"), [("absent", "beside it"), ("../w", "outside"), ("/absent/w", "outside")])
def test_weights_must_lie_beside_the_model(name, cause):
    with pytest.raises(InputError, match=cause):
        model_digest(MODELS / "float.onnx", [name])


def test_a_link_may_lead_to_the_models_folder_but_not_out_of_it(tmp_path):
    (tmp_path / "net").mkdir()
    (tmp_path / "net/m").write_bytes(b"graph")
    (tmp_path / "net/w").write_bytes(b"weights")
    (tmp_path / "current").symlink_to("net")
    assert model_digest(tmp_path / "current/m", ["w"]) == hashlib.sha256(b"graphweights").digest()
    (tmp_path / "net/w").rename(tmp_path / "w")
    (tmp_path / "net/w").symlink_to("../w")
    with pytest.raises(InputError, match="not as a link"):
        model_digest(tmp_path / "net/m", ["w"])


@pytest.mark.parametrize("slot", [-1, SCORES.slot + 1])
def test_a_slot_that_the_model_lacks_never_reaches_the_runtime(slot):
    with pytest.raises(InputError, match=f"no tensor {slot};"):
        with_outputs(TFLITE, "tflite", [HIDDEN._replace(slot=slot)])


def test_onnx_outputs_are_added_once_with_their_type():
    onnx = pytest.importorskip("onnx")
    long = Tensor("é" * 200, (1,), "flat", "int8")
    _, *added = onnx.load_from_string(with_outputs(ONNX, "onnx", [HIDDEN, SCORES, HIDDEN, long])).graph.output
    found = [(value.name, value.type.tensor_type.elem_type) for value in added]
    assert found == [("hidden", onnx.TensorProto.FLOAT), (long.name, onnx.TensorProto.INT8)]


def test_tflite_outputs_are_added_once_and_aligned():
    tflite = pytest.importorskip("tflite")
    patched = with_outputs(TFLITE + b"odd", "tflite", [HIDDEN, SCORES, HIDDEN])
    assert tflite.Model.GetRootAs(patched).Subgraphs(0).OutputsAsNumpy().tolist() == [13, 9]
    assert len(patched) % 4 == 0


@pytest.mark.parametrize(("model", "format"), [(ONNX, "onnx"), (TFLITE, "tflite")], ids=["onnx", "tflite"])
def test_patching_twice_changes_nothing_and_a_cut_model_is_refused(model, format):
    once = with_outputs(model, format, [HIDDEN])
    assert with_outputs(once, format, [HIDDEN]) == once != model
    with pytest.raises(InputError, match="damaged"):
        with_outputs(model[:40], format, [HIDDEN])
