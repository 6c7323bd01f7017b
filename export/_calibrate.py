"""`calibrate`, as a script or the command calls it."""

import os
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data._datasets.dataset import Data
from ..data._messages import say, showing_progress, warn
from ..monitor._boxes.contents import Decoder, DetectorContents
from ..monitor._boxes.decoding import refuse_decoder, refuse_for_detector
from ..monitor._format.contents import Calibration, Contents, Doubles
from ..monitor._format.errors import InputError
from ..monitor._format.preprocessing import Function
from ..monitor._format.sections import encode
from ..monitor._monitor import Monitor, as_monitor
from ..monitor._session import require_same_model, with_function
from ._boxes.calibrate import recalibrate_detector
from ._calibration.request import Effect, effect_lines
from ._crops.calibrate import HeldOut, Request, judge, measured, with_guarantee
from ._crops.costs import Costs, offsets_for, read_costs
from ._examples import open_labelled

_LARGEST = 1e30  # well inside float32
_USUAL = 0.95  # the quantile of the correct predictions' distances that scales the offsets


class Recalibrated(NamedTuple):
    monitor: Monitor
    effects: dict[str, Effect]
    """Before and after, on the data. Empty without data."""

    @property
    def advice(self) -> str | None:
        if not self.effects:
            return None
        before, after = (effect.errors_accepted.crops for effect in self.effects.values())
        if after <= before:
            return None
        refit = (
            "export again with this data added"
            if self.monitor._boxes
            else "refit the monitor on this data with `plausi adapt`"
        )
        return (
            f"the new threshold accepts more errors: {after:,} instead of {before:,}. A threshold only trades errors "
            f"against false rejects. To lower both, {refit}"
        )


def _require_threshold(threshold: object, others: dict[str, object]) -> None:
    if not (isinstance(threshold, Real) and abs(float(threshold)) < _LARGEST):
        raise InputError(f"the threshold is {threshold!r}: give a finite score")
    for flag, given in others.items():
        if given is not None:
            raise InputError(f"--threshold is deployed as it is, so {flag} would have no effect: give one of them")


def _same_budget(made: Calibration) -> Request:
    """Costs share out the budget that the monitor already has."""
    if made.guarantee == "none":
        say("the monitor has no guarantee, so the costs share the default budget of false rejects")
        return Request()
    bound = float(f"{made.bound:.7g}")
    return Request(max_risk=bound) if made.guarantee == "max-risk" else Request(false_reject=bound)


def _with_costs(contents: Contents, costs: Doubles, held_out: HeldOut) -> Contents:
    usual = None
    if contents.score == "distance":
        plain = held_out.scores - (np.take(contents.offsets, held_out.predicted) if contents.offsets else 0)
        usual = float(np.quantile(plain[held_out.right & np.isfinite(plain)], _USUAL))
    return replace(contents, offsets=offsets_for(costs, usual))


def _without_data(model: Path, before: Contents, threshold: float) -> Contents:
    require_same_model(model, before)
    warn("without data, health still expects the old share of rejections: give DATA to measure the new one")
    old = before.calibration
    made = Calibration(reject_rate=old.reject_rate, track_deviation=old.track_deviation)
    return replace(before, threshold=threshold, calibration=made)


def recalibrate(
    model: Path,
    monitor: Monitor,
    data: Data | None,
    *,
    false_reject: float | None,
    max_risk: float | None,
    threshold: float | None,
    costs: Costs | None,
    track_pattern: str | None,
    preprocess: Function | None,
    decode: Decoder | None = None,
) -> Recalibrated:
    request, before = Request.checked(false_reject, max_risk), monitor._any
    if before.score == "attributes":
        raise InputError("the monitor has the attributes score, which has no threshold: export it with another")
    if threshold is not None:
        _require_threshold(threshold, {"--false-reject": false_reject, "--max-risk": max_risk, "--costs": costs})
        threshold = float(np.float32(threshold))
    if data is None and threshold is None:
        raise InputError("give labelled images as DATA to set the threshold with, or a --threshold")
    if isinstance(before, DetectorContents):
        refuse_for_detector({"--costs": costs, "--preprocess": preprocess})
        contents, changes = recalibrate_detector(model, before, data, request, threshold, track_pattern, decode)
        return Recalibrated(Monitor(encode(contents), "the new monitor"), changes)
    refuse_decoder(decode)
    if data is None:
        assert threshold is not None
        return Recalibrated(Monitor(encode(_without_data(model, before, threshold)), "the new monitor"), {})

    before = after = with_function(before, preprocess)
    table = None if costs is None else read_costs(costs, before.knowledge)
    if table is not None and not any(request):
        request = _same_budget(before.calibration)
    labelled = open_labelled(data, before.knowledge, track_pattern)
    request.check(before.score, labelled)
    old = new = judge(model, before, labelled)
    if table is not None:
        after = _with_costs(before, table, old)
        new = judge(model, after, labelled)
    if threshold is None:
        after = with_guarantee(after, new, request)
    else:
        after = replace(after, threshold=threshold, calibration=measured(new, threshold))
    effects = {"before": old.effect(before.threshold), "after": new.effect(after.threshold)}
    return Recalibrated(Monitor(encode(after), "the new monitor"), effects)


def calibrate(
    model: str | os.PathLike[str],
    monitor: str | os.PathLike[str] | Monitor,
    data: Data | None = None,
    *,
    false_reject: float | None = None,
    max_risk: float | None = None,
    threshold: float | None = None,
    costs: Costs | None = None,
    track_pattern: str | None = None,
    preprocess: Function | None = None,
    decode: Decoder | None = None,
    progress: bool = False,
) -> Monitor:
    """A copy of the monitor with a new threshold. The keywords are the flags of `plausi calibrate`.

    `costs` is a CSV file, or a mapping from class names or ids to costs. Only `threshold` works without data.
    """
    with showing_progress(progress):
        result = recalibrate(
            Path(model),
            as_monitor(monitor),
            data,
            false_reject=false_reject,
            max_risk=max_risk,
            threshold=threshold,
            costs=costs,
            track_pattern=track_pattern,
            preprocess=preprocess,
            decode=decode,
        )
    if result.effects:
        say("\n".join(effect_lines(result.effects)))
    if result.advice:
        warn(result.advice)
    return result.monitor
