import numpy as np
import pytest
from PIL import Image

from plausi.monitor._format.preprocessing import Preprocessing
from plausi.monitor._format.tensor import Tensor
from plausi.monitor._image.prepare import filler, resizer

SIZES = [(30, 20), (32, 32), (60, 40), (31, 97), (9, 7), (1, 5), (5, 1), (240, 333)]
FLOATS = Tensor("image", (3, 30, 20), "chw", "float32")


def noise(height, width):
    return np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)


def prepared(preprocessing, crop, frames_are_bgr=False):
    target = np.zeros(preprocessing.input.shape, preprocessing.input.dtype)
    assert filler(preprocessing, target, frames_are_bgr)(crop) is None
    return target


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("resize", "pillows"), [("antialias", "BILINEAR"), ("cubic", "BICUBIC")])
def test_resizing_matches_pillow_exactly(size, resize, pillows):
    expected = Image.fromarray(noise(*size)).resize((20, 30), Image.Resampling[pillows])
    np.testing.assert_array_equal(resizer(Preprocessing(FLOATS, resize))(noise(*size)), expected)


@pytest.mark.parametrize("size", SIZES)
def test_linear_resizing_is_within_a_level_of_opencv(size):
    cv2 = pytest.importorskip("cv2")
    ours = resizer(Preprocessing(FLOATS, "linear"))(noise(*size))
    difference = abs(ours.astype(int) - cv2.resize(noise(*size), (20, 30), interpolation=cv2.INTER_LINEAR))
    assert difference.max() <= 1
    assert difference.mean() < 0.01


def test_nearest_takes_the_pixel_under_the_centre():
    np.testing.assert_array_equal(resizer(Preprocessing(FLOATS, "nearest"))(noise(90, 60)), noise(90, 60)[1::3, 1::3])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("model_bgr", [False, True])
@pytest.mark.parametrize("frames_bgr", [False, True])
def test_normalising_matches_numpy_exactly(dtype, model_bgr, frames_bgr):
    crop, mean, deviation = noise(30, 20), (0.1, 0.5, 0.7), (0.2, 0.3, 0.4)
    expected = (crop[..., :: -1 if model_bgr else 1].astype(np.float32) / 255 - np.float32(mean)) / np.float32(
        deviation
    )
    for shape, layout, axes in [((3, 30, 20), "chw", (2, 0, 1)), ((30, 20, 3), "hwc", (0, 1, 2))]:
        preprocessing = Preprocessing(Tensor("", shape, layout, dtype), "linear", model_bgr, 255, mean, deviation)
        got = prepared(preprocessing, crop[..., :: -1 if frames_bgr else 1], frames_bgr)
        np.testing.assert_array_equal(got, expected.transpose(axes).astype(dtype))


@pytest.mark.parametrize("divisor", [1, 255, 127.5, 3.3])
@pytest.mark.parametrize("frames_bgr", [False, True])
def test_scaling_alone_matches_numpy_exactly_at_every_level(divisor, frames_bgr):
    crop = (np.arange(30 * 20 * 3) % 256).astype(np.uint8).reshape(30, 20, 3)
    got = prepared(Preprocessing(FLOATS, "linear", False, divisor), crop[..., :: -1 if frames_bgr else 1], frames_bgr)
    np.testing.assert_array_equal(got, crop.transpose(2, 0, 1).astype(np.float32) / np.float32(divisor))


def test_an_int8_input_is_quantised():
    got = prepared(Preprocessing(Tensor("", (30, 20, 3), "hwc", "int8", 1 / 255, -128)), noise(30, 20))
    np.testing.assert_array_equal(got, noise(30, 20).astype(int) - 128)


@pytest.mark.parametrize("bgr", [False, True])
def test_grey_is_pillows(bgr):
    preprocessing = Preprocessing(Tensor("", (1, 30, 20), "chw", "float32"), divisor=1)
    got = prepared(preprocessing, noise(30, 20)[..., :: -1 if bgr else 1], bgr)
    np.testing.assert_array_equal(got[0], Image.fromarray(noise(30, 20)).convert("L"))


@pytest.mark.parametrize("resize", ["antialias", "linear", "nearest"])
def test_a_view_into_a_frame_needs_no_copy(resize):
    view = np.asfortranarray(noise(200, 300))[150:20:-2, 40:117]
    preprocessing = Preprocessing(FLOATS, resize)
    np.testing.assert_array_equal(prepared(preprocessing, view), prepared(preprocessing, view.copy(order="C")))


def test_the_limit_on_pixels_has_two_sides():
    fill, row = filler(Preprocessing(FLOATS, "nearest"), np.zeros(FLOATS.shape, np.float32)), noise(1, 8000)
    assert fill(np.broadcast_to(row, (8000, 8000, 3))) is None
    assert "more than 64,000,000 pixels" in fill(np.broadcast_to(row, (8001, 8000, 3)))


def test_a_tall_crop_is_resized_across_first_as_pillow_did_before_13():
    tall = Image.fromarray(noise(120, 25))
    across_first = tall.resize((20, 120), Image.Resampling.BILINEAR).resize((20, 30), Image.Resampling.BILINEAR)
    ours = resizer(Preprocessing(FLOATS))(noise(120, 25))
    np.testing.assert_array_equal(ours, across_first)
    assert abs(ours.astype(int) - tall.resize((20, 30), Image.Resampling.BILINEAR)).max() <= 1


def test_nearest_is_opencvs_exact_variant_and_not_its_plain_one():
    cv2, ours = pytest.importorskip("cv2"), resizer(Preprocessing(FLOATS, "nearest"))(noise(90, 60))
    np.testing.assert_array_equal(ours, cv2.resize(noise(90, 60), (20, 30), interpolation=cv2.INTER_NEAREST_EXACT))
    np.testing.assert_array_equal(ours, Image.fromarray(noise(90, 60)).resize((20, 30), Image.Resampling.NEAREST))
    assert (ours != cv2.resize(noise(90, 60), (20, 30), interpolation=cv2.INTER_NEAREST)).any()
