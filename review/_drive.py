"""What the frames of a log say about its cameras: how long each state of health lasted, and the visibility."""

from typing import Any, NamedTuple

from ..data._messages import counted
from ._database import Database


class HealthWords(NamedTuple):
    is_bad: bool
    headline: str
    details: list[str]


def drive_figures(database: Database) -> dict[str, Any]:
    """The worst state of `health` comes first. It has no `seconds` if some of its frames have no time."""
    [lanes] = database.rows("""
        SELECT count(*) AS timelines, count(DISTINCT source) AS sources, count(DISTINCT camera) AS cameras,
            count(*) FILTER (blind_frames > 0) AS blind_timelines,
            count(*) FILTER (NOT recorded) AS unrecorded_timelines
        FROM lanes""")
    [frames] = database.rows("""
        SELECT count(*) AS frames, count(*) FILTER (pictured) AS pictures, coalesce(sum(pause), 0) AS pause_seconds,
            avg(visibility) AS mean_visibility, min(visibility) AS lowest_visibility
        FROM moments WHERE recorded""")
    states = database.rows("""
        SELECT health, count(*) AS frames, CASE WHEN bool_and(timed) THEN round(sum(span), 3) END AS seconds
        FROM moments WHERE recorded GROUP BY health ORDER BY max(trouble) DESC, frames DESC, health LIMIT 20""")
    return lanes | frames | {"health": {row.pop("health"): row for row in states}}


def _extent(seconds: float | None, frames: int = 0) -> str:
    if not seconds:
        return counted(frames, "frame")
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes:,} min {rest} s" if minutes else f"{round(seconds, 2):g} s"


def health_in_words(drive: dict[str, Any], of_detector: bool) -> HealthWords:
    """The worst state leads. A log that holds no health is never called healthy."""
    if not drive["frames"]:
        return HealthWords(False, "not logged", ["frames with no box are not in this log"])
    troubles = [f"{state} for {_extent(**extent)}" for state, extent in drive["health"].items() if state != "ok"]
    if drive["pause_seconds"]:
        troubles.append(f"no frames for {_extent(drive['pause_seconds'])}")
    headline, *details = troubles or [f"ok in {counted(drive['frames'], 'frame')}"]
    if blind := drive["health"].get("blind"):
        where = f", in {drive['blind_timelines']:,} of {drive['timelines']:,} timelines"
        share = f"{blind['frames']:,} of {counted(drive['frames'], 'frame')}"
        details.insert(0, share + where if drive["timelines"] > 1 else share)
    if drive["unrecorded_timelines"]:
        details.append(f"not logged in {counted(drive['unrecorded_timelines'], 'timeline')}")
    if drive["mean_visibility"] is not None:
        details.append(f"mean visibility {drive['mean_visibility']:.0%}, lowest {drive['lowest_visibility']:.0%}")
    elif of_detector:
        details.append("no estimate of visibility, so fog may go unnoticed")
    return HealthWords(bool(troubles), headline, details)
