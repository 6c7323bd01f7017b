"""The crops that are timed, or a detector's frames."""

from pathlib import Path

import numpy as np

from ...data._datasets.dataset import open_dataset
from ...data._messages import warn
from ...monitor._format.contents import Pixels
from ...monitor._format.errors import InputError
from ...monitor._format.probe import noise, probe_image
from ...monitor._image.prepare import Unreadable
from .._demo.drive import drive

_MOST_CROPS = 500
_MOST_BYTES = 64 << 20


def drawn_crops() -> list[Pixels]:
    """The demo's signs, and noisy rings: those are no sign, and their pixels are the same under every Pillow."""
    rings = [
        probe_image(side, side) ^ noise(side, side * side * 3).reshape(side, side, 3) >> 2 for side in range(30, 78, 3)
    ]
    return _shuffled([frame.image for frame in drive()] + [ring.astype(np.uint8) for ring in rings])


def drawn_frames() -> list[Pixels]:
    """Rings of a camera's size, at several shifts."""
    return [np.roll(probe_image(720, 1280), shift, axis=1) for shift in range(0, 1280, 160)]


def read_crops(path: Path, whole_frames: bool = False) -> list[Pixels]:
    """Evenly spread images of a data set, few enough for a board's memory."""
    dataset = open_dataset(path, whole_frames=whole_frames)
    first = next(iter(dataset.read(np.zeros(1, int))))
    most = _MOST_CROPS if isinstance(first, Unreadable) else min(_MOST_BYTES // first.nbytes + 1, _MOST_CROPS)
    rows = np.unique(np.linspace(0, len(dataset) - 1, most).round().astype(int))
    crops, unreadable, held = [], [], 0
    for image in dataset.read(rows):
        if isinstance(image, Unreadable):
            unreadable.append(image.problem)
            continue
        crops.append(np.array(image, order="C"))
        if (held := held + image.nbytes) > _MOST_BYTES:
            break
    if not crops:
        raise InputError(unreadable[0])
    if unreadable:
        warn(f"unreadable images left out: {len(unreadable):,}. The first: {unreadable[0]}")
    return _shuffled(crops)


def _shuffled(crops: list[Pixels]) -> list[Pixels]:
    """Shuffles so that a short run meets every kind. NumPy's own shuffle may differ between its versions."""
    return [crops[index] for index in np.argsort(noise(0, len(crops)), kind="stable")]


def frames_of(crops: list[Pixels], each: int) -> list[list[Pixels]]:
    """Frames of `each` crops, which together use every crop equally often."""
    return [[crops[(first * each + i) % len(crops)] for i in range(each)] for first in range(len(crops))]
