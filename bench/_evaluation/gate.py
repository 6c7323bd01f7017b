"""Decides whether a monitor may ship. A requirement is met only where the data shows it at 95% confidence."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...data._messages import counted
from ...export._calibration.bounds import CONFIDENCE, Shares, fewest_tracks
from ...monitor._format.contents import Indices
from ...monitor._format.errors import InputError
from .against import CHANGES, Comparison
from .judged import MONITOR, Judged, Report
from .measures import MEASURES, measure
from .metrics import compare
from .requirements import RANKINGS, Requirement
from .slices import Slices

PASSED, FAILED, NOT_ENOUGH = "passed", "failed", "not enough data"
STATUSES = (FAILED, NOT_ENOUGH, PASSED)  # the worst first
_FEWEST_RANKED = 30  # tracks of each outcome, below which resampling is not trusted
_BOUND = f"{CONFIDENCE:.0%} bound"


def percent(share: float | None) -> str:
    """Writes a share with enough digits that a small one does not read as 0."""
    if share is None:
        return "-"
    return f"{share:.1%}" if share == 0 or abs(share) >= 0.01 else f"{100 * share:.2g}%"


def _result(status: str, cause: str, value: float | None, bound: float | None, needed: int | None = None) -> Report:
    return {"status": status, "cause": cause, "value": value, "bound": bound, "tracks_needed": needed}


def _too_few(found: str, value: float | None, bound: float | None, needed: int | None, has: int, of: str) -> Report:
    if needed is None:
        return _result(FAILED, f"{found}. No amount of such data can show that the limit holds", value, bound)
    return _result(NOT_ENOUGH, f"{found}. It needs about {needed:,} {of}, and has {has:,}", value, bound, needed)


def _share(judged: Judged, requirement: Requirement, rows: Indices | None) -> Report:
    about, limit, track = MEASURES[requirement.name], requirement.limit, judged.words.track
    measured = measure(judged, requirement.name, rows)
    figures, samples = measured.as_json(), f"{track}s with {about.whole}"
    if not measured.of:
        return _too_few(f"There are no {about.whole}", None, None, fewest_tracks(limit), 0, samples)
    value, bound = figures["by_track"], figures["bound"]
    found = f"{measured.events:,} of {measured.of:,} {about.whole} are {about.event}: {percent(figures['share'])}"
    if percent(value) != percent(figures["share"]):
        found += f", or {percent(value)} by {track}"
    found += f" ({_BOUND} {percent(bound)})"
    # Many short, easy tracks must not hide a few long, bad ones, so the plain share counts too.
    if max(value, figures["share"]) > limit:
        return _result(FAILED, found, value, bound)
    if bound <= limit:
        return _result(PASSED, found, value, bound)
    return _too_few(found, value, bound, measured.shares.needed(limit), figures["tracks"], samples)


def _ranking(judged: Judged, requirement: Requirement, rows: Indices | None) -> Report:
    chosen, name = np.arange(len(judged)) if rows is None else rows, requirement.name
    wrong, units = judged.wrong[chosen], judged.units[chosen]
    has, outcome = min((len(np.unique(units[wrong])), "wrong"), (len(np.unique(units[~wrong])), "correct"))
    samples = f"{judged.words.track}s with {outcome} predictions"
    if has < _FEWEST_RANKED:
        return _too_few("There are too few samples to resample", None, None, _FEWEST_RANKED, has, samples)
    scores = {score: judged.scores[score][chosen] for score in (MONITOR, judged.reference)}
    estimate = compare(scores, {}, wrong, units, judged.reference)[MONITOR][name]
    value, sign = estimate["value"], -1 if name == "auroc" else 1
    if value is not None and sign * value >= sign * requirement.limit:
        return _result(FAILED, f"It is {value:.4g}", value, None)
    if estimate["interval"] is None:
        return _result(NOT_ENOUGH, "A score ranks this data perfectly, so resampling gives no bound", value, None)
    bound = estimate["interval"][sign > 0]
    found = f"It is {value:.4g} ({_BOUND} {bound:.4g})"
    if sign * bound <= sign * requirement.limit:
        return _result(PASSED, found, value, bound)
    needed = math.ceil(has * ((bound - value) / (requirement.limit - value)) ** 2)
    return _too_few(found, value, bound, needed, has, samples)


def _change_in_words(name: str, figures: Report, track: str) -> str:
    return (
        f"{CHANGES[name].counted.capitalize()} went from {figures['before']:,} to {figures['after']:,}. "
        f"{track.capitalize()}s: {figures['tracks_worse']:,} worse, {figures['tracks_better']:,} better"
    )


def _change(requirement: Requirement, figures: Report, shares: Shares, track: str) -> Report:
    value, bound = figures["by_track"], figures["bound"]
    found = f"{_change_in_words(requirement.name, figures, track)}, {percent(value)} ({_BOUND} {percent(bound)})"
    if bound <= requirement.limit or value > requirement.limit:
        return _result(PASSED if bound <= requirement.limit else FAILED, found, value, bound)
    return _too_few(found, value, bound, shares.needed((requirement.limit + 1) / 2), shares.tracks, f"{track}s")


def _required(judged: Judged, slices: Slices, requirement: Requirement) -> Iterator[Report]:
    judge = _ranking if requirement.name in RANKINGS else _share
    if not requirement.where:
        yield {"slice": None} | judge(judged, requirement, None)
        return
    try:
        parts = slices.find(requirement.where)
    except InputError as error:
        raise requirement.refusal(error) from None
    for part in parts:
        yield {"slice": str(part)} | judge(judged, requirement, part.rows)


def _unlimited(text: str, passed: bool, cause: str, value: float) -> Report:
    return {"requirement": text, "limit": None, "slice": None} | _result(
        PASSED if passed else FAILED, cause, value, None
    )


def decide(
    judged: Judged,
    slices: Slices,
    requirements: Sequence[Requirement],
    comparison: Comparison | None,
    latency: Report | None,
    blocked: Sequence[str] = (),
) -> Report:
    """`passed` is None where nothing failed but the user stated no limit.

    `blocked` says why the data cannot support a decision. Then no check passes the gate.
    """
    results, track = [], judged.words.track
    changes = comparison.report["changes"] if comparison else {}
    for requirement in requirements:
        stated, name = {"requirement": requirement.text, "limit": requirement.limit}, requirement.name
        if comparison and name in changes:
            results.append(
                stated | {"slice": None} | _change(requirement, changes[name], comparison.shares[name], track)
            )
        else:
            results += [stated | result for result in _required(judged, slices, requirement)]
    for name, figures in changes.items():
        if all(requirement.name != name for requirement in requirements):
            cause = _change_in_words(name, figures, track)
            text = f"{name}: no worse than before"
            results.append(_unlimited(text, not figures["significant"], cause, figures["by_track"]))
    if latency and (budget := latency["budget"]):
        cause = f"{budget['misses']:,} of {budget['frames']:,} frames took longer on {latency['machine']}"
        result = _unlimited(f"a frame within {budget['ms']:g} ms", not budget["misses"], cause, budget["misses"])
        unreal = {"status": NOT_ENOUGH, "cause": f"{cause}, which says nothing about a real board"}
        results.append(result | unreal if latency["emulated"] else result)
    met = not results or (not blocked and all(result["status"] == PASSED for result in results))
    return {"passed": None if met and not requirements else met, "blocked": list(blocked), "results": results}


def decision(gate: Report) -> tuple[str, str]:
    """Gives the decision in a few words, and its reason."""
    statuses = [result["status"] for result in gate["results"]]
    counts = {"failed": statuses.count(FAILED), "without enough data": statuses.count(NOT_ENOUGH)}
    tally = f"{statuses.count(PASSED):,} of {counted(len(statuses), 'requirement')} met"
    tally += "".join(f", {count:,} {words}" for words, count in counts.items() if count)
    if gate["passed"] is None:
        return "No decision", "no limit was stated with --require"
    if gate["blocked"]:
        return "Do not ship", "the data cannot support a decision" + (f"; {tally}" if any(counts.values()) else "")
    return "Ready to ship" if gate["passed"] else "Do not ship", tally


def subject(result: Report) -> str:
    """The requirement, with the slice where a * leaves it open."""
    text = str(result["requirement"])
    return f"{text} ({result['slice']})" if result["slice"] and "*" in text else text
