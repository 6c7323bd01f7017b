"""The graded models with their monitors, and GTSRB's tracks."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plausi.monitor import Monitor

ROOT = Path(os.environ["PLAUSI_DATA"])
MODELS = ("cnn.onnx", "mobile.onnx", "keras-batchnorm.onnx", "keras-uint8.tflite")
GTSRB = ROOT / "data/gtsrb"


class Track(NamedTuple):
    label: int
    images: NDArray[np.uint8]


def tracks_of(name: str) -> list[Track]:
    data = np.load(GTSRB / name)
    images, labels, tracks = data["images"], data["labels"], data["tracks"]
    return [Track(int(labels[tracks == track][0]), images[tracks == track]) for track in np.unique(tracks)]


def monitor_of(model: str, cache: Path, *, calibrated: bool) -> Monitor:
    """Fitted on train.npz. Unless it is `calibrated` on calibration.npz, it has never met those tracks."""
    path = cache / f"{model}{'' if calibrated else '.train-only'}.plausi"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        export = ["export", ROOT / "models" / model, GTSRB / "train.npz", "-k", "gtsrb", "-o", path]
        export += ["--calibration", GTSRB / "calibration.npz"] * calibrated
        subprocess.run([sys.executable, "-m", "plausi.cli", *map(str, export)], stdout=sys.stderr, check=True)
    return Monitor.load(path)
