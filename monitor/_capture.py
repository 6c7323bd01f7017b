"""What one image or message holds, as every source hands it to a model, and what the model says about it."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from ._attached import Attached
from ._format.contents import Pixels
from ._image.prepare import Unreadable
from ._verdict import FrameResult, Verdict


class Observation(NamedTuple):
    source: str
    pixels: Pixels | Unreadable
    """A crop for a classifier or a whole frame for a detector, in RGB, or why there is none."""
    track: Hashable = None
    box: Sequence[float] | None = None


class Capture(NamedTuple):
    """The observations of one camera at one moment. A frame with no boxes has none."""

    observations: Sequence[Observation]
    stamp: float | None = None
    camera: str | None = None


Recording = Iterator[Capture]


class Sighting(NamedTuple):
    """A verdict with its context."""

    verdict: Verdict
    source: str
    stamp: float | None
    camera: str | None
    box: Sequence[float] | None
    track: Hashable = None

    def fields(self) -> dict[str, Any]:
        """Ready for JSON."""
        whole = self.verdict.track
        return self.verdict._fields() | {
            "stamp": self.stamp,
            "camera": self.camera,
            "box": self.box,
            "track": self.track,
            "track_state": None if whole is None else whole.state,
            "track_class_id": None if whole is None else whole.class_id,
            "track_label": None if whole is None else whole.label,
        }


def judge(model: Attached, capture: Capture, ignore_ids: bool = False) -> tuple[FrameResult[Any], list[Sighting]]:
    """The frame's result, and each verdict with its context: one for each crop, or for each box that is found."""
    observations, stamp, camera = capture
    images, boxes = [seen.pixels for seen in observations], [seen.box for seen in observations]
    tracks = [None if ignore_ids else seen.track for seen in observations]
    result = model._judge_images(images, tracks, boxes, stamp, camera)
    # All the boxes of a detector come from its one frame.
    return result, [
        Sighting(verdict, seen.source, stamp, camera, verdict._place(seen.box), track)
        for verdict, seen, track in zip(result, cycle(observations), cycle(tracks))
    ]
