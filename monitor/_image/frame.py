"""A camera's whole picture in its own pixel format, and the crops that boxes cut from it."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._format.codes import MAX_PIXELS
from .._format.contents import Pixels
from .._format.errors import InputError
from .prepare import Unreadable, is_blank
from .steps import CONVERT, YUV

# Bytes for each pixel, and which of them are red, green and blue.
_PACKED = {
    "rgb": (3, slice(0, 3)),
    "bgr": (3, slice(2, None, -1)),
    "rgba": (4, slice(0, 3)),
    "bgra": (4, slice(2, None, -1)),
    "grey": (1, slice(0, 1)),
}
_PLANAR = "nv12", "nv21", "i420"
_INTERLEAVED = {"yuyv": (0, 1, 3), "uyvy": (1, 0, 2)}  # where Y, U and V first occur in the four bytes of two pixels
_ALIASES = {"gray": "grey", "mono": "grey", "yuy2": "yuyv", "yuv420": "i420", "yuv420p": "i420", "yu12": "i420"}
FORMATS = (*_PACKED, *_PLANAR, *_INTERLEAVED)
_SAMPLES = 24  # of a pixel sample, along each side
_BLOCKS = 16  # along each side of a frame
_LEAST_DETAIL, _CLEAR_DETAIL = 5.0, 30.0  # levels. The second is for a sample so sparse that noise still shows.


def _weights(red: float, blue: float, is_full: bool) -> tuple[int, ...]:
    """The last fields of a YUV, from the shares of red and blue in a standard's luminance."""
    gain, chroma = (1, 1) if is_full else (255 / 219, 255 / 224)
    red_v, blue_u, green = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma, 1 - red - blue
    weights = gain, red_v, -blue_u * blue / green, -red_v * red / green, blue_u
    return 0 if is_full else 16, *(round(weight * 2**20) for weight in weights)


_COLOURS = {
    "bt601": (16, 1220542, 1673527, -409993, -852492, 2116026),  # rounded as in OpenCV, for its very pixels
    "bt709": _weights(0.2126, 0.0722, is_full=False),
    "bt601-full": _weights(0.299, 0.114, is_full=True),
    "bt709-full": _weights(0.2126, 0.0722, is_full=True),
}


