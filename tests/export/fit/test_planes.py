"""The augmentation's own filters, against SciPy's."""

import numpy as np
import pytest
from scipy import ndimage

from plausi.export._crops.augment.style import filtered, sampled

pytestmark = pytest.mark.parametrize("size", [(32, 32), (7, 19), (1, 2)])


def test_sampling_is_bilinear_and_repeats_the_edge(size):
    random = np.random.default_rng(0)
    planes, places = random.random((3, *size), np.float32), np.float32(random.uniform(-1.3, 1.3, (2, *size)))
    pixels = [((at + 1) * side - 1) / 2 for at, side in zip(places, size, strict=True)]
    due = [ndimage.map_coordinates(plane, pixels, order=1, mode="nearest") for plane in planes]
    np.testing.assert_allclose(sampled(planes, *places), due, atol=1e-5)


@pytest.mark.parametrize("radius", [1, 3])
def test_a_filter_joins_each_pixel_s_neighbours(size, radius):
    planes, side = np.random.default_rng(0).random((3, *size), np.float32), 2 * radius + 1
    highest, mean = (
        f(planes, (1, side, side), mode="nearest") for f in (ndimage.maximum_filter, ndimage.uniform_filter)
    )
    np.testing.assert_array_equal(filtered(planes, radius, np.maximum), highest)
    np.testing.assert_allclose(filtered(planes, radius, np.add) / side**2, mean, atol=1e-5)
