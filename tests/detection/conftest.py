from pathlib import Path
from types import SimpleNamespace

import pytest
import toy_detector

from plausi.export import export

GOLDEN = Path(__file__).parents[1] / "golden"


@pytest.fixture(scope="session")
def golden():
    return SimpleNamespace(model=GOLDEN / "v1-detector.onnx", monitor=GOLDEN / "v1-detector.plausi")


@pytest.fixture(scope="session")
def road(tmp_path_factory):
    """The toy's drives, and a function that exports a monitor from them."""
    folder = tmp_path_factory.mktemp("road")
    drives = {"train": range(12), "calibration": range(100, 108), "test": range(200, 208)}
    files = {name: toy_detector.write_drives(folder, name, numbers) for name, numbers in drives.items()}
    (knowledge := folder / "classes.csv").write_text(toy_detector.KNOWLEDGE)
    model = toy_detector.write_model(folder / "toy.onnx")

    def exported(model=model, data=files["train"], **flags):
        usual = {"knowledge": knowledge, "match": "vehicle=car", "calibration": files["calibration"]}
        return export(model, data, **usual | flags)

    exported().save(folder / "toy.plausi")
    return SimpleNamespace(**files, knowledge=knowledge, model=model, monitor=folder / "toy.plausi", export=exported)
