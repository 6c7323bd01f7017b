import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from toy_logs import good, judged, strange

from plausi.monitor import InputError, Tracker, attach
from plausi.monitor._crops.verdict import CropVerdict
from plausi.monitor._format.codes import BAD_INPUT
from plausi.monitor._tracking.rule import RULES
from plausi.monitor._tracking.tracker import MOST_TRACKS, Tracks
from plausi.monitor._verdict import Problem


def frame(letter):
    """`a` and `b` are accepted as two classes, `x` is rejected, and `0` is black."""
    if letter == "0":
        return CropVerdict.unjudged(BAD_INPUT, good()[1]._knowledge, Problem("the crop is blank"))
    return {"a": good, "b": lambda: judged("blue disc", True), "x": strange}[letter]()[1]


def states(frames, **options):
    """After each frame: `.` for pending, `-` for rejected, or the confirmed class."""
    tracker, letters = Tracker(**options), {"pending": ".", "rejected": "-", "red disc": "a", "blue disc": "b"}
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
        ("aaabbbbbb", "..a.....b"),
        ("aaaxbbbbb", "..aa....b"),
        ("aaa" + "x" * 12, "..aaaaa.......-"),
        ("a" * 8 + "xxxxaxxxxxa", ".." + "a" * 15 + ".a"),
        ("a" * 8 + "00a000", ".." + "a" * 11 + "."),
        ("a" * 8 + "bxaaa", "..aaaaaa....a"),
        ("a" * 50 + "b" * 11, ".." + "a" * 48 + ".......---b"),
    ],
)
def test_frames_add_up_to_a_verdict_with_hysteresis(frames, due):
    assert states(frames) == due


@given(st.text("abx", max_size=60))
def test_no_class_is_confirmed_on_fewer_than_three_accepted_frames(frames):
    for seen, state in enumerate(states(frames), 1):
        assert state in ".-" or frames[:seen].count(state) >= 3


@pytest.mark.parametrize("rule", RULES)
@given(st.text("abx0", max_size=40))
@example("b")
def test_no_rule_reports_a_class_against_an_accepted_crop_of_another(rule, later):
    frames = "a" * 10 + later
    for seen, state in enumerate(states(frames, track_rule=rule), 1):
        accepted = [letter for letter in frames[:seen] if letter in "ab"]
        assert state in ".-" or accepted[-3:] == [state] * 3


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("kind", "most"), [("black", 2), ("none", 2), ("rejected", 4)])
def test_no_track_stays_confirmed_through_a_run_of_crops_that_are_not_accepted(toy, rule, kind, most):
    crop = {"black": np.zeros((9, 9, 3), np.uint8), "none": None, "rejected": strange()[0]}[kind]
    with attach(toy.model, toy.monitor, track_rule=rule) as classifier:
        assert [classifier(good()[0], track=1).track for _ in range(30)][-1]
        confirmed = [bool(classifier(crop, track=1).track) for _ in range(30)]
    assert confirmed[0]
    assert not any(confirmed[most:])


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
    assert len(tracker._tracks._tracks) == MOST_TRACKS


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


@pytest.mark.parametrize(
    ("frames", "due"),
    [
        ("a" * 50 + "bbbb", ".." + "a" * 48 + "..bb"),
        ("aaaabaaa", "..aa...a"),
        ("aaaaxxaxx", "..aaaaaa."),
        ("a" * 50 + "xxxx", ".." + "a" * 50 + "--"),
    ],
)
def test_a_changing_object_loses_its_state_at_the_first_other_one(frames, due):
    assert states(frames, track_rule="changing") == due


@given(st.text("abx", max_size=60))
def test_a_changing_object_never_has_another_state_than_the_last_accepted(frames):
    for seen, state in enumerate(states(frames, track_rule="changing"), 1):
        assert state in ".-" or (state == frames[:seen].rstrip("x")[-1] and not frames[:seen].endswith("xxx"))


def test_attach_takes_the_rule_and_refuses_an_unknown_one(toy):
    with attach(toy.model, toy.monitor, track_rule="changing") as classifier:
        labels = [classifier(image, track=1).track.label for image in [good()[0]] * 9 + [blue()] * 3]
    assert labels[-4:] == ["red disc", None, None, "blue disc"]
    with pytest.raises(InputError, match="'steady' or 'changing'"):
        attach(toy.model, toy.monitor, track_rule="lights")


def blue():
    return judged("blue disc", True)[0]


@pytest.fixture
def classifier(toy):
    with attach(toy.model, toy.monitor) as classifier:
        yield classifier


