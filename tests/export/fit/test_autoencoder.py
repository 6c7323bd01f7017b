import numpy as np
from scipy import linalg

from plausi.export._crops.fit.gram import Gram, solve_autoencoder
from plausi.export._fitting.linear import as_int8, linear
from plausi.monitor._crops.batch import mapped

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 12, 500)


def streamed(features):
    gram = Gram(features.shape[1], 12)
    for rows in np.array_split(np.arange(len(LABELS)), 7):
        gram.add(features[rows], LABELS[rows])
    return gram


def test_the_solution_is_scipys():
    prototypes, features = RANDOM.normal(size=(12, 5)), RANDOM.normal(size=(500, 20)).astype(np.float32)
    s, f = prototypes[LABELS].T, features.T.astype(float)
    expected = linalg.solve_sylvester(s @ s.T, 0.1 * f @ f.T, 1.1 * s @ f.T)
    np.testing.assert_allclose(solve_autoencoder(streamed(features), prototypes), expected, atol=1e-10)


def test_dead_and_repeated_units_and_unseen_values_get_the_solution_of_least_norm():
    prototypes = np.hstack([np.eye(3)[np.arange(12) % 3], np.eye(5)[np.arange(12) % 4]])
    features = RANDOM.normal(size=(500, 6)).astype(np.float32)
    features[:, 2], features[:, 4] = 0, features[:, 5]
    s, f = prototypes[LABELS].T, features.T.astype(float)
    system = np.kron(s @ s.T, np.eye(6)) + np.kron(np.eye(8), 0.1 * f @ f.T)
    expected = np.linalg.lstsq(system, (1.1 * s @ f.T).ravel(), rcond=1e-10)[0].reshape(8, 6)
    np.testing.assert_allclose(solve_autoencoder(streamed(features), prototypes), expected, atol=1e-9)


def test_int8_is_close_and_exact_at_the_mean():
    exact, rows = linear(RANDOM.normal(size=(200, 4)) * [1, 1e-6, 1e6, 0]), RANDOM.random((50, 200), np.float32)
    small, spread = as_int8(exact, rows.mean(axis=0)), mapped(exact, rows).std(axis=0)
    error = mapped(small, rows) - mapped(exact, rows)
    assert small.weights.dtype == np.int8
    assert (abs(error) <= 0.04 * spread).all()
    assert (abs(error.mean(axis=0)) <= 1e-4 * spread).all()
