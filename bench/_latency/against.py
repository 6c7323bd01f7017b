"""Compares a result with an earlier one: the times, and the verdicts on the crops that both saw."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ...monitor._verdict import Verdict
from .._saved import read_saved
from .timing import PERCENTILES, ratios

FORMAT = "plausi bench 1"
TOLERANCE = 1e-3  # of a score; another CPU rounds in another order
_MOST_BYTES = 64 << 20


class Recorded(NamedTuple):
    class_id: int | None
    accepted: bool
    score: float | None


class Earlier(NamedTuple):
    """What a comparison needs of a result."""

    cpu: str
    emulated: bool
    digests: tuple[str, str]
    settings: dict[str, Any]
    times: dict[str, dict[str, float | None]]
    verdicts: dict[str, Recorded]


def record_verdicts(keyed: Iterable[tuple[str, Verdict]]) -> dict[str, Recorded]:
    return {key: Recorded(verdict.class_id, verdict.accepted, verdict.score) for key, verdict in keyed}


def _number(value: Any) -> float | None:
    return None if value is None else float(value)


def _essentials(result: dict[str, Any]) -> Earlier:
    paced = {f"paced {name}": row for name, row in (result["paced"] or {}).items()}
    rows = result["frame"] | result["stages"] | paced
    return Earlier(
        cpu=str(result["board"]["cpu"]),
        emulated=bool(result["board"]["emulated"]),
        digests=(result["model"]["sha256"], result["monitor"]["sha256"]),
        settings={name: result["settings"][name] for name in ("crops", "threads", "rate", "providers", "delegates")},
        times={name: {p: _number(row[p]) for p in PERCENTILES} for name, row in rows.items()},
        verdicts={key: Recorded(id, ok, _number(score)) for key, (id, ok, score) in result["verdicts"].items()},
    )


def read_earlier(path: Path) -> Earlier:
    return read_saved(
        path, FORMAT, _MOST_BYTES, _essentials, "this benchmark: write one with `plausi bench ... --json`"
    )


def compare_verdicts(here: dict[str, Recorded], there: dict[str, Recorded], threshold: float) -> dict[str, Any]:
    """A verdict differs in its class or its acceptance. The latter is excused if both scores touch the threshold."""
    shared, borderline, different, gap = sorted(here.keys() & there.keys()), 0, 0, 0.0
    for key in shared:
        ours, theirs = here[key], there[key]
        scores = [score for score in (ours.score, theirs.score) if score is not None]
        if ours.class_id != theirs.class_id:
            different += 1
            continue
        if len(scores) == 2:
            gap = max(gap, abs(scores[0] - scores[1]))
        if ours.accepted != theirs.accepted:
            excused = sum(abs(score - threshold) <= TOLERANCE for score in scores) == 2
            borderline += excused
            different += not excused
    return {"compared": len(shared), "borderline": borderline, "different": different, "largest_score_gap": gap}


def compare(result: dict[str, Any], earlier: Earlier) -> dict[str, Any]:
    """`verdicts` is None if the model or the monitor is another."""
    now = _essentials(result)
    verdicts = compare_verdicts(now.verdicts, earlier.verdicts, result["monitor"]["threshold"])
    return {
        "cpu": earlier.cpu,
        "emulated": earlier.emulated,
        "other_settings": {name: value for name, value in earlier.settings.items() if value != now.settings[name]},
        "ratios": {name: ratios(row, earlier.times[name]) for name, row in now.times.items() if name in earlier.times},
        "verdicts": verdicts if now.digests == earlier.digests else None,
    }
