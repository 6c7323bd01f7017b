"""Fits the fused score: which taps to ask, what each says, and how their signals are joined."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data._messages import progress, say, warn
from ...monitor._format.contents import Floats, Fusion, Linear, Opinion, Pooling
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.tensor import Tensor
from ...monitor._kernel.rule import FLOOR, SIGNALS
from .._augment.stream import copies
from .._labels import NO_CLASS
from .._split import FOLDS
from .decoder import fit_reader
from .features import Block, Extractor, Indices, Sample, narrowed, pooled
from .gram import Doubles, Gram, merged
from .head import LOOK, fit_opinion, most_useful, signals_of, unit_length
from .linear import as_int8, mapped
from .logistic import Mask, Outcomes, auroc, fit_odds, fused_scores, log_odds, missed_areas, softmax_odds

KEPT_FEATURES = 448  # of each earlier tap
_MOST_TAPS = 5
_MOST_FEATURES = 2200  # of all taps together. Past it there is one tap fewer, which bounds the file and the time.
_CANDIDATES = 6
_CHEAP = 8192  # values. A runtime has to write a tap out for every frame.
_RIDGES = (0.003, 0.03, 0.3)
_WORTH_A_TAP = 0.995  # of the missed area without it
_SAMPLES = 32_000  # for inputs of up to 48 x 48. Larger ones, which are slower, get fewer.
_TRIAL_FOLD = 0  # kept out of choosing features too, so that the comparison with softmax is fair


def candidates(earlier: Sequence[Tensor]) -> list[Tensor]:
    """The smaller taps, spread evenly over the network's depth."""
    limit = max([_CHEAP, *sorted(tensor.size for tensor in earlier)[: _CANDIDATES - 2]])
    small = [tensor for tensor in earlier if tensor.size <= limit]
    return [small[round(i)] for i in np.linspace(0, len(small) - 1, min(len(small), _CANDIDATES))]


def sample_count(originals: Sequence[Sample], classes: int) -> int:
    height, width = originals[0].image.shape[:2]
    affordable = _SAMPLES * min(1, 48 / (height * width) ** 0.5)
    return int(min(max(affordable, 16 * classes), max(32 * len(originals), 2000)))


def prune(extractor: Extractor, samples: Iterable[Sample], taps: Sequence[Pooling], classes: int) -> list[Pooling]:
    """Keeps the most useful features of every tap but the first."""
    first, *earlier = taps
    grams = [Gram(tap.width, classes, np.float32) for tap in earlier]
    known = (sample for sample in samples if sample.label != NO_CLASS)
    for block in extractor.blocks(known, taps) if earlier else ():
        for gram, features in zip(grams, block.features[1:], strict=True):
            gram.add(unit_length(features), block.labels)
    # Each Gram is let go once it is used, which bounds the peak.
    pruned = (narrowed(tap, most_useful(grams.pop(0), KEPT_FEATURES)) for tap in progress(earlier, "pruning", "tap"))
    return [first, *pruned]


class Table(NamedTuple):
    """A bounded number of samples, as the model saw them."""

    labels: Indices
    folds: Indices
    predicted: Indices
    log_odds: Doubles
    features: list[NDArray[np.float16]]
    """Of unit length."""
    lengths: Floats
    """Samples x taps: the lengths that the features had."""

    def only(self, rows: Mask) -> "Table":
        """Without the features."""
        columns = self.labels[rows], self.folds[rows], self.predicted[rows], self.log_odds[rows]
        return Table(*columns, [], self.lengths[rows])

    @property
    def outcomes(self) -> Outcomes:
        strange = self.labels == NO_CLASS
        return Outcomes((self.labels != self.predicted) & ~strange, strange)


