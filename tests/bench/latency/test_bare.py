import numpy as np
import pytest
import toy_detector
from toy_models import Onnx

from plausi.bench._boxes.rig import bare_detector
from plausi.bench._crops.rig import bare_classifier
from plausi.bench._latency import bare_input
from plausi.bench._latency.bare_input import library_of, preparer
from plausi.export import export
from plausi.monitor import attach, attach_detector
from plausi.monitor._format.preprocessing import Geometry, Preprocessing
from plausi.monitor._format.tensor import Tensor
from plausi.monitor._image.prepare import prepared

PLANAR, PACKED = Tensor("", (3, 8, 10), "chw", "float32"), Tensor("", (8, 10, 3), "hwc", "float32")
GREY, INT8 = PLANAR._replace(shape=(1, 8, 10)), PACKED._replace(dtype="int8", scale=1 / 255, zero_point=-128)
CROPS = [np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8) for size in [(8, 10), (21, 17), (9, 40)]]


def assert_same_work(preprocessing):
    due, prepare = np.stack([prepared(preprocessing, crop) for crop in CROPS]), preparer(preprocessing)
    np.testing.assert_array_equal(prepare(CROPS), due, strict=True)
    np.testing.assert_array_equal(np.concatenate([prepare([crop]) for crop in CROPS]), due, strict=True)


@pytest.mark.parametrize(
    "preprocessing",
    [
        Preprocessing(PLANAR),
        Preprocessing(PLANAR, "cubic", mean=(0.4, 0.5, 0.6), deviation=(0.2, 0.3, 0.4)),
        Preprocessing(PACKED, bgr=True, divisor=1, mean=(104, 117, 124)),
        Preprocessing(PACKED._replace(dtype="uint8", scale=1 / 255), bgr=True),
        Preprocessing(INT8),
        Preprocessing(GREY),
        Preprocessing(GREY, "linear", equalise=True),
        Preprocessing(PLANAR, geometry=Geometry("crop", 0.875)),
        Preprocessing(PLANAR, "linear", geometry=Geometry("crop", 0.9, cut_first=True)),
        Preprocessing(PACKED, "linear", geometry=Geometry("letterbox", pad_value=114)),
        Preprocessing(PLANAR, bgr=True, geometry=Geometry("letterbox", align="top-left", rounding="down")),
        Preprocessing(PLANAR, function=lambda crop: crop[None, :8, :10].transpose(0, 3, 1, 2) / 7),
        Preprocessing(INT8, function=lambda crop: crop[:8, :10] / 300),
    ],
)
def test_the_bare_side_does_the_same_work_as_the_monitored_side(preprocessing):
    assert_same_work(preprocessing)


def test_the_bare_side_needs_no_opencv(monkeypatch):
    assert library_of(Preprocessing(GREY, "linear")) == "OpenCV"
    monkeypatch.setattr(bare_input, "import_runtime", lambda _: None)
    assert library_of(Preprocessing(GREY, "linear")) == "Pillow"
    assert_same_work(Preprocessing(GREY, equalise=True))


@pytest.mark.parametrize("crops", [1, 6])
@pytest.mark.parametrize("files", [("model", "monitor"), ("tflite", "tflite_monitor")])
def test_the_bare_model_predicts_what_the_monitored_one_does(toy, files, crops):
    model, monitor = (getattr(toy, name) for name in files)
    with attach(model, monitor) as classifier:
        contents, images = classifier._session.task.contents, toy.images(18)[0]
        bare = bare_classifier(model, contents, crops)
        tops = [top for frame in np.split(images, 18 // crops) for top in bare(frame)]
        labels = [contents.knowledge.names[contents.rule.order[top]] for top in tops]
        assert labels == [classifier(image).label for image in images]
        assert len(set(labels)) > 3


@pytest.mark.parametrize("shape", [("n", 3, 8, 8), (3, 3, 8, 8), (3, 8, 8)])
def test_one_sigmoid_runs_bare_with_a_free_batch_a_fixed_one_or_none(tmp_path, shape):
    g = Onnx(shape)
    image = "image" if len(shape) == 4 else g.Unsqueeze("image", np.int64([0]))
    hidden = g.Relu(g.Gemm(g.Flatten(g.GlobalAveragePool(image)), np.float32(np.hstack([np.eye(3)] * 2))))
    model = g.save(tmp_path / "m.onnx", g.Sigmoid(g.Gemm(hidden, np.float32([[-4], [4], [0]] * 2))))
    labels = np.arange(80) % 2
    images = np.uint8(180 * np.eye(3)[labels, None, None] + np.random.default_rng(0).integers(0, 70, (80, 8, 8, 3)))
    contents = export(model, {"images": images, "labels": labels}, score="distance")._contents
    assert (np.ravel(bare_classifier(model, contents, 5)(images[:5])) > 0.5).tolist() == [0, 1, 0, 1, 0]


def test_the_bare_detector_finds_the_monitored_ones_boxes(toy):
    model, frame = toy.GOLDEN / "v1-detector.onnx", toy_detector.scene(1)[0]
    with attach_detector(model, model.with_suffix(".plausi")) as detector:
        due = [verdict.box for verdict in detector(frame)]
        np.testing.assert_allclose(bare_detector(model, detector._session.task.contents)([frame]), due, atol=1e-3)
    assert len(due) >= 3
