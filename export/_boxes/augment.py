"""A frame as another camera might have seen it, in other weather. Its labelled boxes move with it."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter

from ...monitor._format.contents import Pixels
from .matching import Objects

_GREY = (114, 114, 114)


def _recoloured(image: Image.Image, rng: Generator) -> Image.Image:
    """Faded colours, haze, another exposure and white balance, and a soft lens."""
    if rng.random() < 0.5:
        image = Image.blend(image, image.convert("L").convert("RGB"), rng.random())
    clear = rng.uniform(0.3, 0.9) if rng.random() < 0.6 else 1.0
    hazy = np.linspace(0, 1, 256) * clear + (1 - clear) * rng.uniform(0.35, 0.9)
    levels = 255 * hazy ** np.exp(rng.uniform(-0.4, 0.4)) * rng.uniform(0.9, 1.1, (3, 1))
    image = image.point(levels.clip(0, 255).astype(int).ravel().tolist())
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.2))) if rng.random() < 0.3 else image


def augmented(frame: Pixels, objects: Objects, longest: int, rng: Generator) -> tuple[Pixels, Objects]:
    """Zoomed, stretched, shifted and perhaps mirrored. No side of the result is over `longest`."""
    size = np.array(frame.shape[1::-1])
    canvas = np.maximum(np.round(size * min(longest / size.max(), 1)), 1).astype(int)
    zoom = np.exp(rng.uniform(np.log(0.8), np.log(2.2)) + np.array([0, rng.uniform(-0.4, 0.1)]))
    shift = (rng.uniform((0, 0.2), (1, 0.8)) * (1 - zoom) * canvas).round().astype(int)
    scaled = np.maximum(np.round(zoom * canvas), 1).astype(int)
    near, far = np.maximum(shift, 0), np.minimum(shift + scaled, canvas)
    source = (np.concatenate([near - shift, far - shift]) * np.tile(size, 2) / np.tile(scaled, 2)).tolist()
    seen = Image.fromarray(frame).resize(tuple((far - near).tolist()), Image.Resampling.BILINEAR, tuple(source))
    image = Image.new("RGB", tuple(canvas.tolist()), _GREY)
    image.paste(_recoloured(seen, rng), tuple(near.tolist()))

    corners = np.stack([objects.boxes[:, :2], objects.boxes[:, :2] + objects.boxes[:, 2:]])
    low, high = (corners * scaled / size + shift).clip(0, canvas)
    boxes = np.hstack([low, high - low], dtype=np.float32)
    if rng.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        boxes[:, 0] = canvas[0] - high[:, 0]
    return np.asarray(image), objects._replace(boxes=boxes)
