import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_logs import good, judged, strange

from plausi.monitor import InputError, Tracker, attach
from plausi.monitor._tracking.tracker import MOST_TRACKS


def frame(letter):
    """`a` and `b` are accepted as two classes, and `x` is rejected."""
    return {"a": good, "b": lambda: judged("blue disc", True), "x": strange}[letter]()[1]


def states(frames):
    """After each frame: `.` for pending, `-` for rejected, or the confirmed class."""
    tracker, letters = Tracker(), {"pending": ".", "rejected": "-", "red disc": "a", "blue disc": "b"}
    signs = [tracker.update(7, frame(letter), stamp=index / 30) for index, letter in enumerate(frames)]
    assert all(bool(sign) == (sign.state == "confirmed") for sign in signs)
    return "".join(letters[sign.label or sign.state] for sign in signs)


@pytest.mark.parametrize(
    ("frames", "due"),
    [
        ("aaaa", "..aa"),
        ("aaxaa", "....a"),
        ("baaaa", "....a"),
        ("ababababa", "........."),
        ("xxxxxxxxxxx", ".........--"),
        ("xxxxxxxxxxaaa", ".........---a"),
        ("xxxxxxxxxxabbbb", ".........-----b"),
        ("aaabbbbbb", "..aaa...b"),
        ("aaaxbbbbb", "..aaaa..b"),
        ("aaa" + "x" * 12, ".." + "a" * 12 + "-"),
        ("a" * 50 + "b" * 11, ".." + "a" * 55 + "---b"),
    ],
)
def test_frames_add_up_to_a_verdict_with_hysteresis(frames, due):
    assert states(frames) == due


@given(st.text("abx", max_size=60))
def test_no_class_is_confirmed_on_fewer_than_three_accepted_frames(frames):
    for seen, state in enumerate(states(frames), 1):
        assert state in ".-" or frames[:seen].count(state) >= 3


@pytest.mark.parametrize(("pause", "kept"), [(2.0, True), (2.01, False), (-2.0, True), (-2.01, False)])
def test_a_track_is_forgotten_after_a_pause_whichever_way_the_clock_went(pause, kept):
    tracker = Tracker()
    signs = [tracker.update(1, frame("a"), stamp=stamp) for stamp in (10, 10, 10 + pause)]
    assert bool(signs[-1]) == kept


def test_memory_is_bounded_and_the_longest_unseen_track_goes_first():
    tracker = Tracker()
    for track in range(2 * MOST_TRACKS):
        tracker.update(track, frame("a"), stamp=0)
        steady = tracker.update("steady", frame("a"), stamp=0)
        assert bool(steady) == (track >= 2)
    assert len(tracker._tracks) == MOST_TRACKS


def test_an_id_is_the_same_in_any_number_type_and_a_useless_one_stays_pending():
    tracker = Tracker()
    assert [bool(tracker.update(track, frame("a"))) for track in (5, np.int32(5), np.array([5.0]))] == [0, 0, 1]
    assert {tracker.update(track, frame("a")).state for track in [None, float("nan"), [1]] * 3} == {"pending"}


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
def test_a_time_that_is_not_positive_is_refused(seconds):
    with pytest.raises(InputError, match="forget_after"):
        Tracker(forget_after=seconds)


def test_a_classifier_keeps_each_cameras_tracks_apart(toy):
    with attach(toy.model, toy.monitor) as classifier:
        verdicts = [classifier(good()[0], track=1, camera=camera) for camera in "aaba"]
        assert classifier(good()[0]).track is None
    assert [verdict.track.label for verdict in verdicts] == [None, None, None, "red disc"]
