import numpy as np
import pytest
from toy_logs import good, strange

from plausi.monitor._log.crops import CropSampler


def kept_in(seconds, frame, tracks, side=12):
    """The slot of each crop that is kept, at 30 Hz."""
    sampler, crop = CropSampler(limited=True), np.ones((side, side, 3), np.uint8)
    steps = ((step / 30, slot, track) for step in range(30 * seconds) for slot, track in enumerate(tracks))
    return [slot for now, slot, track in steps if sampler.sample(crop, frame[1], None, track, now)]


def test_rejections_are_kept_at_20_a_second_after_a_burst_of_200():
    assert len(kept_in(20, strange(), [None] * 8)) == pytest.approx(200 + 20 * 20, abs=2)


def test_a_large_crop_counts_as_several():
    assert len(kept_in(20, strange(), [None] * 8, side=256)) == pytest.approx(600 / 4, abs=2)


def test_a_stubborn_track_gets_five_crops_a_second():
    assert 4 * 10 <= len(kept_in(10, strange(), ["7"])) <= 5 * 10


def test_accepts_are_kept_at_2_a_second_after_a_burst_of_20():
    assert len(kept_in(20, good(), list("abcdefgh"))) == pytest.approx(20 + 2 * 20, abs=2)


@pytest.mark.parametrize(("shape", "stored"), [((512, 512), None), ((513, 512), (103, 103)), ((1, 10**6), (1, 128))])
def test_a_crop_past_the_limit_is_reduced(shape, stored):
    crop = CropSampler(limited=False).sample(np.ones((*shape, 3), np.uint8), strange()[1], None, None, 0)
    assert (crop.pixels.shape[:2], crop.whole) == (stored or shape, stored is None)
