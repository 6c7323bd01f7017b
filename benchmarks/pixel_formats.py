"""Eight boxes of a 1080p frame, from the camera's buffer to the model's input, against OpenCV on one thread.

OpenCV converts the frame, and then resizes each box. It does not scale the levels or reorder the axes, as plausi does.

Needs `pip install opencv-python-headless`.

usage: python benchmarks/pixel_formats.py
"""

from functools import partial
from typing import Any

import cv2
import numpy as np
from _timing import microseconds
from numpy.typing import NDArray

from plausi.monitor._format.preprocessing import Preprocessing
from plausi.monitor._format.tensor import Tensor
from plausi.monitor._image.frame import Frame, cut
from plausi.monitor._image.prepare import Fill, filler

WIDTH, HEIGHT, BOXES, SIDE = 1920, 1080, 8, 32
FORMATS = {
    "nv12": ((HEIGHT * 3 // 2, WIDTH), cv2.COLOR_YUV2RGB_NV12),
    "yuyv": ((HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_YUYV),
}
Boxes = list[tuple[int, int, int, int]]


def with_plausi(fill: Fill, buffer: NDArray[Any], format: str, boxes: Boxes) -> None:
    for crop in cut(Frame(buffer, format, WIDTH, HEIGHT), boxes):
        fill(crop)


def with_opencv(buffer: NDArray[Any], format: str, boxes: Boxes) -> None:
    rgb = cv2.cvtColor(buffer, FORMATS[format][1])
    for x, y, width, height in boxes:
        cv2.resize(rgb[y : y + height, x : x + width], (SIDE, SIDE))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    input, random = Tensor("image", (3, SIDE, SIDE), "chw", "float32"), np.random.default_rng(0)
    fills = {name: filler(Preprocessing(input, name), np.zeros(input.shape, "f")) for name in ("linear", "antialias")}
    print("| Format | Side of a box | OpenCV, µs | plausi, `linear` | plausi, `antialias` |\n|---|---|---|---|---|")
    for format, (shape, _) in FORMATS.items():
        for side in 48, 96, 192:
            boxes = [(x, y, side, side) for x, y in random.integers(0, HEIGHT - side, (BOXES, 2)).tolist()]
            frames = [(random.integers(0, 256, shape, np.uint8), format, boxes)]
            lanes: dict[str, Any] = {name: (partial(with_plausi, fill), frames) for name, fill in fills.items()}
            times = microseconds({"opencv": (with_opencv, frames), **lanes})
            print(f"| {format} | {side} |", *(f"{time:,.0f} |" for time in times.values()))
