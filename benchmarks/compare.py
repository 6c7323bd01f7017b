"""One check by plausi beside the other ways to judge a frame, on real features, in one run.

Needs $PLAUSI_DATA, the `export` extra, torch and `pip install --no-deps pytorch-ood==0.4.0`.
MODEL has the paper's architecture.

usage: python benchmarks/compare.py MODEL FUSED_MONITOR
"""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import torch
from _dropout import MonteCarloDropout
from _timing import let_blas_run_freely, microseconds, plain_numpy
from scipy.linalg.blas import sgemv

from plausi.bench._crops.baselines import NearestNeighbours
from plausi.bench._latency.board import describe_board
from plausi.bench._latency.text import machine_name
from plausi.export._crops.fit.features import Extractor
from plausi.export._examples import Sample
from plausi.monitor import Monitor
from plausi.monitor._backend.onnx import open_session
from plausi.monitor._crops.contents import CropFile
from plausi.monitor._crops.self_test import run_self_tests
from plausi.monitor._file import encode
from plausi.monitor._format.codes import SKETCH
from plausi.monitor._format.contents import Floats
from plausi.monitor._session import Session

FRAMES = 100
CLASSIFIER, NUMPY = "The classifier, `session.run`", "The paper's check in five lines of NumPy"


def distance_monitor(fused: CropFile) -> Monitor:
    probe = fused.probe[: fused.rule.logits.size + SKETCH]
    plain = replace(fused, probe=probe, threshold=0.1).with_rule(
        score="distance", fusion=None, taps=fused.rule.taps[:1]
    )
    return Monitor(encode(plain.with_rule(self_tests=run_self_tests(plain, [1]))), "the distance monitor")


def detectors(features: Floats, labels: Any) -> tuple[Any, Any]:
    # Its data sets and models need torchvision, and its detectors do not.
    unused = (
        "torchvision",
        "torchvision.transforms",
        *(f"pytorch_ood.{p}" for p in ("dataset", "model", "loss", "metrics")),
    )
    sys.modules.update(dict.fromkeys(unused, MagicMock()))
    from pytorch_ood.detector import Mahalanobis, MaxSoftmax

    return MaxSoftmax(None), Mahalanobis(None).fit_features(torch.from_numpy(features), torch.from_numpy(labels))


@torch.inference_mode()
def main(model: Path, path: Path) -> None:
    fused, gtsrb = Monitor.load(path), Path(os.environ["PLAUSI_DATA"], "data/gtsrb")
    contents, train = fused._contents, np.load(gtsrb / "train.npz")
    session, inputs, frames = Session(model, contents), [], []
    for image in np.load(gtsrb / "test.npz")["images"][:FRAMES]:
        session.judge([image])
        inputs.append(session.backend.input.copy())
        tensors = zip(contents.tensors, session.backend.tensors[1:], strict=True)
        frames.append(tuple(values.reshape(tensor.shape).copy() for tensor, values in tensors))
    samples = map(Sample, train["images"], train["labels"])
    blocks = list(Extractor(model, contents.model, contents.rule.logits).blocks(samples, contents.rule.taps[:1]))
    features, labels = np.vstack([b.features[0] for b in blocks]), np.concatenate([b.labels for b in blocks])

    knowledge, autoencoder = contents.knowledge, contents.rule.autoencoder
    weights = np.ascontiguousarray((autoencoder.weights * autoencoder.scale).T)
    out = np.zeros(len(weights), np.float32)
    bare, name = open_session(model, model.read_bytes()), contents.model.preprocessing.input.name
    softmax, mahalanobis = detectors(features, labels)
    last = [frame[:2] for frame in frames]
    took = microseconds(
        {
            CLASSIFIER: (bare.run, [(None, {name: x[None]}) for x in inputs]),
            "plausi: `Monitor.check`, fused": (fused.check, frames),
            "plausi: `Monitor.check`, distance": (distance_monitor(contents).check, last),
            NUMPY: (plain_numpy(weights, knowledge.prototypes(), knowledge.offsets), last),
            "BLAS `sgemv` on its projection, by NumPy": (np.dot, [(weights, f, out) for _, f in last]),
            "BLAS `sgemv` on its projection, by SciPy": (
                sgemv,
                [(1.0, np.asfortranarray(weights), f) for _, f in last[:1]],
            ),
            "pytorch-ood: MaxSoftmax": (softmax.predict_logits, [(torch.tensor(z[None]),) for z, _ in last]),
            "pytorch-ood: Mahalanobis": (mahalanobis.predict_features, [(torch.tensor(f[None]),) for _, f in last]),
            f"NN-Distance over {len(labels):,} features": (
                NearestNeighbours(features, labels),
                [(f[None], z.argmax()[None]) for z, f in last],
            ),
            "MC-Dropout, 100 passes in torch": (MonteCarloDropout(model).variance, [(x, 100) for x in inputs]),
        }
    )
    print(f"{machine_name(describe_board())}, one thread.\n")
    print("| For one frame | µs | Of the classifier | Of NumPy's check |\n|---|---|---|---|")
    for lane, cost in took.items():
        print(f"| {lane} | {cost:,.2f} | {cost / took[CLASSIFIER]:,.2%} | {cost / took[NUMPY]:,.2f} |")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    let_blas_run_freely()
    main(Path(sys.argv[1]), Path(sys.argv[2]))
