"""The events that a page shows, with their thumbnails, within a size that a browser opens at once."""

import io
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps
from PIL import Image, ImageDraw, ImageOps

from ..data._images import read_image
from ._database import Database, asset
from ._findings import expected_of, finding
from ._logs import Logs
from ._page.render import thumbnail
from ._reading import Place, crops_at

Row = dict[str, Any]

MAX_EVENTS = {False: 4000, True: 1000}  # rejections, accepts
_MAX_THUMBNAILS = 8000
_MAX_SEQUENCES = 500_000  # shared among the events, by which the page finds the event of a mark
_TEXT_BYTES, _PICTURE_BYTES = 7_000_000, 15_000_000
_PICTURES = 3  # of an object's rejections and of its accepts, besides the one that stands for the event
_OUTLINE = (255, 230, 0)
_COPIED = (
    *("object", "verdicts", "rejected", "state", "severity", "oddness", "doubt"),
    *("verdict", "sequence", "wall_us", "stamp", "camera", "track", "box", "latency_ns"),
    *("accepted", "reason", "class_id", "label", "score", "attributes", "clarity", "problem", "confidence", "evidence"),
    "subject",
)


def _thumbnail(png: bytes, box: list[float] | None, side: int) -> str:
    """A detector's crop shows the box in its surroundings, so it gets more pixels, and the box an outline."""
    pixels = read_image(io.BytesIO(png))
    if not box:
        return thumbnail(pixels, side)
    side = side * 5 // 3
    scale = side / max(pixels.shape[:2])
    image = ImageOps.scale(Image.fromarray(pixels), scale) if min(pixels.shape[:2]) * scale >= 1 else None
    if image is None:
        return thumbnail(pixels, side)
    x, y, width, height = np.clip(np.multiply(box, scale), 0, side)
    ImageDraw.Draw(image).rectangle((x - 2, y - 2, x + width + 1, y + height + 1), outline=_OUTLINE, width=2)
    return thumbnail(np.asarray(image), side)


def _thumbnails(logs: Logs, queues: list[list[Row]]) -> dict[Place, str]:
    """Every event's first picture comes before any event's second."""
    turns = (queue[turn] for turn in range(2 * _PICTURES + 1) for queue in queues if turn < len(queue))
    boxes = {Place.of(row): row["crop_box"] for row in turns}
    places = list(boxes)[:_MAX_THUMBNAILS]
    side = 96 if len(places) < 2000 else 48
    made = {place: _thumbnail(png, boxes[place], side) for place, png in crops_at(logs, places)}
    kept, room = {}, _PICTURE_BYTES
    for place in places:
        room -= len(made[place]) + 4
        if room < 0:
            break
        kept[place] = made[place]
    return kept


def _card(logs: Logs, row: Row, extent: Row) -> Row:
    file = logs.files[row["file"]]
    contents = logs.monitors.get(file.monitor)
    sequences = sorted({row["sequence"], *extent["sequences"]})
    return {name: row[name] for name in _COPIED} | {
        "run": file.run,
        "cluster": f"{row['cluster']:016x}",
        "finding": finding(logs, row),
        "groups": logs.groups(file),
        "expected": expected_of(logs, row),
        "threshold": contents.threshold if contents else file.start.get("threshold"),
        "bars": extent["bars"],
        "steps": [later - earlier for earlier, later in pairwise([0, *sequences])],
    }


def _queues(database: Database, rows: list[Row]) -> list[list[Row]]:
    """Lists each event's crops to show, the most telling first."""
    of_object = defaultdict(list)
    for picture in database.rows(asset("pictures.sql"), most=_PICTURES):
        of_object[picture["object"]].append(picture)
    queues = []
    for row in rows:
        others = [picture for picture in of_object[row["object"]] if picture["sequence"] != row["sequence"]]
        queues.append([row, *sorted(others, key=lambda other: other["accepted"] != row["accepted"])][not row["crop"] :])
    return queues


def cards(database: Database, logs: Logs, bars: int, verdicts: int) -> tuple[list[Row], list[str]]:
    """The events, and the images that their `pictures` index. The timeline divides `verdicts` among its `bars`."""
    chosen = (database.rows(asset("chosen.sql"), accepted=kind, most=most) for kind, most in MAX_EVENTS.items())
    rows = sorted((row for kind in chosen for row in kind), key=lambda row: row["turn"])
    columns = {"object": "BIGINT", "accepted": "BOOLEAN"}
    database.add_table("chosen", columns, ([row["object"], row["accepted"]] for row in rows))
    found = database.rows(asset("extents.sql"), bars=bars, verdicts=verdicts, most=_MAX_SEQUENCES // max(len(rows), 1))
    extents = {(extent["object"], extent["accepted"]): extent for extent in found}
    queues = _queues(database, rows)
    thumbnails = _thumbnails(logs, queues)
    indexes = {place: index for index, place in enumerate(thumbnails)}
    events, room = [], _TEXT_BYTES
    for row, queue in zip(rows, queues, strict=True):
        pictures = [
            {"image": indexes[place], "accepted": picture["accepted"], "label": picture["label"]}
            for picture in queue
            if (place := Place.of(picture)) in indexes
        ]
        card = _card(logs, row, extents[row["object"], row["accepted"]]) | {"pictures": pictures}
        room -= len(htmlsafe_json_dumps(card))
        if room < 0:
            break
        events.append(card)
    return events, list(thumbnails.values())


def headings(database: Database, logs: Logs) -> dict[str, Row]:
    """What the page says of each cluster that has an event on it. Call `cards` first."""
    rows = database.rows("""
        FROM clusters JOIN verdicts ON verdicts.rowid = typical
        WHERE cluster IN (SELECT cluster FROM events JOIN chosen USING (object, accepted))""")
    copied = ("place", "severity", "label", "predictions", "rejections", "accepts", "recognised")
    return {
        f"{row['cluster']:016x}": {name: row[name] for name in copied} | {"finding": finding(logs, row)} for row in rows
    }
