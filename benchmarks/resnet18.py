"""Makes a ResNet-18 at 224 pixels and a fused monitor for it, for timing only.

The body is timm/resnet18.a1_in1k, and the head is fitted to a few GTSRB images. The monitor comes from the exporter,
with few samples and with every tap that it would consider, so a real one is no larger.

Needs $PLAUSI_DATA and `pip install huggingface_hub safetensors`.

usage: python benchmarks/resnet18.py FOLDER
"""

import os
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from plausi.bench._latency.bare_input import preparer
from plausi.export._crops import binding as _binding
from plausi.export._crops.export import fit_monitor
from plausi.export._crops.fit import observe
from plausi.export._crops.fit import tradeoff as selection
from plausi.export._knowledge.sheet import read_knowledge
from plausi.export._model.model import read_graph
from plausi.export._options import Options
from plausi.export._preprocessing.conventions import SCALINGS, Overrides
from plausi.monitor._backend.onnx import open_session
from plausi.monitor._file import encode
from plausi.monitor._format.preprocessing import Preprocessing
from plausi.monitor._format.tensor import Tensor

Weights = dict[str, NDArray[Any]]

CLASSES, FEATURES = 43, 512
INPUT = Tensor("image", (3, 224, 224), "chw", "float32")
IMAGES_A_CLASS, SAMPLES, TRIALS = 3, 300, 3


def network(weights: Weights, head: NDArray[Any]) -> bytes:
    """As torch's exporter writes it, with each batch normalisation folded into its convolution."""
    nodes, constants = [], []

    def add(kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        name = f"{kind}{len(nodes)}"
        names = [given if isinstance(given, str) else f"{name}.{i}" for i, given in enumerate(inputs)]
        for given, label in zip(inputs, names, strict=True):
            if not isinstance(given, str):
                constants.append(numpy_helper.from_array(given.astype(np.float32), label))
        nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def convolve(x: str, conv: str, norm: str, stride: int = 1) -> str:
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = weights[f"{conv}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        return add("Conv", x, kernel, bias, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)

    x = add("Relu", convolve(INPUT.name, "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{number}" for layer in range(1, 5) for number in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        y = add("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", 1 + halves))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2")
        x = add(
            "Relu", add("Add", y, convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x)
        )
    logits = add("Gemm", add("Flatten", add("GlobalAveragePool", x)), head, np.zeros(len(head)), transB=1)
    ends = (INPUT.name, [1, *INPUT.shape]), (logits, [1, len(head)])
    inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in ends)
    graph = helper.make_graph(nodes, "resnet18", inputs, outputs, constants)
    return bytes(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )


def few_images(source: Path, target: Path) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    with np.load(source) as data:
        images, labels = data["images"], data["labels"]
    dice = np.random.default_rng(0)
    rows = np.concatenate([dice.choice(np.flatnonzero(labels == c), IMAGES_A_CLASS, False) for c in range(CLASSES)])
    np.savez(target, images=images[rows], labels=labels[rows])
    return images[rows], labels[rows]


def make(folder: Path) -> tuple[Path, Path]:
    """The model and its monitor. Files that are there already are kept."""
    model, monitor = folder / "resnet18.onnx", folder / "resnet18.plausi"
    if monitor.exists():
        return model, monitor
    folder.mkdir(parents=True, exist_ok=True)
    gtsrb, scaling = Path(os.environ["PLAUSI_DATA"]) / "data/gtsrb", SCALINGS["imagenet"]
    images, labels = few_images(gtsrb / "train.npz", folder / "train.npz")
    few_images(gtsrb / "calibration.npz", folder / "calibration.npz")

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    body = open_session(model, network(weights, np.eye(FEATURES)))
    prepare = preparer(Preprocessing(INPUT, mean=scaling.mean, deviation=scaling.deviation))
    features = np.concatenate([body.run(None, {INPUT.name: prepare([image])})[0] for image in images])
    head = np.linalg.solve(features.T @ features + np.eye(FEATURES), features.T @ np.eye(CLASSES)[labels] * 10)
    model.write_bytes(network(weights, head.T))

    last, *earlier = read_graph(model, None).taps
    taps = [tap.name for tap in (last, *observe.candidates(earlier))][: selection.MOST_TAPS]
    overrides = Overrides("rgb", scaling, "id", "antialias")
    options = Options(calibration=folder / "calibration.npz", taps=taps, overrides=overrides)
    with (
        mock.patch.object(observe, "sample_count", return_value=SAMPLES),
        mock.patch.object(_binding, "_SEARCH_IMAGES", TRIALS),
    ):
        monitor.write_bytes(encode(fit_monitor(model, folder / "train.npz", read_knowledge("gtsrb"), options)))
    return model, monitor


if __name__ == "__main__":
    print(*make(Path(sys.argv[1])))
