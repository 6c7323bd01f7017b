import re

import numpy as np
import pytest
from scipy import special, stats

from plausi.export._calibration.bounds import CONFIDENCE
from plausi.export._calibration.thresholds import (
    _last_certified,
    _p_value,
    aim_for_false_reject,
    false_reject_bound,
    for_false_reject,
    for_max_risk,
)
from plausi.monitor import InputError


def frames_of_tracks(random, tracks):
    """Standard normal scores, most of whose variance a track's frames share."""
    track = np.repeat(np.arange(tracks), random.integers(10, 30, tracks))
    return (0.8 * random.normal(size=tracks)[track] + 0.6 * random.normal(size=len(track))).astype(np.float32), track


def believable(broken, trials):
    """Whether so many broken guarantees fit a true share of 5%."""
    return stats.binom.sf(broken - 1, trials, 0.05) > 0.05


@pytest.mark.parametrize(("tracks", "trials"), [(100, 60), pytest.param(200, 200, marks=pytest.mark.slow)])
def test_false_reject_keeps_its_confidence_where_counting_frames_does_not(tracks, trials):
    random, by_track, by_frame = np.random.default_rng(0), [], []
    for _ in range(trials):
        scores, track = frames_of_tracks(random, tracks)
        by_track.append(special.ndtr(-for_false_reject(scores, track, 0.05)))
        by_frame.append(special.ndtr(-for_false_reject(scores, None, 0.05)))
    assert believable(np.greater(by_track, 0.05).sum(), trials)
    assert not believable(np.greater(by_frame, 0.05).sum(), trials)
    assert np.median(by_track) > 0.015


# A track's length by its rank of difficulty, from 0 to 1.
LENGTHS = {
    "the worst 2% are three times as long": lambda rank: np.where(rank > 0.98, 90, 30),
    "the worst 1% wait at a light": lambda rank: np.where(rank > 0.99, 1000, 10),
    "hard tracks are short": lambda rank: np.where(rank > 0.8, 1, 30),
    "lengths grow with difficulty": lambda rank: (2 / (1.01 - rank)).astype(int),
}


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize(("shared", "trials"), [(1.0, 300), pytest.param(0.8, 200, marks=pytest.mark.slow)])
def test_false_reject_keeps_its_confidence_with_uneven_tracks(lengths, shared, trials):
    """Every crop's score is standard normal, so a threshold's true share by track is the normal tail."""
    random, shares = np.random.default_rng(0), []
    for _ in range(trials):
        difficulty = random.normal(size=100)
        track = np.arange(100).repeat(LENGTHS[lengths](special.ndtr(difficulty)))
        scores = shared * difficulty[track] + np.sqrt(1 - shared**2) * random.normal(size=len(track))
        shares.append(special.ndtr(-for_false_reject(scores, track, 0.05)))
    assert believable(np.greater(shares, 0.05).sum(), trials)
    assert np.median(shares) > 0.01


def test_the_length_of_a_track_does_not_move_the_threshold():
    for longest in (slice(0, 5), slice(-5, None)):
        lengths = np.full(200, 3)
        lengths[longest] = 300
        track = np.arange(200).repeat(lengths)
        assert for_false_reject(track.astype(np.float32), track, 0.05) == for_false_reject(np.arange(200.0), None, 0.05)


def test_weights_keep_the_confidence_where_a_log_keeps_every_high_score():
    random, weighted, plain = np.random.default_rng(0), [], []
    for _ in range(60):
        scores = random.normal(size=3000)
        chance = np.where(scores > 1.8, 1, 0.1)
        kept = random.random(3000) < chance
        weighted.append(special.ndtr(-for_false_reject(scores[kept], None, 0.1, 1 / chance[kept])))
        plain.append(special.ndtr(-for_false_reject(scores[kept], None, 0.1)))
    assert believable(np.greater(weighted, 0.1).sum(), 60)
    assert np.median(weighted) > 0.06 > 3 * np.median(plain)


@pytest.mark.parametrize("by_track", [True, False])
def test_max_risk_keeps_its_confidence(by_track):
    def chance_of_error(scores):
        return special.expit(2 * scores - 3)

    grid = np.linspace(-6, 6, 2001)
    risk_at = np.cumsum(stats.norm.pdf(grid) * chance_of_error(grid)) / np.cumsum(stats.norm.pdf(grid))
    random, risks = np.random.default_rng(0), []
    for _ in range(100):
        scores, track = frames_of_tracks(random, 1000) if by_track else (random.normal(size=1000), None)
        luck = random.random(1000)[track] if by_track else random.random(1000)
        risks.append(np.interp(for_max_risk(scores, luck < chance_of_error(scores), track, 0.08), grid, risk_at))
    assert believable(np.greater(risks, 0.08).sum(), 100)
    assert np.median(risks) > 0.03


@pytest.mark.parametrize("rejects", [0, 7, 99])
def test_independent_frames_get_clopper_and_pearsons_bound(rejects):
    expected = stats.binomtest(rejects, 100, alternative="less").proportion_ci(0.95).high
    rejected = np.arange(100) < rejects
    assert false_reject_bound(rejected, None) == pytest.approx(expected)
    # Repeating each frame within its track adds no evidence.
    assert false_reject_bound(rejected.repeat(30), np.arange(100).repeat(30)) == pytest.approx(expected)


def test_rejecting_everything_guarantees_nothing():
    assert false_reject_bound(np.ones(10, bool), None) == 1


