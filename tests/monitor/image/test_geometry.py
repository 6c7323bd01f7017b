from functools import partial

import numpy as np
import pytest
from PIL import Image

from plausi.monitor._format.preprocessing import EQUALISE_ORDERS, RESIZES, Geometry, Preprocessing
from plausi.monitor._format.tensor import Tensor
from plausi.monitor._image.prepare import filler, prepared, resizer

pipelines = pytest.importorskip("pipelines", exc_type=ImportError)


def levels(height, width, geometry, resize="linear", channels=3, **more):
    input = Tensor("", (height, width, channels), "hwc", "uint8")
    return Preprocessing(input, resize, divisor=1, geometry=geometry, **more)


def crops(count=150):
    random = np.random.default_rng(0)
    sizes = [(32, 32), (32, 20), (64, 64), (36, 36), *random.integers(8, 120, (count, 2))]
    return [random.integers(0, 256, (*size, 3), np.uint8) for size in sizes]


LETTERBOXES = {
    "ultralytics": Geometry("letterbox", pad_value=114),
    "yolox": Geometry("letterbox", align="top-left", rounding="down", pad_value=114),
    "autoware": Geometry("letterbox", align="top-left", rounding="float32"),
}
GEOMETRIES = [*LETTERBOXES.values(), Geometry("crop", 0.875), Geometry("crop", 0.9, cut_first=True), Geometry()]


def assert_as_opencv(preprocessing, pipeline):
    """OpenCV rounds the last pixels of a row in another way on some processors."""
    for crop in crops():
        difference = abs(prepared(preprocessing, crop).astype(int) - pipeline(crop))
        assert difference.max() <= 1, crop.shape
        assert difference.mean() < 0.02, crop.shape


@pytest.mark.parametrize("size", [(32, 32), (24, 41)])
@pytest.mark.parametrize("project", LETTERBOXES)
def test_a_letterbox_is_that_of_its_project(project, size):
    assert_as_opencv(levels(*size, LETTERBOXES[project]), lambda crop: getattr(pipelines, project)(crop, *size))


def test_cutting_first_takes_the_middle_square():
    assert_as_opencv(levels(32, 32, Geometry("crop", cut_first=True)), partial(pipelines.middle_square, side=32))


@pytest.mark.parametrize(("side", "shorter"), [(32, 32), (28, 32), (28, 29)])
@pytest.mark.parametrize(("resize", "pillows"), [("antialias", "BILINEAR"), ("cubic", "BICUBIC")])
def test_a_centre_crop_is_torchvisions(side, shorter, resize, pillows):
    preprocessing = levels(side, side, Geometry("crop", float(np.float32(side / shorter))), resize)
    for crop in crops(60):
        crop = crop // 2 + 64  # Pillow 13 clips the other pass of a tall crop
        due = pipelines.torchvision(crop, side, shorter, Image.Resampling[pillows])
        assert abs(prepared(preprocessing, crop).astype(int) - due).max() <= (len(crop) > crop.shape[1]) * 2


def test_equalisation_is_opencvs():
    for crop in [*(crop[:8, :8] // 5 + 20 for crop in crops()), *crops(20)]:
        preprocessing = levels(*crop.shape[:2], Geometry(), channels=1, equalise=True)
        np.testing.assert_array_equal(prepared(preprocessing, crop), pipelines.equalised(crop, *crop.shape[:2]))


@pytest.mark.parametrize("order", EQUALISE_ORDERS)
def test_the_steps_of_an_equalisation_come_in_any_order(order):
    preprocessing = levels(32, 32, Geometry(), channels=1, equalise=EQUALISE_ORDERS[order])
    for crop in crops(30):
        due = pipelines.equalised(crop // 4, 32, 32, order)
        assert np.mean(prepared(preprocessing, resizer(preprocessing)(crop // 4)) != due) < 0.02


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_a_crop_that_was_resized_for_augmentation_gives_the_same_input(geometry):
    preprocessing = levels(32, 32, geometry)
    for crop in crops(60):
        small = resizer(preprocessing)(crop)
        np.testing.assert_array_equal(prepared(preprocessing, small), prepared(preprocessing, crop))
        if geometry.fit != "stretch":
            assert len(small) / small.shape[1] == pytest.approx(len(crop) / crop.shape[1], rel=0.2)


@pytest.mark.parametrize("resize", RESIZES)
@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_a_sliver_is_prepared_and_an_empty_crop_is_named(geometry, resize):
    target = np.zeros((32, 32, 3), np.uint8)
    fill, line = filler(levels(32, 32, geometry, resize), target), np.resize(crops(0)[0], (1, 50_000, 3))
    for sliver in line, line.transpose(1, 0, 2):
        assert fill(sliver) == ("the crop is blank" if geometry.cut_first else None)
    assert fill(line[:0]) == "the crop is empty"


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_a_grey_crop_counts_as_three_equal_channels(geometry):
    grey, preprocessing = crops(1)[-1][..., :1], levels(32, 32, geometry)
    for given in grey, grey[..., 0]:
        np.testing.assert_array_equal(prepared(preprocessing, given), prepared(preprocessing, grey.repeat(3, axis=2)))
