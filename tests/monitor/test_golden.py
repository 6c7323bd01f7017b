"""Monitor files of every released version keep their verdicts. Never change these values or the files."""

import numpy as np
import pytest

from plausi.monitor import Monitor

# The threshold, then for each of two frames: label, reason, score, distance, colour and shape.
VERSION_1 = {
    "fused": (
        -1.869,
        ("red bar", "ok", -1.933, 0.255, "blue", "ring"),
        ("blue ring", "low_confidence", 0.160, 0.437, "blue", "ring"),
    ),
    "distance": (
        0.425,
        ("red bar", "ok", 0.257, 0.257, "red", "disc"),
        ("blue ring", "other_class", 0.442, 0.442, "red", "bar"),
    ),
    "attributes": (
        0,
        ("red bar", "other_class", 1, 0.257, "red", "disc"),
        ("blue ring", "other_class", 2, 0.438, "red", "bar"),
    ),
    "tflite": (
        -1.979,
        ("red bar", "other_class", 0.709, 0.254, "blue", "ring"),
        ("blue ring", "low_confidence", 3.725, 0.434, "blue", "ring"),
    ),
}


@pytest.mark.parametrize("name", VERSION_1)
def test_a_monitor_of_version_1_keeps_its_verdicts(toy, name):
    monitor, (threshold, *verdicts) = Monitor.load(toy.GOLDEN / f"v1-{name}.plausi"), VERSION_1[name]
    assert monitor.threshold == pytest.approx(threshold, abs=1e-3)
    assert monitor._contents.calibration[3:5] == (360, 120)
    for pace, due in enumerate(verdicts, 1):
        sizes = [len(toy.NAMES), *(np.prod(tap.shape) for tap in monitor.taps)]
        got = monitor.check(*(np.maximum(np.sin(np.arange(size) * pace * i), 0) for i, size in enumerate(sizes, 1)))
        assert (got.label, got.reason, got.score, got.distance, *got.attributes.values()) == pytest.approx(
            due, abs=2e-3
        )
