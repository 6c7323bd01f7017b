"""Sets a monitor's threshold from the scores that its own kernel gives to held-out images."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data._messages import warn
from ...monitor._format.contents import Calibration, Contents, Indices, Mask
from ...monitor._format.errors import InputError
from ...monitor._session import Session
from .._calibration.bounds import CONFIDENCE, Shares
from .._calibration.request import Effect
from .._calibration.thresholds import Scores, aim_for_false_reject, for_false_reject, for_max_risk
from .._examples import Labelled, fingerprint
from .labels import NO_CLASS

DEFAULT_FALSE_REJECT = 0.05
_LIKE_TRAINING = 0.001  # an error rate below this is rare on images that a classifier has not met
_POORLY_READ = 0.9


class Request(NamedTuple):
    """The guarantee that the user asks for: at most one of the two."""

    false_reject: float | None = None
    max_risk: float | None = None

    @classmethod
    def checked(cls, false_reject: float | None, max_risk: float | None) -> "Request":
        if false_reject is not None and max_risk is not None:
            raise InputError("false_reject and max_risk each set the threshold: give one of them")
        for name, share in ("false_reject", false_reject), ("max_risk", max_risk):
            if share is not None and not (isinstance(share, Real) and 0 < float(share) < 1):
                raise InputError(f"{name} is {share!r}: give a share between 0 and 1 (5% is 0.05)")
        return cls(*(None if share is None else float(share) for share in (false_reject, max_risk)))

    @property
    def rate(self) -> float:
        return self.false_reject or self.max_risk or DEFAULT_FALSE_REJECT

    def check(self, score: str, data: Labelled) -> None:
        """Refuses at once what even a flawless classifier could not be guaranteed from this data."""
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


class HeldOut(NamedTuple):
    """What a monitor makes of each readable calibration image."""

    scores: Scores
    """Infinite where no threshold would accept the crop."""
    predicted: Indices
    """A row of the knowledge base, or NO_CLASS."""
    right: Mask
    consistent: Mask
    known: Mask
    repeated: Mask
    tracks: Indices | None

    def tracks_of(self, rows: Mask) -> Indices | None:
        return None if self.tracks is None else self.tracks[rows]

    def effect(self, threshold: float) -> Effect:
        return Effect.of(self.right, self.scores <= threshold)


def judge(model: Path, contents: Contents, data: Labelled, fitted_on: Collection[int] = ()) -> HeldOut:
    session, rows = Session(model, contents), []
    places = {None: NO_CLASS} | {class_id: row for row, class_id in enumerate(contents.knowledge.ids)}
    with closing(session.backend):
        for position, image in data.images("calibrating"):
            verdict = session(image)
            if verdict.reason == "fault":
                raise InputError(f"{data.dataset.source(data.rows[position])}: {verdict.explain()}")
            score, predicted = np.inf if verdict.score is None else verdict.score, places[verdict.class_id]
            right = predicted == data.labels[position] != NO_CLASS
            rows.append((position, score, predicted, right, bool(verdict.consistent), fingerprint(image) in fitted_on))
    if not any(right and score < np.inf for _, score, _, right, _, _ in rows):
        raise InputError(f"the model gets no calibration image of {data.dataset.path} right: check the labels")
    positions, scores, classes, rights, consistent, repeated = map(np.array, zip(*rows, strict=True))
    data = data.where(positions)
    known = data.labels != NO_CLASS
    return HeldOut(scores.astype(np.float32), classes, rights, consistent, known, repeated, data.tracks)


def _threshold(held_out: HeldOut, request: Request) -> tuple[float, str, float]:
    """The threshold, its guarantee and that guarantee's bound."""
    if risk := request.max_risk:
        return for_max_risk(held_out.scores, ~held_out.right, held_out.tracks, risk), "max-risk", risk
    scores, tracks = held_out.scores[held_out.right], held_out.tracks_of(held_out.right)
    if request.false_reject:
        return for_false_reject(scores, tracks, request.rate), "false-reject", request.rate
    threshold, bound = aim_for_false_reject(scores, tracks, request.rate)
    if bound > request.rate:
        warn(
            f"the calibration data is too small to guarantee {request.rate:.0%} false rejects. The threshold aims for "
            f"that, but guarantees only {bound:.1%}: use `plausi calibrate` once you have more"
        )
    return threshold, "false-reject", bound


def _looks_like_training(held_out: HeldOut) -> bool:
    known, errors = int(held_out.known.sum()), int((held_out.known & ~held_out.right).sum())
    if held_out.repeated.mean() > 0.01:
        clue = f"{held_out.repeated.sum():,} calibration images are among those that the monitor was fitted on"
    elif known >= 100 and errors < _LIKE_TRAINING * known:
        clue = f"the model gets {errors} of {known:,} calibration images wrong, as on its own training set"
    else:
        return False
    warn(f"{clue}. The guarantee holds only for images that neither has met: calibrate on such")
    return True


def measured(held_out: HeldOut, threshold: float) -> Calibration:
    """What health should expect of this threshold. It states no guarantee."""
    rejected = held_out.scores[held_out.known] > threshold
    shares = Shares.of_crops(rejected, held_out.tracks_of(held_out.known))
    return Calibration(
        frames=len(held_out.scores),
        tracks=0 if held_out.tracks is None else len(np.unique(held_out.tracks)),
        reject_rate=float(rejected.mean()),
        track_deviation=shares.deviation,
    )


def with_guarantee(contents: Contents, held_out: HeldOut, request: Request) -> Contents:
    if (read := held_out.consistent[held_out.right].mean()) < _POORLY_READ:
        advice = "add images, or check the knowledge base" if contents.fusion else "the fused score reads them better"
        warn(f"the attributes are read correctly in only {read:.0%} of the correct predictions: {advice}")
    if contents.score == "attributes":
        threshold, made = 0.0, measured(held_out, 0.0)
    else:
        threshold, guarantee, bound = _threshold(held_out, request)
        made = measured(held_out, threshold)._replace(guarantee=guarantee, bound=bound, confidence=CONFIDENCE)
        made = made._replace(by_track=held_out.tracks is not None)
        if held_out.tracks is None:
            warn(
                "the calibration data has no tracks, so its crops are assumed independent. If several show one "
                "object, the guarantee is too strong: give tracks"
            )
    made = made._replace(seen_in_training=_looks_like_training(held_out))
    return replace(contents, threshold=threshold, calibration=made)


def calibrate(
    model: Path, contents: Contents, data: Labelled, request: Request, fitted_on: Collection[int] = ()
) -> Contents:
    """`fitted_on` holds the fingerprints of images that must not set the threshold."""
    return with_guarantee(contents, judge(model, contents, data, fitted_on), request)
