import itertools
import sys
import threading

import numpy as np
import pytest
from toy_logs import good

from plausi.monitor import attach
from plausi.monitor._format.contents import Calibration
from plausi.monitor._tracking.health import FROZEN, SILENCE, TRACK, WINDOW, Window, tolerance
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


def test_a_monitor_that_rejects_everything_still_loads():
    assert tolerance(Calibration(reject_rate=1)) == 0


@pytest.fixture
def classifier(toy):
    with attach(toy.model, toy.monitor) as classifier:
        yield classifier


@pytest.fixture
def crops(classifier, toy):
    """Accepted crops, without end. Each differs from the one before."""
    return itertools.cycle([image for image in toy.images(30)[0] if classifier._session(image)])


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


def test_one_still_box_beside_a_changing_one_is_no_frozen_camera(classifier, crops, toy):
    still = toy.images(1, seed=3)[0][0]
    for frame in range(3 * FROZEN):
        for crop in (still, next(crops)):
            classifier(crop, stamp=frame / 30)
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
    classifier.batch(itertools.islice(crops, TRACK - 1))
    assert (classifier.health.state, classifier.health.reject_rate) == ("fault", 0)
    assert failure in classifier.health.explain()
    classifier(next(crops))
    assert classifier.health


def test_crops_that_never_reach_the_model_do_not_end_its_fault(classifier, crops, monkeypatch):
    monkeypatch.setattr(classifier._session.backend, "run", lambda: 1 / 0)
    classifier.batch([next(crops)] + [None] * 2 * TRACK)
    assert classifier.health.state == "fault"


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
    assert len(classifier._guard._watch._cameras) == MOST_CAMERAS
    assert classifier.health.state == "misused"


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
