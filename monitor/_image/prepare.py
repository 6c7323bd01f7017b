"""How a crop becomes the classifier's input."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._format.limits import MAX_PIXELS
from .._format.tensor import Tensor
from .._kernel.compile import compiled
from . import kernel

RESIZES = ("antialias", "linear", "nearest", "cubic")  # in the order of the kernel's codes
Triple = tuple[float, float, float]


class Preprocessing(NamedTuple):
    """Each channel of the input is `(level / divisor - mean) / deviation`, in float32, then quantised if need be."""

    input: Tensor
    resize: str = "antialias"
    bgr: bool = False
    divisor: float = 255.0
    mean: Triple = (0.0, 0.0, 0.0)
    """Like `deviation`, in the model's channel order."""
    deviation: Triple = (1.0, 1.0, 1.0)

    def table(self) -> NDArray[Any]:
        """The input value for each channel and grey level."""
        mean, deviation = (np.array(values, np.float32)[:, None] for values in (self.mean, self.deviation))
        return self.input.encode((np.arange(256, dtype=np.float32) / np.float32(self.divisor) - mean) / deviation)

    def recipe(self, frames_are_bgr: bool = False) -> NDArray[np.int32]:
        """Everything that the kernel needs, as one array."""
        table = self.table()
        words = np.zeros(kernel.TABLE + 2 * table.size, np.int32)
        words[[kernel.CHANNELS, kernel.HEIGHT, kernel.WIDTH]] = self.input.extent
        words[kernel.RESIZE] = RESIZES.index(self.resize)
        words[kernel.PLANAR] = self.input.layout == "chw"
        words[kernel.REVERSED] = self.bgr
        words[kernel.FRAME_BGR] = frames_are_bgr
        words[kernel.ITEM_BYTES] = table.itemsize
        words[kernel.MOST_PIXELS] = MAX_PIXELS
        words[kernel.TABLE :].view(np.uint64)[:] = table.view(f"u{table.itemsize}").ravel()
        return words

    def filler(self, target: NDArray[Any], frames_are_bgr: bool = False) -> Callable[[Any], str | None]:
        """A function that writes a crop into `target`, or else returns what is wrong with the crop."""
        if (target.size, str(target.dtype)) != (self.input.size, self.input.dtype) or not target.flags.c_contiguous:
            raise ValueError(f"the input buffer does not fit {self.input}")
        prepare = compiled(kernel.prepare, kernel.SIGNATURE)
        recipe, out = self.recipe(frames_are_bgr), target.reshape(-1).view(np.uint8)

        def fill(crop: Any) -> str | None:
            try:
                return _what_is_wrong(crop) if prepare(crop, recipe, out) else None
            except Exception:  # numba has no signature for it
                return _what_is_wrong(crop)

        # numba looks into a kind of array when it first meets one, which takes milliseconds.
        block = np.zeros((2, 2, 3), np.uint8)
        for crop in (block, block[::-1], np.broadcast_to(block, block.shape), np.broadcast_to(block[0], block.shape)):
            fill(crop)
        return fill

    def resizer(self) -> Callable[[NDArray[np.uint8]], NDArray[np.uint8]]:
        """A function that only resizes a crop, as `filler` would."""
        out = np.empty((*self.input.extent[1:], 3), np.uint8)
        fill = Preprocessing(Tensor("", out.shape, "hwc", "uint8"), self.resize, divisor=1).filler(out)
        return lambda crop: np.full_like(out, crop[0, 0]) if fill(crop) else out.copy()


def _what_is_wrong(crop: Any) -> str:
    if not isinstance(crop, np.ndarray):
        return f"the crop is a {type(crop).__name__}, not a NumPy array"
    if crop.dtype != np.uint8 or crop.ndim != 3 or crop.shape[2] != 3:
        return f"the crop is {crop.dtype} of shape {crop.shape}, not H x W x 3 uint8"
    if crop.size > 3 * MAX_PIXELS:
        return f"the crop has more than {MAX_PIXELS:,} pixels"
    return "the crop is blank" if crop.size else "the crop is empty"
