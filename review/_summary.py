"""The figures of a review, for JSON and for a person. They are rates, never accuracy: a log has no labels."""

from bisect import bisect_left
from datetime import datetime, timezone
from itertools import accumulate
from typing import Any, NamedTuple

from ..data._messages import counted, milliseconds, one_line
from ..monitor._file import task_of
from ._database import Database
from ._findings import finding
from ._integrity import Integrity
from ._logs import Logs

_MAX_LISTED = 100  # problems, monitors, cameras or clusters
_BARS = 72
_LEAST_BAR = 20  # verdicts
_REJECT_RATE = "avg(is_rejection(accepted, reason)::INTEGER) AS reject_rate"
_RATE = f"""count(*) AS frames, count(*) FILTER (is_rejection(accepted, reason)) AS rejected, {_REJECT_RATE},
    count(subject) AS recognised"""
# The calibrated rate is of known classes, so it compares with the rate among crops that are no named subject.
_UNRECOGNISED_RATE = "avg(is_rejection(accepted, reason)::INTEGER) FILTER (subject IS NULL) AS unrecognised_rate"


class Wording(NamedTuple):
    """How a review speaks of one kind of model."""

    unit: str
    """What one verdict is about."""
    units: str
    no_class: str
    groups: str
    groups_hint: str
    of_boxes: bool
    """Whether a mark says real or phantom, and gives no new name."""


WORDS = {
    "classifier": Wording(
        *("crop", "crops", "no class", "Groups to name"),
        "Those that would teach the monitor most come first. Click one, untick its odd members, and press t.",
        of_boxes=False,
    ),
    "detector": Wording(
        *("box", "boxes", "background", "Groups to mark"),
        "Those that would teach the monitor most come first. Click one, untick its odd members, and press r or p.",
        of_boxes=True,
    ),
}


