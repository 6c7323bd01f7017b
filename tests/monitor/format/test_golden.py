"""Monitor files of every released version keep their verdicts. Never change these values or the files."""

import numpy as np
import pytest
from monitors import with_fields

from plausi.export._settings import settings_of
from plausi.monitor import InputError, Monitor, attach
from plausi.monitor._boxes.section import TAGS as DETECTOR_TAGS
from plausi.monitor._crops.section import TAGS
from plausi.monitor._file import encode
from plausi.monitor._format.fields import split_sections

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


def drawn(mask, ink, paper):
    return np.where(mask[..., None], ink, paper).astype(np.uint8)


Y, X = abs(np.mgrid[-6:6, -6:6] + 0.5)
CROPS = [
    drawn(np.hypot(Y, X) < 4.4, (200, 30, 30), 70),
    drawn(np.maximum(Y, X) < 5, (200, 30, 30), 70),
    drawn(np.hypot(Y, X) < 4.4, (116, 210, 116), 138),
    drawn((Y < 1.5) & (X < 5), (30, 200, 30), 70),
]
ADAPTED = [
    ("ok", -3.998, "red disc accepted: seen as red, disc"),
    (
        "invalid_attributes",
        -2.193,
        "red disc rejected: seen as red, another shape; that is like nothing that the model knows",
    ),
    ("unknown_subject", 3.89, "green bar rejected: this is 'green disc', which the model does not know (green, disc)"),
    ("ok", -4.273, "green bar accepted: seen as green, bar"),
]


def test_an_adapted_monitor_keeps_its_verdicts(toy):
    """It has the sections novl, ADPT, OFFS and trak."""
    monitor = Monitor.load(toy.GOLDEN / "v1-adapted.plausi")
    with attach(toy.model, monitor) as classifier:
        for verdict, due in zip(map(classifier, CROPS), ADAPTED, strict=True):
            assert (verdict.reason, verdict.score, verdict.explain()) == pytest.approx(due, abs=5e-3)
    made = monitor._contents.calibration
    assert (made.by_track, made.cross_validated, monitor._contents.rule.offsets[-1]) == (True, True, 0.5)


def test_the_first_release_refuses_only_what_would_change_its_verdicts(toy):
    contents, known = Monitor.load(toy.GOLDEN / "v1-adapted.plausi")._contents, TAGS[:7]
    exported = with_fields(contents, offsets=(), fusion=contents.rule.fusion._replace(adaptation=None))
    assert {b"novl", b"trak"} <= split_sections(encode(exported), known).keys()
    for tag, changed in {"ADPT": {"fusion": contents.rule.fusion}, "OFFS": {"offsets": contents.rule.offsets}}.items():
        with pytest.raises(InputError, match=f"needs the section '{tag}'"):
            split_sections(encode(exported.with_rule(**changed)), known)


def test_a_model_labelled_monitor_keeps_its_settings_and_says_what_it_is(toy):
    """It has the sections self and made. Loading runs its self-tests."""
    contents = Monitor.load(toy.GOLDEN / "v1-model-labelled.plausi")._contents
    assert (contents.rule.model_labelled, contents.calibration.model_labelled) == (True, True)
    assert settings_of(contents) | {"identity": ""} == {"identity": "", "match": {"vehicle": ["car"]}, "tap": ["deep"]}


def test_each_section_is_in_a_golden_file(toy):
    files, tags = [path.read_bytes() for path in toy.GOLDEN.glob("*.plausi")], (*TAGS, *DETECTOR_TAGS, b"used", b"made")
    assert set().union(*(split_sections(data, tags) for data in files)) == set(tags)
