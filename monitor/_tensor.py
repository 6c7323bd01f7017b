"""A tensor of the classifier, as the monitor needs to know it."""

import math
from typing import Literal, NamedTuple

Layout = Literal["flat", "chw", "hwc"]


class Tensor(NamedTuple):
    """One frame's share of a tensor. Its real values are `scale * (raw - zero_point)`."""

    name: str
    shape: tuple[int, ...]
    """Without the batch: (width,) if flat, else three sizes in the order of `layout`."""
    layout: Layout
    dtype: str
    """The NumPy name of the type that the model produces."""
    scale: float = 1.0
    zero_point: int = 0
    slot: int = 0
    """The tensor's index in a TFLite subgraph, where names may repeat. 0 for ONNX."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def extent(self) -> tuple[int, int, int]:
        """Channels, height and width, whatever the layout."""
        if self.layout == "flat":
            return self.size, 1, 1
        first, second, third = self.shape
        return (first, second, third) if self.layout == "chw" else (third, first, second)