def test_five_percent_takes_59_samples():
    assert for_false_reject(np.arange(59, dtype=np.float32), None, 0.05) == 58
    assert for_false_reject(np.arange(93, dtype=np.float32), None, 0.05) == 91
    with pytest.raises(InputError, match=r"about 59 correctly classified crops .* 58: add 1 more, or ask for 0\.051"):
        for_false_reject(np.arange(58, dtype=np.float32), None, 0.05)
    with pytest.raises(InputError, match=r"about 59 correctly classified tracks .* 20: add 39 more"):
        for_false_reject(np.arange(600, dtype=np.float32), np.arange(600) // 30, 0.05)


def test_a_bound_that_equals_the_rate_is_enough():
    scores = np.arange(80, dtype=np.float32)
    assert for_false_reject(scores, None, false_reject_bound(scores > 78, None)) == 78


def test_a_refusal_always_asks_for_more():
    with pytest.raises(InputError, match=r"about 2\d\d .* there are 100: add 1\d\d more, or ask for 0.062"):
        for_false_reject(np.append(np.arange(98), [np.inf] * 2), None, 0.045)


def test_more_data_is_not_asked_for_where_it_cannot_help():
    with pytest.raises(InputError, match=r"out of reach, since 10\.0% of the correct predictions are rejected at any"):
        for_false_reject(np.append(np.arange(90), [np.inf] * 10), None, 0.05)


@pytest.mark.parametrize("rate", [5e-324, 1e-320, 1e-12])
def test_a_vanishing_rate_is_refused(rate):
    with pytest.raises(InputError, match="over a billion tracks"):
        for_false_reject(np.arange(60.0), None, rate)
    with pytest.raises(InputError, match="over a billion tracks"):
        for_max_risk(np.arange(60.0), np.zeros(60, bool), None, rate)


def test_small_data_aims_for_the_rate_and_states_a_higher_bound():
    expected = stats.binomtest(2, 40, alternative="less").proportion_ci(0.95).high
    assert aim_for_false_reject(np.arange(40.0), None, 0.05) == (37, pytest.approx(expected))
    assert aim_for_false_reject(np.arange(93.0), None, 0.05) == (91, 0.05)
    assert aim_for_false_reject(np.array([1, 2, np.inf]), None, 0.05)[0] == 2


def test_frames_that_cannot_be_scored_count_as_rejected():
    assert for_false_reject(np.append(np.arange(92), np.inf), None, 0.05) == 91


@pytest.mark.parametrize("frames", [1, 30])
def test_a_risk_of_one_percent_takes_299_flawless_samples(frames):
    def threshold(samples):
        count = samples * frames
        return for_max_risk(np.arange(count), np.zeros(count, bool), np.arange(count) // frames, 0.01)

    assert threshold(299) == 299 * frames - 1
    with pytest.raises(InputError, match=r"needs about 3\d\d tracks .* there are 298: add"):
        threshold(298)


def test_max_risk_stops_where_the_errors_begin():
    scores = np.arange(4000)
    assert 2999 <= for_max_risk(scores, scores >= 3000, None, 0.01) <= 3019


def test_an_error_among_the_most_plausible_does_not_end_the_search():
    scores = np.arange(4000)
    assert for_max_risk(scores, scores < 5, None, 0.01) == 3999


def test_a_risk_below_the_error_rate_is_out_of_reach():
    with pytest.raises(InputError, match="out of reach"):
        for_max_risk(np.arange(1000), np.arange(1000) % 10 == 0, None, 0.02)


def test_p_values_follow_their_formulas():
    assert _p_value(3, 200, 250, 0.05, whole=True) == pytest.approx(stats.binom.cdf(3, 200, 0.05))
    bentkus = np.e * stats.binom.cdf(30, 1000, 0.05)
    assert _p_value(19.5, 800, 1000, 0.05, whole=False) == pytest.approx(bentkus)
    assert _p_value(0, 100, 100, 0.05, whole=False) == pytest.approx(0.95**100)
    assert _p_value(50, 100, 100, 0.05, whole=False) == 1
    assert _p_value(0, 0, 100, 0.05, whole=True) == _p_value(7, 7, 100, 0.05, whole=True) == 1


def test_the_level_is_shared_among_the_starts_that_could_pass():
    level = 1 - CONFIDENCE
    assert _last_certified(lambda _: level / 5, lambda _: level / 5) == 199
    assert _last_certified(lambda _: level / 5 * 1.01, lambda _: level / 5) is None
    assert _last_certified(lambda _: level / 4, lambda _: level / 5 * 1.01) == 199


@pytest.mark.parametrize("frames", [1, 30])
def test_the_data_that_a_refusal_asks_for_is_about_enough(frames):
    def threshold(samples):
        track = np.arange(samples).repeat(frames)
        return for_max_risk(np.zeros(len(track)), track % 50 == 49, track, 0.04)

    with pytest.raises(InputError, match="there are 100") as refusal:
        threshold(100)
    needed, more = map(int, re.findall(r"(?:about|add) (\d+)", str(refusal.value)))
    assert more == needed - 100
    # Whole frames get the exact binomial test, and tracks a bound that is looser by a factor of e.
    chance = stats.binom.cdf(np.ceil(needed / 50), needed, 0.04) * (1 if frames == 1 else np.e)
    assert 0.005 < chance <= 0.01
    assert threshold(needed + 100) == 0
