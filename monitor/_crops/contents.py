"""The rule in a classifier's monitor file, as plain immutable values."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._format.contents import Floats, Indices, Linear, MonitorFile
from .._format.tensor import Tensor

SOFTMAX_SIGNAL, DISTANCE_SIGNAL, FIRST_SIGNAL = range(3)  # the heads' signals follow those two
# Of each head: the cosine distances to the predicted class and to its rival, the feature norm, the outlier score and
# the class-mean similarity.
SIGNALS = 5
# The ids of the signals that an adapted score may use.
EXPORTED_SCORE, OWN_MATCH, OTHER_MATCHES, UNKNOWN_MATCH, FIELD_MATCH, FIELD_SIGNALS = range(6)
MARKED_SCORE = 1000.0  # of a crop that a reviewer marked as an error
FLOOR = 1e-4  # keeps a logarithm finite
LEAST_PROBABILITY = 1e-30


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
        """The number of outputs of all the heads' projections together."""
        return sum(len(head.projection.bias) for head in self.heads)


class SelfTest(NamedTuple):
    """What the kernel must make of the tensors that a seed generates."""

    seed: int
    predicted: int
    score: float
    distance: float


@dataclass(frozen=True, eq=False)
class CropRule:
    first_tap: ClassVar[int] = 1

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
    self_tests: tuple[SelfTest, ...]
    offsets: tuple[float, ...] = ()
    """Added to the score, by the row of the predicted class. Empty where all classes are treated alike."""

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (self.logits, *(tap.tensor for tap in self.taps))


CropFile = MonitorFile[CropRule]
