"""From ROS messages to crops, for the node and for bags alike. Does no I/O."""

import math
from collections import OrderedDict, deque
from typing import Any, NamedTuple

from ...monitor._capture import Capture, Observation
from ...monitor._format.contents import Pixels
from ...monitor._format.errors import InputError
from ...monitor._image.frame import Frame, spans
from ...monitor._image.prepare import Unreadable
from .encodings import ImageDecoder

HELD = 30  # images that wait for their boxes, and boxes that wait for their image
_Key = tuple[int, str]  # an image's stamp in nanoseconds, and its camera


class Pair(NamedTuple):
    """One input. `image` alone is a crop; `boxes` alone are a Detection2DArray whose image never came."""

    image: Any
    boxes: Any = None

    @property
    def header(self) -> Any:
        return (self.image if self.boxes is None else self.boxes).header


def _nanoseconds(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


class Pairing:
    """Pairs boxes with the image that has their very stamp. Every array of boxes comes out once, in order."""

    def __init__(self) -> None:
        self.unmatched = 0  # arrays of boxes
        self._images: OrderedDict[_Key, Any] = OrderedDict()
        self._cameras: deque[str] = deque(maxlen=HELD)  # of the latest images
        self._waiting: deque[Any] = deque()
        self._latest = -math.inf

    def add_image(self, image: Any) -> list[Pair]:
        self._latest = stamp = _nanoseconds(image)
        self._images[stamp, image.header.frame_id] = image
        self._cameras.append(image.header.frame_id)
        if len(self._images) > HELD:
            self._images.popitem(last=False)
        return self._ready()

    def add_boxes(self, boxes: Any) -> list[Pair]:
        self._waiting.append(boxes)
        return self._ready()

    def flush(self) -> list[Pair]:
        """Gives up on the boxes that still wait."""
        return [self._next() for _ in range(len(self._waiting))]

    def _key(self, boxes: Any) -> _Key:
        """Cameras that share a topic may share stamps. Only with a single camera may the boxes name another frame."""
        alone = len(set(self._cameras)) == 1
        return _nanoseconds(boxes), self._cameras[0] if alone else boxes.header.frame_id

    def _ready(self) -> list[Pair]:
        keys = [self._key(boxes) for boxes in self._waiting]
        # A camera's images come in order, so one that a later image has passed will not come.
        settled = [place for place, key in enumerate(keys, 1) if key in self._images or key[0] < self._latest]
        return [self._next() for _ in range(max([len(keys) - HELD, *settled]))]

    def _next(self) -> Pair:
        boxes = self._waiting.popleft()
        image = self._images.pop(self._key(boxes), None)
        self.unmatched += image is None
        return Pair(image, boxes)


def captured(pair: Pair, decode: ImageDecoder, source: str = "") -> Capture:
    """One observation for an image, or one for each box. What is wrong with a message takes the place of pixels."""
    # A stamp of 0 means that the publisher set none.
    stamp, camera = _nanoseconds(pair) / 1e9 or None, pair.header.frame_id or None
    picture = _picture(pair.image, decode)
    if pair.boxes is None:
        pixels = picture if isinstance(picture, Unreadable) else picture.cut()
        return Capture([Observation(source, pixels)], stamp, camera)
    found = []
    for index, detection in enumerate(pair.boxes.detections):
        crop, box = (picture, None) if isinstance(picture, Unreadable) else _cut(picture, detection.bbox)
        found.append(Observation(f"{source}[{index}]", crop, detection.id or None, box))
    return Capture(found, stamp, camera, None if isinstance(picture, Unreadable) else picture)


def _picture(image: Any, decode: ImageDecoder) -> Frame | Unreadable:
    if image is None:
        return Unreadable("no image has the stamp of these boxes: the detector must copy its input's header")
    try:
        return decode(image)
    except InputError as error:
        return Unreadable(str(error))


def _cut(picture: Frame, box: Any) -> tuple[Pixels | Unreadable, tuple[int, int, int, int] | None]:
    """The upright rectangle around the box, clipped to the frame."""
    angle, wide, tall = box.center.theta, box.size_x, box.size_y
    if not math.isfinite(angle):
        return Unreadable(f"the box is turned by {angle}: give an angle in radians, or 0"), None
    if min(wide, tall) > 0:
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        wide, tall = wide * cos + tall * sin, wide * sin + tall * cos
    upright = box.center.position.x - wide / 2, box.center.position.y - tall / 2, wide, tall
    try:
        rows, columns = spans(upright, picture.width, picture.height)
    except InputError as error:
        return Unreadable(str(error)), None
    place = columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start
    return picture._region(rows, columns), place
