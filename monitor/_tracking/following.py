"""Gets track ids for a detector's boxes from a tracker. `trackers` is an optional extra, and slow to import."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._format.errors import InputError

START = 0.4  # the probability from which a box starts a track
NO_ID = -1
_ROW = "plausi_row"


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


def follow(tracker: Any, xyxy: ArrayLike, scores: ArrayLike, classes: ArrayLike) -> NDArray[np.int64]:
    """Gives one frame to a tracker of `trackers`, and returns an id for each box, in order. NO_ID means no track."""
    from supervision import Detections

    corners = np.array(xyxy, np.float32).reshape(-1, 4)
    rows = {_ROW: np.arange(len(corners))}  # since a tracker may reorder and drop boxes
    given = Detections(corners, confidence=np.array(scores, np.float32), class_id=np.array(classes, int), data=rows)
    tracked, ids = tracker.update(given), np.full(len(corners), NO_ID, np.int64)
    if len(tracked):
        ids[tracked.data[_ROW]] = tracked.tracker_id
    return ids
