"""A detector's export takes no input by a guess, where the boxes depend on it."""

import re

import numpy as np
import pytest
import toy_detector
from toy_detector import write_model

from plausi.monitor import InputError


def with_any_fit(scores):
    """Adds a box on the frame's upper edge, or on the padding, so that each fit gives other boxes."""
    boxes, confidences, classes = toy_detector.decode(scores)
    return np.r_[boxes, [[24, 4, 6, 6]]], np.r_[confidences, 0.2], np.r_[classes, 0]


def offered(refusal):
    """The keywords of each preprocessing that a refusal names."""
    assert "cannot tell which preprocessing" in str(refusal.value)
    choices = [re.findall(r"--(\S+) (\S+)", flags) for flags in re.findall(r"(--\w.*?) \(", str(refusal.value))]
    return [{name.replace("-", "_"): int(v) if v.isdecimal() else v for name, v in choice} for choice in choices]


def test_finding_as_much_does_not_show_which_fit_an_unknown_family_has(road, tmp_path):
    model = write_model(tmp_path / "m.onnx", "custom")
    with pytest.raises(InputError) as refusal:
        road.export(model, decode=with_any_fit)
    choices = offered(refusal)
    assert {choice["fit"] for choice in choices} == {"stretch", "letterbox"}
    for choice in choices:
        found = road.export(model, decode=with_any_fit, **choice)._contents.model.preprocessing
        assert found.facts().items() >= {name: choice[name] for name in choice if name != "scale"}.items()


def test_channels_that_the_labels_do_not_tell_stop_the_export(road, tmp_path):
    def persons_and_red(scores):
        """Green is the same in either order. Red squares get a box too small to be right, and blue ones none."""
        boxes, confidences, classes = toy_detector.decode(scores)
        boxes[classes == 0, 2:] = 2
        return boxes, np.where(classes == 0, confidences / 5, confidences), classes

    model = write_model(tmp_path / "m.onnx", "custom")
    with pytest.raises(InputError) as refusal:
        road.export(model, decode=persons_and_red, fit="letterbox", scale="0-1")
    assert {choice["channels"] for choice in offered(refusal)} == {"rgb", "bgr"}
