"""Picks feature maps one at a time, each for what it adds on drives that its regression has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ...monitor._format.codes import MAX_TAPS
from ...monitor._format.contents import Floats
from ...monitor._format.tensor import Tensor
from .._examples import FOLDS
from .._fitting.linear import auroc
from .table import BoxTable

_MOST_CHANNELS = 640  # a box's time grows with these
_MOST_INPUTS = 2  # the maps' values, in model inputs. A frame's time grows with these, since the runtime copies them.
_LEAST_VALUES = 500_000
_MOST_ROWS = 24_000
_SHORTLIST = 20
_RIDGE = 6.0
_MOST_LOSS = 0.005  # of the error. The network gains from a map that adds nothing to a linear regression.


def _predicted(inputs: Floats, targets: Floats, blocks: Sequence[Sequence[slice]]) -> Floats:
    """A ridge regression for each label, which predicts each fold from the others."""
    predicted, penalty = np.zeros_like(targets), _RIDGE * np.eye(inputs.shape[1])
    for folds in blocks:
        grams = np.array([inputs[fold].T @ inputs[fold] for fold in folds], np.float64)
        sums = np.array([inputs[fold].T @ targets[fold] for fold in folds], np.float64)
        for fold, gram, own in zip(folds, grams.sum(axis=0) - grams, sums.sum(axis=0) - sums, strict=True):
            predicted[fold] = inputs[fold] @ linalg.lu_solve(linalg.lu_factor(gram + penalty), own).astype(np.float32)
    return predicted


def _in_blocks(rows: NDArray[Any]) -> tuple[NDArray[np.int64], list[list[slice]]]:
    """Some rows, sorted by label and fold, and where each fold of each label lies among them."""
    some = np.random.default_rng(0).permutation(np.flatnonzero(~rows["faint"]))[:_MOST_ROWS]
    keys = (FOLDS * rows["label"] + rows["fold"])[some]
    edges = [np.searchsorted(np.sort(keys), FOLDS * label + np.arange(FOLDS + 1)) for label in np.unique(rows["label"])]
    return some[np.argsort(keys)], [list(map(slice, cuts, cuts[1:])) for cuts in edges]


def choose_maps(table: BoxTable, candidates: dict[int, Tensor], input: Tensor, wanted: int) -> list[int]:
    """`candidates` are by their index in the table. The `wanted` one is taken if it leaves room for others."""
    order, blocks = _in_blocks(table.rows)
    rows = table.rows[order]
    targets = np.column_stack([rows["phantom"], rows["overlap"]]).astype(np.float32)
    terms = (rows["terms"] - rows["terms"].mean(axis=0)) / (rows["terms"].std(axis=0) + 1e-3)
    terms[:, 0] = 10  # so large that the penalty spares the constant
    right = rows["right"] & rows["confident"]
    phantoms = [rows["phantom"] & (rows["confident"] == confident) for confident in (True, False)]

    def tried(maps: Sequence[int], *more: Floats) -> tuple[float, Floats]:
        """1 - AUROC for the confident phantoms and for the weak ones, and the predictions behind it."""
        predicted = _predicted(np.hstack([table.features(maps, order), terms, *more]), targets, blocks)
        scores = predicted[:, 0] - predicted[:, 1]
        errors = (1 - auroc(scores[right | wrong], wrong[right | wrong]) for wrong in phantoms if wrong.any())
        return sum(errors) if right.any() else 0.0, predicted

    def affordable(maps: Sequence[int]) -> bool:
        channels, values = np.sum([(candidates[index].extent[0], candidates[index].size) for index in maps], axis=0)
        return bool(channels <= _MOST_CHANNELS and values <= max(_MOST_INPUTS * input.size, _LEAST_VALUES))

    if affordable([wanted]) and 3 * candidates[wanted].extent[0] <= 2 * _MOST_CHANNELS:
        chosen = [wanted]
    else:  # where none is within the limits on time, the best still has to do
        chosen = [min([i for i in candidates if affordable([i])] or candidates, key=lambda index: tried([index])[0])]
    left = [index for index in candidates if index not in chosen]
    error, predicted = tried(chosen)
    while len(chosen) < MAX_TAPS and (left := [index for index in left if affordable([*chosen, index])]):
        # A candidate is tried beside the prediction so far, which costs far less than beside all its features.
        left = sorted(left, key=lambda index: tried([index], predicted)[0])[:_SHORTLIST]
        trials = {index: tried([*chosen, index]) for index in left[:3]}
        best = min(trials, key=lambda index: trials[index][0])
        if trials[best][0] > (1 + _MOST_LOSS) * error:
            break
        error, predicted = min(error, trials[best][0]), trials[best][1]
        chosen.append(best)
        left.remove(best)
    return sorted(chosen)