def tabulate(blocks: Iterable[Block], most: int, order: Indices, probabilities: bool) -> Table:
    features: list[NDArray[np.float16]] = []
    columns, filled = [], 0
    for block in blocks:
        features = features or [np.empty((most, values.shape[1]), np.float16) for values in block.features]
        for stored, values in zip(features, block.features, strict=True):
            stored[filled : filled + len(values)] = unit_length(values)
        logits = np.log(np.maximum(block.logits, np.float32(1e-30))) if probabilities else block.logits
        lengths = np.column_stack([np.linalg.norm(values, axis=1) for values in block.features])
        columns.append((block.labels, block.folds, order[block.chosen], log_odds(logits, block.chosen), lengths))
        filled += len(block.labels)
    labels, folds, predicted, odds, lengths = map(np.concatenate, zip(*columns, strict=True))
    return Table(labels, folds, predicted, odds, [stored[:filled] for stored in features], lengths)


def cross_fit(table: Table, tap: int, prototypes: Floats) -> tuple[Opinion, Floats]:
    """A tap's opinion fitted on every fold, and each sample's signals from an opinion that never saw its track."""
    stored, strange = table.features[tap], table.outcomes.strange
    look = LOOK if tap else 0  # in the last layer, it would only repeat the point
    known, strangers = ([Gram(stored.shape[1], n) for _ in range(FOLDS)] for n in (len(prototypes), 1))
    for fold in range(FOLDS):
        ours, theirs = (np.flatnonzero((table.folds == fold) & rows) for rows in (~strange, strange))
        known[fold].add(stored[ours].astype(np.float32), table.labels[ours])
        strangers[fold].add(stored[theirs].astype(np.float32), np.zeros_like(theirs))
    trials = {ridge: np.empty((len(stored), SIGNALS), np.float32) for ridge in _RIDGES}
    for fold in range(FOLDS):
        rows = table.folds == fold
        rest = [merged(grams[:fold] + grams[fold + 1 :]) for grams in (known, strangers)]
        if not rest[0].counts.sum():
            raise InputError("there are too few images to fit the fused score: add more, or use --score distance")
        features = stored[rows].astype(np.float32)
        for ridge, signals in trials.items():
            opinion = fit_opinion(rest[0], rest[1], prototypes, ridge, look)
            signals[rows] = signals_of(opinion, features, table.lengths[rows, tap], table.predicted[rows])
    wrong = ~table.outcomes.right
    ridge = max(_RIDGES, key=lambda ridge: auroc(trials[ridge][:, 0] - trials[ridge][:, 1], wrong))
    return fit_opinion(merged(known), merged(strangers), prototypes, ridge, look), trials[ridge]


def distance_signal(table: Table, autoencoder: Linear, prototypes: Floats) -> Floats:
    """The log of the semantic distance, which the features' length does not change."""
    reading = np.vstack([mapped(autoencoder, part.astype(np.float32)) for part in np.array_split(table.features[0], 8)])
    cosines = np.einsum("ij,ij->i", unit_length(reading), unit_length(prototypes)[table.predicted])
    return np.asarray(np.log(np.maximum(1 - cosines, 0) + FLOOR), np.float32)


def joined(table: Table, signals: Sequence[Floats]) -> Floats:
    return np.column_stack([table.log_odds, *signals]).astype(np.float32)


def _held_out_areas(table: Table, signals: Floats, folds: Sequence[int]) -> list[float]:
    rows = np.isin(table.folds, folds)
    scores = fused_scores(fit_odds(signals[~rows], table.outcomes.of(~rows)), signals[rows])
    return missed_areas(scores, -table.log_odds[rows], table.outcomes.of(rows))


def choose_taps(table: Table, signals: Sequence[Floats], most: int = _MOST_TAPS) -> list[int]:
    """From the first tap on, adds the one that helps most, for as long as one helps."""

    def missed(taps: list[int]) -> float:
        chosen = joined(table, [signals[tap] for tap in taps])
        halves = [_held_out_areas(table, chosen, range(first, FOLDS, 2)) for first in range(2)]
        return float(np.exp(np.log(halves).mean(axis=0) @ (0.75, 0.25)))  # made-up strangers count for less

    taps, best = [0], missed([0])
    while len(taps) < min(most, len(signals)):
        trials = {tap: missed([*taps, tap]) for tap in range(len(signals)) if tap not in taps}
        tap = min(trials, key=trials.__getitem__)
        if trials[tap] > best * _WORTH_A_TAP:
            break
        taps, best = sorted([*taps, tap]), trials[tap]
    return taps


