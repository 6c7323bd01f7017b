"""From logs to one HTML file that needs nothing else."""

import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..data._table import fold, read_table, whole_number
from ..monitor._format.errors import InputError
from ..monitor._format.files import require_distinct, require_writable, write_atomically
from ..monitor._format.knowledge import UNCLEAR, Knowledge
from ._cards import cards
from ._clusters import cluster_events
from ._database import Database, asset, load_events, scratch_database
from ._findings import labels_by_class
from ._logs import Logs, is_log, open_logs
from ._page.render import Room, render
from ._summary import WORDS, grouping_note, health_in_words, losses_in_words, summarise
from ._timeline import FRAME_BYTES, frames, lanes, pictures, place_frames

_CLASS = ("class", "class id", "id", "label", "name", "class name")
_SEVERITY = ("severity",)
# "1.250" and "1,250" are left out: each is a fraction in some countries and over a thousand in others.
_NUMBER = re.compile(r"(?![1-9]\d{0,2}[.,]\d{3}$)\+?\d{1,9}(?:[.,]\d+)?")
_SCRIPTS = ("elements", "marks", "picker", "filters", "board", "timeline", "viewer", "detail", "marking", "review")
_PAGE_BYTES = 19_900_000
_ALARM = 2  # times the calibrated reject rate


def _names(cell: str, knowledges: Sequence[Knowledge]) -> set[str]:
    number, key = whole_number(cell), fold(cell)
    classes = (pair for knowledge in knowledges for pair in zip(knowledge.ids, knowledge.names, strict=True))
    return {name for class_id, name in classes if class_id == number or fold(name) == key}


def read_severities(path: Path, knowledges: Sequence[Knowledge]) -> dict[str, float]:
    """Reads each class's severity, by its name."""
    table = read_table(path, _CLASS, _SEVERITY)
    classes, values = table.required_column(_CLASS), table.required_column(_SEVERITY)
    severities: dict[str, float] = {}
    for row in table.rows:
        where, cell, text = f"{path}, row {row.number}", row.cells[classes], row.cells[values]
        if not text:
            continue
        if not _NUMBER.fullmatch(text):
            raise InputError(f"{where}: the severity {text!r} is no plain number from 0 up; write it as 3 or 2.5")
        if not (names := _names(cell, knowledges)):
            raise InputError(f"{where}: no monitor in the logs has the class {cell!r}; give a class's name or id")
        if len(names) > 1:
            choices = " or ".join(map(repr, sorted(names)))
            raise InputError(f"{where}: {cell!r} could be {choices}; give a name or an id that only one class has")
        name, severity = names.pop(), float(text.replace(",", "."))
        if severities.setdefault(name, severity) != severity:
            raise InputError(f"{where}: {name!r} already has another severity; remove one of the rows")
    if not severities:
        raise InputError(f"{path} gives no severities: add a row for each class that matters")
    return severities


def _excess(summary: dict[str, Any]) -> str | None:
    """How far the reject rate is above the calibrated one, if that is alarming."""
    rate, calibrated = summary["unrecognised_rate"], summary["calibrated_reject_rate"]
    if rate is None or calibrated is None or rate <= _ALARM * calibrated:
        return None
    return f"{rate / calibrated:.0f} times" if calibrated else "above"


def _page(logs: Logs, summary: dict[str, Any], shown: dict[str, Any]) -> bytes:
    knowledges = [contents.knowledge for contents in logs.monitors.values()]
    classes = {name: class_id for known in knowledges for class_id, name in zip(known.ids, known.names, strict=True)}
    runs, words = sorted({file.run for file in logs.files}), WORDS[logs.kind]
    data = shown | {"classes": list(classes.items()), "totals": summary["events"], "words": words._asdict()}
    data["subjects"] = [subject.name for known in knowledges for subject in known.subjects]
    data["labels"] = [pair for contents in logs.monitors.values() for pair in labels_by_class(contents).items()]
    data |= {"runs": runs, "id": hashlib.sha256("".join(runs).encode()).hexdigest()[:16], "unclear": UNCLEAR}
    return render(
        asset("review.html"),
        script="\n".join(asset(f"{name}.js") for name in _SCRIPTS),
        style=asset("review.css") + asset("timeline.css"),
        summary=summary,
        data=data | {"drive": summary["drive"]},
        unit=words.unit,
        words=words,
        losses=losses_in_words(summary),
        health=health_in_words(summary["drive"], logs.of_detector),
        excess=_excess(summary),
        grouping_note=grouping_note(summary),
    )


def _shown(database: Database, logs: Logs, room: Room) -> dict[str, Any]:
    shown: dict[str, Any] = {"pictures": pictures(database, logs, room), "lanes": lanes(database, room)}
    shown |= cards(database, logs, room, spare=FRAME_BYTES)
    return shown | {"frames": frames(database, len(shown["lanes"]), room)}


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
        place_frames(database, logs)
        summary = summarise(database, logs, integrity)
        shown = _shown(database, logs, Room(_PAGE_BYTES - len(_page(logs, summary, {}))))
    write_atomically(output, _page(logs, summary, shown))
    integrity.warn()
    return summary
