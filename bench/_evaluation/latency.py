"""The part of a `plausi bench` result that an evaluation's report shows."""

import json
from pathlib import Path

from ...monitor._format.errors import InputError
from .._latency.against import FORMAT
from .._latency.statistics import PERCENTILES
from .._latency.text import machine_name
from .._saved import read_saved
from .judged import Report

_MOST_BYTES = 64 << 20


def _essentials(result: Report) -> Report:
    rows = {name: result["frame"][name] for name in ("bare", "monitored")}
    rows |= {f"paced {name}": row for name, row in (result["paced"] or {}).items() if name in ("monitored", "logged")}
    budget = result["budget"]
    return {
        "date": str(result["date"]),
        "machine": machine_name(result["board"]),
        "threads": int(result["settings"]["threads"]),
        "frame_us": {
            name: {key: None if row[key] is None else float(row[key]) for key in (*PERCENTILES, "max")}
            for name, row in rows.items()
        },
        "budget": budget
        and {"ms": float(budget["ms"]), "frames": int(budget["frames"]), "misses": int(budget["misses"])},
    }


def read_latency(path: Path, model_sha256: str, monitor_sha256: str) -> Report:
    def take(result: Report) -> tuple[Report, dict[str, str]]:
        found = _essentials(result)
        json.dumps(found, allow_nan=False)
        return found, {name: str(result[name]["sha256"]) for name in ("model", "monitor")}

    due = "the benchmark: write one with `plausi bench ... --json`"
    found, digests = read_saved(path, FORMAT, _MOST_BYTES, take, due)
    for (name, theirs), ours in zip(digests.items(), (model_sha256, monitor_sha256), strict=True):
        if theirs != ours:
            raise InputError(
                f"{path} timed another {name} (SHA-256 {theirs[:12]}, not {ours[:12]}): run `plausi bench` on this one"
            )
    return found
