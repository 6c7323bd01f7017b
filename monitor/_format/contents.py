"""What a monitor file holds, as plain immutable values."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._backend.model_file import Format
from .._image.prepare import Preprocessing
from .knowledge import Knowledge
from .tensor import Tensor

Floats = NDArray[np.float32]

SCORES = ("fused", "distance", "attributes")  # in the order of their codes
PROMISES = ("none", "false-reject", "max-risk")


class Linear(NamedTuple):
    """The map `scale * (x @ weights) + bias`."""

    weights: NDArray[Any]
    """Inputs x outputs, int8 or float32."""
    scale: Floats
    bias: Floats


class Pooling(NamedTuple):
    """A tap, and the cells of it that are its features. A feature is the highest value in its cell."""

    tensor: Tensor
    corners: NDArray[np.uint16]
    """The index of each cell's first value in the flattened tensor. Empty where every value is a feature."""
    window: NDArray[np.uint16]
    """How far each value of a cell lies behind its corner. Empty where `corners` is."""

    @classmethod
    def whole(cls, tensor: Tensor) -> "Pooling":
        return cls(tensor, np.empty(0, np.uint16), np.empty(0, np.uint16))

    @property
    def width(self) -> int:
        return len(self.corners) or self.tensor.size


class Opinion(NamedTuple):
    """What one tap makes of a frame."""

    projection: Linear
    """From unit-length features to a point in whitened attribute space, the frame's strangeness, and its look."""
    directions: Linear
    """From that point to its length along the direction of each class's centre."""
    templates: Linear
    """From the look, which may be empty, to how much the frame resembles each class's mean features."""

    @property
    def axes(self) -> int:
        """Of the point."""
        return len(self.directions.weights)


class Fusion(NamedTuple):
    opinions: tuple[Opinion, ...]
    """One for each tap."""
    reader: Linear
    """From all the opinions' points, end to end, to the attribute values."""
    odds: Floats
    """Two rows, for a mistake and for a stranger: a constant, then a coefficient for each signal."""


class Calibration(NamedTuple):
    """How the threshold was set."""

    promise: str = "none"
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
    """Whether the frames looked like the classifier's training set."""


class Model(NamedTuple):
    """The classifier that the monitor is bound to, and how to run it."""

    digest: bytes
    format: Format
    external: tuple[str, ...]
    batch: int
    preprocessing: Preprocessing
    output: Tensor


class SelfTest(NamedTuple):
    """What the kernel must make of the tensors that a seed generates."""

    seed: int
    predicted: int
    score: float
    distance: float


@dataclass(frozen=True, eq=False)
class Contents:
    knowledge: Knowledge
    model: Model
    logits: Tensor
    probabilities: bool
    """Whether `logits` holds probabilities, because the model offers nothing earlier."""
    order: tuple[int, ...]
    """The knowledge base's row for each logit."""
    taps: tuple[Pooling, ...]
    autoencoder: Linear
    """The paper's projection, from the first tap."""
    score: str
    fusion: Fusion | None
    threshold: float
    calibration: Calibration
    probe: Floats
    """The logits for the probe image, then a sketch of each tap."""
    self_tests: tuple[SelfTest, ...]

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """What a check needs, in order."""
        return (self.logits, *(tap.tensor for tap in self.taps))
