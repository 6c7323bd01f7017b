"""The crops that are timed."""

from pathlib import Path

import numpy as np

from ...data._dataset import open_dataset
from ...data._messages import warn
from ...monitor._format.errors import InputError
from ...monitor._format.probe import noise, probe_image
from .._demo.drive import drive
from .bare import Crop

_MOST_CROPS = 500
_MOST_BYTES = 64 << 20


def drawn_crops() -> list[Crop]:
    """The demo's signs, and noisy rings: those are no sign, and their pixels are the same under every Pillow."""
    rings = [
        probe_image(side, side) ^ noise(side, side * side * 3).reshape(side, side, 3) >> 2 for side in range(30, 78, 3)
    ]
    return _shuffled([frame.image for frame in drive()] + [ring.astype(np.uint8) for ring in rings])


def read_crops(path: Path) -> list[Crop]:
    """Evenly spread images of a data set, few enough for a board's memory."""
    dataset = open_dataset(path)
    rows = np.unique(np.linspace(0, len(dataset) - 1, _MOST_CROPS).round().astype(int))
    crops, unreadable, held = [], [], 0
    for image in dataset.read(rows):
        if isinstance(image, InputError):
            unreadable.append(image)
            continue
        crops.append(np.array(image, order="C"))
        if (held := held + image.nbytes) > _MOST_BYTES:
            break
    if not crops:
        raise unreadable[0]
    if unreadable:
        warn(f"unreadable images left out: {len(unreadable):,}. The first: {unreadable[0]}")
    return _shuffled(crops)


def _shuffled(crops: list[Crop]) -> list[Crop]:
    """So that a short run meets every kind. NumPy's own shuffle may differ between its versions."""
    return [crops[index] for index in np.argsort(noise(0, len(crops)), kind="stable")]


def frames_of(crops: list[Crop], each: int) -> list[list[Crop]]:
    """Frames of `each` crops, which together use every crop equally often."""
    return [[crops[(first * each + i) % len(crops)] for i in range(each)] for first in range(len(crops))]
