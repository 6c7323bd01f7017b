"""From logs to one HTML file that needs nothing else."""

import base64
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from ..monitor._explanation import UNCLEAR
from ..monitor._format.errors import InputError
from ..monitor._format.files import require_writable, write_atomically
from ._cards import cards
from ._database import asset, scratch_database
from ._events import cluster_events, load_events
from ._logs import Logs, is_log, open_logs
from ._severity import read_severities
from ._summary import counted, milliseconds, summarise

_SCRIPTS = ("elements.js", "marks.js", "detail.js", "review.js")


def _source(text: str) -> str:
    """For the content security policy, which lets the page run its own script and style, and load nothing."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _ticks(summary: dict[str, Any]) -> list[str]:
    """Where each bar of the timeline starts, and where the last ends. A recording's wall time is when it was read."""
    if not (bars := summary["timeline"]):
        return []
    if summary["live"]:
        part = slice(11, 19) if summary["start"][:10] == summary["end"][:10] else slice(5, 16)
        return [time[part].replace("T", " ") for time in (*(bar["start"] for bar in bars), bars[-1]["end"])]
    stamps = [*(bar["first_stamp"] for bar in bars), bars[-1]["last_stamp"]]
    if summary["runs"] == 1 and None not in stamps:
        return [f"{stamp - stamps[0]:,.1f} s" for stamp in stamps]
    return [f"frame {frame:,}" for frame in (*(bar["first_frame"] for bar in bars), summary["frames"])]


def _page(logs: Logs, summary: dict[str, Any], events: list[dict[str, Any]], images: list[str]) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"counted": counted, "percent": "{:.1%}".format, "grouped": "{:,}".format}
    environment.filters["milliseconds"] = milliseconds
    script, style = "\n".join(map(asset, _SCRIPTS)), asset("review.css")
    knowledges = [contents.knowledge for contents in logs.monitors.values()]
    classes = {name: class_id for known in knowledges for class_id, name in zip(known.ids, known.names, strict=True)}
    rates = [bar[rate] or 0 for bar in summary["timeline"] for rate in ("reject_rate", "calibrated_reject_rate")]
    runs = sorted({file.run for file in logs.files})
    data = {"events": events, "images": images, "classes": list(classes.items()), "totals": summary["events"]}
    return environment.from_string(asset("review.html")).render(
        summary=summary,
        data=data | {"unclear": UNCLEAR, "id": hashlib.sha256("".join(runs).encode()).hexdigest()[:16]},
        ceiling=max(1, math.ceil(10 * max(rates, default=0))) / 10,
        ticks=_ticks(summary),
        script=script,
        style=style,
        policy=f"default-src 'none'; img-src data:; script-src {_source(script)}; style-src {_source(style)}",
    )


def write_report(paths: Sequence[Path], output: Path, severity: Path | None = None) -> dict[str, Any]:
    """Reviews the logs in `paths`, files or folders, into the page `output`. Returns the summary."""
    require_writable(output)
    if output.is_file() and is_log(output):
        raise InputError(f"{output} is a log, and would be overwritten: name an .html file to write")
    logs = open_logs(paths)
    knowledges = [contents.knowledge for contents in logs.monitors.values()]
    severities = read_severities(severity, knowledges) if severity else {}
    with scratch_database() as database:
        integrity = load_events(database, logs)
        cluster_events(database, logs, severities)
        summary = summarise(database, logs, integrity)
        events, images = cards(database, logs)
    write_atomically(output, _page(logs, summary, events, images).encode(errors="replace"))
    integrity.warn()
    return summary