def _finish(table: Table, opinions: dict[int, Opinion], odds: Floats, knowledge: Knowledge, int8: bool) -> Fusion:
    known = np.flatnonzero(~table.outcomes.strange)
    final, points = [], []
    for tap, opinion in opinions.items():
        if int8:
            mean = table.features[tap].mean(axis=0, dtype=np.float32)
            opinion = Opinion(
                as_int8(opinion.projection, mean), as_int8(opinion.directions), as_int8(opinion.templates)
            )
        final.append(opinion)
        parts = (table.features[tap][rows].astype(np.float32) for rows in np.array_split(known, 8))
        points.append(np.vstack([mapped(opinion.projection, part)[:, : opinion.axes] for part in parts]))
    reader = fit_reader(np.hstack(points), table.labels[known], knowledge)
    return Fusion(tuple(final), as_int8(reader) if int8 else reader, odds)


def _odds_or_softmax(table: Table, signals: Floats) -> Floats:
    mistakes, strangers = _held_out_areas(table, signals, [_TRIAL_FOLD])
    say(
        f"on degraded copies of held-out tracks, the fused score misses {mistakes:.2f} of the area that softmax "
        f"misses for mistakes, and {strangers:.2f} for made-up strangers"
    )
    if mistakes**0.75 * strangers**0.25 < 1:
        return fit_odds(signals, table.outcomes)
    warn("the fusion does not beat softmax on held-out data, so the score is softmax's own: more tracks may help")
    return softmax_odds(signals.shape[1])


def observe(
    extractor: Extractor, originals: Sequence[Sample], taps: Sequence[Tensor], order: Indices, probabilities: bool
) -> tuple[list[Pooling], Table]:
    """The part that runs the model. `taps` are the autoencoder's and then the candidates."""
    count = sample_count(originals, len(order))
    choosers = [s for s in originals if s.fold != _TRIAL_FOLD and s.label != NO_CLASS] or originals
    stream = progress(copies(choosers, count * 2 // 3, seed=1), "choosing features", "image", count * 2 // 3)
    poolings = prune(extractor, stream, [pooled(tap) for tap in taps], len(order))
    stream = progress(copies(originals, count, seed=2), "degrading", "image", count)
    return poolings, tabulate(extractor.blocks(stream, poolings), count, order, probabilities)


def fit_fusion(
    table: Table,
    autoencoder: Linear,
    knowledge: Knowledge,
    lone: Indices,
    *,
    keep_every_tap: bool = False,
    int8: bool = True,
) -> tuple[list[int], Fusion]:
    """Returns the chosen taps too. The `lone` classes have one track, so their signals look better than they are."""
    taps = range(len(table.features))
    fits = [cross_fit(table, tap, knowledge.prototypes()) for tap in progress(taps, "projecting", "tap")]
    fair = ~np.isin(table.labels, lone) | table.outcomes.strange
    held_out, signals = table.only(fair), [signals[fair] for _, signals in fits]
    signals[0] = np.column_stack([distance_signal(table, autoencoder, knowledge.prototypes())[fair], signals[0]])
    say("choosing taps by cross-validation over tracks")
    most = _MOST_TAPS - (table.features[0].shape[1] + (_MOST_TAPS - 1) * KEPT_FEATURES > _MOST_FEATURES)
    chosen = list(taps) if keep_every_tap else choose_taps(held_out, signals, most)
    if len(chosen) == 1:
        warn("no earlier layer helps" if len(taps) > 1 else "the model offers no second tap, so the score has only one")
    odds = _odds_or_softmax(held_out, joined(held_out, [signals[tap] for tap in chosen]))
    return chosen, _finish(table, {tap: fits[tap][0] for tap in chosen}, odds, knowledge, int8)
