"""Decides whether a monitor may ship. A requirement is met only where the data shows it at 95% confidence."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ...data._messages import counted
from ...export._calibration.bounds import CONFIDENCE, Shares, fewest_tracks
from ...monitor._format.contents import Indices, Mask
from ...monitor._format.errors import InputError
from .against import CHANGES, Comparison
from .judged import MONITOR, Judged, Report
from .measures import HIGHER_IS_BETTER, HOTA, MEASURES, RATES, Measured, measure
from .metrics import compare
from .requirements import RANKINGS, Requirement
from .slices import Columns, Slices

PASSED, FAILED, NOT_ENOUGH = "passed", "failed", "not enough data"
STATUSES = (FAILED, NOT_ENOUGH, PASSED)  # the worst first
_FEWEST_RANKED = 30  # tracks of each outcome, below which resampling is not trusted
_BOUND = f"{CONFIDENCE:.0%} bound"


def percent(share: float | None) -> str:
    """Writes a share with enough digits that a small one does not read as 0."""
    if share is None:
        return "-"
    return f"{share:.1%}" if share == 0 or abs(share) >= 0.01 else f"{100 * share:.2g}%"


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}" if 0 < value < 0.01 else f"{value:.3f}"


def _writer(name: str) -> Callable[[float | None], str]:
    return number if name in (*RATES, HOTA) else percent


def _result(status: str, cause: str, value: float | None, bound: float | None, needed: int | None = None) -> Report:
    return {"status": status, "cause": cause, "value": value, "bound": bound, "tracks_needed": needed}


def _too_few(found: str, value: float | None, bound: float | None, needed: int | None, has: int, of: str) -> Report:
    if needed is None:
        return _result(FAILED, f"{found}. No amount of such data can show that the limit holds", value, bound)
    return _result(NOT_ENOUGH, f"{found}. It needs about {needed:,} {of}, and has {has:,}", value, bound, needed)


def not_measured(cause: str) -> Report:
    return _result(NOT_ENOUGH, cause, None, None)


def judge_mean(requirement: Requirement, measured: Measured, found: str, whole: str, track: str) -> Report:
    """`found` says what was counted among the `whole`. Where higher is better, `measured` holds the shortfall."""
    higher, samples = requirement.name in HIGHER_IS_BETTER, f"{track}s with {whole}"
    limit, write = 1 - requirement.limit if higher else requirement.limit, _writer(requirement.name)
    if not measured.of:
        return _too_few(f"There are no {whole}", None, None, fewest_tracks(limit), 0, samples)
    figures = [*map(measured.as_json().__getitem__, ("share", "by_track", "bound"))]
    plain, value, bound = (1 - figure if higher else figure for figure in figures)
    found += f": {write(plain)}" + (f", or {write(value)} by {track}" if write(value) != write(plain) else "")
    found += f" ({_BOUND} {write(bound)})"
    # Many short, easy tracks must not hide a few long, bad ones, so the plain share counts too.
    if max(figures[:2]) > limit:
        return _result(FAILED, found, value, bound)
    if figures[2] <= limit:
        return _result(PASSED, found, value, bound)
    return _too_few(found, value, bound, measured.shares.needed(limit / measured.top), measured.shares.tracks, samples)


def _share(judged: Judged, requirement: Requirement, rows: Indices | None) -> Report:
    about, measured = MEASURES[requirement.name], measure(judged, requirement.name, rows)
    found = f"{measured.events:,} of {measured.of:,} {about.whole} are {about.event}"
    return judge_mean(requirement, measured, found, about.whole, judged.words.track)


def judge_resampled(
    requirement: Requirement, estimated: Callable[[], Report], wrong: Mask, units: Indices, track: str
) -> Report:
    """Judges a figure by the worse end of its bootstrap interval."""
    has, outcome = min((len(np.unique(units[wrong])), "wrong"), (len(np.unique(units[~wrong])), "correct"))
    samples = f"{track}s with {outcome} predictions"
    if has < _FEWEST_RANKED:
        return _too_few("There are too few samples to resample", None, None, _FEWEST_RANKED, has, samples)
    estimate = estimated()
    value, sign = estimate["value"], -1 if requirement.name in HIGHER_IS_BETTER else 1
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


def _ranking(judged: Judged, requirement: Requirement, rows: Indices | None) -> Report:
    chosen = np.arange(len(judged)) if rows is None else rows
    wrong, units = judged.wrong[chosen], judged.units[chosen]

    def estimated() -> Report:
        scores = {score: judged.scores[score][chosen] for score in (MONITOR, judged.reference)}
        return compare(scores, {}, wrong, units, judged.reference)[MONITOR][requirement.name]

    return judge_resampled(requirement, estimated, wrong, units, judged.words.track)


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


def slices_of(requirement: Requirement, columns: Columns) -> list[tuple[str | None, Indices | None]]:
    """Gives the name and the rows of each slice that the requirement holds for. None stands for the whole data."""
    if not requirement.where:
        return [(None, None)]
    try:
        return [(str(part), part.rows) for part in columns.find(requirement.where)]
    except InputError as error:
        raise requirement.refusal(error) from None


def _required(judged: Judged, slices: Slices, requirement: Requirement) -> list[Report]:
    judge = _ranking if requirement.name in RANKINGS else _share
    return [{"slice": name} | judge(judged, requirement, rows) for name, rows in slices_of(requirement, slices)]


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
    answered: Mapping[Requirement, Sequence[Report]] = {},
    withheld: str | None = None,
) -> Report:
    """`passed` is None where nothing failed but the user stated no limit.

    `blocked` says why the data cannot support a decision. Then no check passes the gate. `answered` holds the results
    that only this kind of model has. `withheld` says why meeting the requirements does not make it ready to ship.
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
            own = answered[requirement] if requirement in answered else _required(judged, slices, requirement)
            results += [stated | result for result in own]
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
    passed = None if met and not requirements else met
    gate = {"passed": passed, "ready": bool(passed and not withheld), "withheld": withheld}
    return gate | {"blocked": list(blocked), "results": results}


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
    if gate["passed"] and not gate["ready"]:
        return "No decision", f"{tally}, but {gate['withheld']}"
    return "Ready to ship" if gate["passed"] else "Do not ship", tally


def subject(result: Report) -> str:
    """The requirement, with the slice where a * leaves it open."""
    text = str(result["requirement"])
    return f"{text} ({result['slice']})" if result["slice"] and "*" in text else text
