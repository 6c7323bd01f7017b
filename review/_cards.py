"""The events that a page shows, with their thumbnails, within a size that a browser opens at once."""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from ..data._images import read_image
from ..monitor._format.contents import Pixels
from ..monitor._image.placement import Surroundings
from ._database import Database, asset
from ._findings import expected_of, finding
from ._logs import Logs
from ._page.render import Room, thumbnail
from ._reading import Place, crops_at, pictures_at

Row = dict[str, Any]

MAX_EVENTS = {False: 4000, True: 1000}  # rejections, accepts
_MAX_BOX_EVENTS = {False: 2000, True: 2000}  # a box's card brings a larger crop, and most that teach are accepts
_MAX_THUMBNAILS = 8000
_MAX_SEQUENCES = 500_000  # shared among the events, by which the page finds the event of a mark
_TEXT_BYTES, _PICTURE_BYTES = 7_000_000, 15_000_000
_PICTURES = 3  # of an object's rejections and of its accepts, besides the one that stands for the event
_OUTLINE = (255, 230, 0)
_COPIED = (
    *("object", "verdicts", "rejected", "state", "severity", "oddness", "doubt"),
    *("verdict", "sequence", "wall_us", "stamp", "camera", "track", "box", "frame", "source", "number", "path"),
    *("accepted", "reason", "class_id", "label", "score", "attributes", "clarity", "problem", "confidence", "evidence"),
    *("subject", "crop", "probability", "teaches"),
)


class _Thumbnail(NamedTuple):
    url: str
    inside: list[float]
    """The box, in shares of the picture's width and height."""
    brightness: int
    """The mean within the box, from 0 to 255."""


def _thumbnail(pixels: Pixels, box: list[float] | None, side: int) -> _Thumbnail:
    """A detector's crop shows the box in its surroundings, so it gets more pixels, and the box an outline."""
    if not box:
        return _Thumbnail(thumbnail(pixels, side), [0, 0, 1, 1], round(pixels.mean()))
    side, longest = side * 5 // 3, max(pixels.shape[:2])
    inside = np.clip(np.divide(box, pixels.shape[1::-1] * 2), -9, 9).round(3).tolist()
    left, top, right, bottom = np.clip([*box[:2], box[0] + box[2] + 1, box[1] + box[3] + 1], 0, longest).astype(int)
    within = pixels[top:bottom, left:right]
    brightness = round((within if within.size else pixels).mean())
    if min(pixels.shape[:2]) * side >= longest:
        image = ImageOps.scale(Image.fromarray(pixels), side / longest)
        x, y, width, height = np.clip(np.multiply(box, side / longest), 0, side)
        ImageDraw.Draw(image).rectangle((x - 2, y - 2, x + width + 1, y + height + 1), outline=_OUTLINE, width=2)
        pixels = np.asarray(image)
    return _Thumbnail(thumbnail(pixels, side, photo=True), inside, brightness)


def _crops(logs: Logs, rows: Mapping[Place, Row]) -> Iterator[tuple[Place, Pixels, list[float] | None]]:
    """Gives each verdict's crop, and its box in that. A box with no crop of its own is cut from its frame's picture."""
    for place, stored in crops_at(logs, (place for place, row in rows.items() if row["crop"])):
        yield place, read_image(io.BytesIO(stored)), rows[place]["crop_box"]
    of_picture = defaultdict(list)
    for place in (place for place, row in rows.items() if not row["crop"]):
        of_picture[Place.of(rows[place]["picture"])].append(place)
    for picture, stored in pictures_at(logs, of_picture):
        frame = read_image(io.BytesIO(stored))
        for place in of_picture[picture]:
            scale = frame.shape[1] / rows[place]["picture"]["width"]
            yield place, *Surroundings(frame, [side * scale for side in rows[place]["box"]]).cut()