def _time(microseconds: int | None) -> str | None:
    if microseconds is None:
        return None
    return datetime.fromtimestamp(microseconds / 1e6, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%f")[:-3] + "Z"


def _monitors(database: Database, logs: Logs) -> list[dict[str, Any]]:
    counts = database.rows(f"""
        SELECT monitor, min(file) AS file, any_value(threshold) AS threshold, any_value(calibrated) AS calibrated,
            count(DISTINCT host) AS devices, count(sequence) AS frames, {_REJECT_RATE}
        FROM files LEFT JOIN reported USING (file)
        GROUP BY monitor ORDER BY frames DESC, monitor LIMIT {_MAX_LISTED}""")
    described = []
    for row in counts:
        start, contents = logs.files[row["file"]].start, logs.monitors.get(row["monitor"])
        model = {"name": None, "sha256": contents.model.digest.hex() if contents else None}
        described.append(
            {"sha256": row["monitor"], "model": start.get("model", model)}
            | {"score": contents.rule.score if contents else start.get("score"), "threshold": row["threshold"]}
            | {"promise": task_of(contents).guarantee() if contents else None}
            | {"caveat": task_of(contents).caveat if contents else None}
            | {"calibrated_reject_rate": row["calibrated"]}
            | {name: row[name] for name in ("frames", "reject_rate", "devices")}
            | {name: start.get(name) for name in ("device", "versions")}
        )
    return described


def _timeline(database: Database, frames: int) -> list[dict[str, Any]]:
    """Stretches of equally many verdicts, so that days between two drives take no room."""
    bars = database.rows(
        f"""SELECT min(verdict) AS first_frame, min(wall_us) AS start, max(wall_us) AS end, {_RATE},
            avg(calibrated) AS calibrated_reject_rate, min(stamp) AS first_stamp, max(stamp) AS last_stamp
        FROM reported JOIN files USING (file) GROUP BY verdict * $bars // $frames ORDER BY first_frame""",
        bars=max(1, min(_BARS, frames // _LEAST_BAR)),
        frames=frames,
    )
    return [bar | {"start": _time(bar["start"]), "end": _time(bar["end"])} for bar in bars]


def _latency(database: Database) -> dict[str, float] | None:
    """Gives a frame's latency in milliseconds. Percentiles come from bins 0.5% wide, each at its highest value."""
    bins = database.rows("""
        SELECT max(latency_ns) / 1e6 AS ms, count(*) AS frames FROM every_frame WHERE latency_ns >= 0
        GROUP BY floor(ln(latency_ns + 1) * 200) ORDER BY ms""")
    if not bins:
        return None
    below = list(accumulate(row["frames"] for row in bins))
    shares = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
    return {name: bins[bisect_left(below, share * below[-1])]["ms"] for name, share in shares.items()}


def _clusters(database: Database, logs: Logs) -> list[dict[str, Any]]:
    """Those that have rejections or a lesson, the most instructive first."""
    tops = database.rows(f"""
        WITH top AS (FROM clusters WHERE (rejections > 0 OR lesson > 0) AND place <= {_MAX_LISTED})
        FROM top JOIN verdicts ON verdicts.rowid = typical ORDER BY place""")
    return [
        {"id": f"{top['cluster']:016x}", "class_id": top["class_id"], "label": top["label"]}
        | {"finding": finding(logs, top), "signs": top["rejections"], "frames": top["rejected"]}
        | {"severity": top["severity"], "sampled_accepts": top["accepts"], "predictions": top["predictions"]}
        | {"by_embedding": top["alike"], "recognised": top["recognised"]}
        for top in tops
    ]


class HealthWords(NamedTuple):
    is_bad: bool
    headline: str
    details: list[str]


def _drive(database: Database) -> dict[str, Any]:
    """Gives the frames' figures. The worst `health` comes first, and has no `seconds` if a frame of it has no time."""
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


def _tracks(database: Database) -> dict[str, Any]:
    states = database.rows("""
        SELECT track_state, count(*) AS tracks, count(*) FILTER (rejected > 0) AS touched
        FROM objects WHERE tracked AND NOT overlooked GROUP BY track_state ORDER BY track_state""")
    return {
        "count": sum(row["tracks"] for row in states),
        "with_rejections": sum(row["touched"] for row in states),
        "last_state": {row["track_state"]: row["tracks"] for row in states if row["track_state"]},
    }


def summarise(database: Database, logs: Logs, integrity: Integrity) -> dict[str, Any]:
    [totals] = database.rows(f"""
        SELECT {_RATE}, avg(calibrated) AS calibrated_reject_rate, {_UNRECOGNISED_RATE}, count(crop) AS crops
        FROM reported JOIN files USING (file)""")
    [(start, end)] = database.stream(
        "SELECT min(wall_us), max(wall_us) FROM (SELECT wall_us FROM verdicts UNION ALL SELECT wall_us FROM frames)"
    )
    [events] = database.rows("""
        SELECT count(*) FILTER (NOT accepted) AS rejections, count(*) FILTER (accepted) AS sampled_accepts
        FROM events""")
    [plain] = database.rows("""
        SELECT count(*) AS events, count(*) FILTER (pictured) AS pictured
        FROM events WHERE oddness IS NULL AND margin IS NOT NULL""")
    reasons = database.rows(
        "SELECT reason, count(*) AS frames FROM reported GROUP BY reason ORDER BY frames DESC, reason"
    )
    cameras = f"SELECT camera, {_RATE} FROM reported GROUP BY camera ORDER BY frames DESC, camera LIMIT {_MAX_LISTED}"
    return {
        "complete": integrity.complete,
        "dropped": integrity.dropped,
        "missing": integrity.missing,
        "frames_lost": integrity.frames_dropped + integrity.frames_missing,
        "loss_known": integrity.loss_known,
        "problem_count": len(integrity.problems),
        "problems": [problem._asdict() for problem in integrity.problems[:_MAX_LISTED]],
        "files": len(logs.files),
        "runs": len({file.run for file in logs.files}),
        "task": logs.kind,
        "detector": logs.of_detector,
        "live": any(file.start.get("live", True) for file in logs.files),
        **totals | {"start": _time(start), "end": _time(end)},
        "drive": _drive(database),
        "reasons": {row["reason"]: row["frames"] for row in reasons},
        "events": events,
        "without_embedding": plain,
        "tracks": _tracks(database),
        "latency_ms": _latency(database),
        "monitors": _monitors(database, logs),
        "cameras": database.rows(cameras),
        "clusters": _clusters(database, logs),
        "timeline": _timeline(database, totals["frames"]),
    }


def losses_in_words(summary: dict[str, Any]) -> str:
    missing = f"{summary['missing']:,}"
    if not summary["loss_known"]:
        missing = f"at least {missing}" if summary["missing"] else "an unknown number"
    frames = f", {counted(summary['frames_lost'], 'frame')} lost" if summary["frames_lost"] else ""
    return f"{counted(summary['dropped'], 'verdict')} dropped, {missing} missing{frames}"


def _cluster_in_words(cluster: dict[str, Any]) -> str:
    others = cluster["predictions"] - 1
    predicted = (cluster["label"] or "nothing") + (f" and {counted(others, 'other class')}" if others > 0 else "")
    count = (
        counted(cluster["signs"], "rejected object")
        if cluster["signs"]
        else counted(cluster["sampled_accepts"], "object")
    )
    return f"{count}: predicted {predicted}, {cluster['finding']}"


def summary_lines(summary: dict[str, Any]) -> list[str]:
    extent = [counted(summary["frames"], "verdict"), counted(summary["runs"], "run"), counted(summary["files"], "file")]
    if (drive := summary["drive"])["frames"]:
        extent += [counted(drive["frames"], "frame"), counted(drive["timelines"], "timeline")]
    health = health_in_words(drive, summary["detector"])
    state = "complete" if summary["complete"] else f"INCOMPLETE ({losses_in_words(summary)})"
    rows = [("log", f"{state}: {', '.join(extent)}"), ("health", "; ".join([health.headline, *health.details]))]
    for monitor in summary["monitors"][:3]:
        digest = (monitor["sha256"] or "unknown")[:12]
        rows.append(("model", f"{monitor['model']['name'] or 'unknown'}, monitor {digest}"))
    if summary["reject_rate"] is not None:
        rate, rejected = summary["calibrated_reject_rate"], counted(summary["rejected"], WORDS[summary["task"]].unit)
        against = "" if rate is None else f", against {rate:.1%} in calibration"
        text = f"{rejected}: {summary['reject_rate']:.1%}"
        if summary["recognised"]:
            rows.append(("rejected", f"{text}, of which {summary['recognised']:,} were recognised by name"))
        if summary["unrecognised_rate"] is not None:
            others = f"{summary['unrecognised_rate']:.1%} of the other crops"
            rows.append(("rejected", (others if summary["recognised"] else text) + against))
    if (tracks := summary["tracks"])["count"]:
        states = "".join(f", {count:,} ended {state}" for state, count in tracks["last_state"].items())
        rows.append(("tracks", f"{tracks['count']:,}: {tracks['with_rejections']:,} had a rejection{states}"))
    if latency := summary["latency_ms"]:
        median, tail, most = (milliseconds(latency[name]) for name in ("p50", "p99", "max"))
        rows.append(("latency", f"of a frame: median {median}, p99 {tail}, observed maximum {most}"))
    rows += [("group", _cluster_in_words(cluster)) for cluster in summary["clusters"][:5]]
    rows += [("note", caveat) for caveat in dict.fromkeys(one["caveat"] for one in summary["monitors"]) if caveat]
    if note := grouping_note(summary):
        rows.append(("note", note))
    return [one_line(f"{name:<10}{text}") for name, text in rows]


def grouping_note(summary: dict[str, Any]) -> str | None:
    """Says so where a classifier's events could not be grouped by how they look."""
    plain = summary["without_embedding"]
    if WORDS[summary["task"]].of_boxes or not plain["events"]:
        return None
    note = f"{counted(plain['events'], 'event')} without an embedding: grouped by prediction, not by look"
    return note + (". Give --model to compute embeddings from the crops" if plain["pictured"] else "")
