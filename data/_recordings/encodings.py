"""The pixels of a ROS image message, from rclpy or from a bag, as RGB."""

import io
import re
from itertools import product
from typing import Any

import numpy as np

from ...monitor._format.contents import Pixels
from ...monitor._format.errors import InputError
from ...monitor._image.frame import Frame
from .._images import read_image
from .._messages import warn

PATTERNS = ("rggb", "bggr", "gbrg", "grbg")  # the colours of the upper left 2 x 2 pixels, row by row
_RING = list(product((-1, 0, 1), repeat=2))


CHANNELS = ("rgb", "bgr")
_FORMATS = {
    **{f"{name}8": name for name in ("rgb", "bgr", "rgba", "bgra")},
    **dict.fromkeys(("mono8", "8uc1"), "grey"),
    **dict.fromkeys(("uyvy", "yuv422"), "uyvy"),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), "yuyv"),
    "nv12": "nv12",
    "nv21": "nv21",
}
_UNORDERED = {"8uc3": "", "8uc4": "a"}
_BAYER = re.compile(rf"bayer_({'|'.join(PATTERNS)})(8|16)")
_SUPPORTED = "rgb8, bgr8, rgba8, bgra8, mono8, mono16, 8UC1, 8UC3, 8UC4, uyvy, yuyv, nv12, nv21 or a Bayer encoding"


class Mosaic(Frame):
    """Gives colour from a Bayer mosaic, by bilinear interpolation as OpenCV and cv_bridge do it."""

    def __init__(self, samples: Pixels, pattern: str) -> None:
        super().__init__(samples, "grey", samples.shape[1], samples.shape[0])
        self._samples, self._pattern = samples, pattern
        if min(samples.shape) < 3:
            raise InputError(f"the Bayer image is {self.width} x {self.height}: its colour needs 3 x 3 pixels")

    def _copy(self) -> Frame:
        return Mosaic(self._samples.copy(), self._pattern)

    def _region(self, rows: slice, columns: slice) -> Pixels:
        """RGB. The frame's outermost pixels lack neighbours, and repeat those next to them."""
        down = np.arange(self.height)[rows].clip(1, self.height - 2)
        across = np.arange(self.width)[columns].clip(1, self.width - 2)
        inner = self._inner(int(down[0]), int(down[-1]) + 1, int(across[0]), int(across[-1]) + 1)
        return np.asarray(inner.take(down - down[0], 0).take(across - across[0], 1), np.uint8)

    def _inner(self, top: int, bottom: int, left: int, right: int) -> Pixels:
        """Each missing colour is the mean of the neighbours that have it."""
        out = np.empty((bottom - top, right - left, 3), np.uint8)
        for y, x, channel in product((top, top + 1), (left, left + 1), range(3)):
            steps = [step for step in _RING if self._colour(y + step[0], x + step[1]) == "rgb"[channel]]
            steps = [(0, 0)] if (0, 0) in steps else steps
            target = out[y - top :: 2, x - left :: 2, channel]
            total = np.full(target.shape, len(steps) // 2, np.uint16)
            for dy, dx in steps:
                total += self._samples[y + dy : bottom + dy : 2, x + dx : right + dx : 2]
            target[...] = total // len(steps)
        return out

    def _colour(self, y: int, x: int) -> str:
        return self._pattern[y % 2 * 2 + x % 2]


class ImageDecoder:
    """For one topic. It gives each warning once."""

    def __init__(self, channels: str | None = None) -> None:
        """`channels` is the order in the publisher's array, for messages that do not settle it."""
        if channels not in (None, *CHANNELS):
            raise InputError(f"channels is {channels!r}: give 'rgb' or 'bgr'")
        self._channels = channels
        self._warned: set[str] = set()

    def __call__(self, message: Any) -> Frame:
        """Takes a sensor_msgs Image or CompressedImage. Raises InputError for one that cannot be trusted."""
        return self._compressed(message) if hasattr(message, "format") else self._raw(message)

    def _raw(self, message: Any) -> Frame:
        encoding = message.encoding.strip().lower()
        if encoding in _FORMATS:
            return _frame(message, _FORMATS[encoding], int(message.width))
        if encoding in _UNORDERED:
            if self._channels is None:
                raise InputError(
                    f"the encoding {message.encoding!r} does not name its channel order: "
                    "give --channels bgr (as OpenCV has it) or --channels rgb"
                )
            return _frame(message, self._channels + _UNORDERED[encoding], int(message.width))
        if bayer := _BAYER.fullmatch(encoding):
            return Mosaic(self._samples(message, int(bayer[2]) // 8), bayer[1])
        if encoding == "mono16":
            return Frame(self._samples(message, 2), "grey", int(message.width), int(message.height))
        raise InputError(f"the encoding {message.encoding[:40]!r} is not supported: publish {_SUPPORTED}")

    def _samples(self, message: Any, size: int) -> Pixels:
        """The highest byte of each sample of `size` bytes."""
        rows = _frame(message, "grey", size * int(message.width)).cut()[..., 0]
        highest = rows[:, 0 if message.is_bigendian else size - 1 :: size]
        if size > 1 and highest.max() < 16:
            self._warn(f"a {message.encoding} image is nearly black: scale 10-bit and 12-bit samples to 16 bits")
        return highest

    def _compressed(self, message: Any) -> Frame:
        """image_transport's format is "SOURCE; CODEC compressed TARGET". An empty TARGET is the SOURCE, unconverted."""
        format = message.format.lower()
        if "depth" in format:
            raise InputError(f"the format {message.format[:60]!r} is not supported: publish a colour or grey image")
        data = io.BytesIO(message.data)
        data.name = f"the {message.format[:60]!r} image"
        pixels = read_image(data)
        source, _, rest = format.partition(";")
        _, is_transport, target = (part.strip() for part in rest.partition("compressed"))
        if not target and (bayer := _BAYER.fullmatch(source.strip())):
            return Mosaic(pixels[..., 0], bayer[1])
        # OpenCV's encoder takes any array for BGR. So a file that it made from RGB has red and blue swapped.
        swapped = bool(is_transport) and (target or source.strip()).startswith("rgb")
        if self._channels is not None:
            swapped = self._channels == "rgb"
        elif swapped and target:
            raise InputError(
                f"publishers use the format {message.format[:60]!r} for both channel orders: give --channels bgr if "
                "the files' colours are right in any viewer, or --channels rgb to read them as image_transport does"
            )
        return Frame(pixels, "bgr" if swapped else "rgb", pixels.shape[1], pixels.shape[0])

    def _warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < 10:
            self._warned.add(text)
            warn(text)


def _frame(message: Any, format: str, width: int) -> Frame:
    height, size = int(message.height), len(message.data)
    rows = height * 3 // 2 if format.startswith("nv") else height
    # Some drivers send a step of 0. The rows then share the data evenly.
    step = int(message.step) or (size // rows if rows and size and size % rows == 0 else None)
    try:
        return Frame(message.data, format, width, height, step)
    except InputError as error:
        raise InputError(f"the {message.width} x {height} {message.encoding} image is malformed ({error})") from None
