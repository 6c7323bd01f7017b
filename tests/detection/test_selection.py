import numpy as np
import pytest

from plausi.export._boxes.maps import choose_maps
from plausi.export._boxes.table import ROW, BoxTable
from plausi.export._examples import FOLDS
from plausi.monitor._format.tensor import Tensor


@pytest.mark.parametrize(("layout", "shape"), [("chw", (128, 20, 20)), ("hwc", (20, 20, 128)), ("chw", (128, 80, 80))])
def test_useful_maps_are_taken_up_to_the_same_number_of_channels_in_any_layout(layout, shape):
    rng, rows = np.random.default_rng(0), np.zeros(2000, ROW)
    rows["phantom"], rows["fold"] = rng.random(len(rows)) < 0.5, np.arange(len(rows)) % FOLDS
    rows["right"], rows["confident"] = ~rows["phantom"], True
    maps = [np.float16(0.1 * rng.normal(size=(len(rows), 128)) + 0.01 * rows["phantom"][:, None]) for _ in range(6)]
    tensor = Tensor(name="map", shape=shape, layout=layout, dtype="float32")
    input = tensor._replace(shape=(3, 1280, 1280), layout="chw")
    assert len(choose_maps(BoxTable(rows, maps), dict.fromkeys(range(6), tensor), input, 0)) == 5
