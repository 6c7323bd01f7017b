"""Fits the adapted score. Whatever is measured on a track of the field comes from a fit that left that track out."""

from typing import NamedTuple

import numpy as np

from ....data._messages import progress
from ....monitor._crops.batch import field_signals
from ....monitor._crops.contents import EXPORTED_SCORE, FIELD_MATCH, OTHER_MATCHES, OWN_MATCH, UNKNOWN_MATCH, Fusion
from ....monitor._format.contents import Doubles, Floats, Indices, Mask
from ..._examples import NO_ROW
from ..._fitting.linear import logistic
from .crops import Crops, Home
from .matcher import Matcher, Regression

USED_SIGNALS = (EXPORTED_SCORE, OWN_MATCH, OTHER_MATCHES, UNKNOWN_MATCH, FIELD_MATCH)
_OF_AN_ERROR, _OF_THE_FIELD = USED_SIGNALS[:-1], USED_SIGNALS[-2:]

_FOLDS, _FOLDS_OF_KINDS = 8, 4
_REAL = 3.0  # an object's own crops weigh this many times as much as their copies
_HOME = 10.0  # in the regression of errors, the training data weighs as much as this many tracks of the field
_PENALTY = 0.15
# Prior log-odds, whatever the shares among the labels. The first puts the two scores on one scale.
_ERROR_PRIOR, _FIELD_PRIOR = -2.0, -0.5
_DOUBT = 0.5  # by how much another label must match a track better than its own
_FEWEST_PEERS = 2  # other tracks with the same label, without which a track may simply be the first of its kind


class Doubt(NamedTuple):
    """A label that disagrees with its look-alikes."""

    origin: int
    """The first of its images."""
    looks_like: int
    """A label."""
    left_out: bool


class Fitted(NamedTuple):
    """Each array but the coefficients has a row for each of the field's crops, and then for each copy."""

    matcher: Matcher
    coefficients: Floats
    signals: Doubles
    """From a fit that left out the crop's track."""
    unmet_signals: Doubles
    """From a fit that left out every crop of its kind, as if nobody had labelled that kind."""
    weights: Doubles
    """They sum to 1 for each object, and are 0 where a label is doubted and left out."""
    doubts: list[Doubt]


def _equal_by(groups: Indices) -> Doubles:
    """Weights that sum to 1 in each group."""
    return np.asarray(1 / np.bincount(groups)[groups], np.float64)


def _folds(labels: Indices, tracks: Indices) -> Indices:
    """Deals the tracks out so that those of one label land in different folds."""
    numbers, first = np.unique(tracks, return_index=True)
    rank = np.argsort(np.lexsort((first, labels[first])))
    return np.asarray(rank[np.searchsorted(numbers, tracks)] % _FOLDS, np.int64)


def _folds_of_kinds(crops: Crops, objects: Indices) -> Indices:
    """A kind is a label. Unknown objects without a name are told apart by the class that the model takes them for."""
    _, first, inverse = np.unique(objects, return_index=True, return_inverse=True)
    kinds = np.where(crops.labels == NO_ROW, NO_ROW - crops.predicted[first][inverse], crops.labels)
    _, kind, counts = np.unique(kinds, return_inverse=True, return_counts=True)
    return np.asarray(np.argsort(np.argsort(-counts, kind="stable"))[kind] % _FOLDS_OF_KINDS, np.int64)


def _cross_fit(regression: Regression, crops: Crops, weights: Doubles, folds: Indices) -> tuple[Matcher, Floats]:
    everything = regression.home.plus(regression.sums(crops, weights))
    matcher = regression.solve(everything)
    matches = np.empty((len(folds), len(matcher.linear.bias)), np.float32)
    for fold in progress(np.unique(folds), "fitting", "fold"):
        held = crops.where(folds == fold)
        matches[folds == fold] = regression.solve(everything.plus(regression.sums(held, weights[folds == fold]), -1))(
            held
        )
    return matcher, matches


