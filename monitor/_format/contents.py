"""What a monitor file holds, as plain immutable values."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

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


class Head(NamedTuple):
    """The linear maps that turn one tap's features into signals."""

    projection: Linear
    """From unit-length features to an embedding in whitened attribute space, the outlier score, and the template
    coordinates."""
    directions: Linear
    """From the embedding to its length along the direction of each class's centre."""
    templates: Linear
    """From the template coordinates, of which there may be none, to the similarity with each class's mean features."""

    @property
    def axes(self) -> int:
        """The size of the embedding."""
        return len(self.directions.weights)


class Marked(NamedTuple):
    """Crops that a reviewer marked as errors, and that the fitted score alone might accept."""

    rows: Indices
    """The class that the model predicted for each."""
    reaches: Floats
    """The squared distance between matches within which a crop counts as the marked one."""
    matches: Floats


class Adaptation(NamedTuple):
    """What `adapt` adds to a fused score."""

    matcher: Linear
    """From all the heads' outputs to the matches: one with each class, one with each named subject, one with unnamed
    subjects, and one with the field's crops as a whole."""
    signals: tuple[int, ...]
    """By id."""
    coefficients: Floats
    """Of two logistic regressions, for an error and for being in the field: a constant, then one for each signal."""
    least_match: float
    """That a subject needs in order to be named."""
    marked: Marked


class Fusion(NamedTuple):
    heads: tuple[Head, ...]
    """One for each tap."""
    decoder: Linear
    """From all the heads' embeddings, end to end, to the attribute values."""
    coefficients: Floats
    """Of two logistic regressions, for a mistake and for an outlier: a constant, then one for each signal."""
    novelty: Linear | None = None
    """From the signals and each head's last output to a level for each attribute value. A value that is decoded
    below its level gives way to "other"."""
    adaptation: Adaptation | None = None

    @property
    def outputs(self) -> int:
        """Of all the heads' projections together."""
        return sum(len(head.projection.bias) for head in self.heads)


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
    """Whether the frames looked like the classifier's training set."""
    by_track: bool = False
    """Whether the guarantee weighs each track the same. Otherwise it weighs each crop the same."""
    cross_validated: bool = False
    """Whether the scores came from fits that each left some tracks out, and not from this very monitor."""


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
    offsets: tuple[float, ...] = ()
    """Added to the score, by the row of the predicted class. Empty where all classes are treated alike."""
    extra: tuple[tuple[bytes, bytes], ...] = ()
    """The tag and the body of each optional section that this release does not know."""

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """What a check needs, in order."""
        return (self.logits, *(tap.tensor for tap in self.taps))