class Frame:
    """A view of a camera's buffer. Nothing is copied or converted until a box is cut from it."""

    __slots__ = ("_data", "_keywords", "_layout", "_pixels", "_rows", "format", "height", "width")

    def __init__(
        self,
        buffer: Any,
        format: str,
        width: int,
        height: int,
        stride: int | None = None,
        *,
        offsets: Sequence[int] | None = None,
        colours: str = "bt601",
    ) -> None:
        """`buffer` is bytes, a uint8 array or the like. `stride` is the bytes from one row to the next, if padded.

        `format` is rgb, bgr, rgba, bgra, grey, nv12, nv21, i420, yuyv or uyvy. `offsets` are the bytes at which the
        planes after the first begin, if they are padded. `colours` is the standard of a YUV frame: bt601 or bt709, with
        "-full" for levels from 0 to 255. Raises InputError if the buffer does not fit.
        """
        name = str(format).lower().removesuffix("8")
        self.format = name = _ALIASES.get(name, name)
        if name not in FORMATS:
            raise InputError(f"the pixel format is {format!r}: give one of {', '.join(FORMATS)}")
        self.width, self.height = width, height = _whole("width", width), _whole("height", height)
        if width * height > MAX_PIXELS:
            raise InputError(f"the frame is {width} x {height}: give one of at most {MAX_PIXELS:,} pixels")
        planar = name in _PLANAR
        if name not in _PACKED and (width % 2 or (planar and height % 2)):
            raise InputError(f"the {name} frame is {width} x {height}: its colour needs an even size")
        depth = _PACKED[name][0] if name in _PACKED else 1 if planar else 2
        length = width * depth
        step = length if stride is None else _whole("stride", stride)
        self._data = data = _bytes_of(buffer)
        offsets = None if offsets is None else _offsets(offsets)
        self._keywords: dict[str, Any] = {"offsets": offsets, "colours": colours}
        if planar:
            layout, least = _planes(name, width, height, step, offsets)
        elif offsets is None:
            layout, least = (*_INTERLEAVED.get(name, (0, 0, 0)), 2, 4, step, step, 0), step * (height - 1) + length
        else:
            raise InputError(f"a {name} frame has only one plane: leave out offsets")
        # Spare bytes are a sign of padded rows, or of a gap between the planes, and either would shift the pixels.
        is_described = offsets is not None if planar else stride is not None
        rows = height * 3 // 2 if planar else height
        if step < length or not least <= data.size <= (data.size if is_described else step * rows):
            raise InputError(
                f"{data.size:,} bytes with a stride of {step:,} are not a {width} x {height} {name} frame: "
                "check the format, the size and the stride" + (", or give the planes' offsets" if planar else "")
            )
        if not _is_shaped_for(shape := getattr(buffer, "shape", ()), step, 4 if name in _INTERLEAVED else depth, depth):
            raise InputError(
                f"an array of shape {tuple(shape)} is not a {width} x {height} {name} frame with a stride of {step:,}: "
                "check the format, and give the width before the height"
            )
        if (weights := _COLOURS.get(str(colours).lower())) is None:
            raise InputError(f"the colours are {colours!r}: give one of {', '.join(_COLOURS)}")
        self._rows: Pixels = np.ndarray((height, width, depth), np.uint8, data, strides=(step, depth, 1))
        self._pixels: Pixels | None = None
        if name in _PACKED:
            pixels = self._rows[..., _PACKED[name][1]]
            self._pixels = np.broadcast_to(pixels, (height, width, 3)) if name == "grey" else pixels
        else:
            self._layout = np.array((*layout, *weights), YUV.dtype).tobytes()

    def __repr__(self) -> str:
        return f"<Frame {self.format} {self.width} x {self.height}>"

    def cut(self, box: Sequence[float] | None = None) -> Pixels:
        """The H x W x 3 RGB pixels of a box (x, y, width, height), clipped to the frame, or of the whole frame.

        Unless the format is YUV, they are a view of the buffer. Raises InputError for a box that holds no pixel.
        """
        return self._region(*((slice(None), slice(None)) if box is None else spans(box, self.width, self.height)))

    def _copy(self) -> "Frame":
        """Gives the same picture in a buffer of its own."""
        return Frame(self._data.copy(), self.format, self.width, self.height, self._rows.strides[0], **self._keywords)

    def _region(self, rows: slice, columns: slice) -> Pixels:
        """Cuts out whole rows and columns, as `cut` does for a box."""
        if self._pixels is not None:
            return self._pixels[rows, columns]
        (top, bottom, down), (left, right, across) = rows.indices(self.height), columns.indices(self.width)
        if down != 1 or across != 1:
            raise ValueError("a region's slices take no step")
        odd, wide = left % 2, max(right - left, 0)  # two pixels share their colour
        out = np.empty((max(bottom - top, 0), (odd + wide + 1) // 2 * 2, 3), np.uint8)
        CONVERT.function(self._data, self._layout, top, left - odd, *out.shape[:2], out)
        return out[:, odd : odd + wide]


def _whole(name: str, given: Any) -> int:
    if not hasattr(given, "__index__") or operator.index(given) < 1:
        raise InputError(f"the frame's {name} is {given!r}: give a whole number of 1 or more")
    return operator.index(given)


def _offsets(given: Any) -> list[int]:
    return [_whole("offset", offset) for offset in (given if isinstance(given, Iterable) else [given])]


def _planes(
    name: str, width: int, height: int, step: int, offsets: Sequence[int] | None
) -> tuple[tuple[int, ...], int]:
    """Gives the first fields of a planar frame's YUV, and the bytes up to its last value."""
    planes, chroma_step, length = (2, step // 2, width // 2) if name == "i420" else (1, step, width)
    if planes * chroma_step != step:
        raise InputError(f"the stride of an i420 frame is {step:,}: give an even one, since U and V have half of it")
    size = chroma_step * height // 2
    starts = [step * height + plane * size for plane in range(planes)] if offsets is None else offsets
    if len(starts) != planes or min(starts) < step * height or max(starts) - min(starts) < (planes - 1) * size:
        raise InputError(
            f"the offsets {list(starts)} do not fit a {width} x {height} {name} frame with a stride of {step:,}: "
            f"give the byte at which {'U and V each begin' if planes == 2 else 'the second plane begins'}"
        )
    u_at, v_at = starts if planes == 2 else (starts[0] + (name == "nv21"), starts[0] + (name == "nv12"))
    return (0, u_at, v_at, 1, 2 // planes, step, chroma_step, 1), max(starts) + size - chroma_step + length


def _is_shaped_for(shape: Sequence[int], step: int, *groups: int) -> bool:
    """Whether an array is flat, or has rows of `step` bytes. A last axis may hold as many bytes as one of `groups`."""
    sides = [side for side in shape if side != 1]
    if len(sides) > 1 and sides[-1] in groups:
        return len(sides) == 2 or (len(sides) == 3 and sides[1] * sides[2] == step)
    return len(sides) < 2 or sides[1:] == [step]


def _bytes_of(buffer: Any) -> Pixels:
    try:
        data = buffer if isinstance(buffer, np.ndarray) else np.frombuffer(buffer, np.uint8)
    except (TypeError, ValueError, BufferError):
        raise InputError(f"the frame's buffer is a {type(buffer).__name__}: give bytes or a uint8 array") from None
    if data.dtype != np.uint8:
        raise InputError(f"the frame's buffer holds {data.dtype}: give bytes or a uint8 array")
    flat = np.ascontiguousarray(data).reshape(-1)
    flat.flags.writeable = False  # of this view alone, so that no crop can change the camera's buffer
    return flat


def spans(box: Any, width: int, height: int) -> tuple[slice, slice]:
    """A box's rows and columns. Each edge goes to the nearest border between pixels."""
    try:
        x, y, wide, tall = map(float, box)
    except (TypeError, ValueError, OverflowError):
        raise InputError("a box is not four numbers: give x, y, width and height") from None
    if math.isfinite(x + y + wide + tall):
        rows, columns = _span(y, tall, height), _span(x, wide, width)
        if rows and columns:
            return rows, columns
    raise InputError(
        f"the {wide:g} x {tall:g} box at ({x:g}, {y:g}) holds no pixel of the {width} x {height} frame: "
        "give x, y, width and height in pixels"
    )


def _span(start: float, length: float, limit: int) -> slice | None:
    """One that overlaps the frame keeps a pixel, however thin it is."""
    start, end = max(start, 0), min(start + length, limit)
    if start >= end:
        return None
    first, last = int(start + 0.5), int(end + 0.5)
    return slice(first, last) if first < last else slice(int(start), int(start) + 1)


def is_picture(image: Any) -> bool:
    return isinstance(image, np.ndarray) and image.ndim > 1 and image.shape[2:] in ((), (1,), (3,))


def why_no_frame(image: Any) -> str | None:
    if isinstance(image, Frame) or is_picture(image):
        return None
    what = f"of shape {image.shape}" if isinstance(image, np.ndarray) else f"a {type(image).__name__}"
    return f"the frame is {what}, not a Frame or an H x W x 3 or H x W array"


def cut(image: Any, boxes: Iterable[Any], bgr: bool = False) -> list[Pixels | Unreadable]:
    """A crop for each box, or the reason why there is none.

    The crops of a `Frame` are BGR or RGB, as `bgr` says. Those of an array are views, in the array's own order.
    """
    if problem := why_no_frame(image):
        return [Unreadable(problem) for _ in boxes]
    crops: list[Pixels | Unreadable] = []
    for box in boxes:
        try:
            if isinstance(image, Frame):
                crop = image._region(*spans(box, image.width, image.height))
                crops.append(crop[..., ::-1] if bgr else crop)
            else:
                crops.append(image[spans(box, image.shape[1], image.shape[0])])
        except InputError as error:
            crops.append(Unreadable(str(error)))
    return crops


def size_of(image: Any) -> tuple[int, int]:
    """The height and the width of a frame, or zeros for what is no frame."""
    if isinstance(image, Frame):
        return image.height, image.width
    return image.shape[:2] if is_picture(image) else (0, 0)


def pixel_sample(image: Any) -> bytes | None:
    """Some pixels from all over a frame, to notice a camera that repeats itself. None for what is no frame."""
    height, width = size_of(image)
    if not (height and width):
        return None
    pixels = image._rows if isinstance(image, Frame) else image
    return bytes(pixels[:: math.ceil(height / _SAMPLES), :: math.ceil(width / _SAMPLES)].tobytes())


def _detail(plane: Pixels, samples: int) -> tuple[float, float]:
    """Gives the most that a block's mean differs from its four neighbours', and the mean of all blocks."""
    down, across = (max(side // (_BLOCKS * samples), 1) for side in plane.shape)
    sample = np.asarray(plane)[::down, ::across]
    rows, columns = (side // _BLOCKS for side in sample.shape)
    blocks = sample[: rows * _BLOCKS, : columns * _BLOCKS].reshape(_BLOCKS, rows, _BLOCKS, columns).mean(axis=(1, 3))
    around = blocks[:-2, 1:-1] + blocks[2:, 1:-1] + blocks[1:-1, :-2] + blocks[1:-1, 2:]
    return float(np.abs(blocks[1:-1, 1:-1] - around / 4).max()), float(blocks.mean())


def flat_level(image: Any) -> float | None:
    """Gives the brightness of a frame with no detail at all, as behind a cover or in a white-out, or else None.

    Blocks of pixels average the sensor's noise out, and a smooth glow does not count as detail.
    """
    pixels = image._rows if isinstance(image, Frame) else image
    if min(size_of(image)) < _BLOCKS or pixels.dtype != np.uint8:
        return None
    if pixels.ndim == 3:  # luminance, or else green
        luminance = _INTERLEAVED.get(image.format) if isinstance(image, Frame) else None
        pixels = pixels[..., luminance[0] if luminance else min(1, pixels.shape[2] - 1)]
    if _detail(pixels, 2)[0] > _CLEAR_DETAIL:  # as in nearly every frame
        return None
    detail, level = _detail(pixels, 12)
    return level if detail < _LEAST_DETAIL else None


def emptiness(image: Any, noun: str) -> str | None:
    """Says so if an array or a `Frame` has no pixel or only one colour. `noun` is what the message calls it."""
    if isinstance(image, Frame):
        middle = slice(image.height // 2, image.height // 2 + 1)  # spares nearly every YUV frame its conversion
        blank = is_blank(image._region(middle, slice(None))) and is_blank(image.cut())
    elif not isinstance(image, np.ndarray) or image.ndim < 2:
        return None
    elif not image.size:
        return f"the {noun} is empty"
    else:
        blank = is_blank(image)
    return f"the {noun} is blank" if blank else None


def warm_up() -> None:
    """Loads the conversion now, so that the first YUV frame does not have to."""
    Frame(bytes(6), "nv12", 2, 2).cut()
