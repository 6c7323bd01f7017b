"""Trains the reference classifier. Needs the `train` extra.

python -m plausi.bench._train GTSRB/ signs.onnx
"""

import argparse
from pathlib import Path

import numpy as np

from ..export._crops.labels import NO_CLASS
from ..export._examples import open_labelled
from ..export._knowledge.sheet import read_knowledge
from ..monitor._format.files import replacing, require_writable
from ..monitor._format.preprocessing import Preprocessing
from ..monitor._format.tensor import Tensor
from ..monitor._image.prepare import resizer
from ._network import SIDE, save_onnx, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="GTSRB's training images, less the tracks kept for calibration")
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=16)
    given = parser.parse_args()
    require_writable(given.output)
    data = open_labelled(given.data, read_knowledge("gtsrb"))
    data = data.where(data.labels != NO_CLASS)
    resize = resizer(Preprocessing(Tensor("image", (3, SIDE, SIDE), "chw", "float32"), "linear"))
    positions, images = zip(*((position, resize(image)) for position, image in data.images("reading")), strict=True)
    model = train(np.stack(images), data.labels[list(positions)], given.epochs)
    with replacing(given.output) as scratch:
        save_onnx(model, scratch)


if __name__ == "__main__":
    main()
