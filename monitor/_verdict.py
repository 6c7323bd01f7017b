"""What a caller gets: a verdict for each crop or box, one for its track, and the result of the whole frame."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._format.codes import (
    BAD_INPUT,
    NO_CLASS,
    PACKED_HEAD,
    PACKED_RESULT,
    PACKED_SCORE,
    REASONS,
    RESULT_FIELDS,
    UNJUDGED,
)
from ._format.contents import Floats
from ._format.knowledge import Knowledge

_TELLING_BYTES = 48  # the start of a record, with its exact score, tells two crops apart


class Problem(NamedTuple):
    """Why something has no score."""

    text: str
    in_model: bool = False
    """Whether the model or its tensors are at fault, and not the picture."""


_BAD_TENSORS = Problem("the model's tensors hold NaN, infinity or only zeros", in_model=True)


@dataclass(frozen=True, slots=True)
class TrackVerdict:
    """What a track's frames add up to so far. True if it has a class to act on."""

    state: str
    """`pending`, `confirmed` or `rejected`. Or `unmonitored`, while its box is of a class that is not judged."""
    class_id: int | None = None
    """Like `label`, None while the track is pending or rejected."""
    label: str | None = None

    def __bool__(self) -> bool:
        return self.class_id is not None


class Verdict(ABC):
    """Whether to trust one prediction, and why. True if it is accepted. Fields that cannot be known are None.

    It holds a copy of the kernel's record, and decodes all but the reason and the class only when asked.
    """

    __slots__ = ("_knowledge", "_problem", "_reason", "_record", "_row", "_track", "_track_id")
    _reason: int
    _row: int  # of the predicted class in the knowledge base, or NO_CLASS
    _track: TrackVerdict  # left unset without a track, which saves every frame a store
    _track_id: Hashable

    def __init__(self, record: bytes, knowledge: Knowledge, problem: Problem | None = None) -> None:
        """Private: verdicts come from `attach`, `attach_detector`, `Guard` and `Monitor.check`."""
        self._record, self._knowledge, self._problem = record, knowledge, problem
        self._reason, self._row = PACKED_HEAD.unpack_from(record)

    def __bool__(self) -> bool:
        return not self._reason

    @property
    def accepted(self) -> bool:
        return bool(self)

    @property
    def reason(self) -> str:
        """`ok`, `unmonitored` for a box that passes unjudged, or the code of the reason for rejecting."""
        return REASONS[self._reason]

    @property
    def class_id(self) -> int | None:
        """The model's own prediction, as an id of the knowledge base."""
        return None if self._row == NO_CLASS else self._knowledge.ids[self._row]

    @property
    def label(self) -> str | None:
        """The name of `class_id`."""
        return None if self._row == NO_CLASS else self._knowledge.names[self._row]

    @property
    def score(self) -> float | None:
        """Higher is more suspect. Not a probability."""
        return float(PACKED_SCORE.unpack_from(self._record)[0]) if self._judged else None

    @property
    def consistent(self) -> bool | None:
        """Whether `attributes` are those of the predicted class."""
        return bool(self._code("consistent")) if self._judged else None

    @property
    @abstractmethod
    def attributes(self) -> dict[str, str] | None:
        """The value that was seen in each attribute group, or `other` where none of its values fits."""

    @property
    def clarity(self) -> dict[str, float] | None:
        """How clearly each of `attributes` was seen, from 0 (a tie with another value) to 1. A box has none."""
        return None

    @property
    def distance(self) -> float | None:
        """The semantic distance from the predicted class's prototype, 0 to 2. A box has none."""
        return None

    @property
    def subject(self) -> str | None:
        """The name that a reviewer gave to what this is, where the reason is `unknown_subject`."""
        return None

    @property
    def track(self) -> TrackVerdict | None:
        """The verdict for the whole track up to this frame, where a track id was given."""
        return getattr(self, "_track", None)

    @property
    def track_id(self) -> Hashable:
        """The id of `track`, among those of its camera. None without a track."""
        return getattr(self, "_track_id", None)

    @abstractmethod
    def explain(self) -> str:
        """The verdict as one line for a person."""

    # For tracks, health and the log

    def _code(self, field: str) -> int:
        return int(PACKED_RESULT.unpack_from(self._record)[RESULT_FIELDS.index(field)])

    @property
    def _judged(self) -> bool:
        """Whether it has a score."""
        return self._reason not in UNJUDGED

    @property
    def _cause(self) -> Problem | None:
        """Why it is bad input or a fault. The kernel for crops names no problem: it only sees tensors."""
        return self._problem or (_BAD_TENSORS if self._reason == BAD_INPUT else None)

    @property
    @abstractmethod
    def _vote(self) -> int | str | None:
        """The key by which its track votes."""

    def _signature(self) -> bytes:
        """Gives bytes that are equal for equal crops. They are cheaper to compare than pixels, and always known."""
        return self._record[:_TELLING_BYTES]

    def _place(self, given: Any) -> Any:
        """Its box in the frame, where the caller gave `given` with the image."""
        return given

    def _embedding(self) -> Floats | None:
        """Numbers that lie close together for crops that look alike, among the verdicts of one monitor."""
        return None

    @abstractmethod
    def _log_fields(self) -> dict[str, Any]:
        """The fields of the log that are its kind's own."""

    def _fields(self) -> dict[str, Any]:
        """Every public field, ready for JSON."""
        names = "class_id", "label", "accepted", "reason", "consistent", "score", "distance", "attributes", "clarity"
        return {name: getattr(self, name) for name in names} | {"subject": self.subject, "explanation": self.explain()}

    def __eq__(self, other: object) -> bool:
        return self._fields() == other._fields() if isinstance(other, Verdict) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.reason, self.class_id, self.score))

    def __repr__(self) -> str:
        return f"<Verdict {self.explain()}>"


