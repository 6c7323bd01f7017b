"""What the node decides, apart from ROS: what to publish, what to drop and how to rate its health."""

import json
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sized
from typing import Any

from ..data._recordings.messages import Pair
from ..monitor._capture import Outcome
from ..monitor._tracking.health import Health
from ..monitor._verdict import TrackVerdict, Verdict

UNKNOWN = "UNKNOWN"
OK, WARN, ERROR, STALE = (bytes([level]) for level in range(4))  # as in DiagnosticStatus
_LEVELS = {"ok": OK, "fault": ERROR, "blind": ERROR, "silent": STALE, "frozen": STALE}  # any other state is WARN


def _track(verdict: Verdict) -> TrackVerdict | None:
    """The track that speaks for this verdict. What it has seen so far says nothing about a model that fails now."""
    return None if verdict.reason == "fault" else verdict.track


def result(verdict: Verdict, shadow: bool) -> str:
    """The class to publish. In shadow mode the monitor has no say."""
    track = _track(verdict)
    decider = verdict if shadow or track is None else track
    return str(decider.class_id) if decider.class_id is not None and (decider or shadow) else UNKNOWN


def reason(verdict: Verdict) -> str:
    """`ok`, or why the result is UNKNOWN outside shadow mode."""
    if (track := _track(verdict)) is None:
        return verdict.reason
    return "ok" if track else f"track_{track.state}"


def own_class(verdict: Verdict) -> str:
    return UNKNOWN if verdict.class_id is None else str(verdict.class_id)


def advice(verdict: Verdict) -> tuple[bytes, str, str]:
    """The level, class and reason for a detector's box. The class stays the model's own, whatever the verdict."""
    return OK if verdict else WARN, own_class(verdict), verdict.reason


def level_of(state: str) -> bytes:
    return _LEVELS.get(state, WARN)


def withholds(boxes: Sized, outcome: Outcome, health: Health, shadow: bool) -> bool:
    """Whether these boxes of a frame get no array, because an empty one would say that the road is clear."""
    is_blind = "blind" in (outcome.state, health.cameras.get(outcome.result.camera))  # a fault hides it in the state
    return bool(outcome.result.problem) or (is_blind and not boxes and not shadow)


def frame_status(outcome: Outcome) -> tuple[bytes, str, str]:
    """The level, camera and state for one frame. One that could not be judged is an error, whatever the state."""
    level = max(level_of(outcome.state), ERROR if outcome.result.problem else OK)
    return level, outcome.capture.camera or "", outcome.state


def diagnosis(health: Health, frames_lost: bool, records_lost: bool, shadow: bool) -> tuple[bytes, str]:
    """The level and its message. In shadow mode the level stays OK, since a vehicle may stop for any other."""
    troubles = {"; overloaded, dropping frames": frames_lost, "; the log is dropping records": records_lost}
    losses = [text for text, applies in troubles.items() if applies]
    level = max(level_of(health.state), WARN if losses else OK)
    return OK if shadow else level, f"{health.state}: {health.explain()}{''.join(losses)}"


def as_texts(fields: Mapping[str, Any]) -> dict[str, str]:
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in fields.items()}


class Backlog:
    """The inputs that wait for the model. When it is full the oldest makes way."""

    def __init__(self, length: int) -> None:
        self.dropped = 0
        self._pairs: deque[Pair] = deque(maxlen=length)
        self._changed = threading.Condition()
        self._ended = False

    def put(self, pairs: list[Pair]) -> None:
        with self._changed:
            for pair in pairs:
                self.dropped += len(self._pairs) == self._pairs.maxlen
                self._pairs.append(pair)
            self._changed.notify()

    def end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify()

    def __iter__(self) -> Iterator[Pair]:
        """Waits for each input, and stops when all are taken after `end`."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pairs or self._ended)
                if not self._pairs:
                    return
                pair = self._pairs.popleft()
            yield pair
