import numpy as np
import pytest

from plausi.monitor._log.crops import FIRST, NEAR, RANDOM, REJECTED, CropSampler, Weights, copy_of


def kept_in(seconds, kind, tracks, side=12):
    """The slot and the weight of each crop that is kept, at 30 Hz."""
    sampler, weights, crop, kept = CropSampler(limited=True), Weights(), copy_of(np.ones((side, side, 3), np.uint8)), []
    for step in range(30 * seconds):
        for slot, track in enumerate(tracks):
            if sampled := sampler.takes(kind, None, track, step / 30):
                sampler.took(kind, None, track, step / 30, crop)
            if weight := weights.add(kind, None, track, sampled):
                kept.append((slot, weight))
    return kept


def test_rejections_are_kept_at_20_a_second_after_a_burst_of_200():
    assert len(kept_in(20, REJECTED, [None] * 8)) == pytest.approx(200 + 20 * 20, abs=2)


def test_a_large_crop_counts_as_several():
    assert len(kept_in(20, REJECTED, [None] * 8, side=256)) == pytest.approx(600 / 4, abs=2)


def test_a_stubborn_track_gets_five_crops_a_second():
    assert 4 * 10 <= len(kept_in(10, REJECTED, ["7"])) <= 5 * 10


@pytest.mark.parametrize(("kind", "rate"), [(RANDOM, 2), (NEAR, 2), (FIRST, 5)])
def test_each_kind_of_accept_has_its_rate_after_a_burst_of_ten_seconds(kind, rate):
    assert len(kept_in(20, kind, list("abcdefgh"))) == pytest.approx(rate * (10 + 20), abs=2)


@pytest.mark.parametrize("kind", [REJECTED, NEAR, RANDOM])
@pytest.mark.parametrize("tracks", [[None] * 8, ["7"]])
def test_the_weights_add_up_to_the_verdicts_whatever_the_rate_left_out(kind, tracks):
    assert sum(weight for _, weight in kept_in(20, kind, tracks)) == pytest.approx(600 * len(tracks), rel=0.03)


@pytest.mark.parametrize(("shape", "stored"), [((512, 512), None), ((513, 512), (103, 103)), ((1, 10**6), (1, 128))])
def test_a_crop_past_the_limit_is_reduced(shape, stored):
    crop = copy_of(np.ones((*shape, 3), np.uint8))
    assert (crop.pixels.shape[:2], crop.whole) == (stored or shape, stored is None)
