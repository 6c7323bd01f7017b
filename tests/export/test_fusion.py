import numpy as np
import pytest
from monitors import loaded, random_contents, random_frame
from sklearn.metrics import roc_auc_score

from plausi.export._augment import degrade as _degrade
from plausi.export._augment import outliers as _strangers
from plausi.export._augment.style import variant
from plausi.export._fit.features import MAX_WIDTH, narrowed, pooled
from plausi.export._fit.fusion import Table, choose_taps, cross_fit, distance_signal, fit_fusion, joined
from plausi.export._fit.gram import Gram
from plausi.export._fit.head import most_useful, signals_of, unit_length
from plausi.export._fit.linear import linear
from plausi.export._fit.logistic import auroc, fused_scores, log_odds, softmax_odds
from plausi.export._split import folds_of, hold_out, lone_classes
from plausi.monitor._format.tensor import Tensor


def test_the_fit_works_with_the_score_that_the_kernel_gives():
    contents, random = random_contents(), np.random.default_rng(0)
    frames = [random_frame(contents, random) for _ in range(30)]
    logits, hidden, earlier = map(np.array, zip(*frames, strict=True))
    cells = np.add.outer(contents.taps[1].window, contents.taps[1].corners)
    pooled_features = hidden, earlier.reshape(30, -1)[:, cells].max(axis=1)
    features, lengths = list(map(unit_length, pooled_features)), [np.linalg.norm(f, axis=1) for f in pooled_features]
    predicted = np.array(contents.order)[logits.argmax(1)]
    table = Table(predicted, predicted, predicted, log_odds(logits, logits.argmax(1)), features, np.transpose(lengths))
    unbiased = contents.autoencoder._replace(bias=0 * contents.autoencoder.bias)
    signals = [distance_signal(table, unbiased, contents.knowledge.prototypes())]
    signals += [signals_of(*tap, predicted) for tap in zip(contents.fusion.opinions, features, lengths, strict=True)]
    monitor = loaded(contents, autoencoder=unbiased)
    expected = fused_scores(contents.fusion.odds, joined(table, signals))
    np.testing.assert_allclose([monitor.check(*frame).score for frame in frames], expected, atol=2e-3)


def test_auroc_counts_ties_as_half():
    random = np.random.default_rng(0)
    scores, wrong = random.integers(0, 5, 300), random.random(300) < 0.2
    assert auroc(scores, wrong) == pytest.approx(roc_auc_score(wrong, scores))


def noise_table(random, count=3000):
    """Softmax knows which predictions are wrong, and the features know nothing."""
    labels, wrong = random.integers(-1, 7, count), random.random(count) < 0.2
    predicted = (labels + wrong) % 7
    odds = random.normal(size=count) - 3 * (predicted != labels)
    features = [unit_length(random.random((count, 9), np.float32)).astype(np.float16)]
    return Table(labels, random.integers(0, 4, count), predicted, odds, features, np.ones((count, 1), np.float32))


def test_only_a_tap_that_knows_something_is_added():
    random = np.random.default_rng(0)
    table = noise_table(random, 20_000)
    signals = [random.normal(size=(20_000, 1)) for _ in range(4)]
    signals[2] += 2 * ~table.outcomes.right[:, None]
    assert choose_taps(table, signals) == [0, 2]


def test_a_fusion_that_cannot_beat_softmax_says_so_and_is_softmax(capsys):
    table, knowledge = noise_table(np.random.default_rng(0)), random_contents().knowledge
    table = table._replace(log_odds=-1.0 * ~table.outcomes.right)
    _, fusion = fit_fusion(table, linear(np.eye(9)), knowledge, lone=np.array([]))
    np.testing.assert_array_equal(fusion.odds, softmax_odds(7))
    assert fused_scores(fusion.odds, np.full((1, 7), 3.0)) == pytest.approx(-3)
    warnings = capsys.readouterr().err
    assert "does not beat softmax" in warnings
    assert "offers no second tap" in warnings


def test_repeating_every_group_changes_no_signal():
    table, prototypes = noise_table(np.random.default_rng(0)), random_contents().knowledge.prototypes()
    once, often = (cross_fit(table, 0, np.tile(prototypes, times))[1] for times in (1, 400))
    np.testing.assert_allclose(often, once, atol=2e-3)


def test_pruning_keeps_the_features_that_tell_classes_apart():
    random = np.random.default_rng(0)
    labels, features = random.integers(0, 4, 2000), random.normal(size=(2000, 40)).astype(np.float32)
    features[:, [5, 17, 33]] += labels[:, None] == [0, 1, 2]
    gram = Gram(40, 4, np.float32)
    gram.add(features, labels)
    assert most_useful(gram, 3).tolist() == [5, 17, 33]


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((32, 26, 26), "chw"),
        ((26, 26, 32), "hwc"),
        ((21632,), "flat"),
        ((65536,), "flat"),
        ((197, 1, 192), "hwc"),
        ((5000, 2, 2), "chw"),
        ((1, 3, 9000), "chw"),
        ((1280, 7, 7), "chw"),
    ],
)
def test_a_wide_tap_is_pooled_into_cells_that_cover_it(shape, layout):
    tap = pooled(Tensor("wide", shape, layout, "float32"))
    cells = np.add.outer(tap.corners, tap.window, dtype=int)
    assert MAX_WIDTH // 4 < tap.width <= MAX_WIDTH
    np.testing.assert_array_equal(np.unique(cells), np.arange(tap.tensor.size))
    if tap.tensor.extent[0] <= MAX_WIDTH:
        channels = np.unravel_index(cells, shape)[0 if layout == "chw" else 2]
        assert (channels == channels[:, :1]).all()
    assert narrowed(tap, np.array([3, 9])).corners.tolist() == tap.corners[[3, 9]].tolist()


def test_no_track_is_on_both_sides_of_a_split():
    tracks = np.random.default_rng(0).permutation(np.arange(301).repeat(5))
    labels = np.where(tracks == 300, 10, tracks % 10)
    held, folds = hold_out(labels, tracks, 10), folds_of(labels, tracks)
    assert not set(tracks[held]) & set(tracks[~held])
    assert np.bincount(labels[held]).tolist() == [30] * 10
    assert len(set(tracks[hold_out(labels, tracks, 100)])) == 100
    assert all(len(set(folds[tracks == track])) == 1 for track in range(300))
    assert lone_classes(labels, tracks).tolist() == [10]


@pytest.mark.parametrize("size", [(32, 32), (20, 47), (2, 3)])
def test_every_copy_is_an_image_of_the_same_size(size):
    random = np.random.default_rng(0)
    image, other = random.integers(0, 200, (2, *size, 3), np.uint8)
    made = [make(image, 1.0, random) for make in _degrade.KINDS.values()] + [variant(image, random)]
    made += [make(image, other, random) for make in _strangers.KINDS.values()]
    assert {(copy.shape, copy.dtype.name) for copy in made} == {(image.shape, "uint8")}
    assert size == (2, 3) or all((copy != image).any() for copy in made)
