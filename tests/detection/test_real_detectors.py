"""The detectors that tests/upstream lacks export with no preprocessing flag, and give a bare pipeline's boxes."""

import json

import numpy as np
import pytest

from plausi.export import export
from plausi.monitor import attach_detector

cv2 = pytest.importorskip("cv2")
pipelines = pytest.importorskip("detection_pipelines")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yolov5n-fp16.onnx", "ssd-mobilenet-uint8.tflite", "fastestdet.onnx"])
def test_the_boxes_are_those_of_a_bare_pipeline(real, tmp_path, name):
    model, waymo = real / "models/detectors" / name, real / "data/road/waymo"
    data = json.loads((waymo / "train.json").read_text())
    own = {"decode": pipelines.decode_fastestdet} if name == "fastestdet.onnx" else {}
    images = {
        image["id"]: image | {"file_name": str(waymo / image["file_name"])}
        for image in data["images"][:: 7 if own else 40]
    }
    data |= {
        "images": [*images.values()],
        "annotations": [box for box in data["annotations"] if box["image_id"] in images],
    }
    (tmp_path / "some.json").write_text(json.dumps(data))
    monitor = export(model, tmp_path / "some.json", knowledge="coco", match="vehicle=car,truck,bus", **own)

    detect, count = pipelines.PIPELINES[name](model), 0
    with attach_detector(model, monitor, channels="bgr", **own) as detector:
        for index, image in enumerate(list(images.values())[:6]):
            frame = cv2.imread(image["file_name"])[(slice(None), slice(150, 511), slice(7, 500))[index % 3]]
            due = detect(frame)
            got = np.array([[*v.box, v.confidence, -1 if v.class_id is None else v.class_id] for v in detector(frame)])
            assert len(got) == len(due)
            for row in due:
                assert (np.abs(got - row) <= (0.05, 0.05, 0.05, 0.05, 1e-4, 0)).all(axis=1).any()
            count += len(due)
        if own:  # the others get too few frames for an estimate of visibility
            road = cv2.VideoCapture(str(real / "data/road/jaad/train/clip0044/video.mp4")).read()[1]  # nearly empty
            assert detector(road).visibility > 0.55
            for spoiled in cv2.GaussianBlur(road, (0, 0), 15), road // 40, road // 20 + 200:
                assert detector(spoiled).visibility < 0.3
    assert count >= 20
