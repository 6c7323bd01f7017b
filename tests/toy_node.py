"""A node that runs the released toy detector in its own session, and decodes its boxes by itself."""

from pathlib import Path

import numpy as np
import onnxruntime
import toy_detector
from PIL import Image

from plausi.monitor._backend.model_file import with_onnx_outputs

MODEL = Path(__file__).parent / "golden/v1-detector.onnx"


def letterbox(frame):
    ratio = 64 / max(frame.shape[:2])
    size = round(frame.shape[1] * ratio), round(frame.shape[0] * ratio)
    image = Image.new("RGB", (64, 64), (114, 114, 114))
    image.paste(Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR), tuple((64 - s) // 2 for s in size))
    return np.asarray(image, np.float32).transpose(2, 0, 1) / 255


def from_centres(centres, sizes, scores):
    return np.c_[centres - sizes / 2, sizes], scores.max(axis=1), scores.argmax(axis=1)


def decode(output):
    rows = output[0].T[output[0, 4:].max(axis=0) >= 0.1]
    return from_centres(rows[:, :2], rows[:, 2:4], rows[:, 4:])


class Node:
    def __init__(self, monitor):
        self._names = [tap.name for tap in monitor.taps]
        tapped = with_onnx_outputs(MODEL.read_bytes(), dict.fromkeys(self._names, ""))
        self._session = onnxruntime.InferenceSession(tapped)

    def maps(self, values):
        return self._session.run(self._names, {"image": values})

    def __call__(self, frame):
        """The frame's boxes, confidences and classes, and then its maps."""
        output, *maps = self._session.run(None, {"image": toy_detector.letterbox(frame)})
        return *decode(output), *maps
