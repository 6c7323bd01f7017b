"""The latency benchmark from end to end. It needs only the plain install."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ..data._messages import say
from ..monitor import InputError, Monitor, Verdict
from ..monitor._attached import Attached
from ..monitor._format.contents import Pixels
from ._boxes.rig import DetectorRig
from ._crops.rig import ClassifierRig
from ._latency.against import FORMAT, compare, read_earlier, record_verdicts
from ._latency.bare_input import library_of
from ._latency.board import allowed_cpus, conditions, describe_board, memory_mib, pinned
from ._latency.crops import frames_of
from ._latency.paced import TimedFrames, count_misses, pace, soak
from ._latency.rig import Rig
from ._latency.start import measure_bare_start, measure_start
from ._latency.timing import (
    PERCENTILES,
    Clock,
    Timings,
    fewest_samples,
    histogram,
    interleave,
    ratios,
    summarise,
    timer_cost,
)

_MOST_FRAMES = 10_000_000
_MOST_CROPS = 1024
_USUAL_FRAMES = 3000  # enough for p99.9
_BACK_TO_BACK_SECONDS = 4  # for each lane, unless the frames are given
_PACED_SECONDS = 10
_LOG_RATE = 30.0


class UsersFunction(NamedTuple):
    call: Callable[..., Any]
    origin: str
    """FILE.py:FUNCTION, for the process that times the start."""


@dataclass(frozen=True)
class Settings:
    data: Path | None = None
    frames: int | None = None
    crops: int = 1
    rate: float | None = None
    budget_ms: float | None = None
    soak_minutes: float | None = None
    log: Path | None = None
    cold: bool = False
    threads: int = 1
    cpus: Sequence[int] | None = None
    providers: Sequence[str] = ()
    delegates: Sequence[str] = ()
    against: Path | None = None
    preprocess: UsersFunction | None = None
    decode: UsersFunction | None = None

    def __post_init__(self) -> None:
        for flag, value, most in ("--frames", self.frames, _MOST_FRAMES), ("--crops", self.crops, _MOST_CROPS):
            if value and value > most:
                raise InputError(f"{flag} is {value:,}: give at most {most:,}")
        if self.cpus and not hasattr(os, "sched_setaffinity"):
            raise InputError("this system cannot pin a process: leave --cpus out")
        if self.cpus and not set(self.cpus) <= set(range(os.cpu_count() or 1)):
            raise InputError(f"there is no CPU {max(self.cpus)}: give --cpus from 0 to {(os.cpu_count() or 1) - 1}")
        if self.log and not self.log.is_dir():
            raise InputError(f"{self.log} is not a folder: give --log one on the disk that the real log will use")

    @property
    def runtime(self) -> dict[str, Any]:
        return {"threads": self.threads, "providers": list(self.providers), "delegates": list(self.delegates)}

    @property
    def functions(self) -> dict[str, UsersFunction]:
        return {name: given for name, given in (("preprocess", self.preprocess), ("decode", self.decode)) if given}


def rig_for(model: Path, monitor: Monitor, crops: int = 1, **options: Any) -> Rig:
    """Loads the rig for the monitor's kind of model. The arguments are those of a `Rig`."""
    rigs: dict[str, type[Rig]] = {"classifier": ClassifierRig, "detector": DetectorRig}
    return rigs[monitor._task.kind](model, monitor, crops, **options)


def against_bare(
    rig: Rig, attached: Attached, frames: TimedFrames, count: int, clock: Clock
) -> dict[str, Sequence[int]]:
    """The control is a second bare session: how far it lies from the first is noise."""
    lanes = {"bare": rig.bare(), "control": rig.bare(), "monitored": rig.monitored(attached)}
    return interleave(lanes, frames, count, clock)


def _judge_all(
    rig: Rig, attached: Attached, images: list[Pixels], clock: Clock
) -> tuple[list[tuple[str, Verdict]], float]:
    """Gives each verdict with its key, and the seconds that an image takes."""
    start = clock.now()
    keyed = list(rig.judged(attached, images))
    seconds = max(clock.now() - start, 1) / 1e9 / len(images)
    for _, verdict in keyed:
        if verdict.reason == "fault":
            raise InputError(f"{verdict.explain()}; mend that first, since a failure is quicker than a verdict")
    if len(keyed) >= len(images) and all(verdict.reason == "bad_input" for _, verdict in keyed):
        raise InputError(f"no image can be judged ({keyed[0][1].explain()}): give --data real ones")
    return keyed, seconds


def _fitting(seconds: float, each: float) -> int:
    return min(max(round(seconds / each), fewest_samples(PERCENTILES["p90"])), _USUAL_FRAMES)


def _summaries(samples: dict[str, Sequence[int]]) -> dict[str, dict[str, Any]]:
    return {name: summarise(values) for name, values in samples.items()}


