"""Finishes the fused score: the regressions that join the chosen taps' signals, and the attribute decoder."""

from collections.abc import Sequence

import numpy as np

from ....data._messages import say, warn
from ....monitor._crops.batch import head_outputs
from ....monitor._format.contents import Floats, Fusion, Head, Indices
from ....monitor._format.knowledge import Knowledge
from .candidates_fit import Candidates
from .decoder import fit_decoder
from .linear import as_int8
from .observe import TRIAL_FOLD
from .regression import fit_coefficients, overall, softmax_coefficients
from .selection import held_out_areas
from .table import Table, joined


def _finish(table: Table, heads: Sequence[Head], coefficients: Floats, knowledge: Knowledge, int8: bool) -> Fusion:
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


def _coefficients_or_softmax(table: Table, signals: Floats) -> Floats:
    mistakes, outliers = held_out_areas(table, signals, [TRIAL_FOLD])
    say(
        f"on degraded images of held-out tracks, the fused score misses {mistakes:.2f} of the area that softmax "
        f"misses for mistakes, and {outliers:.2f} for synthetic outliers"
    )
    if overall([mistakes, outliers]) < 1:
        return fit_coefficients(signals, table.outcomes)
    warn("the fusion does not beat softmax on held-out data, so the score is softmax's own: more tracks may help")
    return softmax_coefficients(signals.shape[1])


def fit_fusion(chosen: Candidates, knowledge: Knowledge, lone: Indices, int8: bool = True) -> Fusion:
    table, signals = chosen.fairly(lone)
    return _finish(chosen.table, chosen.heads, _coefficients_or_softmax(table, joined(table, signals)), knowledge, int8)
