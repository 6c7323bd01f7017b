"""From ROS messages to crops, for the node and for bags alike. Does no I/O."""

import math
from collections import OrderedDict, deque
from typing import Any, NamedTuple

from ...monitor._format.errors import InputError
from ...monitor._sighting import Sighting
from .encodings import Picture, Pixels, decode

HELD = 30  # images that wait for their boxes, and boxes that wait for their image


class Pair(NamedTuple):
    """One input. `image` alone is a crop; `boxes` alone are a Detection2DArray whose image never came."""

    image: Any
    boxes: Any = None

    @property
    def header(self) -> Any:
        return (self.image if self.boxes is None else self.boxes).header


def _nanoseconds(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


class Matcher:
    """Pairs boxes with the image that has their very stamp. Every array of boxes comes out once, in order."""

    def __init__(self) -> None:
        self.unmatched = 0  # arrays of boxes
        self._images: OrderedDict[int, Any] = OrderedDict()
        self._waiting: deque[Any] = deque()
        self._latest = -math.inf

    def add_image(self, image: Any) -> list[Pair]:
        self._latest = stamp = _nanoseconds(image)
        self._images[stamp] = image
        if len(self._images) > HELD:
            self._images.popitem(last=False)
        return self._ready()

    def add_boxes(self, boxes: Any) -> list[Pair]:
        self._waiting.append(boxes)
        return self._ready()

    def flush(self) -> list[Pair]:
        """Gives up on the boxes that still wait."""
        return [self._next() for _ in range(len(self._waiting))]

    def _ready(self) -> list[Pair]:
        stamps = [_nanoseconds(boxes) for boxes in self._waiting]
        # A camera's images come in order, so one that a later image has passed will not come.
        settled = [place for place, stamp in enumerate(stamps, 1) if stamp in self._images or stamp < self._latest]
        return [self._next() for _ in range(max([len(stamps) - HELD, *settled]))]

    def _next(self) -> Pair:
        boxes = self._waiting.popleft()
        image = self._images.pop(_nanoseconds(boxes), None)
        self.unmatched += image is None
        return Pair(image, boxes)


def sightings(pair: Pair) -> list[Sighting]:
    """One for a crop, or one for each box. What is wrong with a message takes the place of its crops."""
    if pair.boxes is not None and not len(pair.boxes.detections):
        return []
    # A stamp of 0 means that the publisher set none.
    stamp, camera = _nanoseconds(pair) / 1e9 or None, pair.header.frame_id or None
    picture = _picture(pair.image)
    if pair.boxes is None:
        crop = picture if isinstance(picture, InputError) else picture.region(slice(None), slice(None))
        return [Sighting(crop, None, stamp, camera)]
    found = []
    for detection in pair.boxes.detections:
        crop, box = (picture, None) if isinstance(picture, InputError) else _cut(picture, detection.bbox)
        found.append(Sighting(crop, detection.id or None, stamp, camera, box))
    return found


def _picture(image: Any) -> Picture | InputError:
    if image is None:
        return InputError("no image has the stamp of these boxes: the detector must copy its input's header")
    try:
        return decode(image)
    except InputError as problem:
        return problem


def _cut(picture: Picture, box: Any) -> tuple[Pixels | InputError, tuple[int, int, int, int] | None]:
    """The upright rectangle around the box, clipped to the frame."""
    x, y, angle, wide, tall = box.center.position.x, box.center.position.y, box.center.theta, box.size_x, box.size_y
    if all(map(math.isfinite, (x, y, angle, wide, tall))) and wide > 0 and tall > 0:
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        left, right = _span(x, wide * cos + tall * sin, picture.width)
        top, bottom = _span(y, wide * sin + tall * cos, picture.height)
        if left < right and top < bottom:
            return picture.region(slice(top, bottom), slice(left, right)), (left, top, right - left, bottom - top)
    problem = f"the {wide:g} x {tall:g} box at ({x:g}, {y:g}) holds no pixel of the frame: give boxes in pixels"
    return InputError(problem), None


def _span(centre: float, length: float, limit: int) -> tuple[int, int]:
    start, end = (int(min(max(centre + side * length / 2, 0), limit) + 0.5) for side in (-1, 1))
    return start, end
