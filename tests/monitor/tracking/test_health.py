import itertools
import sys
import threading

import numpy as np
import pytest
from toy_logs import good

from plausi.monitor import attach
from plausi.monitor._format.contents import Calibration
from plausi.monitor._tracking.health import (
    FROZEN,
    MOST_SIGNATURES,
    RECOVERY,
    SILENCE,
    TRACK,
    WINDOW,
    Repeats,
    Window,
    tolerance,
)
from plausi.monitor._tracking.watch import MOST_CAMERAS

USUAL = Calibration(reject_rate=0.04, track_deviation=0.12)


@pytest.fixture
def window():
    return Window(USUAL.reject_rate, tolerance(USUAL))


def see(window, tracks, rejected, frames=TRACK):
    """Whether it warned at any frame."""
    warned = False
    for track in [object() for _ in range(tracks)]:
        for _ in range(frames):
            window.add(track, rejected)
            warned |= window.implausible
    return warned


def test_one_hard_sign_is_no_alarm_however_long_it_stays(window):
    assert not see(window, 1, True, frames=5000)
    see(window, 9, False)
    assert window.reject_rate == 0.1


def test_the_first_frames_of_many_signs_are_no_alarm(window):
    assert not see(window, 12, True, frames=3)


@pytest.mark.parametrize("history", [0, 100])
def test_rejections_without_tracks_warn_within_300_frames(window, history):
    see(window, history, False)
    for _ in range(300):
        window.add(None, True)
    assert window.implausible


def test_a_warning_ends_at_a_lower_rate_than_it_began(window):
    see(window, 20, False)
    while not see(window, 1, True):
        pass
    began = window.reject_rate
    while window.implausible:
        window.add(None, False)
    assert USUAL.reject_rate < window.reject_rate < 0.7 * began


def test_tracks_like_those_of_calibration_raise_no_alarm(window):
    random = np.random.default_rng(0)
    rates = np.where(random.random(3000) < 0.015, 1, 0.025)
    assert (rates.mean(), rates.std()) == pytest.approx((0.04, 0.12), abs=0.015)
    for rate in rates:
        track = object()
        for rejected in (random.random(TRACK) < rate).tolist():
            window.add(track, rejected)
            assert not window.implausible
    assert len(window._tracks) <= WINDOW // TRACK + 1


@pytest.mark.parametrize(("rate", "deviation"), [(0, 0), (0.05, 0.22), (0.5, 0.5), (0.9, 0.3)])
def test_any_calibration_leaves_room_for_a_warning(rate, deviation):
    window = Window(rate, tolerance(Calibration(reject_rate=rate, track_deviation=deviation)))
    assert not see(window, 2, True)
    assert see(window, 20, True)


@pytest.mark.parametrize(("rate", "deviation"), [(0.04, 0.12), (0.3, 0.2), (0.1, 0.01)])
def test_the_tolerance_is_where_hoeffdings_bound_for_20_tracks_reaches_1_in_100000(rate, deviation):
    b, variance = 1 - rate, max(deviation, 0.1) ** 2

    def bound(t):  # theorem 3 of Hoeffding (1963)
        first = (1 + b * t / variance) ** (-(1 + b * t / variance) * variance / (b**2 + variance))
        return (first * (1 - t / b) ** (-(1 - t / b) * b**2 / (b**2 + variance))) ** 20

    found = tolerance(Calibration(reject_rate=rate, track_deviation=deviation))
    assert bound(found) < 1e-5 < bound(found - 0.001)


def test_a_long_track_leaves_the_window_with_the_weight_that_it_had(window):
    see(window, 1, False, frames=10 * TRACK)
    see(window, 19, False)
    see(window, 1, True)
    assert window.reject_rate == TRACK / WINDOW


def test_the_window_holds_the_last_600_crops_in_whole_runs_of_30(window):
    for crop in range(WINDOW):
        window.add(None, crop in (0, TRACK - 1, TRACK, WINDOW - 1))
    assert window.reject_rate == 4 / WINDOW
    window.add(None, False)
    assert window.reject_rate == 2 / (WINDOW - TRACK + 1)


