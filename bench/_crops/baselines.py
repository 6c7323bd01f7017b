"""The scores that a monitor is compared with. For each of them, higher is more suspect."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data._messages import say
from ...export._crops.fit.features import Extractor
from ...export._crops.fit.gram import Gram
from ...export._examples import NO_ROW, Examples, Sample
from ...monitor._crops.contents import CropFile
from ...monitor._crops.plan import Plan, buffer_for
from ...monitor._crops.verdict import CropVerdict
from ...monitor._format.contents import Doubles, Floats, Indices
from ...monitor._format.errors import InputError

_KEPT_BYTES = 128 << 20  # of training features, for NN-Distance
_MOST_DISTANCES = 1 << 22  # held at once
_RIDGE = 1e-4  # of the mean variance, since dead features make the covariance singular


def logit_margin(logits: Floats, chosen: Indices) -> Doubles:
    """The lead of the chosen class over its nearest rival."""
    own, others = (np.arange(len(logits)), chosen), logits.astype(np.float64)
    others[own] = -np.inf
    return np.asarray(logits[own] - others.max(axis=1), np.float64)


class PaperScore:
    """The `distance` or the `attributes` score, from any monitor's autoencoder and by the monitor's own kernel."""

    def __init__(self, contents: CropFile, score: str) -> None:
        plain = contents.with_rule(score=score, fusion=None, offsets=(), taps=contents.rule.taps[:1])
        self._buffers = [buffer_for(tensor) for tensor in (plain.model.output, *plain.tensors)]
        self._plan = Plan(plain, self._buffers[1:], self._buffers[0])
        self._knowledge = contents.knowledge

    def __call__(self, tensors: Sequence[NDArray[Any]]) -> float:
        """`tensors` are a session's: the output, the logits and the taps."""
        for buffer, raw in zip(self._buffers, tensors, strict=False):
            buffer[:] = raw
        return self.check()

    def check(self) -> float:
        """The score of the last tensors."""
        score = CropVerdict(self._plan.judge(), self._knowledge).score
        return np.inf if score is None else score


class NearestNeighbours:
    """NN-Distance (Mandelbaum and Weinshall, 2017): among the nearest training features, the share of
    exp(-Euclidean distance) that other classes than the predicted one hold.

    There are as many neighbours as a class has samples, on average.
    """

    def __init__(self, features: Floats, labels: Indices) -> None:
        self._features, self._labels = features, labels
        self._squares = np.einsum("ij,ij->i", features, features)
        self.neighbours = min(len(labels), max(2, len(labels) // len(np.unique(labels))))
        self.nbytes = features.nbytes + labels.nbytes + self._squares.nbytes

    def __call__(self, features: Floats, predicted: Indices) -> Doubles:
        """Frames x width, and each crop's row in the knowledge base."""
        step = max(1, _MOST_DISTANCES // len(self._labels))
        starts = range(0, len(features), step)
        return np.concatenate([self._shares(features[i : i + step], predicted[i : i + step]) for i in starts])

    def _shares(self, features: Floats, predicted: Indices) -> Doubles:
        gaps = (-2 * features) @ self._features.T
        gaps += self._squares
        nearest = np.argpartition(gaps, self.neighbours - 1, axis=1)[:, : self.neighbours]
        squares = np.take_along_axis(gaps, nearest, axis=1) + np.square(features, dtype=np.float64).sum(axis=1)[:, None]
        distances = np.sqrt(np.maximum(squares, 0))
        weights = np.exp(distances.min(axis=1, keepdims=True) - distances)
        others = self._labels[nearest] != predicted[:, None]
        return np.asarray((weights * others).sum(axis=1) / weights.sum(axis=1), np.float64)


class Mahalanobis:
    """The distance from the predicted class's mean features, under one covariance for all classes."""

    def __init__(self, gram: Gram) -> None:
        means = gram.sums / np.maximum(gram.counts, 1)[:, None]
        variances, axes = np.linalg.eigh((gram.products - gram.sums.T @ means) / gram.counts.sum())
        variances = np.maximum(variances, 0)
        self._whitening = (axes / np.sqrt(variances + (_RIDGE * variances.mean() or 1))).astype(np.float32)
        self._means, self._seen = means.astype(np.float32), gram.counts > 0
        self.nbytes = self._whitening.nbytes + self._means.nbytes

    def __call__(self, features: Floats, predicted: Indices) -> Doubles:
        """The distance of each crop. It is infinite for a class that had no training image."""
        distances = np.linalg.norm((features - self._means[predicted]) @ self._whitening, axis=1)
        return np.where(self._seen[predicted], distances, np.inf).astype(np.float64)


Trained = dict[str, NearestNeighbours | Mahalanobis]


def fit_baselines(model: Path, contents: CropFile, training: Examples) -> Trained:
    """One pass over the images, at the monitor's first tap. NN-Distance keeps a random part, if not all fit."""
    tap, known = contents.rule.taps[0], training.where(training.labels != NO_ROW)
    room = min(len(known), _KEPT_BYTES // (4 * tap.width))
    keep = np.random.default_rng(0).permutation(len(known)) < room
    features, labels = np.empty((room, tap.width), np.float32), np.empty(room, np.int64)
    gram, filled = Gram(tap.width, len(contents.knowledge.ids)), 0
    samples = (Sample(image, int(known.labels[i]), fold=int(keep[i])) for i, image in known.images("fitting baselines"))
    for block in Extractor(model, contents.model, contents.rule.logits).blocks(samples, [tap]):
        gram.add(block.features[0], block.labels)
        kept = np.flatnonzero(block.folds)
        place = slice(filled, filled + len(kept))
        features[place], labels[place], filled = block.features[0][kept], block.labels[kept], place.stop
    if not filled:
        raise InputError(f"{training.dataset.path} has no usable image of a known class: check its files and labels")
    if room < len(known):
        say(f"NN-Distance keeps {filled:,} of the {len(known):,} training images, to stay in {_KEPT_BYTES >> 20} MiB")
    return {"nn_distance": NearestNeighbours(features[:filled], labels[:filled]), "mahalanobis": Mahalanobis(gram)}
