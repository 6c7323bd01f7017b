"""When a camera counts as blind: as a policy over made-up estimates, and from the pixels of real calls."""

import numpy as np
import pytest
import toy
from toy_detector import scene

from plausi.monitor import Frame, FrameResult, attach, attach_detector
from plausi.monitor._image.frame import flat_level
from plausi.monitor._tracking.sight import Sight

NAMED_FROM = np.float32([0.8, 0.8, 0.9, 2, 0.8])  # "blocked" never proved true
NOISE = np.random.default_rng(0).normal(0, 1, (540, 960, 3))


def estimate(visibility, regions=None, causes=(0, 0, 0, 0, 0)):
    result = FrameResult()
    result._sight = np.float32(
        [visibility, *np.ravel(np.full(16, visibility) if regions is None else regions), *causes]
    )
    return result


def play(sight, seconds, result, rate=30):
    """Gives the seconds after which the state first changed, or None."""
    before, changed = sight.blind, None
    for index in range(round(seconds * rate)):
        sight.add(result, None, 1 / rate)
        changed = changed or ((index + 1) / rate if sight.blind != before else None)
    return changed


def clear_sight():
    play(sight := Sight(NAMED_FROM), 3, estimate(1))
    return sight


@pytest.mark.parametrize("rate", [10, 30, 120])
def test_it_turns_blind_and_recovers_in_the_same_seconds_at_any_rate(rate):
    sight = clear_sight()
    assert 0.3 < play(sight, 3, estimate(0), rate) <= 0.45
    assert 0.3 < play(sight, 3, estimate(1), rate) <= 0.45
    assert 0.5 < play(sight, 3, estimate(0.25), rate) <= 0.6


def test_a_visibility_between_the_two_levels_changes_neither_state():
    sight = clear_sight()
    assert play(sight, 10, estimate(0.46)) is None
    assert play(sight, 10, estimate(0.44))
    assert play(sight, 10, estimate(0.54)) is None
    assert play(sight, 10, estimate(0.56))


def test_a_wiper_or_one_frame_after_a_pause_does_not_blind():
    sight = clear_sight()
    for _ in range(10):
        assert (play(sight, 0.2, estimate(0)), play(sight, 0.8, estimate(1))) == (None, None)
    sight.add(estimate(0), None, 1.0)
    assert not sight.blind


def test_a_slow_camera_is_blind_after_two_frames():
    assert play(clear_sight(), 3, estimate(0), rate=2) == 1


def test_one_black_frame_counts_once_also_when_the_pixels_are_looked_at():
    sight, clear = Sight(NAMED_FROM), scene(0)[0]
    for index in range(300):
        sight.add(estimate(0.6), clear * (index % 31 != 30), 1 / 30)
        assert not sight.blind


def test_a_camera_that_starts_covered_is_blind_at_once_but_not_for_one_frame():
    assert 1 / 30 < play(Sight(NAMED_FROM), 1, estimate(0)) < 0.2


LEFT = np.tile([0, 0, 0.1, 0.9], (4, 1))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (estimate(0.1, causes=(0, 0.85, 0, 0, 0)), "the recent visibility is 0.10: it looks like fog"),
        (estimate(0.1, causes=(0, 0, 0.85, 0, 0)), "the recent visibility is 0.10"),
        (estimate(0.1, causes=(0, 0, 0, 1, 0)), "the recent visibility is 0.10"),
        (estimate(0.9, causes=(1, 0, 0, 0, 0)), "the recent visibility is 0.90"),
        (
            estimate(0.9, causes=(0, 0, 0, 0, 1)),
            "the recent visibility is 0.90: the red and blue channels look swapped",
        ),
        (estimate(0.6, LEFT, (0, 0, 1, 0, 0)), "the recent visibility is 0.60, and lost on the left: it looks blurred"),
        (estimate(0.2, LEFT[:, ::-1]), "the recent visibility is 0.20, and lost on the right"),
        (estimate(0.2, LEFT.T), "the recent visibility is 0.20, and lost at the top"),
        (estimate(0.2, LEFT.T[::-1]), "the recent visibility is 0.20, and lost at the bottom"),
        (estimate(0.2, LEFT * 0.6), "the recent visibility is 0.20"),
    ],
)
def test_a_cause_and_a_side_are_named_only_where_they_are_sure(result, words):
    play(sight := clear_sight(), 5, result)
    assert sight.in_words() == words


def picture(levels):
    return np.clip(levels + 4 * NOISE, 0, 255).astype(np.uint8)


GLOW = 110 * np.exp(-2 * (np.mgrid[-1:1:540j, -1:1:960j] ** 2).sum(axis=0))[..., None]


def test_only_a_picture_with_no_detail_is_flat():
    assert [flat_level(picture(levels)) for levels in (12, 250, GLOW)] == pytest.approx([12, 250, GLOW.mean()], abs=1.5)
    assert flat_level(np.zeros((64, 64), np.uint8).view(np.matrix)) == 0
    lamp, horizon = np.full((2, 540, 960, 1), 12.0)
    lamp[250:265, 400:420], horizon[:300] = 255, 45
    assert [flat_level(frame) for frame in (picture(lamp), picture(horizon), "no frame", NOISE)] == [None] * 4


@pytest.mark.parametrize(
    ("format", "luminance"), [("yuyv", np.s_[:, ::2]), ("uyvy", np.s_[:, 1::2]), ("nv12", np.s_[:64])]
)
def test_a_yuv_frame_is_flat_by_its_luminance(format, luminance):
    data = np.full((96, 64) if format == "nv12" else (64, 128), 128, np.uint8)
    data[luminance] = 20
    assert flat_level(Frame(data, format, 64, 64)) == 20
    data[luminance][30:40, 30:40] = 200
    assert flat_level(Frame(data, format, 64, 64)) is None


def states(attached, call, frames, start=0):
    found = []
    for index, frame in enumerate(frames, start):
        call(frame, stamp=index / 30, camera="front")
        found.append(attached.health.state)
    return found


@pytest.mark.parametrize(("levels", "looks"), [(8, "dark"), (252, "white"), (GLOW + 40, "uniform")])
@pytest.mark.parametrize("kind", ["released detector", "classifier"])
def test_without_an_estimate_the_pixels_show_a_covered_lens_or_a_white_out(kind, levels, looks):
    if kind == "classifier":
        attached = attach(toy.GOLDEN / "toy.onnx", toy.GOLDEN / "v1-fused.plausi")
        call = lambda frame, **when: attached.frame(frame, [], **when)  # noqa: E731
    else:
        call = attached = attach_detector(toy.GOLDEN / "v1-detector.onnx", toy.GOLDEN / "v1-detector.plausi")
    clear, covered = [scene(seed, ["vehicle"])[0] for seed in range(30)], picture(levels)
    with attached:
        assert call(clear[0], stamp=-0.03, camera="front").visibility is None
        assert set(states(attached, call, clear)) == {"ok"}
        assert states(attached, call, [covered] * 24, 30)[::23] == ["ok", "blind"]
        assert attached.health.cameras == {"front": "blind"}
        assert attached.health.explain().startswith(f"camera front: blind, since the picture is {looks}, with nothing")
        assert states(attached, call, clear, 54)[::29] == ["blind", "ok"]


def test_frames_with_no_time_or_a_stuck_one_still_add_up():
    for stamp in None, 5.0:
        with attach_detector(toy.GOLDEN / "v1-detector.onnx", toy.GOLDEN / "v1-detector.plausi") as detector:
            for _ in range(10):
                detector(np.zeros((96, 128, 3), np.uint8), stamp=stamp)
            assert detector.health.state == "blind"
