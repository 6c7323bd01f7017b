"""The events that a page shows, with their thumbnails, within a size that a browser opens at once."""

import base64
import io
from collections import defaultdict
from typing import Any

from jinja2.utils import htmlsafe_json_dumps
from PIL import Image

from ..data._images import read_image
from ._database import Database, asset
from ._events import expected_of, finding
from ._logs import Logs
from ._reading import Place, crops_at

MAX_EVENTS = {False: 4000, True: 1000}  # rejections, accepts
_MAX_THUMBNAILS = 8000
_TEXT_BYTES, _PICTURE_BYTES = 6_000_000, 15_000_000
_PICTURES = 3  # of a sign's rejections and of its accepts, besides the one that stands for the event
_COPIED = (
    *("sign", "last_frame", "frames", "rejected", "state", "severity", "cluster_signs"),
    *("frame", "sequence", "wall_us", "stamp", "camera", "track", "box", "latency_ns"),
    *("accepted", "reason", "class_id", "label", "score", "attributes", "clarity", "problem"),
)


def _place(row: dict[str, Any]) -> Place:
    return Place(row["file"], row["chunk"], row["sequence"])


def _thumbnail(png: bytes, side: int) -> str:
    jpeg = io.BytesIO()
    image = Image.fromarray(read_image(io.BytesIO(png)))
    image.thumbnail((side, side))
    image.save(jpeg, "JPEG", quality=90, subsampling=0, optimize=True)
    return base64.b64encode(jpeg.getvalue()).decode()


def _thumbnails(logs: Logs, queues: list[list[dict[str, Any]]]) -> dict[Place, str]:
    """Every event's first picture comes before any event's second."""
    turns = (queue[turn] for turn in range(2 * _PICTURES + 1) for queue in queues if turn < len(queue))
    places = list(dict.fromkeys(map(_place, turns)))[:_MAX_THUMBNAILS]
    side = 96 if len(places) < 2000 else 48
    made = {place: _thumbnail(png, side) for place, png in crops_at(logs, places)}
    kept, room = {}, _PICTURE_BYTES
    for place in places:
        room -= len(made[place]) + 4
        if room < 0:
            break
        kept[place] = made[place]
    return kept


def _card(logs: Logs, row: dict[str, Any]) -> dict[str, Any]:
    file = logs.files[row["file"]]
    contents = logs.monitors.get(file.monitor)
    return {name: row[name] for name in _COPIED} | {
        "run": file.run,
        "cluster": f"{row['cluster']:016x}",
        "finding": finding(logs, row),
        "groups": logs.groups(file),
        "expected": expected_of(logs, row),
        "threshold": contents.threshold if contents else file.start.get("threshold"),
    }


def cards(database: Database, logs: Logs) -> tuple[list[dict[str, Any]], list[str]]:
    """The events, and the JPEGs that their `pictures` index."""
    chosen = (database.rows(asset("chosen.sql"), accepted=kind, most=most) for kind, most in MAX_EVENTS.items())
    rows = sorted((row for kind in chosen for row in kind), key=lambda row: row["turn"])
    database.add_table("chosen_signs", {"sign": "BIGINT"}, ([row["sign"]] for row in rows))
    of_sign = defaultdict(list)
    for picture in database.rows(asset("pictures.sql"), most=_PICTURES):
        of_sign[picture["sign"]].append(picture)
    queues = []
    for row in rows:
        others = [picture for picture in of_sign[row["sign"]] if picture["sequence"] != row["sequence"]]
        queues.append([row, *sorted(others, key=lambda other: other["accepted"] != row["accepted"])][not row["crop"] :])
    thumbnails = _thumbnails(logs, queues)
    indexes = {place: index for index, place in enumerate(thumbnails)}
    events, room = [], _TEXT_BYTES
    for row, queue in zip(rows, queues, strict=True):
        pictures = [
            {"image": indexes[place], "accepted": picture["accepted"], "label": picture["label"]}
            for picture in queue
            if (place := _place(picture)) in indexes
        ]
        card = _card(logs, row) | {"pictures": pictures}
        room -= len(htmlsafe_json_dumps(card))
        if room < 0:
            break
        events.append(card)
    return events, list(thumbnails.values())
