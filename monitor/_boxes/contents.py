"""The rule in a detector's monitor file, and the record of a box's verdict. See docs/format.md."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from .._format.codes import CAUSES, GRID, NO_CLASS, RESULT
from .._format.contents import Floats, Linear, MonitorFile
from .._format.tensor import Tensor
from .layout import Decoding

MAX_BOXES = 1000  # judged in one frame
MAX_LABELS = 256
MAX_UNITS = 64
MAX_CHANNELS = 4096  # of one feature map

REGIONS = GRID * GRID
MAX_SIGHT_CHANNELS = 128
CONFIDENCES = (0.1, 0.25, 0.4, 0.6)  # from each of which a frame's boxes are counted
# What the kernel says of a frame: its visibility, that of each region, and the chance of each cause.
SIGHT = 1 + REGIONS + len(CAUSES)

EVIDENCE = ("confidence", "appearance", "size")  # by code
CONFIDENCE, APPEARANCE, SIZE = range(len(EVIDENCE))
# A label's coefficients: a constant, two for the confidence, and the rest for the size and the place.
CONFIDENCE_TERM, FIRST_SIZE_TERM, TERMS = 2, 3, 14
NEIGHBOURS = 4  # ways in which more confident boxes overlap a box
CONTEXT = TERMS + NEIGHBOURS

MAX_CANDIDATES = 32  # judged in one frame
# The IoU up to which a candidate is not taken for another box's object. A quantised model's boxes often overlap by
# exactly 3/10, where rounding would decide.
APART = 0.3001
FAMILIAR, FOREIGN = 1.25, 1.65  # a scene's distances from the fit, between which its familiarity falls to 0
LEAST_TRUST = 0.5  # the weight of all evidence but the confidence, in a foreign scene

# `other` is the label that the box looks like, or the number of labels for background.
BOX_RESULT = np.dtype(
    [
        *RESULT.descr[:-1],
        ("log_odds", "<f4"),  # where a crop's record has its distance
        *((name, "<f4") for name in ("x", "y", "width", "height", "confidence", "probability")),
        ("evidence", "<u2"),
        ("problem", "<u2"),
        ("look", "i1", (MAX_UNITS,)),  # by which a review groups boxes
    ]
)


class Label(NamedTuple):
    """A label of the data, which covers one or more of the model's classes."""

    name: str
    limit: float = 0.0
    """The log-odds of a phantom at which a box of this label has the score 0."""
    bound: float = 1.0
    """The guaranteed bound on the share of its right boxes that are rejected."""


class Visibility(NamedTuple):
    """A small network that estimates, for each region of a frame, the share of its objects that are still found."""

    tap: int
    """An index into the rule's feature maps. Its first channels are read."""
    local: Linear
    """From the mean and then the deviation of each channel in a region, to that region's units."""
    places: Floats
    """Regions x units, added to the result of `local`."""
    shares: Floats
    """Of the objects, in each region."""
    overall: Linear
    """From the regions' mean units and the counts of boxes, to the context, then to a logit for each cause and none."""
    mix: Linear
    """From a region's units to those that the context is added to."""
    kept: Linear
    """From these to the region's log-odds."""
    named_from: Floats
    """The chance from which each cause may be named. Above 1 where no naming proved true often enough."""
    error: float = 0.0
    """The mean error on degraded calibration frames."""
    self_test: float = 0.0

    @property
    def channels(self) -> int:
        return len(self.local.weights) // 2

    @property
    def causes(self) -> list[str]:
        """Those that may be named."""
        return [cause for cause, least in zip(CAUSES, self.named_from, strict=True) if least <= 1]


class Probability(NamedTuple):
    """A network for the chance that a box is right, and the scenes in which it and the score can be trusted."""

    tap: int
    """An index into the rule's feature maps. The means of its first channels describe a scene."""
    usual: Floats
    gains: Floats
    """For each of these channels: its mean in the fit, and the factor for a difference from that."""
    hidden: Linear
    """From a box's features to the units."""
    context: Linear
    """From its terms and neighbours to the same units."""
    starts: Floats
    """Labels x units, added to both."""
    out: Floats
    """A weight for each unit, and a bias."""
    plain: Floats
    """Labels x CONTEXT: the log-odds without feature maps, to which the network's are added."""
    lowest: float
    """The confidence from which candidates are judged."""
    least: float
    """The probability from which a candidate is overlooked."""
    self_tests: Floats
    """The probability of each of the rule's self-tests."""


@dataclass(frozen=True, eq=False)
class BoxRule:
    first_tap: ClassVar[int] = 0
    score: ClassVar[str] = "fused"

    decoding: Decoding
    tensors: tuple[Tensor, ...]
    """The feature maps."""
    labels: tuple[Label, ...]
    label_of: tuple[int, ...]
    """For each row of the knowledge base: an index into `labels`, or NO_CLASS."""
    hidden: Linear
    heads: Linear
    """From the hidden units to each label's appearance, then to the likeness to each label and to background."""
    odds: Floats
    """Labels x TERMS."""
    plain_odds: Floats
    """Like `odds`, but fitted without the feature maps. Only the evaluation uses it, as a baseline."""
    self_tests: Floats
    """Each row holds a box, its confidence, its class and its log-odds on generated maps."""
    visibility: Visibility | None = None
    probability: Probability | None = None
    model_labelled: bool = False
    """Whether the model itself labelled frames of the fit."""

    @property
    def has_probability(self) -> bool:
        """Without one, a box's probability is its confidence, and nothing is overlooked."""
        return self.probability is not None

    @property
    def monitored(self) -> list[int]:
        """The labels that cover a class."""
        return sorted(set(self.label_of) - {NO_CLASS})

    @property
    def uses_geometry(self) -> bool:
        return bool(self.odds[:, FIRST_SIZE_TERM:].any())


BoxFile = MonitorFile[BoxRule]  # the ids of its knowledge base are the model's own class indices