def test_a_monitor_that_rejects_everything_still_loads():
    assert tolerance(Calibration(reject_rate=1)) == 0


@pytest.fixture
def classifier(toy):
    with attach(toy.model, toy.monitor) as classifier:
        yield classifier


@pytest.fixture
def crops(classifier, toy):
    """Accepted crops, without end. Each differs from the one before."""
    return itertools.cycle([image for image in toy.images(30)[0] if all(classifier._session.judge([image]))])


@pytest.fixture
def wait(monkeypatch):
    """Moves the machine's clock on by some seconds, wherever plausi reads it."""
    ahead = [0.0]
    for module in [module for name, module in sys.modules.items() if name.startswith("plausi.monitor")]:
        if hasattr(module, "monotonic"):
            monkeypatch.setattr(module, "monotonic", lambda: sum(ahead))
    return ahead.append


def test_silence_is_its_own_state_and_an_empty_batch_ends_it(classifier, crops, wait):
    assert (classifier.health.state, classifier.health.reject_rate, bool(classifier.health)) == ("silent", None, False)
    classifier(next(crops))
    assert (classifier.health.state, classifier.health.reject_rate, bool(classifier.health)) == ("ok", 0, True)
    wait(SILENCE)
    assert classifier.health
    wait(1)
    assert (classifier.health.state, classifier.health.explain()) == ("silent", "no input for 3 s")
    classifier.batch([])
    assert classifier.health


def test_dead_cameras_are_named_while_another_lives(classifier, crops, wait):
    for camera in ("front", "left", "rear"):
        classifier(next(crops), camera=camera)
    wait(3)
    classifier(next(crops), camera="front")
    classifier.batch([])
    assert classifier.health.explain() == "camera left: no input for 3 s; camera rear: no input for 3 s"
    assert (classifier.health.state, classifier.health.cameras) == ("silent", {"left": "silent", "rear": "silent"})
    classifier.batch([], camera="left")
    classifier.batch([], camera="rear")
    assert classifier.health


def test_a_camera_is_dead_once_the_others_stamps_have_moved_on(classifier, crops):
    classifier(next(crops), camera="rear", stamp=5000)
    states = []
    for frame in range(7):
        classifier(next(crops), camera="front", stamp=frame / 2)
        states.append(classifier.health.state)
    assert states == ["ok"] * 5 + ["silent"] * 2


def test_a_camera_whose_stamps_move_slowly_does_not_hold_the_drives_time_back(classifier, crops):
    classifier(next(crops), camera="rear", stamp=0)
    for frame in range(7):
        classifier(next(crops), camera="front", stamp=frame / 2)
        classifier(next(crops), camera="slow", stamp=frame / 1000)
    assert classifier.health.cameras == {"rear": "silent"}


def test_setting_one_cameras_clock_silences_no_other(classifier, crops):
    for camera, stamp in ("rear", 0), ("front", 0), ("front", 10**9), ("front", 1):
        classifier(next(crops), camera=camera, stamp=stamp)
        assert classifier.health


def test_an_empty_batch_without_a_name_stands_for_the_only_camera(classifier, crops, wait):
    classifier.batch([])
    classifier(next(crops), camera="front")
    wait(3)
    classifier.batch([])
    assert classifier.health
    wait(3)
    classifier(next(crops), camera="front")
    assert classifier.health


def test_implausible_does_not_hide_silent(classifier, wait):
    classifier.batch([None] * 300)
    wait(3)
    assert classifier.health.state == "silent"
    assert "100% of recent" in classifier.health.explain()


@pytest.mark.parametrize("way", ["one crop", "one track", "batch", "calls", "stuck stamp", "no boxes"])
def test_a_frozen_camera_is_noticed_and_recovers(classifier, crops, way):
    def show(three, stamp):
        if way in ("one crop", "one track"):
            classifier(three[0], track=1 if way == "one track" else None)
        elif way == "batch":
            classifier.batch(three)
        elif way == "no boxes":
            classifier.frame(three[0], [])
        else:
            for crop in three:
                classifier(crop, stamp=0 if way == "stuck stamp" else stamp)
        return classifier.health.state

    still = list(itertools.islice(crops, 3))
    assert [show(still, frame / 30) for frame in range(FROZEN + 1)] == ["ok"] * FROZEN + ["frozen"]
    assert show(list(itertools.islice(crops, 3)), 2) == "ok"


