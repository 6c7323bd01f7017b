"""Sets a monitor's threshold from the scores that its own kernel gives to held-out images."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data._messages import warn
from ...monitor._format.contents import Calibration, Contents
from ...monitor._format.errors import InputError
from ...monitor._session import Session
from .._fit.features import Indices
from .._fit.logistic import Mask
from .._labelled import Labelled, fingerprint
from .._labels import NO_CLASS
from .thresholds import CONFIDENCE, Scores, false_reject_bound, for_false_reject, for_max_risk

DEFAULT_FALSE_REJECT = 0.05
_LIKE_TRAINING = 0.001  # an error rate below this is rare on images that a classifier has not met
_POORLY_READ = 0.9


class Request(NamedTuple):
    """The promise that the user asks for: at most one of the two."""

    false_reject: float | None = None
    max_risk: float | None = None

    @property
    def rate(self) -> float:
        return self.false_reject or self.max_risk or DEFAULT_FALSE_REJECT

    def check(self, score: str, data: Labelled) -> None:
        """Refuses at once what even a flawless classifier could not be promised from this data."""
        if score == "attributes" and any(self):
            raise InputError(
                "the attributes score says yes or no and has no threshold: use the fused or distance score"
            )
        known = data.where(data.labels != NO_CLASS)
        if not len(known):
            raise InputError(f"{data.dataset.path} has no image of a known class to set a threshold with: add some")
        if self.false_reject:
            for_false_reject(np.zeros(len(known), np.float32), known.tracks, self.false_reject)
        if self.max_risk:
            for_max_risk(np.zeros(len(data), np.float32), np.zeros(len(data), bool), data.tracks, self.max_risk)


class _Judged(NamedTuple):
    scores: Scores
    """Infinite where no threshold would accept the frame."""
    right: Mask
    consistent: Mask
    known: Mask
    repeated: Mask
    tracks: Indices | None

    def tracks_of(self, rows: Mask) -> Indices | None:
        return None if self.tracks is None else self.tracks[rows]


def _judge(model: Path, contents: Contents, data: Labelled, fitted_on: Collection[int]) -> _Judged:
    session, rows = Session(model, contents), []
    with closing(session.backend):
        for position, image in data.images("calibrating"):
            verdict, label = session(image), data.labels[position]
            if verdict.reason == "fault":
                raise InputError(f"{data.dataset.source(data.rows[position])}: {verdict.explain()}")
            right = label != NO_CLASS and verdict.class_id == contents.knowledge.ids[label]
            score = np.inf if verdict.score is None else verdict.score
            rows.append((position, score, right, bool(verdict.consistent), fingerprint(image) in fitted_on))
    if not any(right and score < np.inf for _, score, right, _, _ in rows):
        raise InputError(f"the model gets no calibration image of {data.dataset.path} right: check the labels")
    positions, scores, rights, consistent, repeated = map(np.array, zip(*rows, strict=True))
    data = data.where(positions)
    return _Judged(scores.astype(np.float32), rights, consistent, data.labels != NO_CLASS, repeated, data.tracks)


def _threshold(judged: _Judged, request: Request) -> tuple[float, str, float]:
    """The threshold, its promise and that promise's bound."""
    if request.max_risk:
        return for_max_risk(judged.scores, ~judged.right, judged.tracks, request.max_risk), "max-risk", request.max_risk
    scores, tracks = judged.scores[judged.right], judged.tracks_of(judged.right)
    if request.false_reject or false_reject_bound(np.isinf(scores), tracks) <= request.rate:
        return for_false_reject(scores, tracks, request.rate), "false-reject", request.rate
    threshold = float(np.quantile(scores[np.isfinite(scores)], 1 - request.rate, method="higher"))
    bound = false_reject_bound(scores > threshold, tracks)
    warn(
        f"the calibration data is too small to promise {request.rate:.0%} false rejects. The threshold aims for that, "
        f"but promises only {bound:.1%}: use `plausi calibrate` once you have more"
    )
    return threshold, "false-reject", bound


def _looks_like_training(judged: _Judged) -> bool:
    known, errors = int(judged.known.sum()), int((judged.known & ~judged.right).sum())
    if judged.repeated.mean() > 0.01:
        clue = f"{judged.repeated.sum():,} calibration images are among those that the monitor was fitted on"
    elif known >= 100 and errors < _LIKE_TRAINING * known:
        clue = f"the model gets {errors} of {known:,} calibration images wrong, as on its own training set"
    else:
        return False
    warn(f"{clue}. The promise holds only for images that neither has met: calibrate on such")
    return True


def calibrate(
    model: Path, contents: Contents, data: Labelled, request: Request, fitted_on: Collection[int] = ()
) -> Contents:
    """`fitted_on` holds the fingerprints of images that must not set the threshold."""
    judged = _judge(model, contents, data, fitted_on)
    if (read := judged.consistent[judged.right].mean()) < _POORLY_READ:
        advice = "add images, or check the knowledge base" if contents.fusion else "the fused score reads them better"
        warn(f"the attributes are read correctly in only {read:.0%} of the correct predictions: {advice}")
    if contents.score == "attributes":
        threshold, promise, bound, confidence = 0.0, "none", 0.0, 0.0
    else:
        threshold, promise, bound, confidence = *_threshold(judged, request), CONFIDENCE
        if judged.tracks is None:
            warn(
                "the calibration data has no tracks, so its frames are assumed independent. If several show one "
                "subject, the promise is too strong: give tracks"
            )
    rejected, tracks = judged.scores[judged.known] > threshold, judged.tracks_of(judged.known)
    track = np.arange(len(rejected)) if tracks is None else np.unique(tracks, return_inverse=True)[1]
    calibration = Calibration(
        promise,
        bound,
        confidence,
        frames=len(judged.scores),
        tracks=0 if judged.tracks is None else len(np.unique(judged.tracks)),
        reject_rate=float(rejected.mean()),
        track_deviation=float((np.bincount(track, rejected) / np.bincount(track)).std()),
        seen_in_training=_looks_like_training(judged),
    )
    return replace(contents, threshold=threshold, calibration=calibration)
