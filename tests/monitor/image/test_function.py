import numpy as np
import pytest
from PIL import Image

from plausi.monitor._format.errors import InputError
from plausi.monitor._format.preprocessing import Geometry, Preprocessing
from plausi.monitor._format.tensor import Tensor
from plausi.monitor._image.function import bound, of_function
from plausi.monitor._image.prepare import filler, resizer

pipelines = pytest.importorskip("pipelines", exc_type=ImportError)


def node(side, pixels=pipelines.ultralytics, scale=lambda x: x / 255):
    return lambda crop: scale(pixels(crop, side, side)).transpose(2, 0, 1)[None]


def letterboxing(side):
    input = Tensor("", (3, side, side), "chw", "float32")
    return Preprocessing(input, geometry=Geometry("letterbox", pad_value=114))


WRONG = [
    ({"scale": lambda x: x}, "another scale"),
    ({"scale": lambda x: x / 255 - 0.5}, "another scale"),
    ({"scale": lambda x: x[..., ::-1] / 255}, "another channel order"),
    ({"pixels": pipelines.stretch}, "another geometry"),
    ({"pixels": pipelines.yolox}, "another geometry"),
    ({"pixels": lambda crop, side, _: pipelines.middle_square(crop, side)}, "another geometry"),
]


@pytest.mark.parametrize("side", [8, 31, 224])
def test_a_function_is_taken_only_if_it_does_what_the_monitor_does(side):
    built_in = letterboxing(side)
    recorded = of_function(built_in.input, node(side))._replace(function=None)
    for preprocessing in built_in, recorded:
        assert bound(preprocessing, node(side, scale=lambda x: np.float32(x) * np.float32(1 / 255))).function
    for change, cause in WRONG:
        with pytest.raises(InputError, match=cause):
            bound(built_in, node(side, **change))
        with pytest.raises(InputError, match="not the one that the monitor was exported with"):
            bound(recorded, node(side, **change))


@pytest.mark.parametrize("side", [8, 30, 224])
def test_another_resize_filter_passes_and_a_tighter_crop_does_not(side):
    plain = letterboxing(side).plain()
    for filter in Image.Resampling.BICUBIC, Image.Resampling.LANCZOS, Image.Resampling.BOX:
        assert bound(plain, node(side, lambda c, h, w, f=filter: np.asarray(Image.fromarray(c).resize((w, h), f))))
    cropping = plain._replace(geometry=Geometry("crop"))
    assert bound(cropping, node(side, lambda crop, h, _: pipelines.torchvision(crop, h, h)))
    with pytest.raises(InputError, match="geometry"):
        bound(cropping, node(side, lambda crop, h, _: pipelines.torchvision(crop, h, round(h / 0.875))))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda crop: pipelines.stretch(crop, 8, 8), r"shape \(8, 8, 3\), and the model takes \(3, 8, 8\)"),
        (lambda crop: crop.size(), "fails on a 16 x 8 crop .TypeError"),
        (lambda crop: None, "gives the shape"),
        (lambda crop: np.ones((3, 8, 8)), "one constant value"),
        (lambda crop: np.random.default_rng().random((3, 8, 8)), "random augmentation"),
    ],
)
def test_a_function_that_cannot_serve_is_refused(function, cause):
    with pytest.raises(InputError, match=cause):
        of_function(letterboxing(8).input, function)


def test_the_function_gets_a_whole_rgb_copy_of_each_good_crop():
    preprocessing, seen = of_function(letterboxing(8).input, node(8)), []

    def spy(crop):
        seen.append(crop.copy())
        crop[:] = 0
        return np.zeros((3, 8, 8))

    crop = np.random.default_rng(0).integers(1, 256, (90, 40, 3), np.uint8)
    fill = filler(preprocessing._replace(function=spy), np.zeros((3, 8, 8), np.float32), frames_are_bgr=True)
    assert [fill(crop), fill(crop[..., 0]), fill(crop * 0)] == [None, None, "the crop is blank"]
    np.testing.assert_array_equal(seen, [crop[..., ::-1], crop[..., [0, 0, 0]]])
    assert resizer(preprocessing)(crop) is crop
