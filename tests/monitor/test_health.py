import time

import numpy as np
import pytest

from plausi.monitor import attach
from plausi.monitor._format.contents import Calibration
from plausi.monitor._tracking.health import SILENCE, TRACK, WINDOW, Window, tolerance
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
def good(classifier, toy):
    return next(image for image in toy.images(3)[0] if classifier._session(image))


def test_silence_is_its_own_state_and_an_empty_batch_ends_it(classifier, good):
    assert (classifier.health.state, classifier.health.reject_rate, bool(classifier.health)) == ("silent", None, False)
    classifier(good)
    assert (classifier.health.state, classifier.health.reject_rate, bool(classifier.health)) == ("ok", 0, True)
    classifier._watch.heard = time.monotonic() - SILENCE - 1
    assert (classifier.health.state, classifier.health.explain()) == ("silent", "no input for 3 s")
    classifier.batch([])
    assert classifier.health


def test_a_fault_is_not_blamed_on_the_camera_and_passes(classifier, good, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(classifier._session.backend, "run", lambda: 1 / 0)
        classifier.batch([good] * WINDOW)
    classifier.batch([good] * (TRACK - 1))
    assert (classifier.health.state, classifier.health.reject_rate) == ("fault", 0)
    assert "ZeroDivisionError" in classifier.health.explain()
    classifier(good)
    assert classifier.health


def test_one_blind_camera_is_named_among_good_ones(classifier, good):
    for _ in range(300):
        for camera in "abc":
            classifier(good, camera=camera)
        classifier(np.zeros_like(good), camera="rear")
    assert (classifier.health.state, classifier.health.reject_rate) == ("implausible", 1)
    assert classifier.health.explain().startswith("camera rear: 100%")


def test_a_reused_track_id_counts_anew(classifier):
    for frame in range(300):
        classifier(None, track=0, stamp=frame // 30 * 10)
    assert classifier.health.state == "implausible"


def test_ever_new_camera_names_take_bounded_memory(classifier):
    for camera in range(3 * MOST_CAMERAS):
        classifier(None, camera=str(camera))
    assert len(classifier._watch._cameras) == MOST_CAMERAS


def test_health_does_not_wait_for_a_model_that_hangs(classifier):
    with classifier._lock:
        assert classifier.health.dropped == 0
