"""What a vehicle would make of each object: its crops' verdicts, folded by the tracker in the data's order."""

import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...export._examples import NO_ROW
from ...monitor._format.knowledge import Knowledge
from ...monitor._tracking.tracker import Tracker
from ...monitor._verdict import Verdict
from .._evaluation.judged import TRACK_OUTCOMES
from .scoring import Scored


class Followed(NamedTuple):
    known: bool
    outcome: str
    """After its last crop."""
    frames: int
    """Until that outcome was reached for good. For a pending object, all that it had."""
    ever_wrong: bool
    first_accepted: bool | None
    """Whether the first accepted frame was right."""


def follow(verdicts: Sequence[Verdict], truth: int | None) -> Followed:
    tracker = Tracker()
    states = [tracker.update(0, verdict, stamp=0.0) for verdict in verdicts]  # no time passes, so nothing is forgotten
    last = states[-1]
    outcome = last.state if not last else "confirmed_right" if last.class_id == truth else "confirmed_wrong"
    unsettled = max((count for count, state in enumerate(states, 1) if state != last), default=0)
    return Followed(
        known=truth is not None,
        outcome=outcome,
        frames=len(states) if outcome == "pending" else unsettled + 1,
        ever_wrong=any(state and state.class_id != truth for state in states),
        first_accepted=next((verdict.class_id == truth for verdict in verdicts if verdict), None),
    )


def _summary(objects: Sequence[Followed]) -> dict[str, Any]:
    summary: dict[str, Any] = {"signs": len(objects)}
    for outcome in TRACK_OUTCOMES:
        frames = [one.frames for one in objects if one.outcome == outcome]
        median, most = (statistics.median(frames), max(frames)) if frames else (None, None)
        summary[outcome] = {"count": len(frames), "median_frames": median, "most_frames": most}
    firsts = [one.first_accepted for one in objects]
    return summary | {
        "ever_confirmed_wrong": sum(one.ever_wrong for one in objects),
        "first_accepted_frame": {"right": firsts.count(True), "wrong": firsts.count(False), "none": firsts.count(None)},
    }


def by_track(scored: Scored, knowledge: Knowledge) -> dict[str, Any] | None:
    """A track's true class is its commonest label."""
    tracks, objects = scored.data.tracks, []
    if tracks is None:
        return None
    order = np.argsort(tracks, kind="stable")
    for frames in np.split(order, np.flatnonzero(np.diff(tracks[order])) + 1):
        row = statistics.mode(scored.data.labels[frames].tolist())
        objects.append(follow([scored.verdicts[i] for i in frames], None if row == NO_ROW else knowledge.ids[row]))
    unknown = [one for one in objects if not one.known]
    return _summary(objects) | {"unknown": _summary(unknown) if unknown else None}