@pytest.mark.parametrize("batched", [True, False])
def test_boxes_of_one_frame_with_one_id_share_no_track(classifier, batched):
    crops, ids = [good()[0], good()[0], blue(), blue()], ["sign", "sign", "sign", 8]

    def drive():
        for stamp in np.arange(6) / 30:
            calls = (classifier(crop, track=track, stamp=stamp) for crop, track in zip(crops, ids, strict=True))
            yield classifier.batch(crops, tracks=ids, stamp=stamp) if batched else list(calls)

    with pytest.warns(RuntimeWarning, match="repeats within one frame") as warned:
        frames = list(drive())
    assert not any(verdict.track for verdicts in frames for verdict in verdicts[:3])
    assert (frames[-1][2].track, frames[-1][3].track.label) == (None, "blue disc")
    assert [warning.filename for warning in warned] == [__file__]
    assert classifier.health.state == "misused"
    for _ in range(30):
        classifier.batch([])
    assert classifier.health


def test_one_constant_stamp_is_a_stopped_clock_until_an_id_has_two_classes_at_once(classifier):
    assert [classifier(good()[0], track=1, stamp=0).track for _ in range(3)][-1]
    with pytest.warns(RuntimeWarning, match="repeats within one frame"):
        assert classifier(blue(), track=1, stamp=0).track is None


def test_a_tracker_too_takes_an_id_that_repeats_at_one_stamp_for_no_track():
    tracker = Tracker()
    with pytest.warns(RuntimeWarning, match="repeats within one frame"):
        signs = [tracker.update(1, frame(letter), stamp=stamp) for stamp in range(5) for letter in "aab"]
    assert not any(signs[4:])


@pytest.mark.parametrize("untracked", [-1, np.int64(-1), -1.0, "-1"])
def test_minus_one_is_no_track_even_alone_in_its_frame(classifier, untracked):
    with pytest.warns(RuntimeWarning, match="not tracked"):
        verdicts = [classifier(good()[0], track=untracked) for _ in range(4)]
    assert [verdict.track for verdict in verdicts] == [None] * 4
    assert classifier.health


@pytest.mark.parametrize("failure", ["raises", "NaN"])
def test_a_fault_ends_a_confirmed_track_at_once(classifier, monkeypatch, failure):
    backend = classifier._session.backend
    assert [classifier(good()[0], track=1).track for _ in range(20)][-1]
    with monkeypatch.context() as patch:
        patch.setattr(backend, "run", lambda: backend.tensors[0].fill(np.nan) if failure == "NaN" else 1 / 0)
        assert (classifier(good()[0], track=1).track.state, classifier.health.state) == ("pending", "fault")
    assert [bool(classifier(good()[0], track=1).track) for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize("missing", [None, float("nan"), float("inf"), "soon"])
@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_missing_stamp_resets_no_track(classifier, missing, place):
    stamps, tracker = [1.7e9 + index / 30 if index != place else missing for index in range(6)], Tracker()
    due = [False, False, True, True, True, True]
    assert [bool(classifier(good()[0], track=1, stamp=stamp).track) for stamp in stamps] == due
    assert [bool(tracker.update(1, frame("a"), stamp=stamp)) for stamp in stamps] == due


@pytest.mark.parametrize("unit", [10**3, 10**6, 10**9])
def test_stamps_that_are_not_in_seconds_warn_and_show_in_health(classifier, unit):
    stamps, tracker = [1_700_000_000 * unit + index * unit // 30 for index in range(3)], Tracker()
    with pytest.warns(RuntimeWarning, match="stamps in seconds"):
        assert not any(classifier(good()[0], track=1, stamp=stamp).track for stamp in stamps)
    assert (classifier.health.state, "stamps in seconds" in classifier.health.explain()) == ("misused", True)
    with pytest.warns(RuntimeWarning, match="stamps in seconds"):
        assert not any(tracker.update(1, frame("a"), stamp=stamp) for stamp in stamps)


def test_an_id_that_repeats_in_a_batch_has_no_track_also_without_a_stamp(classifier):
    with pytest.warns(RuntimeWarning, match="repeats within one frame"):
        verdicts = classifier.batch([good()[0]] * 3, tracks=[1, 1, 2])
    assert [verdict.track is None for verdict in verdicts] == [True, True, False]


def test_the_machines_clock_and_the_stamps_make_one_time_line():
    tracks = Tracks(RULES["steady"])
    steps = [tracks.advance(stamp, now) for stamp, now in [(None, 50), (None, 53), (7, 54), (7.5, 60), (None, 62)]]
    assert steps == [0, 3, 1, 0.5, 2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("stamps", [[0, 3, 3.1, 6, 6.1, 9], [None] * 6], ids=["never twice in a row", "no stamps"])
def test_a_track_that_is_forgotten_now_and_then_says_nothing_about_the_stamps(stamps):
    tracks = Tracks(RULES["steady"])
    for call, stamp in enumerate(stamps):
        tracks.advance(stamp, 3.0 * call)
        tracks.add(1, good()[1], stamp)
    assert tracks.misuse.recent == []
