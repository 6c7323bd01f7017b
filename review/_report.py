"""From logs to one HTML file that needs nothing else."""

import hashlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..monitor._crops.verdict import UNCLEAR
from ..monitor._format.errors import InputError
from ..monitor._format.files import require_distinct, require_writable, write_atomically
from ._cards import cards, headings
from ._clusters import cluster_events
from ._database import asset, scratch_database
from ._events import load_events
from ._logs import Logs, is_log, open_logs
from ._page.render import render
from ._severity import read_severities
from ._summary import grouping_note, losses_in_words, summarise, unit_of

_SCRIPTS = ("elements.js", "marks.js", "picker.js", "filters.js", "board.js", "detail.js", "marking.js", "review.js")
_ALARM = 2  # times the calibrated reject rate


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
    return [f"verdict {number:,}" for number in (*(bar["first_frame"] for bar in bars), summary["frames"])]


def _excess(summary: dict[str, Any]) -> str | None:
    """How far the reject rate is above the calibrated one, if that is alarming."""
    rate, calibrated = summary["reject_rate"], summary["calibrated_reject_rate"]
    if rate is None or calibrated is None or rate <= _ALARM * calibrated:
        return None
    return f"{rate / calibrated:.0f} times" if calibrated else "above"


def _page(logs: Logs, summary: dict[str, Any], shown: dict[str, Any]) -> bytes:
    knowledges = [contents.knowledge for contents in logs.monitors.values()]
    classes = {name: class_id for known in knowledges for class_id, name in zip(known.ids, known.names, strict=True)}
    rates = [bar[rate] or 0 for bar in summary["timeline"] for rate in ("reject_rate", "calibrated_reject_rate")]
    runs = sorted({file.run for file in logs.files})
    data = shown | {"classes": list(classes.items()), "totals": summary["events"], "detector": summary["detector"]}
    data |= {"runs": runs, "id": hashlib.sha256("".join(runs).encode()).hexdigest()[:16], "unclear": UNCLEAR}
    return render(
        asset("review.html"),
        script="\n".join(map(asset, _SCRIPTS)),
        style=asset("review.css"),
        summary=summary,
        data=data,
        unit=unit_of(summary),
        losses=losses_in_words(summary),
        excess=_excess(summary),
        grouping_note=grouping_note(summary),
        ceiling=max(1, math.ceil(10 * max(rates, default=0))) / 10,
        ticks=_ticks(summary),
    )


def write_report(
    paths: Sequence[Path],
    output: Path,
    severity: Path | None = None,
    model: Path | None = None,
    preprocess: Callable[..., Any] | None = None,
) -> dict[str, Any]:
    """Reviews the logs in `paths`, files or folders, into the page `output`. Returns the summary.

    With `model`, embeddings that the logs lack are computed from their crops.
    """
    require_writable(output)
    require_distinct(output, severity, model)
    if output.is_file() and is_log(output):
        raise InputError(f"{output} is a log, and would be overwritten: name an .html file to write")
    logs = open_logs(paths)
    knowledges = [contents.knowledge for contents in logs.monitors.values()]
    severities = read_severities(severity, knowledges) if severity else {}
    with scratch_database() as database:
        integrity = load_events(database, logs)
        cluster_events(database, logs, severities, model, preprocess)
        summary = summarise(database, logs, integrity)
        events, images = cards(database, logs, len(summary["timeline"]), summary["frames"])
        shown = {"events": events, "images": images, "clusters": headings(database, logs)}
    write_atomically(output, _page(logs, summary, shown))
    integrity.warn()
    return summary
