"""What one image or message holds, as every source hands it to a model, and what the model says about it."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from ._attached import Attached
from ._format.contents import Pixels
from ._image.frame import Frame
from ._image.prepare import Unreadable
from ._verdict import FrameResult, Origin, Verdict

_MOST_COUNTED = 1 << 16  # cameras or drives, since a driver may give each frame a new name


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
    frame: Pixels | Frame | None = None
    """The whole picture that a classifier's crops were cut from. A detector's frame is its one observation."""
    origin: Origin | None = None
    """Every reader gives it."""
    rate: float | None = None
    """The frames a second that a video states."""


Recording = Iterator[Capture]


class Numbering:
    """Counts the frames of each source and camera."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, str | None]]()

    def next(self, source: str, camera: str | None = None, file: str | None = None) -> Origin:
        number = self._counts[source, camera]
        if number or len(self._counts) < _MOST_COUNTED:
            self._counts[source, camera] += 1
        return Origin(source, number, file)

    def numbered(self, capture: Capture, source: str) -> Capture:
        return capture._replace(origin=self.next(source, capture.camera))


class Sighting(NamedTuple):
    """A verdict with its context."""

    verdict: Verdict
    source: str
    stamp: float | None
    camera: str | None
    box: Sequence[float] | None
    track: Hashable = None

    def track_in_words(self) -> str:
        whole = self.verdict.track
        return "" if whole is None else f"track {self.track} {whole.state}{f' as {whole.label}' if whole else ''}"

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


class View(NamedTuple):
    """One camera in one drive."""

    source: str
    camera: str | None

    def __str__(self) -> str:
        return self.source if self.camera is None else f"{self.source}, camera {self.camera}"


class Outcome(NamedTuple):
    """All that is known of a capture once it is judged."""

    capture: Capture
    origin: Origin
    result: FrameResult[Any]
    sightings: list[Sighting]
    """One for each crop, or for each box that is found."""
    state: str
    """The health of its camera and of the model."""
    explanation: str | None

    @property
    def view(self) -> View:
        return View(self.origin.source, self.capture.camera)

    @property
    def overlooked(self) -> list[Sighting]:
        observations, stamp, camera, *_ = self.capture
        return [Sighting(v, observations[0].source, stamp, camera, v.box, v.track_id) for v in self.result.overlooked]

    def fields(self) -> dict[str, Any]:
        """The frame's own, ready for JSON."""
        return self.origin._asdict() | {
            "stamp": self.result.stamp,
            "camera": self.capture.camera,
            "verdicts": len(self.result),
            "problem": self.result.problem,
            "visibility": self.result.visibility,
            "familiarity": self.result.familiarity,
            "health": self.state,
            "explanation": self.explanation,
        }


def judge(model: Attached, capture: Capture, ignore_ids: bool = False) -> Outcome:
    observations, stamp, camera, frame, origin, _ = capture
    assert origin is not None
    images, boxes = [seen.pixels for seen in observations], [seen.box for seen in observations]
    tracks = [None if ignore_ids else seen.track for seen in observations]
    result = model._judge_images(images, tracks, boxes, stamp, camera, frame, origin)
    # All the boxes of a detector come from its one frame.
    sightings = [
        Sighting(v, seen.source, stamp, camera, v._place(seen.box), v.track_id if track is None else track)
        for v, seen, track in zip(result, cycle(observations), cycle(tracks))
    ]
    return Outcome(capture, origin, result, sightings, *model._condition(result.camera))