def test_a_stamp_that_never_moves_fills_no_memory_and_hides_no_frozen_camera():
    repeats = Repeats()
    for crop in range(3 * MOST_SIGNATURES):
        repeats.add([b"%d" % crop], 0.0)
        assert repeats.count == 0
        assert len(repeats._current) <= MOST_SIGNATURES
    for _ in range(FROZEN + 1):
        repeats.add([b"still"], 0.0)
    assert repeats.count == FROZEN


def test_one_still_box_beside_a_changing_one_is_no_frozen_camera(classifier, crops, toy):
    still = toy.images(1, seed=3)[0][0]
    for frame in range(3 * FROZEN):
        for crop in (still, next(crops)):
            classifier(crop, stamp=frame / 30)
            assert classifier.health


@pytest.mark.parametrize("way", ["a loop of frames", "a still first crop"])
def test_a_picture_that_changes_in_part_or_in_turns_is_not_frozen(classifier, crops, way):
    still, *loop = itertools.islice(crops, 3)
    for frame in range(3 * FROZEN):
        classifier.batch([loop[frame % 2]] if way == "a loop of frames" else [still, loop[frame % 2]], stamp=frame / 30)
    assert classifier.health


def test_a_black_picture_under_one_track_id_is_not_ok(classifier):
    for frame in range(FROZEN + 1):
        classifier(np.zeros((9, 9, 3), np.uint8), track=1, stamp=frame / 30)
    assert classifier.health.state == "frozen"


@pytest.mark.parametrize("failure", ["ZeroDivisionError", "NaN"])
def test_a_fault_is_not_blamed_on_the_camera_and_passes(classifier, crops, monkeypatch, failure):
    backend = classifier._session.backend
    with monkeypatch.context() as patch:
        patch.setattr(backend, "run", lambda: backend.tensors[0].fill(np.nan) if failure == "NaN" else 1 / 0)
        classifier.batch(itertools.islice(crops, WINDOW))
    for _ in range(RECOVERY - 1):
        classifier.batch(itertools.islice(crops, 3))
    assert (classifier.health.state, classifier.health.reject_rate) == ("fault", 0)
    assert failure in classifier.health.explain()
    classifier(next(crops))
    assert classifier.health


def test_crops_that_never_reach_the_model_do_not_end_its_fault(classifier, crops, monkeypatch):
    monkeypatch.setattr(classifier._session.backend, "run", lambda: 1 / 0)
    classifier.batch([next(crops)] + [None] * 2 * TRACK)
    assert classifier.health.state == "fault"


def fail(classifier, crop, **frame):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classifier._session.backend, "run", lambda: 1 / 0)
        classifier(crop, **frame)


def test_single_calls_with_one_stamp_are_one_frame_for_a_fault(classifier, crops, wait):
    wait(100)
    fail(classifier, next(crops), stamp=0)
    for frame in range(RECOVERY + 1):
        assert classifier.health.state == "fault"
        for _ in range(1 if frame else 2 * RECOVERY):
            classifier(next(crops), stamp=frame / 30)
    assert classifier.health


def test_a_fault_ends_although_the_callers_stamp_never_moves(classifier, crops, wait):
    fail(classifier, next(crops), stamp=0)
    for _ in range(RECOVERY):
        assert classifier.health.state == "fault"
        wait(0.125)
        classifier(next(crops), stamp=0)
    assert classifier.health


def test_many_cameras_do_not_shorten_a_fault(classifier, crops):
    fail(classifier, next(crops), camera="a")
    for camera in "abcdef" * (RECOVERY - 1):
        classifier(next(crops), camera=camera)
    assert classifier.health.state == "fault"
    classifier(next(crops), camera="f")
    assert classifier.health


def test_frames_without_crops_end_a_fault_only_once_the_model_has_worked_again(classifier, crops):
    fail(classifier, next(crops))
    for _ in range(2 * RECOVERY):
        classifier.batch([])
    classifier(next(crops))
    for _ in range(2 * RECOVERY):
        classifier.batch([None])
        classifier.frame(None, [])
    for _ in range(RECOVERY - 1):
        assert classifier.health.state == "fault"
        classifier.batch([])
    assert classifier.health


