"""`Tracker`: folds the verdicts of an object's crops into one verdict for the object."""

import math
from collections import Counter, OrderedDict
from collections.abc import Hashable, Sequence
from time import monotonic
from typing import Any

from .._format.errors import InputError
from .._verdict import TrackVerdict, Verdict
from .misuse import REPEATED_ID, STAMPS, UNTRACKED_ID, Misuse
from .rule import PENDING, Evidence, rule_named

MOST_TRACKS = 4096
PLAIN_IDS = frozenset([int, str, type(None)])
_NO_TRACK = frozenset([None, "", -1, "-1"])
_LAPSES = 2  # so the warning comes in the frame that should have confirmed the track


def as_id(given: Any) -> Hashable:
    """A track or camera id as a plain value, or None where it cannot name one."""
    if type(given) in PLAIN_IDS:
        return given  # type: ignore[no-any-return]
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
    `track_rule` is "steady" for objects that keep their class, and "changing" for those that do not, such as lights.
    """

    def __init__(self, *, forget_after: float = 2.0, track_rule: str = "steady") -> None:
        if not forget_after > 0:
            raise InputError(f"forget_after is {forget_after}: give a time in seconds, above 0")
        self._forget_after, self._rule = forget_after, rule_named(track_rule)
        self._tracks: OrderedDict[Hashable, Evidence] = OrderedDict()  # the longest unseen first
        self._misuse = Misuse()
        # One clock serves frames with and without a stamp. It follows the stamps, and the machine's clock between them.
        self._time = 0.0
        self._called: float | None = None
        self._first_stamp: float | None = None
        self._time_at_first_stamp = 0.0
        # A caller who only ever gives one stamp has stopped the clock, and does not mean that all is one frame.
        self._stamps_name_frames = False

    def update(self, track: Hashable, verdict: Verdict, *, stamp: float | None = None) -> TrackVerdict:
        """Adds one crop, taken at `stamp` seconds or else now. A crop without a usable track id stays pending."""
        stamp = as_seconds(stamp)
        self._advance(stamp, monotonic())
        evidence = self._evidence(as_id(track), stamp)
        return PENDING if evidence is None else evidence.add(verdict, self._rule)

    def _advance(self, stamp: float | None, now: float) -> float:
        """Sets the clock for a call, and returns by how many seconds it moved."""
        before = self._time
        if stamp is None or self._first_stamp is None:
            self._time += 0 if self._called is None else now - self._called
            if stamp is not None:
                self._first_stamp, self._time_at_first_stamp = stamp, self._time
        else:
            self._time = stamp - self._first_stamp + self._time_at_first_stamp
            if stamp != self._first_stamp:
                self._stamps_name_frames = True
        self._called = now
        self._misuse.calls += 1
        return self._time - before

    def _distinct(self, ids: Sequence[Hashable]) -> Sequence[Hashable]:
        """The ids of one frame, with None for each that occurs more than once."""
        named = set(ids)
        if len(named) == len(ids) or named <= _NO_TRACK:
            return ids
        repeated = {track for track, count in Counter(ids).items() if count > 1} - _NO_TRACK
        for track in repeated:
            self._tracks.pop(track, None)
            self._misuse.report(REPEATED_ID)
        return [None if track in repeated else track for track in ids]

    def _notice_second_object(self, track: Hashable, verdict: Verdict, stamp: float) -> None:
        """In a camera's first frame the stamps have not moved yet, but two classes at once are two objects."""
        evidence = self._tracks.get(track)
        if evidence and evidence.stamp == stamp and evidence.leader is not None:
            self._stamps_name_frames |= verdict.class_id not in (None, evidence.leader)

    def _evidence(self, track: Hashable, stamp: float | None) -> Evidence | None:
        """None if the id names no single object."""
        tracks = self._tracks
        evidence = tracks.get(track)
        if evidence is None:
            if track in _NO_TRACK:
                if track:
                    self._misuse.warn(UNTRACKED_ID)
                return None
            evidence = tracks[track] = Evidence()
            if len(tracks) > MOST_TRACKS:
                tracks.popitem(last=False)
        elif stamp == evidence.stamp and stamp is not None and self._stamps_name_frames:
            evidence.clear()
            self._misuse.report(REPEATED_ID)
            return None
        elif not -self._forget_after <= self._time - evidence.time <= self._forget_after:  # a recording may loop
            evidence = tracks[track] = Evidence(evidence.lapses + 1 if evidence.frames == 1 else 0)
            if evidence.lapses >= _LAPSES and stamp is not None:
                self._misuse.report(STAMPS)
        tracks.move_to_end(track)
        evidence.stamp, evidence.time = stamp, self._time
        return evidence
