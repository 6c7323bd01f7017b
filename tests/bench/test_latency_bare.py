import numpy as np
import pytest

from plausi.bench._latency.bare import open_bare, preparer
from plausi.monitor import attach
from plausi.monitor._format.tensor import Tensor
from plausi.monitor._image.prepare import Preprocessing

PLANAR, PACKED = Tensor("", (3, 8, 10), "chw", "float32"), Tensor("", (8, 10, 3), "hwc", "float32")


@pytest.mark.parametrize("shape", [(8, 10, 3), (21, 17, 3)])
@pytest.mark.parametrize(
    "preprocessing",
    [
        Preprocessing(PLANAR),
        Preprocessing(PLANAR, "cubic", mean=(0.4, 0.5, 0.6), deviation=(0.2, 0.3, 0.4)),
        Preprocessing(PACKED, bgr=True, divisor=1, mean=(104, 117, 124)),
        Preprocessing(PACKED._replace(dtype="uint8", scale=1 / 255), bgr=True),
        Preprocessing(PACKED._replace(dtype="int8", scale=1 / 255, zero_point=-128)),
        Preprocessing(PLANAR._replace(shape=(1, 8, 10))),
    ],
)
def test_the_bare_side_does_the_same_work_as_the_monitored_side(preprocessing, shape):
    crop = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    due = np.empty(preprocessing.input.shape, preprocessing.input.dtype)
    preprocessing.filler(due)(crop)
    np.testing.assert_array_equal(preparer(preprocessing)(crop), due, strict=True)


@pytest.mark.parametrize("files", [("model", "monitor"), ("tflite", "tflite_monitor")])
def test_the_bare_model_predicts_what_the_monitored_one_does(toy, files):
    model, monitor = (getattr(toy, name) for name in files)
    with attach(model, monitor) as classifier:
        contents = classifier._monitor._contents
        bare, images = open_bare(model, contents.model), toy.images(18)[0]
        labels = [contents.knowledge.names[contents.order[bare(image)]] for image in images]
        assert labels == [classifier(image).label for image in images]
        assert len(set(labels)) > 3
