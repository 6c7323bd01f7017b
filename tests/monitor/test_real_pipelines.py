"""`Guard` on a real model and real signs, behind a pipeline that is written with OpenCV alone."""

from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest

from plausi.monitor import Guard, InputError, attach

REFERENCE = Path(__file__).parents[2] / "bench/reference"
MODEL, MONITOR = REFERENCE / "signs.onnx", REFERENCE / "signs.plausi"


def preprocess(crop):
    return cv2.dnn.blobFromImage(crop, 1 / 255, (32, 32))


def letterboxed(crop):
    side = max(crop.shape[:2])
    return preprocess(np.pad(crop, ((0, side - crop.shape[0]), (0, side - crop.shape[1]), (0, 0))))


@pytest.fixture
def run(plausi, tmp_path):
    assert plausi("tap", MODEL, MONITOR, "-o", tmp_path / "tapped.onnx").status == 0
    session, outputs = onnxruntime.InferenceSession(tmp_path / "tapped.onnx"), Guard(MONITOR).outputs
    return lambda batch: session.run(outputs, {session.get_inputs()[0].name: batch})


@pytest.mark.slow
def test_only_the_right_pipeline_starts_and_it_gives_the_verdicts_and_tracks_of_attach(real, run):
    guard, data = Guard(MONITOR), np.load(real / "data/field/belgium.npz")
    for wrong in (letterboxed, lambda crop: (preprocess(crop) - 0.45) / 0.225, lambda crop: preprocess(crop) * 0.9):
        with pytest.raises(InputError, match="your preprocessing has another"):
            guard.verify(wrong, run)
    guard.verify(preprocess, run)
    with attach(MODEL, MONITOR) as classifier:
        for number, (crop, track) in enumerate(zip(data["images"][:1500], data["tracks"], strict=False)):
            where = {"track": track, "stamp": number / 30}
            own, due = guard(*run(preprocess(crop)), crop=crop, **where), classifier(crop, **where)
            assert (own.class_id, own.reason, own.track) == (due.class_id, due.reason, due.track)
            assert own.score == pytest.approx(due.score, abs=1e-3)
