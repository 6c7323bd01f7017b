"""What was judged: one row for each crop of a classifier, or each box of a detector.

The figures, the gate and the report are made from this alone.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...export._calibration.bounds import numbered
from ...export._examples import NO_ROW
from ...export._held_out import centred_ranks, come_in_runs
from ...monitor._format.contents import Doubles, Indices, Mask, Pixels
from ...monitor._image.prepare import Unreadable

Report = dict[str, Any]
Classes = Sequence[tuple[int, str]]  # ids and names

MONITOR = "monitor"
UNKNOWN = "unknown"  # the true class of a crop that has none
TRACK_OUTCOMES = ("confirmed_right", "confirmed_wrong", "rejected", "pending")
# The boxes that count: all of the model's, those that the monitor accepts, and those with the overlooked ones.
ACCEPTED = "with_monitor"
STAGES = "without_monitor", ACCEPTED, "with_overlooked"
NO_PROBABILITY = "This monitor has no probability and finds no overlooked objects. Export it again to get both"
TITLES = {
    MONITOR: "monitor",
    "softmax": "softmax",
    "margin": "logit margin",
    "distance": "semantic distance",
    "attributes": "attribute check",
    "nn_distance": "NN-Distance",
    "mahalanobis": "Mahalanobis",
    "confidence": "confidence",
    "without_features": "no feature maps",
}
RUN = "run"
_UNLIKE = 0.1  # the correlation below which two images count as independent
_RUN_MARGIN = 3  # a run is this many times that distance, since the ends of neighbouring runs are still alike


def image_digest(image: Pixels | Unreadable, labels: object) -> bytes:
    """Hashes the pixels together with `labels` as text."""
    shape, pixels = ((), b"") if isinstance(image, Unreadable) else (image.shape, image.tobytes())
    return hashlib.sha256(f"{shape} {labels!a} ".encode() + pixels).digest()


class Identity(NamedTuple):
    """The data by its content. It stays the same when files are moved, renamed or listed in another order."""

    sha256: str
    order: Indices
    """The images, sorted by content."""
    tracks: Indices
    """Each image's track, numbered by content. Copies of a track have its number, since they are no new evidence."""

    @classmethod
    def of(cls, digests: Sequence[bytes], tracks: Indices | None) -> "Identity":
        members: dict[int, list[bytes]] = {}
        track = numbered(tracks, len(digests))
        for number, digest in zip(track.tolist(), digests, strict=True):
            members.setdefault(number, []).append(digest)
        sums = [hashlib.sha256(b"".join(sorted(members[number]))).digest() for number in range(len(members))]
        places = {content: place for place, content in enumerate(sorted(set(sums)))}
        ranks = np.array([places[content] for content in sums])[track]
        order = sorted(range(len(digests)), key=lambda image: (ranks[image], digests[image]))
        return cls(hashlib.sha256(b"".join(sorted(sums))).hexdigest(), np.array(order), ranks)


def without_copies(units: Indices, contents: Indices) -> Indices:
    """Numbers the units from 0. Whatever has the same content joins the unit of the first."""
    _, first, content = np.unique(contents, return_index=True, return_inverse=True)
    return numbered(units[first][content], len(units))


class Words(NamedTuple):
    item: str
    items: str
    track: str
    """What is taken as one independent sample."""
    no_class: str = UNKNOWN


@dataclass(frozen=True, eq=False)
class Judged:
    """Each array has one value for each item."""

    words: Words
    identity: Identity
    images: Indices
    """The image of the data that each item is, or is in."""
    paired: bool
    """Whether every model has these same items, so that two results can be compared item by item."""
    tracks: Indices | None
    wrong: Mask
    accepted: Mask
    reasons: Sequence[str]
    scores: Mapping[str, Doubles]
    """The monitor's first. Higher is more suspect, and bad input is infinite."""
    reference: str
    """The score that the AUROC error ratio is measured against."""
    classes: Classes
    truth: Indices
    """A place in `classes`, or NO_ROW."""
    predicted: Indices
    counted_under: Indices
    """The class that an item counts for: `truth` for a crop, and `predicted` for a box."""
    columns: Mapping[str, Sequence[str]]
    """What else the data says of each item, such as the weather."""
    sizes: Doubles
    """The shorter side in pixels. NaN if unknown."""
    brightness: Doubles
    """The mean level, 0 to 255. NaN if unknown."""
    source: Callable[[int], str]
    explain: Callable[[int], str]
    pictures: Callable[[Sequence[int]], Iterable[Pixels | Unreadable]]
    """For ascending items."""
    image_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns for each image, where an image may have no item."""
    aliases: Mapping[str, int] = field(default_factory=dict)
    """Other names of the classes, folded, each with its place in `classes`."""
    run: int = 1
    """How many neighbouring images count as one sample, where the data has no tracks."""

    def __len__(self) -> int:
        return len(self.wrong)

    @cached_property
    def units(self) -> Indices:
        """Numbers what is independent: each item's track, or else its image."""
        own = self.images if self.tracks is None else self.tracks
        return without_copies(own, self.identity.tracks[self.images])

    def class_name(self, place: int) -> str:
        return self.words.no_class if place == NO_ROW else self.classes[place][1]


def _reach(scores: Doubles, groups: Indices) -> int:
    """Gives the distance from which the scores' ranks within a group are no longer alike."""
    ranks = centred_ranks(scores, groups)
    lags = (lag for lag in range(1, len(ranks)) if ranks[lag:] @ ranks[:-lag] < _UNLIKE * (ranks @ ranks))
    return next(lags, len(ranks))


def in_runs(judged: Judged) -> Judged:
    """Lets each run of like neighbours stand for a track, in data that names none but is in the order of a video.

    Without it, a minute of video would be 1,800 samples.
    """
    usable = ~judged.wrong & np.isfinite(judged.scores[MONITOR])
    if judged.tracks is not None or not usable.any():
        return judged
    # The crops of one object have one class, and other objects may lie between them.
    groups = np.zeros(judged.images.max() + 1, np.int64)
    if judged.paired:
        groups[judged.images] = judged.truth
    order = np.argsort(groups, kind="stable")
    places = np.argsort(order)[judged.images]
    seen, image = np.unique(places[usable], return_inverse=True)
    scores = np.bincount(image, judged.scores[MONITOR][usable]) / np.bincount(image)
    if not come_in_runs(scores, groups[order][seen]):
        return judged
    length = round(_RUN_MARGIN * _reach(scores, groups[order][seen]) * len(groups) / len(seen))
    return replace(judged, tracks=places // length, run=length, words=judged.words._replace(track=RUN))
