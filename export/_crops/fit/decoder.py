"""Fits the projection that explanations are read from: one softmax regression for each attribute group."""

import numpy as np
from scipy import optimize

from ....monitor._format.contents import Doubles, Floats, Indices, Linear
from ....monitor._format.knowledge import Knowledge
from .linear import linear

_PENALTY = 3e-3
_CLEAR = 5.0  # the lead in log-odds that reads as a clarity of 1
_CELLS = 2_000_000  # samples x values that the fit looks at


def fit_decoder(embeddings: Floats, labels: Indices, knowledge: Knowledge) -> Linear:
    """`embeddings` are all heads' embeddings for samples of known classes, in random order."""
    starts, sizes, values = knowledge.offsets[:-1], np.diff(knowledge.offsets), knowledge.offsets[-1]
    count = max(_CELLS // values, 4 * len(knowledge.ids))
    mean, spread = embeddings.mean(axis=0), embeddings.std(axis=0) + np.float32(1e-6)
    rows, truth = (embeddings[:count] - mean) / spread, knowledge.prototypes()[labels[:count]]

    def loss(flat: Doubles) -> tuple[float, Doubles]:
        parameters = flat.reshape(-1, values).astype(np.float32)
        bias, weights = parameters[0], parameters[1:]
        logits = rows @ weights + bias
        logits -= np.repeat(np.maximum.reduceat(logits, starts, axis=1), sizes, axis=1)
        chances = np.exp(np.maximum(logits, -40))
        totals = np.add.reduceat(chances, starts, axis=1)
        errors = (chances / np.repeat(totals, sizes, axis=1) - truth) / np.float32(len(rows))
        surprise = (np.log(totals).sum(dtype=np.float64) - (logits * truth).sum(dtype=np.float64)) / len(rows)
        gradient = np.vstack([errors.sum(axis=0), rows.T @ errors + _PENALTY * weights])
        return surprise + _PENALTY / 2 * float((weights**2).sum()), gradient.ravel().astype(np.float64)

    start = np.zeros((1 + embeddings.shape[1]) * values)
    fitted = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}).x.reshape(-1, values)
    weights = fitted[1:] / spread[:, None] / _CLEAR
    return linear(weights, fitted[0] / _CLEAR - mean @ weights)
