"""Records a classifier's tensors and this machine's verdicts on them, for on_arm.py to judge again.

The frames are the drawn crops and, if $PLAUSI_DATA is set, real ones.

usage: python tests/arm/record.py FOLDER MODEL MONITOR [MODEL MONITOR ...]
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np

from plausi.bench._latency.crops import drawn_crops, read_crops
from plausi.monitor import Monitor, attach


def record(folder, model, path, crops):
    monitor, frames = Monitor.load(path), []
    with attach(model, monitor) as classifier:
        for crop in crops:
            if classifier(crop).score is not None:
                tensors = zip(monitor._contents.tensors, classifier._session.backend.tensors[1:], strict=True)
                frames.append([values.reshape(tensor.shape).copy() for tensor, values in tensors])
    verdicts = [monitor.check(*tensors) for tensors in frames]
    fields = {name: [getattr(verdict, name) for verdict in verdicts] for name in ("class_id", "reason", "score")}
    np.savez(folder / f"{path.name}.npz", *map(np.stack, zip(*frames, strict=True)), **fields)
    shutil.copyfile(path, folder / path.name)


if __name__ == "__main__":
    folder, *files = map(Path, sys.argv[1:])
    crops = drawn_crops()
    if real := os.environ.get("PLAUSI_DATA"):
        crops += read_crops(Path(real, "data/gtsrb/test.npz")) + read_crops(Path(real, "data/field/belgium.npz"))
    folder.mkdir(parents=True, exist_ok=True)
    for model, monitor in zip(files[::2], files[1::2], strict=True):
        record(folder, model, monitor, crops)
