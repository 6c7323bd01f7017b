"""Records this machine's verdicts, for on_arm.py to judge again.

A classifier's are on the tensors of drawn crops and, if $PLAUSI_DATA is set, of real ones. Those of the golden
detectors are on drawn frames.

usage: PYTHONPATH=tests python tests/arm/record.py FOLDER MODEL MONITOR [MODEL MONITOR ...]
"""

import os
import shutil
import sys
from pathlib import Path

import kernel_pixels
import numpy as np
import toy
import toy_detector

from plausi.bench._latency.crops import drawn_crops, read_crops
from plausi.monitor import Monitor, attach, attach_detector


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


def record_detector(folder, model, monitor):
    frames = [scene(seed)[0] for seed in range(10) for scene in (toy_detector.scene, toy_detector.dusk)]
    with attach_detector(model, monitor) as detector:
        results = [detector(frame) for frame in frames]
    verdicts = [verdict for result in results for verdict in result]
    folder.mkdir(exist_ok=True)
    np.savez(
        folder / monitor.stem,
        **{"model": str(model), "monitor": str(monitor), "frames": frames},
        reason=[verdict.reason for verdict in verdicts],
        figures=[(*verdict.box, verdict.score or 0, verdict.probability) for verdict in verdicts],
        visibility=[result.visibility or 0 for result in results],
    )


if __name__ == "__main__":
    folder, *files = map(Path, sys.argv[1:])
    crops = drawn_crops()
    if real := os.environ.get("PLAUSI_DATA"):
        crops += read_crops(Path(real, "data/gtsrb/test.npz")) + read_crops(Path(real, "data/field/belgium.npz"))
    folder.mkdir(parents=True, exist_ok=True)
    for model, monitor in zip(files[::2], files[1::2], strict=True):
        record(folder, model, monitor, crops)
    np.savez(folder / "pixels", **kernel_pixels.made())
    for name in "detector", "visibility", "probability":
        record_detector(folder / "detectors", toy.GOLDEN / "v1-detector.onnx", toy.GOLDEN / f"v1-{name}.plausi")
