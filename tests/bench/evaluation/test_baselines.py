from contextlib import closing

import numpy as np
import pytest
from monitors import with_fields
from scipy import special
from sklearn.covariance import EmpiricalCovariance
from sklearn.neighbors import KNeighborsClassifier

from plausi.bench._crops import baselines as _baselines
from plausi.bench._crops.baselines import Mahalanobis, NearestNeighbours, fit_baselines, logit_margin
from plausi.bench._crops.scoring import Scorer
from plausi.export._crops.fit.features import Extractor
from plausi.export._crops.fit.gram import Gram
from plausi.export._crops.labels import open_examples
from plausi.export._examples import Sample
from plausi.monitor import Monitor, attach


def clusters(count, seed):
    random, labels = np.random.default_rng(seed), np.arange(count) % 3
    return (random.normal(size=(count, 5)) * [1, 2, 1, 1, 3] + 2 * np.eye(5)[labels]).astype(np.float32), labels


def mahalanobis(features, labels, classes=3):
    gram = Gram(features.shape[1], classes)
    gram.add(features, labels)
    return Mahalanobis(gram)


def test_the_margin_is_negative_where_the_chosen_class_does_not_lead():
    assert logit_margin(np.float32([[1, 5, 3], [1, 5, 3]]), np.array([1, 2])).tolist() == [2, -2]


def test_nn_distance_equals_scikit_learns_weighted_vote(monkeypatch):
    monkeypatch.setattr(_baselines, "_MOST_DISTANCES", 7 * 90)
    training, (features, predicted) = clusters(90, 0), clusters(20, 1)
    votes = KNeighborsClassifier(30, weights=lambda d: np.exp(-d)).fit(*training).predict_proba(features)
    assert NearestNeighbours(*training)(features, predicted) == pytest.approx(1 - votes[range(20), predicted], abs=1e-5)


def test_nn_distance_survives_distances_whose_weights_would_underflow():
    baseline = NearestNeighbours(np.float32([[0], [1e4]]), np.array([0, 1]))
    assert baseline(np.float32([[2e3], [2e3]]), np.array([0, 1])).tolist() == [0, 1]


def test_mahalanobis_equals_scikit_learns_with_or_without_a_dead_feature():
    (training, labels), (features, predicted) = clusters(90, 0), clusters(20, 1)
    means = np.stack([training[labels == label].mean(axis=0) for label in range(3)])
    squares = EmpiricalCovariance().fit(training - means[labels]).mahalanobis(features - means[predicted])
    for dead in (0, 1):
        padded = [np.pad(values, ((0, 0), (0, dead))) for values in (training, features)]
        assert mahalanobis(padded[0], labels)(padded[1], predicted) == pytest.approx(np.sqrt(squares), rel=1e-3)


def test_mahalanobis_rejects_a_class_that_had_no_training_image():
    features, labels = clusters(30, 0)
    assert np.isinf(mahalanobis(features, labels, classes=4)(features[:2], np.array([0, 3]))).tolist() == [False, True]


def test_nn_distance_keeps_a_part_of_a_large_training_set(toy, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "plausi")
    contents = Monitor.load(toy.monitor)._contents
    monkeypatch.setattr(_baselines, "_KEPT_BYTES", 60 * 4 * contents.rule.taps[0].width)
    training = open_examples(toy.save(tmp_path / "train.npz", 180), contents.knowledge)
    assert fit_baselines(toy.model, contents, training)["nn_distance"].neighbours == 10
    assert "keeps 60 of the 180" in caplog.text


@pytest.mark.parametrize("names", [("model", "monitor"), ("tflite", "tflite_monitor")])
def test_one_pass_gives_the_scores_that_separate_passes_give(toy, tmp_path, names):
    model, monitor = (getattr(toy, name) for name in names)
    contents, images = Monitor.load(monitor)._contents, toy.images(40, 1)[0]
    training = open_examples(toy.save(tmp_path / "train.npz", 90), contents.knowledge)
    trained = fit_baselines(model, contents, training)
    with closing(Scorer(model, contents, trained)) as scorer:
        scored = scorer.score(open_examples(toy.save(tmp_path / "test.npz", 40, 1), contents.knowledge))
    with attach(model, monitor) as classifier:
        verdicts = classifier.batch(images)
    assert scored.scores["monitor"].tolist() == [verdict.score for verdict in verdicts]
    assert scored.scores["distance"].tolist() == [verdict.distance for verdict in verdicts]
    (block,) = Extractor(model, contents.model, contents.rule.logits).blocks(
        (Sample(i, 0) for i in images), contents.rule.taps
    )
    chance = special.softmax(block.logits.astype(float), axis=1)[range(40), block.chosen]
    assert scored.scores["softmax"] == pytest.approx(-special.logit(chance), abs=1e-5)
    for name, baseline in trained.items():
        assert scored.scores[name] == pytest.approx(baseline(block.features[0], block.chosen))


def test_softmax_is_the_same_from_a_model_that_gives_only_probabilities(toy, tmp_path):
    contents = Monitor.load(toy.monitor)._contents
    data = open_examples(toy.save(tmp_path / "test.npz", 9), contents.knowledge)
    logits = np.random.default_rng(0).normal(size=(9, 6)).astype(np.float32)
    with closing(Scorer(toy.model, with_fields(contents, probabilities=True), {})) as scorer:
        scored, chances = scorer.score(data), special.softmax(logits, axis=1)
        scorer._score_block(scored, np.arange(9), logits.argmax(axis=1), chances, np.ones((9, 1)))
    assert scored.scores["softmax"] == pytest.approx(-special.logit(chances.max(axis=1)), abs=1e-5)
