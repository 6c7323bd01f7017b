"""Finishes the fused score: the regressions that join the chosen taps' signals, and the attribute decoder."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from ....data._messages import say, warn
from ....monitor._crops.batch import head_outputs
from ....monitor._crops.contents import Fusion, Head
from ....monitor._format.contents import Doubles, Floats, Indices, Linear
from ....monitor._format.knowledge import Knowledge
from ..._fitting.linear import as_int8, linear
from .candidates import Candidates
from .observe import TRIAL_FOLD
from .regression import fit_coefficients, overall, softmax_coefficients
from .table import SampleTable, joined
from .tradeoff import held_out_areas

_PENALTY = 3e-3
_CLEAR = 5.0  # the lead in log-odds that reads as a clarity of 1
_CELLS = 2_000_000  # samples x values that the fit looks at


def fit_decoder(embeddings: Floats, labels: Indices, knowledge: Knowledge) -> Linear:
    """The projection that explanations are read from: one softmax regression for each attribute group.

    `embeddings` are all heads' embeddings for samples of known classes, in random order.
    """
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


def _finish(
    table: SampleTable, heads: Sequence[Head], coefficients: Floats, knowledge: Knowledge, int8: bool
) -> Fusion:
    known = np.flatnonzero(~table.outcomes.outlier)
    final, embeddings = [], []
    for tap, head in enumerate(heads):
        if int8:
            mean = table.features[tap].mean(axis=0, dtype=np.float32)
            head = Head(as_int8(head.projection, mean), as_int8(head.directions), as_int8(head.templates))
        final.append(head)
        parts = (table.features[tap][rows].astype(np.float32) for rows in np.array_split(known, 8))
        embeddings.append(np.vstack([head_outputs(head, part)[0] for part in parts]))
    decoder = fit_decoder(np.hstack(embeddings), table.labels[known], knowledge)
    return Fusion(tuple(final), as_int8(decoder) if int8 else decoder, coefficients)


def _coefficients_or_softmax(table: SampleTable, signals: Floats) -> Floats:
    mistakes, outliers = held_out_areas(table, signals, [TRIAL_FOLD])
    say(
        f"on degraded images of held-out tracks, the AUROC error ratio to softmax is {mistakes:.2f} "
        f"for mistakes, and {outliers:.2f} for synthetic outliers"
    )
    if overall([mistakes, outliers]) < 1:
        return fit_coefficients(signals, table.outcomes)
    warn("the fusion does not beat softmax on held-out data, so the score is softmax's own: more tracks may help")
    return softmax_coefficients(signals.shape[1])


def fit_fusion(chosen: Candidates, knowledge: Knowledge, lone: Indices, int8: bool = True) -> Fusion:
    table, signals = chosen.fairly(lone)
    return _finish(chosen.table, chosen.heads, _coefficients_or_softmax(table, joined(table, signals)), knowledge, int8)
