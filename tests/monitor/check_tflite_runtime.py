"""Monitors that are exported on LiteRT give nearly the same verdicts on tflite-runtime, whose kernels round otherwise.

$PLAUSI_TFLITE_PYTHON is a Python that has plausi and tflite-runtime, but no LiteRT. .ci/pythons runs it.
"""

import json
import os
import subprocess

import numpy as np
import pytest
import toy_detector
import toy_tflite_detector
from real_frames import some_of_waymo


@pytest.fixture(scope="module")
def board():
    python = os.environ["PLAUSI_TFLITE_PYTHON"]
    found = "from importlib.util import find_spec as f; print(bool(f('ai_edge_litert')), bool(f('tflite_runtime')))"
    assert subprocess.check_output([python, "-c", found], text=True) == "False True\n"
    return python


@pytest.fixture
def on_both(plausi, board, tmp_path):
    """Gives the records of `plausi run` on LiteRT, and then on tflite-runtime."""

    def run(*arguments):
        here = plausi("run", *arguments, "--json")
        command = [board, "-m", "plausi.cli", "run", *arguments, "--json"]
        there = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (here.status, there.returncode) == (0, 0), here.err + there.stderr
        return [[json.loads(line) for line in out.splitlines()] for out in (here.out, there.stdout)]

    return run


def exported(plausi, folder, *arguments):
    outcome = plausi("export", *arguments, "-o", folder / "m.plausi")
    assert outcome.status == 0, outcome.err
    return folder / "m.plausi"


def saved(folder, frames):
    np.savez(folder / "frames.npz", images=np.stack(frames))
    return folder / "frames.npz"


def assert_alike(here, there, within):
    rates = [np.mean([not record["accepted"] for record in records]) for records in (here, there)]
    print(f"\nrejected: {rates[0]:.1%} of {len(here)} on LiteRT, {rates[1]:.1%} of {len(there)} on tflite-runtime")
    assert 0 < rates[0] < 0.5
    assert rates[1] == pytest.approx(rates[0], abs=within)
    assert len(there) == pytest.approx(len(here), rel=2 * within)


def test_the_toy_classifier(toy, on_both, tmp_path):
    strangers = [toy.draw("green ring", np.random.default_rng(seed)) for seed in range(20)]
    here, there = on_both(toy.tflite, toy.tflite_monitor, saved(tmp_path, [*toy.images(180, seed=5)[0], *strangers]))
    assert_alike(here, there, 0.02)
    assert np.mean([a["accepted"] == b["accepted"] for a, b in zip(here, there, strict=True)]) > 0.97


def test_the_toy_detector(plausi, on_both, tmp_path):
    model, data = (
        toy_tflite_detector.write_model(tmp_path / "m.tflite"),
        toy_detector.write_drives(tmp_path, "a", range(20)),
    )
    (tmp_path / "classes.csv").write_text(toy_detector.KNOWLEDGE)
    monitor = exported(plausi, tmp_path, model, data, "-k", tmp_path / "classes.csv", "--match", "vehicle=car")
    here, there = on_both(model, monitor, saved(tmp_path, [toy_detector.scene([200, n])[0] for n in range(30)]))
    assert_alike(here, there, 0)
    assert [record["reason"] for record in here] == [record["reason"] for record in there]


def test_the_real_int8_classifier(real, plausi, on_both, tmp_path):
    model, train = real / "models/keras-uint8.tflite", np.load(real / "data/gtsrb/train.npz")
    np.savez(tmp_path / "some.npz", **{name: train[name][20::30] for name in train})
    monitor = exported(plausi, tmp_path, model, tmp_path / "some.npz", "-k", "gtsrb", "--fit", "stretch")
    here, there = on_both(model, monitor, saved(tmp_path, np.load(real / "data/gtsrb/test.npz")["images"][:2000]))
    assert_alike(here, there, 0.02)
    assert np.mean([a["accepted"] == b["accepted"] for a, b in zip(here, there, strict=True)]) > 0.97


def test_the_real_int8_detector(real, plausi, on_both, tmp_path):
    model, (data, frames) = real / "models/detectors/yolov8n-int8.tflite", some_of_waymo(real, tmp_path)
    monitor = exported(plausi, tmp_path, model, data, "-k", "coco", "--match", "vehicle=car,truck,bus")
    assert_alike(*on_both(model, monitor, saved(tmp_path, frames)), 0.04)
