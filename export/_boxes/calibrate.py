"""Sets the limit of each label of a detector's monitor, from the right boxes of held-out drives."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data._datasets.frames import Frames
from ...data._messages import say, warn
from ...monitor._boxes.contents import Decoder, DetectorContents, Label
from ...monitor._boxes.decoding import with_decoder
from ...monitor._format.contents import Calibration, Floats, Indices, Mask
from ...monitor._format.errors import InputError
from ...monitor._session import checked_model
from .._calibration.bounds import CONFIDENCE, Shares
from .._calibration.request import Effect
from .._calibration.thresholds import aim_for_false_reject, false_reject_bound
from .._crops.calibrate import Request
from .judging import Boxes, frames_at, judge_frames

_RESAMPLES = 500
_NO_LIMIT = 1e30


def _cautious_quantile(odds: Floats, drives: Indices, rate: float) -> float:
    """A limit that rejects at most `rate` of the boxes in 95% of the resamples of the drives."""
    order, rng = np.argsort(-odds), np.random.default_rng(0)
    drive = np.unique(drives, return_inverse=True)[1][order]
    lost = []
    for _ in range(_RESAMPLES):
        weights = rng.exponential(size=drive.max() + 1)[drive].cumsum()
        lost.append(np.searchsorted(weights, rate * weights[-1], "right"))
    return float(odds[order][int(np.quantile(lost, 1 - CONFIDENCE))])


def _limited(label: Label, odds: Floats, drives: Indices, rate: float, others: Floats) -> Label:
    """The limit holds the rate for the mean drive and, with a margin, for all boxes together.

    Where the drives are too few to guarantee that, it also holds the rate for the `others`.
    """
    limit, bound = aim_for_false_reject(odds, drives, rate)
    limit = max(limit, min(_cautious_quantile(odds, drives, rate), float(odds[np.isfinite(odds)].max())))
    if bound > rate and len(others):
        limit = max(limit, float(np.quantile(others, 1 - rate, method="higher")))
    return label._replace(limit=limit, bound=rate if bound <= rate else false_reject_bound(odds > limit, drives))


def uncalibrated(boxes: Boxes, contents: DetectorContents) -> list[int]:
    """The labels that have no right box to set a limit with."""
    return sorted(set(contents.monitored) - set(boxes.label[boxes.right & np.isfinite(boxes.odds)].tolist()))


def _rejected(labels: Sequence[Label], boxes: Boxes) -> Mask:
    return np.asarray(boxes.odds > np.take([label.limit for label in labels], boxes.label), np.bool_)


def _measured(labels: Sequence[Label], boxes: Boxes, frames: Frames) -> Calibration:
    """What health compares with."""
    rejected = _rejected(labels, boxes)
    shares = Shares.of_crops(rejected, boxes.drive)
    return Calibration(
        frames=len(rejected),
        tracks=0 if frames.drives is None else shares.tracks,
        reject_rate=float(rejected.mean()),
        track_deviation=shares.deviation,
    )


def with_limits(
    contents: DetectorContents, boxes: Boxes, frames: Frames, rate: float, fitted_odds: Sequence[Floats] = ()
) -> DetectorContents:
    """Every monitored label has right boxes among `boxes`. The others stay only as what a box may look like.

    `fitted_odds` are the cross-validated ones of each label's right boxes in the frames that were fitted on.
    """
    labels, unit = [Label(label.name, -_NO_LIMIT, 0.0) for label in contents.labels], "drives"
    if frames.drives is None:
        unit = "frames"
    for index in contents.monitored:
        label = labels[index]
        right, phantom = (mask & (boxes.label == index) for mask in (boxes.right, boxes.phantom))
        others = fitted_odds[index] if fitted_odds else np.zeros(0, np.float32)
        label = labels[index] = _limited(label, boxes.odds[right], boxes.drive[right], rate, others)
        lost, caught = (int((boxes.odds[mask] > label.limit).sum()) for mask in (right, phantom))
        counts = f"{lost:,} of {right.sum():,} right boxes and {caught:,} of {phantom.sum():,} phantoms"
        say(f"{label.name}: rejects {counts}")
        if label.bound > rate:
            warn(
                f"the limit of {label.name!r} aims for at most {100 * rate:.3g}% false rejects, but its "
                f"{len(np.unique(boxes.drive[right])):,} {unit} guarantee only {label.bound:.1%}: "
                "use `plausi calibrate` once you have more"
            )
    if frames.drives is None:
        warn(
            "the calibration data has no drives, so its frames are assumed independent. If several come from one "
            "drive, the guarantee is too strong: give video_id or --track-pattern"
        )
    made = _measured(labels, boxes, frames)
    made = made._replace(guarantee="false-reject", bound=max(label.bound for label in labels), confidence=CONFIDENCE)
    return replace(contents, labels=tuple(labels), threshold=max(label.limit for label in labels), calibration=made)


def rate_of(request: Request) -> float:
    if request.max_risk:
        raise InputError("a detector's monitor keeps a false-reject budget for each label: use --false-reject")
    return request.rate


def recalibrate_detector(
    model: Path,
    contents: DetectorContents,
    data: object,
    request: Request,
    threshold: float | None,
    track_pattern: str | None,
    decode: Decoder | None,
) -> tuple[DetectorContents, dict[str, Effect]]:
    """Also returns the effect on the right boxes and the phantoms, before and after.

    A `threshold` becomes the limit of every label, with no guarantee. Only then may `data` be None.
    """
    rate, old, after = rate_of(request), contents.calibration, contents
    if threshold is not None:
        labels = tuple(Label(label.name, threshold) for label in contents.labels)
        made = Calibration(reject_rate=old.reject_rate, track_deviation=old.track_deviation)
        after = replace(contents, labels=labels, threshold=threshold, calibration=made)
        if data is None:
            checked_model(model, contents.model)
            warn("without data, health still expects the old share of rejections: give DATA to measure the new one")
            return after, {}
    frames = frames_at(data, track_pattern)
    boxes = judge_frames(model, with_decoder(contents, decode), frames, range(len(frames)))
    if missing := uncalibrated(boxes, contents):
        raise InputError(
            f"{frames.images.path} has no right box of {contents.labels[missing[0]].name!r}, so that label cannot be "
            "calibrated: add frames that show it, under that name"
        )
    if threshold is None:
        after = with_limits(after, boxes, frames, rate)
    else:
        after = replace(after, calibration=_measured(after.labels, boxes, frames))
    clear = boxes.where(boxes.right | boxes.phantom)
    monitors = {"before": contents, "after": after}
    return after, {name: Effect.of(clear.right, ~_rejected(of.labels, clear)) for name, of in monitors.items()}
