"""A page's timeline, and the frames and pictures that it leads to. Bins and frames are lists, to save room."""

import io
from itertools import groupby
from operator import itemgetter
from typing import Any

from ..data._images import read_image
from ..monitor._tracking.health import SILENCE
from ._database import Database, asset
from ._logs import Logs
from ._page.render import Room, thumbnail
from ._reading import Place, pictures_at

FRAME_BYTES = 3_500_000
_LANE_BYTES, _PICTURE_BYTES = 2_000_000, 4_500_000
_LANE_BINS, _PAGE_BINS = 241, 20_000
_MAX_LANES, _MAX_FRAMES, _MAX_BOXES, _MAX_PICTURES = 2000, 20_000, 80_000, 200


def place_frames(database: Database, logs: Logs) -> None:
    """Makes the tables `lanes` and `every_frame`, and the views `moments` and `in_frame`."""
    settings = {"silence": SILENCE, "lane_bins": _LANE_BINS, "page_bins": _PAGE_BINS, "of_detector": logs.of_detector}
    for name, value in settings.items():
        database.connection.execute(f"SET VARIABLE {name} = {value}")
    database.connection.execute(asset("timeline.sql"))


def pictures(database: Database, logs: Logs, room: Room) -> list[str]:
    """Lanes take turns, and so do the reasons for which pictures were kept. Makes the table `held_pictures`."""
    rows = database.rows(f"""
        SELECT id, frames.file, chunk, frame FROM frames JOIN moments USING (id)
        WHERE pictured AND lane < {_MAX_LANES}
        ORDER BY row_number() OVER (PARTITION BY lane, picture ORDER BY hash(id)), picture <> 'health', lane, id
        LIMIT {_MAX_PICTURES}""")
    ids = {Place(row["file"], row["chunk"], row["frame"]): row["id"] for row in rows}
    side = 960 if len(ids) <= 50 else 640
    made = {at: thumbnail(read_image(io.BytesIO(jpeg)), side, photo=True) for at, jpeg in pictures_at(logs, ids)}
    held = room.take((made[place] for place in ids), _PICTURE_BYTES)
    columns = {"id": "BIGINT", "image": "INTEGER"}
    database.add_table("held_pictures", columns, zip(ids.values(), range(len(held)), strict=False))
    return held


def lanes(database: Database, room: Room) -> list[dict[str, Any]]:
    """The lanes with their bins, the most troubled first. Call `pictures` first."""
    database.connection.execute(asset("bins.sql"), {"lanes": _MAX_LANES})
    bins = groupby(database.stream("FROM bins ORDER BY bin"), itemgetter(0))
    rows = database.rows(f"""
        SELECT run, source, camera, frames, recorded, timed, round(length, 3) AS length, calibrated
        FROM lanes JOIN files USING (file) ORDER BY lane LIMIT {_MAX_LANES}""")
    described = [row | {"bins": [part[1:] for part in own]} for row, (_, own) in zip(rows, bins, strict=True)]
    return room.take(described, _LANE_BYTES)


def frames(database: Database, lane_count: int, room: Room) -> list[list[Any]]:
    """As many frames of the first lanes as there is room for. Call `lanes` and `cards` first."""
    rows = database.rows(asset("held_frames.sql"), lanes=lane_count, frames=_MAX_FRAMES, boxes=_MAX_BOXES)
    return sorted(room.take((list(row.values()) for row in rows), FRAME_BYTES), key=itemgetter(0))