AnyVerdict = TypeVar("AnyVerdict", bound=Verdict)


class Origin(NamedTuple):
    """Where a frame was read from."""

    source: str
    """A video, a bag, or a set of images."""
    number: int
    """Its place among the frames of that source and its camera, from 0."""
    file: str | None = None
    """Its own file, in a set of images."""


class TrackerInput(NamedTuple):
    """The boxes of one frame as a tracker takes them, with one row for each."""

    xyxy: Floats
    """Left, top, right and bottom."""
    probabilities: Floats
    classes: NDArray[np.int64]
    """The model's own."""
    groups: NDArray[np.str_]
    """The data's label, or else the class's name. It stays the same while a vehicle is a car and a truck in turns."""
    verdicts: list[Any]


class FrameResult(list[AnyVerdict]):
    """The verdicts of one frame, in order, with what is known of the frame itself."""

    __slots__ = ("__dict__", "_pixel_sample", "camera", "stamp")  # so that a usual frame needs no dictionary

    stamp: float | None
    """In seconds. None where none was given, or where it is no finite number."""
    camera: Hashable
    problem: str | None = None
    """Why the frame as a whole could not be judged."""
    visibility: float | None = None
    """Of the objects that the detector would find in a clear view, the share that it is estimated to find here."""
    familiarity: float | None = None
    """1 for a scene like those of the fit. Towards 0, scores and probabilities lean on the detector's confidence."""
    overlooked: Sequence[AnyVerdict] = ()
    """Candidates below the detector's confidence that are probably real, the likeliest first. None is in the list."""

    _sight: Floats | None = None
    """The visibility, then that of each region, then the chance of each cause. None where nothing was estimated."""
    _origin: Origin | None = None
    _pixel_sample: bytes | None
    """Some pixels from all over the frame, where plausi was given it."""
    _boxes_in_input = False
    """Whether the verdicts' boxes are in the pixels of the model's input, and not in the frame's."""
    _stands_in = False
    """Whether the only verdict stands for the whole frame, whose boxes are unknown."""

    def for_tracker(self) -> TrackerInput | None:
        """A detector's boxes, then the overlooked ones. Those with no area, probability or class are left out.

        It gives None for a frame that failed or has only such boxes, since empty arrays say that the road is clear.
        """
        every: list[Any] = [*self, *self.overlooked]
        verdicts, rows = [], []
        for verdict in every:
            (x, y, width, height), probability = verdict.box or (0, 0, 0, 0), verdict.probability
            if width > 0 and height > 0 and probability is not None and verdict.class_id is not None:
                verdicts.append(verdict)
                rows.append((x, y, x + width, y + height, probability))
        if not verdicts and (self or self.problem):
            return None
        table = np.array(rows, np.float32).reshape(-1, 5)
        classes = np.array([verdict.class_id for verdict in verdicts], np.int64)
        groups = np.array([verdict._vote or verdict.label for verdict in verdicts], np.str_)
        return TrackerInput(table[:, :4].copy(), table[:, 4].copy(), classes, groups, verdicts)
