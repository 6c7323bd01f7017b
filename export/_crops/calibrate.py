"""Sets a monitor's threshold from the scores that its own kernel gives to held-out images."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data._datasets.dataset import Data
from ...data._messages import say, warn
from ...monitor._crops.contents import CropFile
from ...monitor._format.contents import Calibration, Doubles, Indices, Mask
from ...monitor._format.errors import InputError
from ...monitor._session import Session
from .._calibration.bounds import CONFIDENCE, Shares
from .._calibration.request import Effect, Request, by_hand
from .._calibration.thresholds import Scores, aim_for_false_reject, for_false_reject, for_max_risk
from .._examples import NO_ROW, Examples
from .._held_out import LIKE_TRAINING, after_the_fit, come_in_runs, unless
from .._options import Options
from .costs import Costs, offsets_for, read_costs
from .labels import open_examples

_POORLY_READ = 0.9
_USUAL = 0.95  # the quantile of the correct predictions' distances that scales the offsets


def require_possible(request: Request, score: str, data: Examples) -> None:
    """Refuses at once what even a flawless classifier could not be guaranteed from this data."""
    if score == "attributes" and any(request):
        raise InputError("the attributes score says yes or no and has no threshold: use the fused or distance score")
    known = data.where(data.labels != NO_ROW)
    if not len(known):
        raise InputError(f"{data.dataset.path} has no image of a known class to set a threshold with: add some")
    if request.false_reject:
        for_false_reject(np.zeros(len(known), np.float32), known.tracks, request.false_reject)
    if request.max_risk:
        for_max_risk(np.zeros(len(data), np.float32), np.zeros(len(data), bool), data.tracks, request.max_risk)


class HeldOut(NamedTuple):
    """What a monitor makes of each readable calibration image."""

    scores: Scores
    """Infinite where no threshold would accept the crop."""
    predicted: Indices
    """A row of the knowledge base, or NO_ROW."""
    right: Mask
    consistent: Mask
    known: Mask
    tracks: Indices | None
    doubt: str | None

    def tracks_of(self, rows: Mask) -> Indices | None:
        return None if self.tracks is None else self.tracks[rows]

    def effect(self, threshold: float) -> Effect:
        return Effect.of(self.right, self.scores <= threshold)


def judge(model: Path, contents: CropFile, data: Examples) -> HeldOut:
    session, rows = Session(model, contents), []
    places = {None: NO_ROW} | {class_id: row for row, class_id in enumerate(contents.knowledge.ids)}
    with closing(session.backend):
        for position, image in data.images("calibrating"):
            (verdict,) = session.judge([image])
            if verdict.reason == "fault":
                raise InputError(f"{data.source(position)}: {verdict.explain()}")
            score, predicted = np.inf if verdict.score is None else verdict.score, places[verdict.class_id]
            right = predicted == data.labels[position] != NO_ROW
            rows.append((position, score, predicted, right, bool(verdict.consistent)))
    if not any(right and score < np.inf for _, score, _, right, _ in rows):
        raise InputError(f"the model gets no calibration image of {data.dataset.path} right: check the labels")
    positions, scores, classes, rights, consistent = map(np.array, zip(*rows, strict=True))
    data = data.where(positions)
    known = data.labels != NO_ROW
    return HeldOut(scores.astype(np.float32), classes, rights, consistent, known, data.tracks, data.doubt)


def _threshold(held_out: HeldOut, request: Request) -> tuple[float, str, float]:
    """Gives the threshold, its guarantee and that guarantee's bound."""
    if risk := request.max_risk:
        return for_max_risk(held_out.scores, ~held_out.right, held_out.tracks, risk), "max-risk", risk
    scores, tracks = held_out.scores[held_out.right], held_out.tracks_of(held_out.right)
    if request.false_reject:
        return for_false_reject(scores, tracks, request.rate), "false-reject", request.rate
    threshold, bound = aim_for_false_reject(scores, tracks, request.rate)
    return threshold, "false-reject", bound


