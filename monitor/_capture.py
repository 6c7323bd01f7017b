"""What one image or message holds, as every source hands it to a model, and what the model says about it."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from ..data._images import Unreadable
from ._classifier import Classifier
from ._detector import Detector
from ._format.contents import Pixels
from ._format.errors import InputError
from ._image.prepare import BadCrop
from ._monitor import Monitor
from ._verdict import Verdict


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


class Judged(NamedTuple):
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


def judge(model: Classifier | Detector, capture: Capture, ignore_ids: bool = False) -> list[Judged]:
    """One verdict for each of a classifier's crops, or for each box that a detector finds."""
    if isinstance(model, Classifier):
        return _classified(model, capture, ignore_ids)
    (frame,), stamp, camera = capture
    verdicts = model(_image(frame), stamp=stamp, camera=camera)
    return [Judged(verdict, frame.source, stamp, camera, verdict.box) for verdict in verdicts]


def refuse_unused(monitor: Monitor, **options: object) -> None:
    """Refuses an option that is given although it is for the other kind of model."""
    own, other = ("classifier", "detector") if monitor._boxes is None else ("detector", "classifier")
    for name, value in options.items():
        if value and (name == "decode") != (own == "detector"):
            raise InputError(
                f"--{name.replace('_', '-')} is for a {other}, and this monitor is a {own}'s: leave it out"
            )


def _classified(classifier: Classifier, capture: Capture, ignore_ids: bool) -> list[Judged]:
    """The crops go to the classifier together, so that it sees an id that repeats among them."""
    observations, stamp, camera = capture
    images = [_image(observation) for observation in observations]
    tracks = [None if ignore_ids else observation.track for observation in observations]
    boxes = [observation.box for observation in observations]
    verdicts = classifier.batch(images, tracks=tracks, stamp=stamp, camera=camera, boxes=boxes)
    return [
        Judged(verdict, observation.source, stamp, camera, observation.box, track)
        for verdict, observation, track in zip(verdicts, observations, tracks, strict=True)
    ]


def _image(observation: Observation) -> Any:
    """The models take a `BadCrop` in place of pixels, so that it is counted and logged too."""
    pixels = observation.pixels
    return BadCrop(pixels.problem) if isinstance(pixels, Unreadable) else pixels
