import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, roc_curve

from plausi.bench._evaluation import metrics as _metrics
from plausi.bench._evaluation.metrics import compare, curve, threshold_rejecting
from plausi.export._fitting.linear import auroc

# Few distinct scores, so that there are ties; and both outcomes.
FRAMES = st.lists(st.tuples(st.integers(0, 12), st.booleans()), max_size=40).map(lambda f: [(3, True), (5, False), *f])


def figures(scores, wrong, units=None, threshold=0.0):
    scores, wrong = np.asarray(scores, float), np.asarray(wrong, bool)
    units = np.arange(len(wrong)) if units is None else units
    return compare({"softmax": scores}, {"softmax": scores <= threshold}, wrong, units)["softmax"]


def noisy(count, seed=0):
    random = np.random.default_rng(seed)
    wrong = random.random(count) < 0.2
    return wrong + random.normal(size=count), wrong


@given(FRAMES)
def test_auroc_equals_scikit_learns_and_augrc_follows_from_it(frames):
    scores, wrong = zip(*frames, strict=True)
    got, area, e = figures(scores, wrong), roc_auc_score(wrong, scores), np.mean(wrong)
    assert got["auroc"]["value"] == pytest.approx(area)
    assert got["augrc"]["value"] == pytest.approx((1 - area) * e * (1 - e) + e**2 / 2)


def test_the_curve_equals_scikit_learns():
    scores, wrong = noisy(200)
    rights, wrongs = curve(scores.round(1), wrong)
    false, true, _ = roc_curve(wrong, scores.round(1), drop_intermediate=False)
    assert 1 - rights[::-1] / rights[-1] == pytest.approx(false)
    assert 1 - wrongs[::-1] / wrongs[-1] == pytest.approx(true)


@pytest.mark.parametrize("digits", [0, 9])
def test_aurc_is_the_mean_risk_over_coverage_with_ties_in_random_order(digits):
    scores, wrong = noisy(20_000)
    scores = scores.round(digits)
    risks = wrong[np.argsort(scores, kind="stable")].cumsum() / np.arange(1, len(wrong) + 1)
    got = figures(scores, wrong, units=np.arange(len(wrong)) % 7)["aurc"]["value"]
    assert got == pytest.approx(risks.mean(), abs=1e-4 if digits else 2e-3)


def test_areas_of_a_perfect_and_of_a_constant_score():
    wrong = np.arange(10) >= 8
    assert figures(wrong, wrong)["aurc"]["value"] == pytest.approx(0.2 + 0.8 * np.log(0.8))
    constant = figures(np.zeros(10), wrong)
    assert [constant[name]["value"] for name in ("auroc", "aurc", "augrc")] == pytest.approx([0.5, 0.2, 0.1])


def test_intervals_equal_those_of_drawing_whole_tracks_and_sorting_again(monkeypatch):
    monkeypatch.setattr(_metrics, "_MOST_WEIGHTS", 30 * 32)  # so that the last batch is short
    (softmax, wrong), tracks = noisy(240), np.arange(240) % 30
    ours = (softmax + 2 * wrong + noisy(240, 1)[0]).round(1)
    got = compare({"softmax": softmax, "ours": ours}, {"ours": ours <= 2}, wrong, tracks * 7 - 20)["ours"]
    drawn = []
    for picks in np.random.default_rng(0).integers(30, size=(80, 30)):
        rows = np.concatenate([np.flatnonzero(tracks == track) for track in picks])
        own, theirs = (auroc(scores[rows], wrong[rows]) for scores in (ours, softmax))
        passed, failed = ours[rows] <= 2, wrong[rows]
        drawn.append([own, (1 - own) / (1 - theirs), own - theirs, passed[failed].mean(), 1 - passed[~failed].mean()])
    names = "auroc", "missed_area", "auroc_gain", "wrong_accepted", "correct_rejected"
    for name, values in zip(names, np.sort(drawn, axis=0).T, strict=True):
        assert got[name]["interval"] == pytest.approx([values[2], values[-3]]), name


def test_repeating_each_frame_within_its_track_does_not_narrow_the_interval():
    scores, wrong = noisy(100)
    repeated = figures(scores.repeat(30), wrong.repeat(30), np.arange(100).repeat(30))
    assert repeated["auroc"]["interval"] == pytest.approx(figures(scores, wrong)["auroc"]["interval"])


@pytest.mark.parametrize("wrong", [False, True])
def test_one_outcome_alone_has_no_auroc(wrong):
    got = figures([-1, 1, 2], [wrong] * 3)
    assert got["auroc"] == got["missed_area"] == {"value": None, "interval": None}
    assert got["aurc"]["value"] == wrong
    assert got["correct_rejected" if wrong else "wrong_accepted"] == {"value": None, "interval": None, "count": 0}


def test_no_interval_where_resampling_cannot_show_the_uncertainty():
    scores, wrong = noisy(100)
    assert figures(scores, wrong, np.zeros(100, int))["auroc"]["interval"] is None
    assert figures(scores, np.arange(100) == 0)["auroc"]["interval"] is None


def test_no_accepted_error_still_has_an_interval_by_track():
    got = figures(np.ones(300), np.arange(300) < 200, np.arange(300) // 10)
    assert got["wrong_accepted"] == {"value": 0, "interval": [0, pytest.approx(1 - 0.025 ** (1 / 20))], "count": 0}
    assert got["correct_rejected"]["interval"] == pytest.approx([0.025 ** (1 / 10), 1])


@pytest.mark.parametrize(("most", "threshold"), [(0, 3), (1, 2), (2, 2), (3, 1), (4, -np.inf)])
def test_a_matched_threshold_never_rejects_more_than_asked(most, threshold):
    assert threshold_rejecting(np.array([2.0, 3, 1, 2]), most) == threshold
