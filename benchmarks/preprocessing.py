"""Does an export with no flags predict as the pipeline that the model was trained with?

For each pipeline, a pretrained ResNet-18 gets a new head, fitted to boxes of the Waymo training frames at their own
sizes. The export sees those boxes. The predictions are compared on boxes of the calibration frames, which neither saw.

Needs $PLAUSI_DATA and `pip install huggingface_hub safetensors opencv-python-headless`.

usage: python benchmarks/preprocessing.py [SIDE [PIPELINE ...]]
"""

import logging
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from resnet18 import FEATURES, network
from safetensors.numpy import load_file
from scipy.optimize import minimize
from scipy.special import log_softmax

from plausi.data._datasets.dataset import open_dataset
from plausi.export import export
from plausi.monitor import attach
from plausi.monitor._backend.onnx import open_session

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import pipelines  # type: ignore[import-not-found]

Array = NDArray[Any]
TRAINING, COMPARED, LEAST_SIDE = 600, 1000, 16
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def contrast_limited(crop: Array, side: int) -> Array:
    """What no flag describes: CLAHE on the lightness, after an area resize."""
    lab = cv2.cvtColor(cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(2.0, (4, 4)).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


PIPELINES: dict[str, Callable[[Array, int], Array]] = {
    "stretch": lambda crop, side: pipelines.stretch(crop, side, side),
    "torchvision": lambda crop, side: pipelines.torchvision(crop, side, side * 8 // 7),
    "ultralytics": lambda crop, side: pipelines.ultralytics(crop, side, side),
    "autoware": lambda crop, side: pipelines.autoware(crop, side, side),
    "equalised": lambda crop, side: pipelines.equalised(crop, side, side),
    "equalised first": lambda crop, side: pipelines.equalised(crop, side, side, "grey-equalise-resize"),
    "own": contrast_limited,
}


def boxes(name: str, count: int) -> tuple[list[Array], Array]:
    """The rarer labels are drawn more often."""
    data = open_dataset(Path(os.environ["PLAUSI_DATA"]) / "data/road/waymo" / name)
    pairs = zip(data.read(), data.labels or (), strict=True)
    kept = [(c.copy(), label) for c, label in pairs if isinstance(c, np.ndarray) and min(c.shape[:2]) >= LEAST_SIDE]
    _, labels, counts = np.unique([label for _, label in kept], return_inverse=True, return_counts=True)
    weights = 1 / counts[labels]
    rows = np.random.default_rng(0).choice(len(kept), min(count, len(kept)), False, weights / weights.sum())
    return [kept[row][0] for row in rows], labels[rows]


def logistic_head(features: Array, labels: Array) -> Array:
    truth = np.eye(labels.max() + 1)[labels]

    def loss(flat: Array) -> tuple[float, Array]:
        head = flat.reshape(-1, FEATURES)
        logs = log_softmax(features @ head.T, axis=1)
        return -(logs * truth).sum() + 0.5 * flat @ flat, ((np.exp(logs) - truth).T @ features + head).ravel()

    return np.reshape(
        minimize(loss, np.zeros(truth.shape[1] * FEATURES), jac=True, method="L-BFGS-B").x, (-1, FEATURES)
    )


def compare(name: str, side: int, training: tuple[list[Array], Array], crops: list[Array], path: Path) -> str:
    def prepare(crop: Array) -> Array:
        levels = PIPELINES[name](crop, side).astype(np.float32) / 255
        return np.asarray((levels if "equalised" in name else (levels - MEAN) / DEVIATION).transpose(2, 0, 1)[None])

    def outputs(head: Array, images: list[Array]) -> Array:
        model = onnx.load_from_string(network(weights, head))
        for axis, size in zip(model.graph.input[0].type.tensor_type.shape.dim, prepare(crops[0]).shape, strict=True):
            axis.dim_value = size
        onnx.save(model, path)
        session = open_session(path, path.read_bytes())
        return np.concatenate([session.run(None, {"image": prepare(image)})[0] for image in images])

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    if "equalised" in name:  # one channel, from 0 to 1
        weights["conv1.weight"] = weights["conv1.weight"].sum(axis=1, keepdims=True) / DEVIATION.mean()
    images, labels = training
    due = outputs(logistic_head(outputs(np.eye(FEATURES), images), labels), crops).argmax(axis=1)
    function = prepare if name == "own" else None
    monitor = export(path, {"images": images, "labels": labels}, score="distance", preprocess=function)
    with attach(path, monitor, preprocess=function) as classifier:
        same = [verdict.class_id for verdict in classifier.batch(crops)] == due
    return f"{name:<16} {same.sum()} of {len(same)} equal: {monitor._contents.model.preprocessing.in_words()}"


if __name__ == "__main__":
    logging.basicConfig(format="  %(message)s")
    logging.getLogger("plausi").setLevel(logging.INFO)
    training, (compared, _) = boxes("train.json", TRAINING), boxes("calibration.json", COMPARED)
    with tempfile.TemporaryDirectory() as folder:
        for pipeline in sys.argv[2:] or PIPELINES:
            size = int(sys.argv[1]) if sys.argv[1:] else 56
            print(compare(pipeline, size, training, compared, Path(folder) / "model.onnx"), flush=True)
