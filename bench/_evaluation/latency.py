"""The part of a `plausi bench` result that an evaluation's report shows."""

import json
from pathlib import Path

from ...monitor._format.errors import InputError
from .._latency.against import FORMAT
from .._latency.statistics import PERCENTILES
from .._latency.text import machine_name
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
    try:
        with path.open("rb") as file:
            result = json.loads(file.read(_MOST_BYTES))
        found = _essentials(result) if result["format"] == FORMAT else None
        digests = {name: str(result[name]["sha256"]) for name in ("model", "monitor")}
        json.dumps(found, allow_nan=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        found = None
    if found is None:
        raise InputError(f"{path} is not a whole result of the benchmark: write one with `plausi bench ... --json`")
    for (name, theirs), ours in zip(digests.items(), (model_sha256, monitor_sha256), strict=True):
        if theirs != ours:
            raise InputError(
                f"{path} timed another {name} (SHA-256 {theirs[:12]}, not {ours[:12]}): run `plausi bench` on this one"
            )
    return found
