"""The graded models, with thresholds that have not met the tracks which they judge."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plausi.export._calibrate import Request, calibrate
from plausi.export._labelled import open_labelled
from plausi.monitor import Monitor
from plausi.monitor._format import encode

ROOT = Path(os.environ["PLAUSI_DATA"])
MODELS = ("cnn.onnx", "mobile.onnx", "keras-batchnorm.onnx", "keras-uint8.tflite")
CALIBRATION = ROOT / "data/gtsrb/calibration.npz"


class Track(NamedTuple):
    label: int
    images: NDArray[np.uint8]


def tracks_of(path: Path) -> list[Track]:
    data = np.load(path)
    images, labels, tracks = data["images"], data["labels"], data["tracks"]
    return [Track(int(labels[tracks == track][0]), images[tracks == track]) for track in np.unique(tracks)]


def crossed(model: str, monitors: Path) -> Iterator[tuple[Monitor, slice]]:
    """For every second track of calibration.npz, a monitor that is calibrated on the rest; then the reverse."""
    contents = Monitor.load(monitors / f"{model}.plausi")._contents
    data = open_labelled(CALIBRATION, contents.knowledge)
    assert data.tracks is not None
    halves = np.unique(data.tracks, return_inverse=True)[1] % 2
    for half in (0, 1):
        calibrated = calibrate(ROOT / "models" / model, contents, data.where(halves != half), Request(0.05))
        yield Monitor(encode(calibrated), model), slice(half, None, 2)
