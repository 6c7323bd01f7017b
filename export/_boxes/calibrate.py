"""Sets the limit of each label of a detector's monitor, and corrects its probability, from held-out drives."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data._messages import say, warn
from ...monitor._boxes.contents import BoxFile, Label
from ...monitor._boxes.judge import BoxJudge
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Calibration, Floats, Indices, Mask
from ...monitor._format.errors import InputError
from .._calibration.bounds import CONFIDENCE, Shares
from .._calibration.request import DEFAULT_FALSE_REJECT, Effect, by_hand, with_health_of
from .._calibration.thresholds import aim_for_false_reject, false_reject_bound
from .._examples import Examples
from .._held_out import after_the_fit, come_in_runs, unless
from .._options import Options
from .gather import Binding
from .judging import Boxes, compared, frames_at, results_of
from .matching import Matching
from .probability import corrected
from .teacher import taught

_RESAMPLES = 500
_NO_LIMIT = 1e30
_LEAST_LIMIT, _MOST_LIMIT = -1.0, 2.0  # by the model's own labels: a phantom's chance is then 27% or 88%
_SELF_TEST_BOXES = ((0.1, 0.2, 0.3, 0.5), (0.52, 0.47, 0.03, 0.05), (-0.1, 0.7, 0.4, 0.4), (0.0, 0.0, 1.0, 1.0))


def _cautious_quantile(odds: Floats, drives: Indices, rate: float) -> float:
    """A limit that rejects at most `rate` of the boxes in 95% of the resamples of the drives."""
    order, rng = np.argsort(-odds), np.random.default_rng(0)
    drive = np.unique(drives, return_inverse=True)[1][order]
    lost = []
    for _ in range(_RESAMPLES):
        weights = rng.exponential(size=drive.max() + 1)[drive].cumsum()
        lost.append(np.searchsorted(weights, rate * weights[-1], "right"))
    return float(odds[order][int(np.quantile(lost, 1 - CONFIDENCE))])


def _into_the_gap(limit: float, right: Floats, phantoms: Floats) -> float:
    """A limit above all right boxes moves halfway to the next phantom, but not past even odds.

    Otherwise it would reject each new right box that is a little worse than the few seen, and catch nothing by it.
    """
    caught = phantoms[np.isfinite(phantoms) & (phantoms > limit)]
    if not len(caught) or (right[np.isfinite(right)] > limit).any():
        return limit
    return max(limit, min((limit + float(caught.min())) / 2, 0.0))


def _limited(label: Label, odds: Floats, drives: Indices, rate: float, others: Floats, phantoms: Floats) -> Label:
    """The limit holds the rate for the mean drive and, with a margin, for all boxes together.

    Where the drives are too few to guarantee that, it also holds the rate for the `others`.
    """
    limit, bound = aim_for_false_reject(odds, drives, rate)
    limit = max(limit, min(_cautious_quantile(odds, drives, rate), float(odds[np.isfinite(odds)].max())))
    if bound > rate and len(others):
        limit = max(limit, float(np.quantile(others, 1 - rate, method="higher")))
    limit = _into_the_gap(limit, odds, phantoms)
    return label._replace(limit=limit, bound=rate if bound <= rate else false_reject_bound(odds > limit, drives))


def _lenient(label: Label, odds: Floats, rate: float) -> Label:
    """The model's own labels are wrong both ways, so the rate alone decides only where the user has asked for it.

    They lack the right boxes that the model finds hardest, and they hold the phantoms that it always sees.
    """
    limit = float(np.quantile(odds[np.isfinite(odds)], 1 - rate, method="higher"))
    limit = limit if rate > DEFAULT_FALSE_REJECT else max(limit, _LEAST_LIMIT)
    return Label(label.name, limit if rate < DEFAULT_FALSE_REJECT else min(limit, _MOST_LIMIT))


def uncalibrated(boxes: Boxes, contents: BoxFile) -> list[int]:
    """The labels that have no right box to set a limit with."""
    return sorted(set(contents.rule.monitored) - set(boxes.label[boxes.right & np.isfinite(boxes.odds)].tolist()))


def _rejected(contents: BoxFile, boxes: Boxes) -> Mask:
    limits = np.array([label.limit for label in contents.rule.labels], np.float32)
    return np.asarray(boxes.odds - limits[boxes.label] > contents.threshold, np.bool_)


def effect_of(contents: BoxFile, boxes: Boxes) -> Effect:
    clear = boxes.where(boxes.right | boxes.phantom)
    return Effect.of(clear.right, ~_rejected(contents, clear))


def _measured(contents: BoxFile, boxes: Boxes, frames: Examples) -> Calibration:
    """What health compares with."""
    rejected = _rejected(contents, boxes)
    shares = Shares.of_crops(rejected, boxes.drive)
    return Calibration(
        frames=len(rejected),
        tracks=0 if frames.tracks is None else shares.tracks,
        reject_rate=float(rejected.mean()),
        track_deviation=shares.deviation,
    )


def _doubt(boxes: Boxes, frames: Examples, by_model: bool) -> str | None:
    if by_model:
        return "its labels came from the model: give labelled drives to `plausi calibrate`"
    if frames.tracks is None:
        right = boxes.where(boxes.right & np.isfinite(boxes.odds))
        pairs, pair = np.unique(np.c_[right.label, right.frame], axis=0, return_inverse=True)
        if come_in_runs(np.bincount(pair.ravel(), right.odds) / np.bincount(pair.ravel()), pairs[:, 0]):
            return (
                "neighbouring calibration frames are alike, as those of a drive are: give video_id or --track-pattern"
            )
    return frames.doubt


def with_limits(
    contents: BoxFile, boxes: Boxes, frames: Examples, rate: float, fitted_odds: Sequence[Floats] = ()
) -> BoxFile:
    """A monitored label with no right box among `boxes` keeps its limit. The others stay as what a box may look like.

    `fitted_odds` are the cross-validated ones of each label's right boxes in the frames that were fitted on.
    """
    kept, by_model = uncalibrated(boxes, contents), any(objects.by_model for objects in frames.labels)
    labels = [
        Label(label.name, label.limit + contents.threshold) if index in kept else Label(label.name, -_NO_LIMIT, 0.0)
        for index, label in enumerate(contents.rule.labels)
    ]
    unit, doubt = "frames" if frames.tracks is None else "drives", _doubt(boxes, frames, by_model)
    for index in (index for index in contents.rule.monitored if index not in kept):
        label = labels[index]
        right, phantom = (mask & (boxes.label == index) for mask in (boxes.right, boxes.phantom))
        others = fitted_odds[index] if fitted_odds else np.zeros(0, np.float32)
        if by_model:
            # The fit has more boxes, and a reviewer's marks have corrected their labels.
            label = labels[index] = _lenient(label, others if len(others) else boxes.odds[right], rate)
        else:
            odds, drives = boxes.odds[right], boxes.drive[right]
            label = labels[index] = _limited(label, odds, drives, rate, others, boxes.odds[phantom])
        lost, caught = (int((boxes.odds[mask] > label.limit).sum()) for mask in (right, phantom))
        counts = f"{lost:,} of {right.sum():,} right boxes and {caught:,} of {phantom.sum():,} phantoms"
        say(f"{label.name}: rejects {counts}" + (", by the model's own labels" if by_model else ""))
        if label.bound > rate and not doubt:
            warn(
                f"the limit of {label.name!r} aims for at most {100 * rate:.3g}% false rejects, but its "
                f"{len(np.unique(boxes.drive[right])):,} {unit} guarantee only {label.bound:.1%}: "
                "use `plausi calibrate` once you have more"
            )
    if doubt:
        labels = [Label(label.name, label.limit) for label in labels]
    elif frames.tracks is None:
        warn("the calibration data has no drives, so its frames are assumed independent, and the guarantee says so")
    contents = replace(contents.with_rule(labels=tuple(labels)), threshold=0.0)
    if (network := contents.rule.probability) and not by_model:
        known = boxes.where(~boxes.ignored & np.isfinite(boxes.odds) & np.isfinite(boxes.results["probability"]))
        network = corrected(network, known.results["probability"], known.matched)
        contents = with_self_tests(contents.with_rule(probability=network))
    made = _measured(contents, boxes, frames)
    made = made._replace(guarantee="false-reject", bound=max(label.bound for label in labels), confidence=CONFIDENCE)
    return replace(contents, calibration=unless(doubt, made._replace(model_labelled=by_model)))


def with_self_tests(contents: BoxFile) -> BoxFile:
    _, height, width = contents.model.preprocessing.input.extent
    classes = [i for i, label in zip(contents.knowledge.ids, contents.rule.label_of, strict=True) if label != NO_CLASS]
    boxes = np.multiply(_SELF_TEST_BOXES, [width, height] * 2)
    rows = np.column_stack([boxes, np.linspace(0.2, 0.9, len(boxes)), np.resize(classes, len(boxes))]).astype("f4")
    odds, chances, seen = BoxJudge(contents).self_test(rows)
    visibility = contents.rule.visibility and contents.rule.visibility._replace(self_test=seen)
    probability = contents.rule.probability and contents.rule.probability._replace(self_tests=chances.copy())
    return contents.with_rule(self_tests=np.column_stack([rows, odds]), visibility=visibility, probability=probability)


def recalibrate(
    model: Path, before: BoxFile, source: object, options: Options, threshold: float | None, costs: None
) -> tuple[BoxFile, dict[str, Effect]]:
    """Gives the new monitor, and the effect on the right boxes and the phantoms before and after.

    A `threshold` has no guarantee, and leaves every limit and score as it is. Only then may `source` be None.
    """
    after = before
    if threshold is not None:
        labels = tuple(Label(label.name, label.limit) for label in before.rule.labels)
        after = by_hand(before.with_rule(labels=labels), threshold)
    if source is None:
        return after, {}
    matching = Matching.of(before.rule).with_match(options.match, before.knowledge)
    frames = matching.examples(given := frames_at(source, options.track_pattern, "calibrate"))
    after, frames = after_the_fit(after, frames)
    found, is_open = results_of(model, before, frames), np.array([own.is_open for own in frames.labels])
    whole = taught(Binding.of(model, before), before.knowledge, frames, is_open)
    boxes, missing = compared(before, whole, found), matching.absent(given)
    for label in uncalibrated(boxes, before):
        lack = f"{frames.dataset.path} has no right box of {before.rule.labels[label].name!r}"
        # The model chose the labels of such a monitor, so no data needs to have them all.
        if not (before.rule.model_labelled or is_open.any()) or not boxes.right.any():
            raise InputError(f"{lack}, so that label cannot be calibrated: add frames that show it, under that name")
        warn(f"{lack}, so that label keeps its limit and has no guarantee")
    if threshold is None:
        labelled = is_open[boxes.frame] | ~np.isin(boxes.label, missing)
        after = with_limits(after, boxes.where(labelled), whole, options.request.rate)
    else:
        after = replace(after, calibration=_measured(after, boxes, frames))
    if frames.dataset.is_from_a_review:  # whose frames the log chose for their rejections
        after = replace(after, calibration=with_health_of(before.calibration, after.calibration))
    known = compared(before, frames, found) if is_open.any() else boxes  # by what people have labelled
    known = known.where(~np.isin(known.label, missing))
    return after, {"before": effect_of(before, known), "after": effect_of(after, known)}
