"""Preprocessing as other projects do it, with Pillow and OpenCV. Each takes an RGB crop and gives uint8 pixels."""

import cv2
import numpy as np
from PIL import Image


def stretch(crop, height, width):
    return cv2.resize(crop, (width, height))


def torchvision(crop, side, shorter, resample=Image.Resampling.BILINEAR):
    """Resize(shorter), then CenterCrop(side)."""
    tall, wide = crop.shape[:2]
    longer = int(shorter * max(tall, wide) / min(tall, wide))
    rows, columns = (longer, shorter) if tall > wide else (shorter, longer)
    top, left = round((rows - side) / 2), round((columns - side) / 2)
    return np.asarray(
        Image.fromarray(crop).resize((columns, rows), resample).crop((left, top, left + side, top + side))
    )


def middle_square(crop, side):
    """The largest square is cut out, and then resized."""
    kept = min(crop.shape[:2])
    top, left = ((length - kept) // 2 for length in crop.shape[:2])
    return stretch(crop[top : top + kept, left : left + kept], side, side)


def _padded(pixels, height, width, top, left, value):
    bottom, right = height - len(pixels) - top, width - pixels.shape[1] - left
    return cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(value,) * 3)


def ultralytics(crop, height, width):
    scale = min(height / len(crop), width / crop.shape[1])
    rows, columns = (round(length * scale) for length in crop.shape[:2])
    top, left = round((height - rows) / 2 - 0.1), round((width - columns) / 2 - 0.1)
    return _padded(stretch(crop, rows, columns), height, width, top, left, 114)


def yolox(crop, height, width):
    scale = min(height / len(crop), width / crop.shape[1])
    return _padded(stretch(crop, int(len(crop) * scale), int(crop.shape[1] * scale)), height, width, 0, 0, 114)


def autoware(crop, height, width):
    """Its traffic light classifier computes the size in C++ floats."""
    size = np.float32(crop.shape[:2])
    rows, columns = (size * (np.float32([height, width]) / size).min()).astype(int)
    return _padded(stretch(crop, rows, columns), height, width, 0, 0, 0)


def equalised(crop, height, width, order="resize-grey-equalise"):
    steps = {
        "resize": lambda pixels: stretch(pixels, height, width),
        "grey": lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY),
        "equalise": cv2.equalizeHist,
    }
    for step in order.split("-"):
        crop = steps[step](crop)
    return crop[..., None]