def _doubts(matches: Floats, columns: Indices, objects: Indices, classes: int) -> dict[int, tuple[int, bool]]:
    """Finds each object that another column matches far better than its own, and whether to leave it out."""
    numbers, first, inverse = np.unique(objects, return_index=True, return_inverse=True)
    means, own, unnamed = np.zeros((len(numbers), matches.shape[1] - 1)), columns[first], matches.shape[1] - 2
    np.add.at(means, inverse, matches[:, :-1] * _equal_by(inverse)[:, None])
    means[own >= classes, unnamed] = 0  # "none of the classes" and a new name agree
    means[own == unnamed, classes:unnamed] = 0
    leads, peers = means.max(axis=1) - means[np.arange(len(own)), own], np.bincount(own)[own] - 1
    doubted = np.flatnonzero(leads > _DOUBT)
    return {int(numbers[i]): (int(means[i].argmax()), bool(peers[i] >= _FEWEST_PEERS)) for i in doubted}


def _coefficients(field: Doubles, wrong: Mask, weights: Doubles, home: Doubles, at_home: Crops) -> Floats:
    """`field` and `home` are signals. The training data steadies the fit where the field has few tracks."""
    signals, in_field = np.vstack([field, home]), np.arange(len(field) + len(home)) < len(field)
    coefficients = np.zeros((2, 1 + len(USED_SIGNALS)), np.float32)
    both = np.r_[weights, np.full(len(home), _HOME / len(home))]
    coefficients[0, :-1] = logistic(signals[:, _OF_AN_ERROR], np.r_[wrong, ~at_home.right], both, _PENALTY)
    errors = both @ np.r_[wrong, ~at_home.right]
    known = at_home.labels != NO_ROW
    balanced = np.r_[weights, known * weights.sum() / max(known.sum(), 1)]
    coefficients[1, [0, -2, -1]] = logistic(signals[:, _OF_THE_FIELD], in_field, balanced, _PENALTY)
    coefficients[:, 0] += _ERROR_PRIOR - np.log((errors + 1) / (both.sum() - errors + 1)), _FIELD_PRIOR
    return coefficients


def signals_from(matcher: Matcher, crops: Crops, classes: int) -> Doubles:
    return field_signals(matcher(crops), crops.exported, crops.predicted, classes)


def fit(
    fusion: Fusion, home: Home, field: Crops, copies: Crops, tracks: Indices, objects: Indices, labels: int
) -> Fitted:
    """`tracks` and `objects` are by origin. An object is the images of one track that share a label."""
    classes, crops, real = len(fusion.heads[0].directions.bias), field.joined(copies), slice(len(field.labels))
    regression = Regression(fusion.heads, home.fitting, labels)
    folds, objects = _folds(crops.labels, tracks[crops.origins]), objects[crops.origins]
    is_copy = np.arange(len(folds)) >= len(field.labels)
    weights = _equal_by(2 * objects + is_copy) * np.where(is_copy, 1, _REAL)  # so that a long track counts no more
    weights /= np.bincount(objects, weights)[objects]

    matcher, matches = _cross_fit(regression, crops, weights, folds)
    doubted = _doubts(matches[real], regression.columns(field.labels), objects[real], classes)
    trusted = ~np.isin(objects, [number for number, (_, left_out) in doubted.items() if left_out])
    if not trusted.any():
        trusted = ~trusted
    weights *= trusted
    if not trusted.all():
        matcher, matches = _cross_fit(regression, crops, weights, folds)
    _, unmet = _cross_fit(regression, crops, weights, _folds_of_kinds(crops, objects))

    signals, unmet_signals = (
        field_signals(each, crops.exported, crops.predicted, classes) for each in (matches, unmet)
    )
    at_home = home.held_out
    coefficients = _coefficients(signals, ~crops.right, weights, signals_from(matcher, at_home, classes), at_home)
    doubts = []
    for number, (column, _) in doubted.items():
        first = np.flatnonzero(objects == number)[0]
        doubts.append(Doubt(int(crops.origins[first]), NO_ROW if column == labels else column, not trusted[first]))
    return Fitted(matcher, coefficients, signals, unmet_signals, weights, sorted(doubts))
