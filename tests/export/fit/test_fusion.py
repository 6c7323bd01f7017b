import numpy as np
import pytest
from monitors import loaded, random_contents, random_frame, twin, with_adaptation
from sklearn.metrics import roc_auc_score

from plausi.export._crops.augment import degrade as _degrade
from plausi.export._crops.augment import outliers
from plausi.export._crops.augment.style import restyled
from plausi.export._crops.fit.candidates import Candidates, cross_fit
from plausi.export._crops.fit.features import MAX_WIDTH, narrowed, pooled
from plausi.export._crops.fit.fusion import fit_fusion
from plausi.export._crops.fit.gram import Gram
from plausi.export._crops.fit.head import most_useful
from plausi.export._crops.fit.observe import would_more_help
from plausi.export._crops.fit.regression import softmax_coefficients
from plausi.export._crops.fit.table import SampleTable, distance_signal, joined
from plausi.export._crops.fit.tradeoff import Offer, choose, rank_taps, worth_taking
from plausi.export._crops.split import folds_of, lone_classes, split_crops
from plausi.export._examples import Examples
from plausi.export._fitting.linear import auroc, linear
from plausi.monitor._crops.batch import adapted_scores, field_signals, fused_scores, log_odds, signals_of, unit_length
from plausi.monitor._format.tensor import Tensor


def test_the_fit_works_with_the_score_that_the_kernel_gives():
    contents, random = random_contents(), np.random.default_rng(0)
    frames = [random_frame(contents, random) for _ in range(30)]
    logits, hidden, earlier = map(np.array, zip(*frames, strict=True))
    cells = np.add.outer(contents.rule.taps[1].window, contents.rule.taps[1].corners)
    pooled_features = hidden, earlier.reshape(30, -1)[:, cells].max(axis=1)
    features, lengths = list(map(unit_length, pooled_features)), [np.linalg.norm(f, axis=1) for f in pooled_features]
    predicted = np.array(contents.rule.order)[logits.argmax(1)]
    table = SampleTable(
        predicted, predicted, predicted, log_odds(logits, logits.argmax(1)), features, np.transpose(lengths)
    )
    unbiased = contents.rule.autoencoder._replace(bias=0 * contents.rule.autoencoder.bias)
    signals = [distance_signal(table, unbiased, contents.knowledge.prototypes())]
    signals += [signals_of(*tap, predicted) for tap in zip(contents.rule.fusion.heads, features, lengths, strict=True)]
    monitor = loaded(contents, autoencoder=unbiased)
    expected = fused_scores(contents.rule.fusion.coefficients, joined(table, signals))
    np.testing.assert_allclose([monitor.check(*frame).score for frame in frames], expected, atol=2e-3)


def test_the_adaptation_works_with_the_score_that_the_kernel_gives():
    exported, random = random_contents(), np.random.default_rng(0)
    contents, frames = (
        with_adaptation(exported, signals=(4, 2, 0, 3, 1)),
        [random_frame(exported, random) for _ in range(30)],
    )
    twins, before = [twin(contents, *frame) for frame in frames], [twin(exported, *frame).score for frame in frames]
    signals = field_signals(
        np.float32([t.matches for t in twins]), np.array(before), np.array([t.row for t in twins]), 7
    )
    adaptation, monitor = contents.rule.fusion.adaptation, loaded(contents)
    expected = adapted_scores(adaptation.coefficients, adaptation.signals, signals)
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
    return SampleTable(labels, random.integers(0, 4, count), predicted, odds, features, np.ones((count, 1), np.float32))


def choose_taps(table, signals, work=None, names=None):
    offers = list(map(Offer, names or range(len(signals)), signals, work or [0] * len(signals)))
    return worth_taking(rank_taps(table, offers), offers)


def test_only_a_tap_that_knows_something_is_added():
    random = np.random.default_rng(0)
    table = noise_table(random, 20_000)
    signals = [random.normal(size=(20_000, 1)) for _ in range(4)]
    signals[2] += 2 * ~table.outcomes.right[:, None]
    assert choose_taps(table, signals) == [0, 2]


def telling(table, random, *strengths):
    """The signal of a first tap that knows nothing, and then one of each strength."""
    wrong = ~table.outcomes.right[:, None]
    return [random.normal(size=wrong.shape) + strength * wrong for strength in (0, *strengths)]


