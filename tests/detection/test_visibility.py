"""Visibility from the export to health, on the toy detector."""

import numpy as np
import pytest
from PIL import Image
from toy_detector import letterbox, scene, write_drives

from plausi.export import calibrate
from plausi.export._boxes import visibility
from plausi.export._boxes.degrade import KINDS, other_camera
from plausi.export._boxes.maps import for_visibility
from plausi.monitor import Guard, Monitor, attach_detector
from plausi.monitor._file import decode, encode
from plausi.monitor._format.fields import split_sections
from plausi.monitor._format.tensor import Tensor

FRAMES = [scene(seed, ["vehicle", "person"])[0] for seed in range(300, 330)]


def fogged(frame):
    return (0.15 * frame + 150).astype(np.uint8)


@pytest.fixture(scope="module")
def seeing(golden):
    return golden.monitor.with_name("v1-visibility.plausi")


def test_the_export_learns_visibility_from_the_detectors_own_boxes(road):
    monitor = road.export(visibility=True)
    with attach_detector(road.model, monitor) as detector:
        assert np.median([detector(scene(seed)[0]).visibility for seed in range(300, 330)]) > 0.9
        assert min(detector(frame).visibility for frame in FRAMES) > 0.5  # their lower half is as bare as a cover
        for spoiled in [*map(fogged, FRAMES), *(frame // 8 for frame in FRAMES)]:
            assert detector(spoiled).visibility < 0.3
    recalibrated = calibrate(road.model, monitor, road.test)
    assert recalibrated._task.summary()["visibility"] == monitor._task.summary()["visibility"] is not None


def test_too_few_frames_give_no_estimate_and_a_warning(road, tmp_path, caplog):
    assert road.export(data=write_drives(tmp_path, "few", range(4)), visibility=True)._contents.rule.visibility is None
    assert "no estimate of visibility, because it needs a sure box in 20 frames" in caplog.text


@pytest.mark.parametrize(("error", "seen"), [(0.26, 1), (0.1, 0.3)])
def test_an_estimate_that_fails_on_the_calibration_frames_is_left_out(road, seeing, monkeypatch, caplog, error, seen):
    network = Monitor.load(seeing)._contents.rule.visibility._replace(error=error)
    monkeypatch.setattr("plausi.export._boxes.visibility._SCENES", 30)
    fit = lambda tap, views, held: (network, np.full(len(held.scene), seen))  # noqa: E731
    monkeypatch.setattr("plausi.export._boxes.visibility.fit_visibility", fit)
    assert road.export(visibility=True)._contents.rule.visibility is None
    assert f"mean error would be {error:.2f}, and {seen < 1:.0%} of clear frames" in caplog.text


def test_health_is_blind_for_the_one_camera_in_fog_and_recovers(golden, seeing):
    with attach_detector(golden.model, seeing) as detector:
        for index, frame in enumerate(FRAMES):
            clear = detector(frame, stamp=index / 30, camera="rear")
            lost = detector(fogged(frame), stamp=index / 30, camera="front")
            assert (any(clear), any(lost)) == (True, False)
        assert (detector.health.state, detector.health.cameras) == ("blind", {"front": "blind"})
        assert detector.health.explain().startswith("camera front: blind, since the recent visibility is 0.0")
        for index, frame in enumerate(FRAMES, 30):
            detector(frame, stamp=index / 30, camera="front")
        assert detector.health.state == "ok"


def test_a_frame_that_cannot_be_judged_has_no_visibility_left(golden, seeing):
    with attach_detector(golden.model, seeing) as detector:
        assert [detector(frame).visibility for frame in (None, FRAMES[0] * 0)] == [0, 0]


def test_a_guard_sees_what_attach_does_and_nearly_that_without_the_frame(golden, seeing):
    guard = Guard(seeing)
    with attach_detector(golden.model, seeing) as detector:
        for frame in FRAMES[0], fogged(FRAMES[0]):
            due, maps = detector(frame), detector._session.check.arrays
            assert np.allclose(detector._session.backend.input, letterbox(frame), atol=0.01)
            found = [v.box for v in due], [v.confidence for v in due], [v.class_id for v in due]
            given = guard.boxes(*found, *maps, frame=frame, box_space="frame")
            assert given.visibility == pytest.approx(due.visibility, abs=1e-6)
            in_input = np.reshape(found[0], (-1, 4)) / 2 + [0, 8, 0, 0]
            assert guard.boxes(in_input, *found[1:], *maps).visibility == pytest.approx(due.visibility, abs=0.2)


def test_a_released_monitor_is_rewritten_in_the_new_section_with_the_same_verdicts(golden):
    rewritten = encode(decode(golden.monitor.read_bytes(), ""))
    assert {b"BOXS", b"DETC"} & set(split_sections(rewritten, (b"KNOW", b"MODL", b"RULE", b"PREP", b"BOXS"))) == {
        b"BOXS"
    }
    with (
        attach_detector(golden.model, golden.monitor) as old,
        attach_detector(golden.model, Monitor(rewritten, "")) as new,
    ):
        for frame in (scene(seed)[0] for seed in range(20)):
            assert [v._record for v in new(frame)] == [v._record for v in old(frame)] != []


def test_the_golden_monitor_keeps_its_estimates(golden, seeing):
    with attach_detector(golden.model, seeing) as detector:
        got = [detector(frame).visibility for frame in (FRAMES[0], scene(0, [])[0], fogged(FRAMES[0]))]
    assert got == pytest.approx([0.653, 0.251, 0.016], abs=2e-3)


@pytest.mark.parametrize("size", [(128, 96), (300, 7), (1, 1)])
def test_every_kind_keeps_the_size_and_changes_the_picture(size):
    rng, image = np.random.default_rng(0), Image.fromarray(FRAMES[0]).resize(size)
    for name, (degrade, _) in KINDS.items():
        copies = [degrade(image, strength, rng) for strength in (0, 0.3, 0.9, 0.95, 1)]
        assert {(copy.size, copy.mode) for copy in copies} == {(size, "RGB")}, name
        assert size[1] < 96 or np.abs(np.asarray(copies[-1], int) - np.asarray(image)).mean() > 1, name
    assert all(max(other_camera(image, rng).size) == max(size) for _ in range(9))


def test_the_backbones_last_map_at_stride_16_comes_first():
    shapes = [(64, 80), (128, 40), (64, 40), (128, 40), (512, 40), (256, 20), (128, 40), (128, 80)]
    maps = {10 + i: Tensor(str(i), (c, side, side), "chw", "float32") for i, (c, side) in enumerate(shapes)}
    assert for_visibility(maps, Tensor("in", (3, 640, 640), "chw", "float32")) == [13, 11, 12, 14, 15, 10, 16, 17]


def test_the_gradients_are_those_of_a_loss(monkeypatch):
    """Without the frame's own terms, the loss is a plain cross-entropy, whose slope is measured here."""
    rng, fit = np.random.default_rng(0), visibility
    objects = rng.integers(3, size=(5, 16)).astype(float)
    kinds = np.array([[0, -1], [4, -1], [5, 2], [9, -1], [7, -1]])
    views = fit.Views(rng.normal(size=(5, 16, 6)), rng.random((5, 4)), objects, objects // 2, kinds, np.arange(5))
    shapes = (6, 32), (16, 32), (36, 38), (38,), (32, 32), (32,), (1,)
    network, shares = fit._Network._make(rng.normal(0, 0.2, shape) for shape in shapes), rng.dirichlet(np.ones(16))
    total, known = objects.sum(axis=1), np.where(objects > 0, 0.3, np.nan)

    def loss(moved):
        *_, regions, chances = moved(views, shares)
        boxes = (views.kept * np.log(regions) + (objects - views.kept) * np.log(1 - regions)).sum(axis=1) / (total + 1)
        places = np.nansum(known * np.log(regions) + (1 - known) * np.log(1 - regions)) * 1.5 / 16
        return -boxes.sum() - places - np.log(chances[views.causes]).sum()

    monkeypatch.setattr(fit.Views, "visibility", network(views, shares)[3] @ shares)
    for name, gradient in zip(network._fields, fit._gradients(network, views, known, shares), strict=True):
        step = rng.normal(0, 1e-7, getattr(network, name).shape)
        slope = loss(network._replace(**{name: getattr(network, name) + step})) - loss(network)
        assert slope == pytest.approx((gradient * step).sum(), rel=1e-3), name
