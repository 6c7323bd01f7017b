"""What a fused monitor will cost, before it is finished: its file's size, and the work of a check."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....monitor._format.codes import FIRST_SIGNAL, SIGNALS, SKETCH
from ....monitor._format.contents import Calibration, Contents, Fusion, Head, Linear, Pooling
from ....monitor._format.sections import encode
from .linear import linear

_WEIGHTS_A_VALUE = 4  # a tap's value is copied out of the runtime and read once, and most take four bytes


def work(tap: Pooling, head: Head) -> int:
    """Of one tap in each check, in weights. It is counted and not timed, so that the export is repeatable."""
    return head.projection.weights.size + _WEIGHTS_A_VALUE * tap.tensor.size


def file_size(like: Contents, taps: Sequence[Pooling], heads: Sequence[Head]) -> int:
    """The bytes of `like` with these taps, if it gets every part that an export may add."""
    values = like.knowledge.offsets[-1]

    def blank(inputs: int, outputs: int) -> Linear:
        zeros = np.zeros(outputs, np.float32)
        return Linear(np.zeros((inputs, outputs), like.autoencoder.weights.dtype), zeros, zeros)

    def with_outline_score(tap: Pooling, head: Head) -> Head:
        coordinates, classes = len(head.templates.weights) + 1, len(like.order)
        return Head(
            blank(tap.width, head.axes + 1 + coordinates), blank(head.axes, classes), blank(coordinates, classes)
        )

    signals = FIRST_SIGNAL + SIGNALS * len(taps)
    fusion = Fusion(
        tuple(map(with_outline_score, taps, heads)),
        decoder=blank(sum(head.axes for head in heads), values),
        coefficients=np.zeros((2, 1 + signals), np.float32),
        novelty=linear(np.zeros((signals + len(taps), values))),
    )
    full = replace(
        like,
        taps=tuple(taps),
        autoencoder=blank(taps[0].width, values),
        fusion=fusion,
        calibration=Calibration(by_track=True),
        probe=np.zeros(len(like.order) + SKETCH * len(taps), np.float32),
    )
    return len(encode(full))
