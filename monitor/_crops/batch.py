"""The decision rule in NumPy, for many crops at once. The fit and the evaluation call it; `rule.py` judges one crop.

Each array has one row for each crop. Features and logits are real values, and `predicted` holds rows of the knowledge
base.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.contents import Doubles, Floats, Indices, Linear
from .contents import (
    EXPORTED_SCORE,
    FIELD_MATCH,
    FIELD_SIGNALS,
    FLOOR,
    LEAST_PROBABILITY,
    OTHER_MATCHES,
    OWN_MATCH,
    UNKNOWN_MATCH,
    Head,
    Pooling,
)


def cells_of(tap: Pooling) -> Indices:
    """Terms x features: where the values of each feature's cell lie. Empty where every value is a feature."""
    return np.add.outer(tap.window, tap.corners, dtype=np.int64)


def pool(raw: NDArray[Any], cells: Indices) -> NDArray[Any]:
    """A new array of features, from a tap's flat values along the last axis."""
    return np.asarray(raw.take(cells, axis=-1).max(axis=-2)) if cells.size else raw.copy()


def mapped(through: Linear, rows: Floats) -> Floats:
    return np.asarray(rows @ through.weights.astype(np.float32) * through.scale + through.bias, np.float32)


def unit_length(features: Floats) -> Floats:
    lengths = np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), np.float32(1e-30))
    return np.asarray(features / lengths, np.float32)


def floored_log(distances: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(distances, 0) + np.float32(FLOOR)), np.float32)


def as_logits(scores: Floats, probabilities: bool) -> Floats:
    return np.log(np.maximum(scores, np.float32(LEAST_PROBABILITY))) if probabilities else scores


def log_odds(logits: Floats, chosen: Indices) -> Doubles:
    """Softmax in log space: log(p / (1 - p)) for the chosen output."""
    own, others = (np.arange(len(logits)), chosen), logits.astype(np.float64)
    others[own] = -np.inf
    rival = others.max(axis=1)
    return np.asarray(logits[own] - rival - np.log(np.exp(others - rival[:, None]).sum(axis=1)), np.float64)


def semantic_distances(autoencoder: Linear, features: Floats, prototypes: Floats, predicted: Indices) -> Floats:
    cosines = np.einsum("ij,ij->i", unit_length(mapped(autoencoder, features)), unit_length(prototypes)[predicted])
    return np.asarray(1 - cosines, np.float32)


def head_outputs(head: Head, features: Floats) -> list[Floats]:
    """The embedding, the outlier score as a column, and the template coordinates, from unit-length features."""
    return np.split(mapped(head.projection, features), [head.axes, head.axes + 1], axis=1)


def signals_of(head: Head, features: Floats, norms: Floats, predicted: Indices) -> Floats:
    """Crops x SIGNALS, from unit-length features and the norms that they had."""
    embedding, outlier_score, coordinates = head_outputs(head, features)
    own = np.arange(len(features)), predicted
    squares = np.einsum("ij,ij->i", embedding, embedding)[:, None] + np.float32(FLOOR)
    distances = floored_log(1 - mapped(head.directions, embedding) / np.sqrt(squares))
    to_predicted, distances[own] = distances[own], np.inf
    log_norms, similarity = np.log(np.maximum(norms, np.float32(1e-20))), mapped(head.templates, coordinates)[own]
    return np.column_stack([to_predicted, distances.min(axis=1), log_norms, outlier_score, similarity])


def fused_scores(coefficients: Floats, signals: Floats) -> Doubles:
    """`signals` are the softmax's, the semantic distance's, and then those of each head."""
    mistake, outlier = coefficients[:, :1] + coefficients[:, 1:].astype(np.float64) @ signals.T
    return np.asarray(np.logaddexp(mistake, outlier), np.float64)


def field_signals(matches: Floats, exported: Doubles, predicted: Indices, classes: int) -> Doubles:
    """Crops x FIELD_SIGNALS, by id. `exported` is the fused score."""
    own, others = (np.arange(len(matches)), predicted), matches[:, :-1].copy()
    others[own] = 0
    signals = np.empty((len(matches), FIELD_SIGNALS))
    signals[:, EXPORTED_SCORE], signals[:, OWN_MATCH], signals[:, FIELD_MATCH] = exported, matches[own], matches[:, -1]
    signals[:, OTHER_MATCHES] = floored_log(np.einsum("ij,ij->i", others, others))
    signals[:, UNKNOWN_MATCH] = matches[:, classes:-1].max(axis=1)
    return signals


def adapted_scores(coefficients: Floats, ids: tuple[int, ...], signals: Doubles) -> Doubles:
    """From `field_signals`. The marked crops are not looked for."""
    error, in_field = coefficients[:, :1] + coefficients[:, 1:] @ signals[:, ids].T
    exported = signals[:, EXPORTED_SCORE]
    return np.asarray(exported + (error - exported) / (1 + np.exp(np.minimum(-in_field, 30))), np.float64)