def test_a_tap_has_to_earn_its_work():
    random = np.random.default_rng(0)
    table = noise_table(random, 20_000)
    signals = telling(table, random, 1.2, 1)
    assert choose_taps(table, signals, work=[0, 10_000, 10_000]) == [0, 1, 2]
    assert choose_taps(table, signals, work=[0, 2_000_000, 10_000]) == [0, 2]
    assert choose_taps(table, signals, work=[0, 2_000_000, 2_000_000]) == [0]


def test_only_the_better_form_of_a_tensor_is_taken():
    random = np.random.default_rng(0)
    table = noise_table(random, 20_000)
    assert choose_taps(table, telling(table, random, 1, 1.5), names="abb") == [0, 2]


@pytest.mark.parametrize(("width", "errors", "more"), [(300, 0.2, True), (9, 0.2, False), (9, 0.02, True)])
def test_more_samples_are_wanted_while_the_heads_still_learn_or_mistakes_are_too_few_to_tell(width, errors, more):
    random, count = np.random.default_rng(0), 3000
    labels = random.integers(0, 7, count)
    predicted = (labels + (random.random(count) < errors)) % 7
    features = unit_length(np.float32(2 * np.eye(7, width)[labels] + random.normal(size=(count, width))))
    lengths = np.ones((count, 1), np.float32)
    table = SampleTable(labels, random.integers(0, 4, count), predicted, random.normal(size=count), [features], lengths)
    assert would_more_help(table, random_contents().knowledge.prototypes()) == more


def test_a_narrowed_table_is_as_if_the_other_features_had_never_been_read():
    raw, kept = np.random.default_rng(0).random((50, 9), np.float32), np.array([1, 4, 5])
    table = noise_table(np.random.default_rng(0), 50)
    table = table._replace(features=[unit_length(raw)], lengths=np.linalg.norm(raw, axis=1)[:, None]).narrowed([kept])
    np.testing.assert_allclose(table.features[0], unit_length(raw[:, kept]), atol=1e-3)
    np.testing.assert_allclose(table.lengths[:, 0], np.linalg.norm(raw[:, kept], axis=1), rtol=1e-5)


def test_a_fusion_that_cannot_beat_softmax_says_so_and_is_softmax(caplog):
    table, contents = noise_table(np.random.default_rng(0)), random_contents()
    table, knowledge, lone = table._replace(log_odds=-1.0 * ~table.outcomes.right), contents.knowledge, np.array([])
    head, signals = cross_fit(table, 0, knowledge.prototypes())
    signals = np.column_stack([distance_signal(table, linear(np.eye(9)), knowledge.prototypes()), signals])
    found = Candidates([pooled(Tensor("only", (9,), "flat", "float32"))], table, linear(np.eye(9)), [head], [signals])
    fusion = fit_fusion(choose(found, Gram(9, 7), lone, contents)[0], knowledge, lone)
    np.testing.assert_array_equal(fusion.coefficients, softmax_coefficients(7))
    assert fused_scores(fusion.coefficients, np.full((1, 7), 3.0)) == pytest.approx(-3)
    warnings = caplog.text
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
    data, folds = Examples(None, np.arange(len(tracks)), labels, tracks), folds_of(labels, tracks)
    fitting, held = split_crops(data, None, 6 / 10)
    assert not set(held.tracks) & set(fitting.tracks)
    assert np.bincount(held.labels).tolist() == [30] * 10
    assert len(set(split_crops(data, None, 6 / 100)[1].tracks)) == 100
    assert all(len(set(folds[tracks == track])) == 1 for track in range(300))
    assert lone_classes(labels, tracks).tolist() == [10]


@pytest.mark.parametrize("size", [(32, 32), (20, 47), (2, 3)])
def test_every_copy_is_an_image_of_the_same_size(size):
    random = np.random.default_rng(0)
    image, other = random.integers(0, 200, (2, *size, 3), np.uint8)
    made = [make(image, 1.0, random) for make in _degrade.KINDS.values()] + [restyled(image, random)]
    made += [make(image, other, random) for make in outliers.KINDS.values()]
    assert {(copy.shape, copy.dtype.name) for copy in made} == {(image.shape, "uint8")}
    assert size == (2, 3) or all((copy != image).any() for copy in made)
