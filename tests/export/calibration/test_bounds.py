import numpy as np
import pytest
from scipy import stats

from plausi.export._calibration.bounds import Shares, fewest_tracks


@pytest.mark.parametrize(
    ("values", "weights"),
    [
        ([0.5], [1]),
        ([0] * 90 + [0.1, 0.3, 0.9], [1] * 93),
        ([1] * 50 + [0.97], [1] * 51),
        ([0] * 30 + [1] * 30, [100] * 30 + [1] * 30),
        (np.arange(60) / 60, 1 + np.arange(60) % 3),
    ],
)
def test_the_bound_is_the_quantile_of_means_under_random_weights(values, weights):
    bound = Shares.of_tracks(np.array(values, float), np.array(weights, float)).upper()
    drawn = np.random.default_rng(0).exponential(size=(40_000, len(values) + 1)) * [*weights, max(weights)]
    assert np.mean(drawn @ [*values, 1] / drawn.sum(axis=1) <= bound) == pytest.approx(0.95, abs=0.004)


@pytest.mark.parametrize("tracks", [10, 1000, 100_000])
def test_shares_near_0_and_1_get_clopper_and_pearsons_interval(tracks):
    shares = Shares.of_tracks(np.where(np.arange(tracks) < 3, 1 - 1e-9, 0))
    expected = stats.binomtest(3, tracks).proportion_ci(0.9)
    assert (shares.lower(), shares.upper()) == pytest.approx(tuple(expected), rel=1e-4)


def test_the_tracks_needed_are_just_enough():
    def bound(tens):
        return Shares.of_tracks(np.tile([0.2, 0.1, *[0] * 8], tens)).upper()

    needed = Shares.of_tracks(np.array([0.2, 0.1, *[0] * 8])).needed(0.05)
    assert bound(needed // 10 + 1) <= 0.05 < bound(needed // 10 - 1)
    assert Shares.of_tracks(np.zeros(5)).needed(0.05) == fewest_tracks(0.05) == 59
    assert Shares.of_tracks(np.array([0.1, 0])).needed(0.05) is fewest_tracks(0) is None
