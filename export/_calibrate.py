"""`calibrate`, as a script or the command calls it."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..data._datasets.dataset import Data
from ..data._messages import say, showing_progress, warn
from ..monitor._file import refuse_other_options
from ..monitor._format.contents import as_threshold, require_threshold_for
from ..monitor._format.errors import InputError
from ..monitor._format.preprocessing import Function
from ..monitor._monitor import Monitor, as_monitor, new_monitor
from ..monitor._session import checked_model
from ..monitor._task import Decoder
from ._boxes import calibrate as boxes
from ._calibration.request import Effect, Request, effect_lines
from ._crops import calibrate as crops
from ._crops.costs import Costs
from ._match import Match
from ._options import Options
from ._settings import request_of, settings_of, with_settings

_EXPORTERS: dict[str, tuple[Callable[..., Any], str]] = {  # how each kind is calibrated, and how it is fitted anew
    "classifier": (crops.recalibrate, "refit the monitor on this data with `plausi adapt`"),
    "detector": (boxes.recalibrate, "refit the monitor with `plausi adapt`, or export again with this data added"),
}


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
        _, refit = _EXPORTERS[self.monitor._task.kind]
        return (
            f"the new threshold accepts more errors: {after:,} instead of {before:,}. A threshold only trades errors "
            f"against false rejects. To lower both, {refit}"
        )


def recalibrate(model: Path, monitor: Monitor, data: Data | None, flags: Mapping[str, Any]) -> Recalibrated:
    """`flags` are the keywords of `calibrate`."""
    request, task = Request.checked(flags["false_reject"], flags["max_risk"]), monitor._task
    threshold, costs = flags["threshold"], flags["costs"]
    require_threshold_for(task.contents.rule.score)
    if threshold is not None:
        threshold = as_threshold(threshold)
        for name in (name for name in (*Request._fields, "costs") if flags[name] is not None):
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"--threshold is deployed as it is, so {flag} would have no effect: give one of them")
    if data is None and threshold is None:
        raise InputError("give labelled images as DATA to set the threshold with, or a --threshold")
    refuse_other_options(task.kind, {name: flags[name] for name in ("max_risk", "costs", "preprocess", "decode")})
    if data is None:
        checked_model(model, task.contents.model)
        warn("without data, health still expects the old share of rejections: give DATA to measure the new one")
    before = task.contents if data is None else task.with_functions(flags["preprocess"], flags["decode"])
    options = Options(request=request, track_pattern=flags["track_pattern"], match=flags["match"] or ())
    after, effects = _EXPORTERS[task.kind][0](model, before, data, options, threshold, costs)
    has_costs = costs is not None or "--costs" in (settings_of(before) or {}).get("calibrated_with", ())
    used = [flag for flag, given in (("--costs", has_costs), ("--threshold", threshold is not None)) if given]
    keeps_request = not any(request) and (costs is not None or threshold is not None)
    after = with_settings(after, {"calibrated_with": used} | ({} if keeps_request else request_of(request)))
    return Recalibrated(new_monitor(after), effects)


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
    match: Match | None = None,
    preprocess: Function | None = None,
    decode: Decoder | None = None,
    progress: bool = False,
) -> Monitor:
    """A copy of the monitor with a new threshold. The keywords are the flags of `plausi calibrate`.

    `costs` is a CSV file, or a mapping from class names or ids to costs. Only `threshold` works without data.
    """
    flags = dict(locals())
    with showing_progress(progress):
        result = recalibrate(Path(model), as_monitor(monitor), data, flags)
    if result.effects:
        say("\n".join(effect_lines(result.effects)))
    if result.advice:
        warn(result.advice)
    return result.monitor
