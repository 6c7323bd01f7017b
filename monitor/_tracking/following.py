"""Gets track ids for a detector's boxes from a tracker. `trackers` is an optional extra, and slow to import."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._format.errors import InputError
from .._verdict import FrameResult, TrackerInput
from .tracker import FORGET_AFTER, PLAIN_IDS, Misuse

START = 0.4  # the probability from which a box starts a track
NO_ID = -1
_ROW = "plausi_row"
_FORMS = "give a tracker of the package `trackers`, or a function from a TrackerInput to an id for each box"
_SHARED = (
    "this camera has no tracker of its own, so its boxes get no tracks: "
    "give one for each camera, as in tracker={'front': ..., 'rear': ...}"
)


class Updating(Protocol):
    """A tracker of the package `trackers`."""

    def update(self, detections: Any, /, *, timestamp: float | None) -> Any: ...


AnyTracker = Updating | Callable[[TrackerInput], Iterable[Any]]
Trackers = AnyTracker | Mapping[Any, AnyTracker | None]


def bytetrack(frame_rate: float, start: float) -> Any:
    """Makes a ByteTrack that starts a track at the score `start`. A lower score can only continue a track."""
    try:
        from trackers import ByteTrackTracker
    except ImportError as error:
        if error.name == "trackers":
            raise InputError("tracking needs trackers: run pip install '.[trackers]' in plausi's folder") from None
        raise InputError(f"tracking needs trackers, which is installed but cannot be loaded: {error}") from None
    # Only a box that reaches both of these starts a track.
    return ByteTrackTracker(frame_rate=frame_rate, track_activation_threshold=start, high_conf_det_threshold=start)


def follow(
    tracker: Any, xyxy: ArrayLike, scores: ArrayLike, classes: ArrayLike, stamp: float | None = None
) -> NDArray[np.int64]:
    """Gives one frame to a tracker of `trackers`, and returns an id for each box, in order. NO_ID means no track."""
    from supervision import Detections

    corners = np.array(xyxy, np.float32).reshape(-1, 4)
    rows = {_ROW: np.arange(len(corners))}  # since a tracker may reorder and drop boxes
    given = Detections(corners, confidence=np.array(scores, np.float32), class_id=np.array(classes, int), data=rows)
    tracked, ids = tracker.update(given, timestamp=stamp), np.full(len(corners), NO_ID, np.int64)
    if len(tracked):
        ids[tracked.data[_ROW]] = tracked.tracker_id
    return ids


def _is_of_trackers(tracker: object) -> bool:
    return any(kind.__module__.partition(".")[0] == "trackers" for kind in type(tracker).__mro__)


def require_trackers(given: object) -> None:
    """Raises InputError unless it is a tracker, or a mapping from cameras to trackers, or None."""
    for tracker in given.values() if isinstance(given, Mapping) else [given]:
        if isinstance(tracker, type):
            raise InputError(f"tracker is a class: give an object, as in tracker={tracker.__name__}()")
        if not (tracker is None or callable(tracker) or _is_of_trackers(tracker)):
            raise InputError(f"tracker is of the type {type(tracker).__name__}: {_FORMS}")


def _as_id(given: Any) -> Hashable:
    plain: Hashable = given.item() if hasattr(given, "item") else given
    if isinstance(plain, float) and plain.is_integer():  # as from a tracker that returns one array of floats
        plain = int(plain)
    if type(plain) not in PLAIN_IDS:
        raise ValueError(f"it gave the id {plain!r:.40}, which is no whole number, string or None")
    return None if plain == NO_ID else plain


class Follower:
    """One camera's use of its tracker. Whatever goes wrong costs a frame its tracks, and is a misuse."""

    def __init__(self, camera: Hashable, misuse: Misuse) -> None:
        self._camera, self._misuse = camera, misuse
        self._tracker: Any = None
        self._stamp: float | None = None
        self._failures: dict[type, str] = {}  # one text for each kind, since a Misuse keeps every text

    def ids(self, result: FrameResult[Any], trackers: Trackers, every: Iterable["Follower"]) -> list[Hashable]:
        """Gives an id or None for each verdict, and then for each overlooked box. `every` camera has a follower."""
        found: dict[int, Hashable] = {}
        try:
            problem = None if self._takes(trackers, every) else _SHARED
            if not problem and self._tracker is not None and (boxes := result.for_tracker()):
                rows = list(map(id, boxes.verdicts))
                ids = list(map(_as_id, self._run(boxes, result.stamp)))
                if len(ids) != len(rows):
                    raise ValueError(f"it gave {len(ids)} ids for {len(rows)} boxes")
                found = dict(zip(rows, ids, strict=True))
        except Exception as error:  # whatever the user's tracker raises
            text = f"the tracker failed ({type(error).__name__}: {error}), so those frames have no tracks"
            problem = self._failures.setdefault(type(error), " ".join(text.split()))
        if problem:
            self._misuse.report(problem)
        return [found.get(id(verdict)) for verdict in (*result, *result.overlooked)]

    def _takes(self, trackers: Trackers, every: Iterable["Follower"]) -> bool:
        """Looks up the camera's tracker. Says False if it has none, or one that belongs to another camera."""
        try:
            tracker = trackers[self._camera] if isinstance(trackers, Mapping) else trackers
        except KeyError:
            return False
        is_new = tracker is not None and _state(tracker) is not _state(self._tracker)
        if is_new and any(_state(other._tracker) is _state(tracker) for other in every):
            return False
        self._tracker = tracker
        return True

    def _run(self, boxes: TrackerInput, stamp: float | None) -> Any:
        if not _is_of_trackers(self._tracker):
            return self._tracker(boxes)
        # With no stamp, it takes one usual step. With one that jumps, it would skip frames or end all tracks, unseen.
        before, self._stamp = self._stamp, stamp
        is_steady = stamp is not None and (before is None or 0 < stamp - before <= FORGET_AFTER)
        return follow(self._tracker, boxes.xyxy, boxes.probabilities, boxes.classes, stamp if is_steady else None)


def _state(tracker: object) -> object:
    """The object that holds a tracker's tracks. Each mention of a method makes a new object."""
    return getattr(tracker, "__self__", tracker)