def _looks_like_training(held_out: HeldOut) -> bool:
    known = held_out.known.sum()
    return bool(known >= 100 and (held_out.known & ~held_out.right).sum() < LIKE_TRAINING * known)


def _doubt(held_out: HeldOut) -> str | None:
    if _looks_like_training(held_out):
        return (
            f"the model gets {(held_out.known & ~held_out.right).sum()} of {held_out.known.sum():,} calibration images "
            "wrong, as on its own training set: calibrate on images that it has not met"
        )
    if held_out.tracks is None and come_in_runs(held_out.scores, held_out.predicted):
        return "neighbouring calibration images are alike, as those of one object are: give their tracks"
    return held_out.doubt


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


def with_guarantee(contents: CropFile, held_out: HeldOut, request: Request) -> CropFile:
    if (read := held_out.consistent[held_out.right].mean()) < _POORLY_READ:
        advice = (
            "add images, or check the knowledge base" if contents.rule.fusion else "the fused score reads them better"
        )
        warn(f"the attributes are read correctly in only {read:.0%} of the correct predictions: {advice}")
    if contents.rule.score == "attributes":
        threshold, made = 0.0, measured(held_out, 0.0)
    else:
        threshold, guarantee, bound = _threshold(held_out, request)
        made = measured(held_out, threshold)._replace(guarantee=guarantee, bound=bound, confidence=CONFIDENCE)
        made = unless(_doubt(held_out), made._replace(by_track=held_out.tracks is not None))
    if made.guarantee == "false-reject" and made.bound > request.rate:
        warn(
            f"the calibration data is too small to guarantee {request.rate:.0%} false rejects. The threshold aims for "
            f"that, but guarantees only {made.bound:.1%}: use `plausi calibrate` once you have more"
        )
    if made.guarantee != "none" and held_out.tracks is None:
        warn("the calibration data has no tracks, so its crops are assumed independent, and the guarantee says so")
    made = made._replace(seen_in_training=_looks_like_training(held_out))
    return replace(contents, threshold=threshold, calibration=made)


def calibrate(model: Path, contents: CropFile, data: Examples, request: Request) -> CropFile:
    return with_guarantee(contents, judge(model, contents, data), request)


def _same_budget(made: Calibration) -> Request:
    """Costs share out the budget that the monitor already has."""
    if made.guarantee == "none":
        say("the monitor has no guarantee, so the costs share the default budget of false rejects")
        return Request()
    bound = float(f"{made.bound:.7g}")
    return Request(max_risk=bound) if made.guarantee == "max-risk" else Request(false_reject=bound)


def _with_costs(contents: CropFile, costs: Doubles, held_out: HeldOut) -> CropFile:
    usual = None
    if contents.rule.score == "distance":
        plain = held_out.scores - (np.take(contents.rule.offsets, held_out.predicted) if contents.rule.offsets else 0)
        usual = float(np.quantile(plain[held_out.right & np.isfinite(plain)], _USUAL))
    return contents.with_rule(offsets=offsets_for(costs, usual))


def recalibrate(
    model: Path, before: CropFile, source: Data | None, options: Options, threshold: float | None, costs: Costs | None
) -> tuple[CropFile, dict[str, Effect]]:
    """Gives the new monitor, and the effect on the data before and after. Only a `threshold` needs no data."""
    after = before if threshold is None else by_hand(before, threshold)
    if source is None:
        return after, {}
    request, table = options.request, None if costs is None else read_costs(costs, before.knowledge)
    if table is not None and not any(request):
        request = _same_budget(before.calibration)
    data = open_examples(source, before.knowledge, options.track_pattern, "calibrate", options.match)
    require_possible(request, before.rule.score, data)
    after, data = after_the_fit(after, data)
    old = new = judge(model, before, data)
    if table is not None:
        after = _with_costs(after, table, old)
        new = judge(model, after, data)
    if threshold is None:
        after = with_guarantee(after, new, request)
    else:
        after = replace(after, calibration=measured(new, threshold))
    return after, {"before": old.effect(before.threshold), "after": new.effect(after.threshold)}
