"""`Tracker`: folds the verdicts of a sign's frames into one verdict for the sign."""

import math
import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

from .._format.errors import InputError
from .._verdict import Verdict
from .rule import PENDING, Evidence, TrackVerdict

MOST_TRACKS = 4096


def as_id(given: Any) -> Hashable:
    """A track or camera id as a plain value, or None where it cannot name one."""
    try:
        # Detectors hand out ids as arrays and tensors, which hash by identity or not at all.
        plain: Hashable = given.item() if hasattr(given, "item") else given
        hash(plain)
        return plain if plain == plain else None
    except Exception:  # whatever the object is
        return None


def as_seconds(given: Any) -> float | None:
    try:
        seconds = float(given)
    except Exception:  # whatever the object is
        return None
    return seconds if math.isfinite(seconds) else None


class Tracker:
    """Keeps the evidence of one camera's tracks. One thread at a time.

    A track that is not seen for `forget_after` seconds starts afresh, so that its id can be used again.
    """

    def __init__(self, *, forget_after: float = 2.0) -> None:
        if not forget_after > 0:
            raise InputError(f"forget_after is {forget_after}: give a time in seconds, above 0")
        self._forget_after = forget_after
        self._tracks: OrderedDict[Hashable, Evidence] = OrderedDict()  # the longest unseen first

    def update(self, track: Hashable, verdict: Verdict, *, stamp: float | None = None) -> TrackVerdict:
        """Adds one frame, taken at `stamp` seconds or else now. A frame without a usable track id stays pending."""
        track, stamp = as_id(track), as_seconds(stamp)
        if track is None:
            return PENDING
        return self._evidence(track, time.monotonic() if stamp is None else stamp).add(verdict)

    def _evidence(self, track: Hashable, stamp: float) -> Evidence:
        tracks = self._tracks
        evidence = tracks.get(track)
        # Time also runs backwards, when a recording loops or a clock is set.
        if evidence is None or abs(stamp - evidence.stamp) > self._forget_after:
            evidence = tracks[track] = Evidence()
            if len(tracks) > MOST_TRACKS:
                tracks.popitem(last=False)
        tracks.move_to_end(track)
        evidence.stamp = stamp
        return evidence
