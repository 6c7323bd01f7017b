"""Follows a camera's track ids and stamps, and reports the calls that cannot be followed as they are meant."""

import math
import sys
import warnings
from collections import Counter, OrderedDict
from collections.abc import Hashable, Sequence
from time import monotonic
from types import FrameType
from typing import Any

from .._format.errors import InputError
from .._verdict import TrackVerdict, Verdict
from .rule import PENDING, Evidence, TrackRule, rule_named

REPEATED_ID = (
    "a track id repeats within one frame, so those crops are not tracked: "
    "give each object its own id, and each frame its own stamp"
)
STAMPS = (
    "tracks are forgotten from each frame to the next, so none can be confirmed: "
    "give stamps in seconds, not in milliseconds or nanoseconds"
)
UNTRACKED_ID = "the track id -1 is taken to mean that an object is not tracked: give None to say so"

_LASTS = 30  # calls
MOST_TRACKS = 4096
PLAIN_IDS = frozenset([int, str, type(None)])
_NO_TRACK = frozenset([None, "", -1, "-1"])
FORGET_AFTER = 2.0  # seconds
_LAPSES = 2  # so the warning comes in the frame that should have confirmed the track


def warn_caller(text: str) -> None:
    """Gives a warning that points at the first line outside plausi."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("plausi."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, RuntimeWarning, stacklevel=level)


class Misuse:
    """Each kind of misuse is a Python warning once, and shows in health for some calls."""

    def __init__(self) -> None:
        self.calls = 0
        self._warned: set[str] = set()
        self._latest: dict[str, int] = {}

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warn_caller(text)

    def report(self, text: str) -> None:
        self._latest[text] = self.calls
        self.warn(text)

    @property
    def recent(self) -> list[str]:
        """The misuses of the latest calls. Another thread may `report` meanwhile."""
        return [text for text, call in self._latest.copy().items() if self.calls - call < _LASTS]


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
    """A stamp as a finite number, or None."""
    if given is None:
        return None
    try:
        seconds = float(given)
    except Exception:  # whatever the object is
        return None
    return seconds if math.isfinite(seconds) else None


class Tracks:
    """The evidence of one camera's tracks. It reads no clock."""

    def __init__(self, rule: TrackRule, forget_after: float = FORGET_AFTER) -> None:
        self._forget_after, self._rule = forget_after, rule
        self._tracks: OrderedDict[Hashable, Evidence] = OrderedDict()  # the longest unseen first
        self.misuse = Misuse()
        # One clock serves frames with and without a stamp. It follows the stamps, and the machine's clock between them.
        self._time = 0.0
        self._called: float | None = None
        self._first_stamp: float | None = None
        self._time_at_first_stamp = 0.0
        # A caller who only ever gives one stamp has stopped the clock, and does not mean that all is one frame.
        self.stamps_name_frames = False

    def advance(self, stamp: float | None, now: float) -> float:
        """Sets the clock for a call, and returns by how many seconds it moved."""
        before = self._time
        if stamp is None or self._first_stamp is None:
            self._time += 0 if self._called is None else now - self._called
            if stamp is not None:
                self._first_stamp, self._time_at_first_stamp = stamp, self._time
        else:
            self._time = stamp - self._first_stamp + self._time_at_first_stamp
            if stamp != self._first_stamp:
                self.stamps_name_frames = True
        self._called = now
        self.misuse.calls += 1
        return self._time - before

    def distinct(self, given: Sequence[Any]) -> Sequence[Hashable]:
        """Gives the ids of one frame as plain values, with None for each that occurs more than once."""
        ids = given if PLAIN_IDS.issuperset(map(type, given)) else list(map(as_id, given))
        named = set(ids)
        if len(named) == len(ids) or named <= _NO_TRACK:
            return ids
        repeated = {track for track, count in Counter(ids).items() if count > 1} - _NO_TRACK
        for track in repeated:
            self._tracks.pop(track, None)
            self.misuse.report(REPEATED_ID)
        return [None if track in repeated else track for track in ids]

    def notice_second_object(self, track: Hashable, verdict: Verdict, stamp: float) -> None:
        """Takes two classes at one stamp for two objects, even while the stamps have never moved."""
        evidence = self._tracks.get(track)
        if evidence and evidence.stamp == stamp and evidence.leader is not None:
            self.stamps_name_frames |= verdict._vote not in (None, evidence.leader)

    def add(self, track: Hashable, verdict: Verdict, stamp: float | None) -> Evidence | None:
        """Adds a verdict to its track, and gives the track's evidence. None if the id names no single object."""
        tracks = self._tracks
        evidence = tracks.get(track)
        if evidence is None:
            if track in _NO_TRACK:
                if track:
                    self.misuse.warn(UNTRACKED_ID)
                return None
            evidence = tracks[track] = Evidence(track)
            if len(tracks) > MOST_TRACKS:
                tracks.popitem(last=False)
        elif stamp == evidence.stamp and stamp is not None and self.stamps_name_frames:
            evidence.clear()
            self.misuse.report(REPEATED_ID)
            return None
        elif not -self._forget_after <= self._time - evidence.time <= self._forget_after:  # a recording may loop
            evidence = tracks[track] = Evidence(track, evidence.lapses + 1 if evidence.frames == 1 else 0)
            if evidence.lapses >= _LAPSES and stamp is not None:
                self.misuse.report(STAMPS)
        tracks.move_to_end(track)
        evidence.stamp, evidence.time = stamp, self._time
        evidence.add(verdict, self._rule)
        return evidence


class Tracker:
    """Keeps the evidence of one camera's tracks. One thread at a time.

    A track that is not seen for `forget_after` seconds starts afresh, so that its id can be used again.
    `track_rule` is "steady" for objects that keep their class, and "changing" for those that do not, such as lights.
    """

    def __init__(self, *, forget_after: float = FORGET_AFTER, track_rule: str = "steady") -> None:
        if not forget_after > 0:
            raise InputError(f"forget_after is {forget_after}: give a time in seconds, above 0")
        self._tracks = Tracks(rule_named(track_rule), forget_after)

    def update(self, track: Hashable, verdict: Verdict, *, stamp: float | None = None) -> TrackVerdict:
        """Adds one crop, taken at `stamp` seconds or else now. A crop without a usable track id stays pending."""
        stamp = as_seconds(stamp)
        self._tracks.advance(stamp, monotonic())
        evidence = self._tracks.add(as_id(track), verdict, stamp)
        return PENDING if evidence is None else evidence.verdict