def _thumbnails(logs: Logs, queues: list[list[Row]]) -> dict[Place, _Thumbnail]:
    """Every event's first picture comes before any event's second."""
    turns = (queue[turn] for turn in range(2 * _PICTURES + 1) for queue in queues if turn < len(queue))
    rows = dict(islice({Place.of(row): row for row in turns}.items(), _MAX_THUMBNAILS))
    side = 96 if len(rows) < 1500 else 64 if len(rows) <= 2500 else 48
    made = {place: _thumbnail(pixels, box, side) for place, pixels, box in _crops(logs, rows)}
    return {place: made[place] for place in rows}


def _card(logs: Logs, row: Row, extent: Row) -> Row:
    file = logs.files[row["file"]]
    sequences = sorted({row["sequence"], *extent["sequences"]})
    return {name: row[name] for name in _COPIED} | {
        "run": file.run,
        "cluster": f"{row['cluster']:016x}",
        "finding": finding(logs, row),
        "groups": row["attributes"] and logs.groups(file),
        "expected": row["attributes"] and expected_of(logs, row),
        "threshold": logs.threshold(file),
        "bins": extent["bins"],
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
        own = [row] if row["crop"] or row["picture"] else []
        queues.append(own + sorted(others, key=lambda other: other["accepted"] != row["accepted"]))
    return queues


def _headings(database: Database, logs: Logs) -> dict[str, Row]:
    rows = database.rows("""
        FROM clusters JOIN verdicts ON verdicts.rowid = typical
        WHERE cluster IN (SELECT cluster FROM events JOIN chosen USING (object, accepted))""")
    copied = ("place", "severity", "label", "predictions", "rejections", "accepts", "recognised", "lesson")
    return {
        f"{row['cluster']:016x}": {name: row[name] for name in copied} | {"finding": finding(logs, row)} for row in rows
    }


def cards(database: Database, logs: Logs, room: Room, spare: int) -> Row:
    """Gives the `events`, their `clusters`, and the `images` that their `pictures` index. Leaves `spare` bytes."""
    limits = _MAX_BOX_EVENTS if logs.of_detector else MAX_EVENTS
    chosen = (database.rows(asset("chosen.sql"), accepted=kind, most=most) for kind, most in limits.items())
    rows = sorted((row for kind in chosen for row in kind), key=lambda row: row["turn"])
    columns = {"object": "BIGINT", "accepted": "BOOLEAN"}
    database.add_table("chosen", columns, ([row["object"], row["accepted"]] for row in rows))
    found = database.rows(asset("extents.sql"), most=_MAX_SEQUENCES // max(len(rows), 1))
    extents = {(extent["object"], extent["accepted"]): extent for extent in found}
    queues, headings = _queues(database, rows), _headings(database, logs)
    thumbnails = _thumbnails(logs, queues)
    indexes = {place: index for index, place in enumerate(thumbnails)}

    def described() -> Iterator[tuple[Row, Row]]:
        """Each card, with its cluster's heading if it is the first of that cluster."""
        for row, queue in zip(rows, queues, strict=True):
            card = _card(logs, row, extents[row["object"], row["accepted"]])
            card["pictures"] = [
                {"image": indexes[place], "inside": thumbnails[place].inside}
                | {name: picture[name] for name in ("accepted", "label", "sequence")}
                for picture in queue
                if (place := Place.of(picture)) in indexes
            ]
            card["brightness"] = thumbnails[Place.of(queue[0])].brightness if card["pictures"] else None
            cluster = card["cluster"]
            yield card, {cluster: headings.pop(cluster)} if cluster in headings else {}

    taken = room.take(described(), _TEXT_BYTES)
    images = room.take((made.url for made in thumbnails.values()), min(_PICTURE_BYTES, room.left - spare))
    for card, _ in taken:
        card["pictures"] = [picture for picture in card["pictures"] if picture["image"] < len(images)]
    clusters = {cluster: heading for _, first in taken for cluster, heading in first.items()}
    return {"events": [card for card, _ in taken], "clusters": clusters, "images": images}
