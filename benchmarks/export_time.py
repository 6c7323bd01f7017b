"""The CPU time of two whole exports, beside that of another checkout of plausi.

One is cnn.onnx on GTSRB. The other is a ResNet-18 at 96 pixels on 450 Waymo boxes at their own sizes, with no flags, so
the export also searches the geometry, learns the attributes and splits the data. The kernels are compiled beforehand.

Needs $PLAUSI_DATA and `pip install huggingface_hub safetensors opencv-python-headless`.

example: git worktree add ../before HEAD~1 && python benchmarks/export_time.py build/export-time --baseline ../before
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from graded import GTSRB, ROOT
from huggingface_hub import hf_hub_download
from PIL import Image
from preprocessing import DEVIATION, MEAN, PIPELINES, boxes, logistic_head
from resnet18 import FEATURES, network
from safetensors.numpy import load_file

from plausi.monitor._backend.onnx import open_session

SIDE, IMAGES = 96, 450
CHECKOUT = Path(__file__).resolve().parents[1]
PARTS = ("bench", "cli", "data", "export", "monitor", "review", "ros")


def resnet(folder: Path) -> list[Path]:
    """The model, whose batch is fixed at 1, and a folder of images for each class. Both are made once."""
    path, data = folder / "resnet18-96.onnx", folder / "boxes"
    if path.exists():
        return [path, data]
    crops, labels = boxes("train.json", IMAGES)
    for number, (crop, label) in enumerate(zip(crops, labels, strict=True)):
        (data / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(crop).save(data / str(label) / f"{number}.png")
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def with_head(head: np.ndarray) -> bytes:
        model = onnx.load_from_string(network(weights, head))
        for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
            axis.dim_value = SIDE
        return bytes(model.SerializeToString())

    body = open_session(path, with_head(np.eye(FEATURES)))
    inputs = ((PIPELINES["stretch"](crop, SIDE) / np.float32(255) - MEAN) / DEVIATION for crop in crops)
    features = np.concatenate([body.run(None, {"image": input.transpose(2, 0, 1)[None]})[0] for input in inputs])
    path.write_bytes(with_head(logistic_head(features, labels)))
    return [path, data]


def cost(checkout: Path, arguments: list[object]) -> tuple[float, float]:
    """The seconds of CPU and the peak MiB of one `plausi` command, run from that checkout."""
    with TemporaryDirectory() as folder:
        Path(folder, "plausi").mkdir()
        for part in PARTS:
            Path(folder, "plausi", part).symlink_to(checkout.resolve() / part)
        settings = os.environ | {"PYTHONPATH": folder, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-m", "plausi.cli", *map(str, arguments)]
        _, status, usage = os.wait4(subprocess.Popen(command, env=settings, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(f"{checkout} failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the ResNet-18, its images and the monitors")
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT", help="another checkout of plausi")
    given = parser.parse_args()
    gtsrb = [GTSRB / "train.npz", "-k", "gtsrb", "--calibration", GTSRB / "calibration.npz"]
    cases = {"cnn.onnx": [ROOT / "models/cnn.onnx", *gtsrb], "ResNet-18": resnet(given.folder)}
    checkouts = {"this": CHECKOUT} | ({"baseline": given.baseline} if given.baseline else {})
    for checkout in checkouts.values():
        quick = [ROOT / "models/cnn.onnx", GTSRB / "calibration.npz", "-k", "gtsrb", "--score", "distance"]
        cost(checkout, ["export", *quick, "-o", given.folder / "warm.plausi"])
    rows = []
    for case, arguments in cases.items():
        costs = {
            name: cost(checkout, ["export", *arguments, "-o", given.folder / f"{case}.{name}.plausi"])
            for name, checkout in checkouts.items()
        }
        cells = [f"{name} {seconds:.0f} s of CPU, {peak:.0f} MiB" for name, (seconds, peak) in costs.items()]
        ratio = [f"ratio {costs['this'][0] / costs['baseline'][0]:.2f}"] if given.baseline else []
        rows.append(f"{case:<10} {'; '.join(cells + ratio)}")
    print(*rows, sep="\n")
