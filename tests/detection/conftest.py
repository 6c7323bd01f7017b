from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import onnxruntime
import pytest
import toy_detector
from c_driver import CHOSEN, TARGETS
from detection_c import build

from plausi.export import export
from plausi.monitor import Guard, attach_detector
from plausi.monitor._backend.model_file import with_onnx_outputs

GOLDEN = Path(__file__).parents[1] / "golden"


@pytest.fixture(scope="session")
def golden():
    return SimpleNamespace(model=GOLDEN / "v1-detector.onnx", monitor=GOLDEN / "v1-detector.plausi")


@pytest.fixture(scope="session")
def road(tmp_path_factory):
    """The toy's drives, and a function that exports a monitor from them. Visibility would triple its time."""
    folder = tmp_path_factory.mktemp("road")
    drives = {"train": range(12), "calibration": range(100, 108), "test": range(200, 208)}
    files = {name: toy_detector.write_drives(folder, name, numbers) for name, numbers in drives.items()}
    (knowledge := folder / "classes.csv").write_text(toy_detector.KNOWLEDGE)
    model = toy_detector.write_model(folder / "toy.onnx")

    def exported(model=model, data=files["train"], visibility=False, **flags):
        usual = {"knowledge": knowledge, "match": "vehicle=car", "calibration": files["calibration"]}
        with nullcontext() if visibility else patch("plausi.export._boxes.export.learn_visibility", return_value=None):
            return export(model, data, **usual | flags)

    exported().save(folder / "toy.plausi")
    return SimpleNamespace(**files, knowledge=knowledge, model=model, monitor=folder / "toy.plausi", export=exported)


@pytest.fixture
def detector(golden):
    with attach_detector(golden.model, golden.monitor) as attached:
        yield attached


@pytest.fixture(scope="module")
def node(golden):
    """A node's own session: from an input to the maps, and from a frame to its boxes and maps."""
    names = Guard(golden.monitor).outputs
    session = onnxruntime.InferenceSession(with_onnx_outputs(golden.model.read_bytes(), dict.fromkeys(names, "")))

    def detect(frame):
        output, *maps = session.run(None, {"image": toy_detector.letterbox(frame)})
        rows = output[0].T[output[0, 4:].max(axis=0) >= 0.1]
        rows = rows[np.argsort(-rows[:, 4:].max(axis=1))]
        return np.c_[rows[:, :2] - 8, rows[:, 2:4]], rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1), *maps

    detect.maps = lambda values: session.run(names, {"image": values})
    return detect


@pytest.fixture(scope="session", params=CHOSEN)
def driver(request, tmp_path_factory):
    return build(TARGETS[request.param], tmp_path_factory.mktemp("c"))
