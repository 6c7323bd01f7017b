"""What every monitor file holds, as plain immutable values."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .knowledge import Knowledge
from .preprocessing import Preprocessing
from .tensor import Tensor

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]
Format = Literal["onnx", "tflite"]

GUARANTEES = ("none", "false-reject", "max-risk")
_LARGEST = 1e30  # of a threshold: well inside float32


def require_threshold_for(score: str) -> None:
    if score == "attributes":
        raise InputError("the monitor has the attributes score, which has no threshold: export it with another")


def as_threshold(given: object) -> float:
    """Gives the threshold as a monitor holds it, for `calibrate` and `log replay` alike."""
    if not (isinstance(given, Real) and abs(float(given)) <= _LARGEST):
        raise InputError(f"the threshold is {given!r}: give a finite score")
    return float(np.float32(float(given)))


class Linear(NamedTuple):
    """The map `scale * (x @ weights) + bias`."""

    weights: NDArray[Any]
    """Inputs x outputs, int8 or float32."""
    scale: Floats
    bias: Floats


class Calibration(NamedTuple):
    """How the threshold was set."""

    guarantee: str = "none"
    bound: float = 0.0
    confidence: float = 0.0
    frames: int = 0
    tracks: int = 0
    """0 where the data had none, so that frames were assumed independent."""
    reject_rate: float = 0.0
    """Among the calibration frames of known classes."""
    track_deviation: float = 0.0
    """The standard deviation of that rate from track to track."""
    seen_in_training: bool = False
    """Whether the frames looked like the model's training set."""
    by_track: bool = False
    """Whether the guarantee weighs each track the same. Otherwise it weighs each crop the same."""
    cross_validated: bool = False
    """Whether `adapt` set the threshold with no calibration data, from fits that each left some tracks out."""
    model_labelled: bool = False
    """Whether the model itself labelled calibration frames, in place of a person."""

    @property
    def why_no_guarantee(self) -> str | None:
        """None where there is one."""
        if self.seen_in_training:
            return "the calibration images look like the model's training set"
        if self.model_labelled:
            return "the labels came from the model"
        if self.cross_validated:
            return "the data of `adapt` may have been chosen by a reviewer"
        if self.guarantee != "none":
            return None
        return "the calibration data cannot support one" if self.confidence else "the threshold was set by hand"


class Model(NamedTuple):
    """The model that the monitor is bound to, and how to run it."""

    digest: bytes
    format: Format
    external: tuple[str, ...]
    batch: int
    preprocessing: Preprocessing
    output: Tensor


class Rule(Protocol):
    """The part of a monitor that differs between a classifier and a detector."""

    first_tap: ClassVar[int]
    """How many of `tensors` hold class scores. The rest are taps."""

    @property
    def score(self) -> str: ...

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """What a check needs, in order."""


AnyRule = TypeVar("AnyRule", bound=Rule)


@dataclass(frozen=True, eq=False)
class MonitorFile(Generic[AnyRule]):
    knowledge: Knowledge
    model: Model
    rule: AnyRule
    threshold: float
    calibration: Calibration
    probe: Floats
    """The `sketch` of the rule's tensors for the probe image."""
    extra: tuple[tuple[bytes, bytes], ...] = ()
    """The tag and the body of each optional section that the runtime does not read."""

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.rule.tensors

    def with_rule(self, **changes: Any) -> "MonitorFile[AnyRule]":
        """A copy in which these fields of the rule differ."""
        return replace(self, rule=replace(cast(Any, self.rule), **changes))