def test_rare_objects_on_an_empty_road_still_add_up_to_a_warning(window):
    warnings = []
    for _ in range(20):
        window.add_empty(60)
        warnings.append(see(window, 1, True))
    assert any(warnings)


def test_only_a_rejection_keeps_a_warning_alive_on_an_empty_road(window):
    see(window, 20, True)
    for rejected in (True, True, False):
        window.add(None, rejected)
        assert window.implausible
        window.add_empty(6)
    assert (window.implausible, window.reject_rate) == (False, None)


def test_what_is_no_frame_is_not_an_empty_road(classifier):
    results = [classifier.frame(None, [], stamp=frame / 30) for frame in range(FROZEN + 1)]
    assert results[0] == []
    assert results[0].problem.startswith("the frame is a NoneType")
    assert (classifier.health.state, classifier.health.reject_rate) == ("frozen", 1)


def test_every_blind_camera_is_named_among_good_ones(classifier, crops):
    for crop in itertools.islice(crops, 300):
        for camera in "abc":
            classifier(crop, camera=camera)
        for camera in ("rear", "left"):
            classifier(np.zeros_like(crop), camera=camera)
    assert (classifier.health.state, classifier.health.reject_rate) == ("implausible", 1)
    assert all(f"camera {camera}: 100%" in classifier.health.explain() for camera in ("rear", "left"))
    assert classifier.health.cameras == {"rear": "implausible", "left": "implausible"}


@pytest.mark.parametrize(
    ("look", "order", "state"),
    [("green bar", [0, 1, 2], "ok"), ("red bar", [2, 1, 0], "implausible"), ("blue bar", [0, 1, 2], "implausible")],
    ids=["as calibrated", "swapped channels", "unknown objects"],
)
def test_a_camera_unlike_the_calibration_turns_implausible(classifier, toy, look, order, state):
    random = np.random.default_rng(0)
    for frame in range(WINDOW):
        classifier(toy.draw(look, random)[..., order], track=frame // TRACK, stamp=frame / 30)
    assert classifier.health.state == state


def test_a_reused_track_id_counts_anew(classifier):
    for frame in range(300):
        classifier(None, track=0, stamp=frame // 30 * 10 + frame / 30)
    assert classifier.health.state == "implausible"


def test_33_cameras_confirm_their_tracks_and_notice_blank_frames(classifier, toy):
    cameras = [str(number) for number in range(33)]
    for frame in range(3):
        verdicts = [classifier(good()[0], track=1, stamp=frame / 30, camera=camera) for camera in cameras]
    assert all(verdict.track for verdict in verdicts)
    for camera in cameras * 40:
        classifier(np.zeros((9, 9, 3), np.uint8), camera=camera)
    assert list(classifier.health.cameras) == cameras


def test_ever_new_camera_names_take_bounded_memory_and_are_reported(classifier):
    with pytest.warns(RuntimeWarning, match="more than 1,024 cameras"):
        verdicts = [classifier(None, track=1, camera=str(camera)) for camera in range(MOST_CAMERAS + 5)]
    assert (verdicts[MOST_CAMERAS - 1].track.state, verdicts[MOST_CAMERAS].track) == ("pending", None)
    assert len(classifier._pipeline._watch._cameras) == MOST_CAMERAS
    assert classifier.health.state == "misused"
    for _ in range(30):
        classifier.batch([], camera="0")
    assert "cameras" not in classifier.health.explain()


def test_a_model_that_hangs_turns_health_silent_for_another_thread(classifier, crops, wait, monkeypatch):
    classifier(next(crops))
    hanging, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(classifier._session.backend, "run", lambda: (hanging.set(), freed.wait(30)))
    thread = threading.Thread(target=classifier, args=(next(crops),))
    thread.start()
    hanging.wait(30)
    before = classifier.health.state
    wait(3)
    assert (before, classifier.health.state) == ("ok", "silent")
    freed.set()
    thread.join()
