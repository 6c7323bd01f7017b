"""Trains the reference classifier. Needs plausi[export] and torch.

usage: python benchmarks/train_reference.py GTSRB/ signs.onnx
"""

import argparse
from pathlib import Path

import numpy as np
from _network import save_onnx, train

from plausi.bench._evaluation.examples import SIDE
from plausi.export._crops.labels import open_examples
from plausi.export._examples import NO_ROW
from plausi.export._knowledge.sheet import read_knowledge
from plausi.monitor._format.files import replacing, require_writable
from plausi.monitor._format.preprocessing import Preprocessing
from plausi.monitor._format.tensor import Tensor
from plausi.monitor._image.prepare import resizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="GTSRB's training images, less the tracks kept for calibration")
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=16)
    given = parser.parse_args()
    require_writable(given.output)
    data = open_examples(given.data, read_knowledge("gtsrb"))
    data = data.where(data.labels != NO_ROW)
    resize = resizer(Preprocessing(Tensor("image", (3, SIDE, SIDE), "chw", "float32"), "linear"))
    positions, images = zip(*((position, resize(image)) for position, image in data.images("reading")), strict=True)
    model = train(np.stack(images), data.labels[list(positions)], given.epochs)
    with replacing(given.output) as scratch:
        save_onnx(model, scratch)


if __name__ == "__main__":
    main()
