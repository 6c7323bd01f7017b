"""The pixels of a ROS image message, from rclpy or from a bag, as RGB."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...monitor._format.errors import InputError
from ...monitor._format.limits import MAX_PIXELS
from .._images import read_image

Pixels = NDArray[np.uint8]

# Bytes for each pixel, and which of them are red, green and blue.
_PACKED = {
    "rgb8": (3, slice(0, 3)),
    "bgr8": (3, slice(2, None, -1)),
    "rgba8": (4, slice(0, 3)),
    "bgra8": (4, slice(2, None, -1)),
    "mono8": (1, slice(0, 1)),
}
# Where Y and U first occur in the four bytes of two pixels. The second name of each is ROS's older one.
_YUV422 = {"uyvy": (1, 0), "yuv422": (1, 0), "yuyv": (0, 1), "yuv422_yuy2": (0, 1)}
_SUPPORTED = ", ".join([*_PACKED, "uyvy", "yuyv", "nv12"])


class Picture(NamedTuple):
    height: int
    width: int
    region: Callable[[slice, slice], Pixels]
    """Given rows and columns. Only these are converted, since a sign is a small part of a frame."""


def decode(message: Any) -> Picture:
    """Takes a sensor_msgs Image or CompressedImage. Raises InputError for one that cannot be trusted."""
    if hasattr(message, "format"):
        return _viewing(_decompressed(message))
    encoding, height, width = message.encoding.strip().lower(), int(message.height), int(message.width)
    if encoding not in (*_PACKED, *_YUV422, "nv12"):
        raise InputError(f"the encoding {message.encoding[:40]!r} is not supported: publish one of {_SUPPORTED}")
    if not 0 < height * width <= MAX_PIXELS:
        raise InputError(f"the image is {width} x {height}: publish 1 to {MAX_PIXELS:,} pixels")
    if encoding in _PACKED:
        depth, colours = _PACKED[encoding]
        pixels = _rows(message, height, width * depth).reshape(height, width, depth)[..., colours]
        return _viewing(np.broadcast_to(pixels, (height, width, 3)))
    if width % 2 or (encoding == "nv12" and height % 2):
        raise InputError(f"the {encoding} image is {width} x {height}: its colour needs an even size")
    if encoding == "nv12":
        # Spare bytes may lie between the planes, which would shift the colours.
        rows = _rows(message, height * 3 // 2, width, exact=True)
        return _converting(rows[:height], rows[height:, 0::2], rows[height:, 1::2])
    rows, (y, u) = _rows(message, height, 2 * width), _YUV422[encoding]
    return _converting(rows[:, y::2], rows[:, u::4], rows[:, u + 2 :: 4])


def _rows(message: Any, count: int, length: int, exact: bool = False) -> Pixels:
    """The data as `count` rows of `length` bytes, without their padding."""
    size, step = len(message.data), int(message.step)
    if not step:  # as some drivers send
        step, exact = size // count, True
    if step < length or (size != step * count if exact else size < step * (count - 1) + length):
        raise InputError(
            f"{size:,} bytes with a step of {message.step:,} are not a {message.width} x {message.height} "
            f"{message.encoding} image: fix the publisher"
        )
    return np.ndarray((count, length), np.uint8, message.data, strides=(step, 1))


def _decompressed(message: Any) -> Pixels:
    format = message.format.lower()
    if "depth" in format or "bayer" in format:
        raise InputError(f"the format {message.format[:60]!r} is not supported: publish a colour or grey JPEG or PNG")
    data = io.BytesIO(message.data)
    data.name = f"the {message.format[:60]!r} image"
    pixels = read_image(data)
    # image_transport names the order that it handed to OpenCV's encoder, which takes any for BGR.
    return pixels[..., ::-1] if "compressed rgb" in format else pixels


def _viewing(pixels: Pixels) -> Picture:
    return Picture(pixels.shape[0], pixels.shape[1], lambda rows, columns: pixels[rows, columns])


def _converting(y: Pixels, u: Pixels, v: Pixels) -> Picture:
    """BT.601 with levels from 16 to 235, as cv_bridge reads it. `u` and `v` have half the width, and maybe height."""

    def region(rows: slice, columns: slice) -> Pixels:
        chroma = np.ix_(np.arange(y.shape[0])[rows] // (len(y) // len(u)), np.arange(y.shape[1])[columns] // 2)
        grey = 1.164 * np.maximum(y[rows, columns].astype(np.float32) - 16, 0) + 0.5
        blue, red = (plane[chroma].astype(np.float32) - 128 for plane in (u, v))
        rgb = np.stack([grey + 1.596 * red, grey - 0.813 * red - 0.391 * blue, grey + 2.018 * blue], axis=2)
        return np.asarray(rgb.clip(0, 255), np.uint8)

    return Picture(y.shape[0], y.shape[1], region)
