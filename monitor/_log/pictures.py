"""The messages that Foxglove shows: crops, whole frames, and the boxes that it draws on those."""

import base64
import io
from typing import TYPE_CHECKING, Any

import numpy as np

from .._format.contents import Pixels
from .._image.frame import Frame
from .crops import Crop
from .frames import FrameEntry, Picture
from .records import Entry, as_name

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURE_SIDE = 960  # the longest, in pixels
PICTURE_BYTES, BOX_CROP_BYTES = 64_000, 3_500
_QUALITIES = (90, 80, 70, 60, 45, 30, 15, 5, 1)
_LINE_LOOP = 2  # foxglove.PointsAnnotationType
_ACCEPTED, _REJECTED, _UNJUDGED = (0, 0.8, 0.4, 1), (1, 0.3, 0.2, 1), (0.7, 0.7, 0.7, 1)
_OVERLOOKED, _BEHIND_TEXT = (0.25, 0.75, 1, 1), (0, 0, 0, 0.6)


def _image(pixels: Pixels, bgr: bool) -> "Image":
    from PIL import Image

    mode, order = ("L", "L") if pixels.shape[2:] != (3,) else ("RGB", "BGR" if bgr else "RGB")
    data = np.ascontiguousarray(pixels).tobytes()  # `tobytes` alone would hold the GIL while it gathers a view
    return Image.frombytes(mode, pixels.shape[1::-1], data, "raw", order)


def _jpeg(image: "Image", most: int) -> bytes:
    """The best quality that fits `most` bytes. So a rate of pictures is a rate of bytes, whatever they show."""
    for quality in _QUALITIES:
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        if file.tell() <= most:
            break
    return file.getvalue()


def _timestamp(wall_ns: int) -> dict[str, Any]:
    return {"timestamp": {"sec": wall_ns // 10**9, "nsec": wall_ns % 10**9}}


def _compressed(entry: Entry | FrameEntry, format: str, data: bytes) -> dict[str, Any]:
    fields = {"frame_id": as_name(entry.camera) or "", "format": format, "data": base64.b64encode(data).decode()}
    return _timestamp(entry.wall_ns) | fields


def crop_fields(entry: Entry, crop: Crop, bgr: bool) -> dict[str, Any]:
    """A classifier's crop is a PNG, since replay needs the very pixels. A detector's is only looked at."""
    image, fields = _image(crop.pixels, bgr), {"sequence": entry.sequence}
    if crop.box:
        return fields | _compressed(entry, "jpeg", _jpeg(image, BOX_CROP_BYTES))
    image.save(png := io.BytesIO(), "PNG", compress_level=1)
    return fields | _compressed(entry, "png", png.getvalue())


def _scale(entry: FrameEntry) -> float:
    return min(PICTURE_SIDE / max(entry.size), 1)


def picture_fields(entry: FrameEntry, picture: Picture, bgr: bool) -> dict[str, Any]:
    from PIL.Image import Resampling

    given = picture.image
    image = _image(given.cut(), False) if isinstance(given, Frame) else _image(given, bgr)
    height, width = (max(round(side * _scale(entry)), 1) for side in entry.size)
    image = image.resize((width, height), Resampling.BICUBIC)
    return {"frame": entry.frame} | _compressed(entry, "jpeg", _jpeg(image, PICTURE_BYTES))


def annotation_fields(entry: FrameEntry, picture: Picture) -> dict[str, Any]:
    """Each box with its label, in the pixels of the stored picture."""

    def colour(parts: tuple[float, ...]) -> dict[str, float]:
        return dict(zip("rgba", parts, strict=True))

    scale, timestamp, points, texts = _scale(entry), _timestamp(entry.wall_ns), [], []
    overlooked = [(verdict, box) for verdict, box, _ in entry.overlooked]
    for verdict, box in (*overlooked, *picture.boxes):
        if box is None:
            continue
        x, y, width, height = box
        corners = (x, y), (x + width, y), (x + width, y + height), (x, y + height)
        loop = [{"x": round(left * scale, 1), "y": round(top * scale, 1)} for left, top in corners]
        if verdict.reason == "overlooked":
            own, remark = colour(_OVERLOOKED), verdict.reason
        elif verdict:
            own, remark = colour(_UNJUDGED if verdict.score is None else _ACCEPTED), None
        else:
            own, remark = colour(_REJECTED), verdict.reason
        line = {"outline_color": own, "outline_colors": [], "fill_color": colour((0, 0, 0, 0)), "thickness": 2}
        points.append(timestamp | {"type": _LINE_LOOP, "points": loop} | line)
        text = ": ".join(filter(None, (verdict.label, remark)))
        style = {"font_size": 12, "text_color": own, "background_color": colour(_BEHIND_TEXT)}
        texts.append(timestamp | {"position": loop[0], "text": text} | style)
    return timestamp | {"circles": [], "points": points, "texts": texts}