def _measure(model: Path, path: Path, settings: Settings, log: str | None, clock: Clock) -> Timings:
    monitor, functions = Monitor.load(path), settings.functions
    calls: dict[str, Any] = {name: function.call for name, function in functions.items()}
    if settings.budget_ms and not settings.data and monitor._task.whole_frames:
        raise InputError("drawn frames hold few boxes or none, and cannot test --budget-ms: give --data real frames")
    rig = rig_for(model, monitor, settings.crops, **calls, **settings.runtime)
    images = rig.images(settings.data)
    frames, rate = frames_of(images, settings.crops), settings.rate or (_LOG_RATE if log else None)
    date, before = datetime.now(timezone.utc).isoformat(timespec="seconds"), conditions()
    origins = {name: function.origin for name, function in functions.items()}
    start = measure_start(model, path, settings.runtime, settings.cold, rig.first_size, origins)
    start = start | {"bare": measure_bare_start(model, monitor._contents.model, settings.runtime)}

    with rig.open() as attached:
        keyed, image_seconds = _judge_all(rig, attached, images, clock)
        frame_seconds = image_seconds * settings.crops
        count = settings.frames or _fitting(_BACK_TO_BACK_SECONDS, frame_seconds)
        whole = against_bare(rig, attached, frames, count, clock)
    with rig.open(log) as attached:
        stages = rig.stages(attached, images, count, clock)

    paced, judged, dropped = None, whole["monitored"], 0
    if rate:
        logs: dict[str, str | None] = {"monitored": None} | ({"control": None, "logged": log} if log else {})
        count = settings.frames or _fitting(_PACED_SECONDS, max(1 / rate, frame_seconds))
        say(f"pacing {count:,} frames at {rate:g} Hz: about {len(logs) * count / rate:,.0f} s")
        paced = pace(rig, logs, frames, count, rate, clock)
        judged, dropped = paced.done["logged" if log else "monitored"], paced.dropped
    windows = []
    if settings.soak_minutes:
        with rig.open(log) as attached:
            windows = soak(rig, attached, frames, 60 * settings.soak_minutes, rate, settings.budget_ms, clock)
        dropped += attached.health.dropped

    result = {
        "format": FORMAT,
        "date": date,
        "board": describe_board() | {"timer_ns": timer_cost(clock), "before": before, "after": conditions()},
        "model": {"name": model.name, "sha256": monitor._contents.model.digest.hex(), "kind": monitor._task.kind},
        "monitor": {
            "name": path.name,
            "sha256": hashlib.sha256(monitor._bytes).hexdigest(),
            "threshold": monitor.threshold,
        },
        "settings": {"data": settings.data and str(settings.data), "crops": settings.crops, "rate": rate}
        | {"bare_resize": library_of(rig.preprocessing)}
        | settings.runtime,
        "start": start,
        "peak_memory_mib": memory_mib("VmHWM"),
        "frame": _summaries(whole),
        "stages": _summaries(stages),
        "paced": paced and _summaries(paced.done | {"late start": paced.late["logged" if log else "monitored"]}),
        "dropped_records": dropped if log else None,
        "histogram": histogram(judged),
        "soak": windows or None,
        "budget": _budget(settings.budget_ms, judged, windows),
        "reasons": dict(Counter(verdict.reason for _, verdict in keyed).most_common()),
        "verdicts": record_verdicts(keyed),
    }
    return Timings(result | {"ratios": _ratios(result)}, whole, paced.done if paced else {})


def _ratios(result: dict[str, Any]) -> dict[str, Any]:
    frame, paced = result["frame"], result["paced"]
    found = {f"{name} / bare": ratios(frame[name], frame["bare"]) for name in ("monitored", "control")}
    if paced and "logged" in paced:
        found |= {f"{name} / monitored": ratios(paced[name], paced["monitored"]) for name in ("logged", "control")}
    return found


def _budget(budget_ms: float | None, samples: Sequence[int], windows: list[dict[str, Any]]) -> dict[str, Any] | None:
    if (misses := count_misses(samples, budget_ms)) is None:
        return None
    return {
        "ms": budget_ms,
        "frames": len(samples) + sum(window["count"] for window in windows),
        "misses": misses + sum(window["misses"] for window in windows),
    }


def measure(model: Path, monitor: Path, settings: Settings, clock: Clock | None = None) -> Timings:
    earlier = read_earlier(settings.against) if settings.against else None
    with ExitStack() as stack:
        stack.enter_context(pinned(settings.cpus))
        if settings.cpus and (barred := set(settings.cpus) - set(allowed_cpus())):
            raise InputError(f"CPU {min(barred)} is offline, or barred to this process: leave it out of --cpus")
        # Made-up verdicts must never lie among those of a real drive.
        log = stack.enter_context(TemporaryDirectory(prefix=".bench-", dir=settings.log)) if settings.log else None
        measured = _measure(model, monitor, settings, log, clock or Clock())
    measured.result["against"] = earlier and compare(measured.result, earlier)
    return measured


def passed(result: dict[str, Any]) -> bool:
    """No frame was over budget, and no verdict differs from the earlier result's. To compare none is no pass."""
    over_budget = result["budget"] and result["budget"]["misses"]
    verdicts = result["against"] and result["against"]["verdicts"]
    return not over_budget and not (verdicts and (verdicts["different"] or not verdicts["compared"]))
