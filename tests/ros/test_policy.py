import pytest
import toy_logs

from plausi.monitor import FrameResult, Health, attach
from plausi.monitor._capture import Capture, Outcome
from plausi.ros import _policy as policy


def test_a_rejection_is_unknown_except_in_shadow_mode(toy):
    with attach(toy.model, toy.monitor) as classifier:
        broken = classifier(None)
    good, strange = toy_logs.good()[1], toy_logs.strange()[1]
    verdicts = good, strange, broken
    assert [policy.result(v, False) for v in verdicts] == [str(good.class_id), "UNKNOWN", "UNKNOWN"]
    assert [policy.result(v, True) for v in verdicts] == [str(good.class_id), str(strange.class_id), "UNKNOWN"]
    assert [policy.reason(v) for v in verdicts] == ["ok", strange.reason, "bad_input"]


def test_a_track_speaks_for_its_frames(toy):
    with attach(toy.model, toy.monitor) as classifier:
        crop = next(image for image in toy.images(3)[0] if classifier(image))
        verdicts = [classifier(image, track=1, stamp=1) for image in [crop] * 6 + [None]]
    told = [(policy.result(verdict, False), policy.reason(verdict)) for verdict in verdicts]
    assert (told[0], told[-1]) == (("UNKNOWN", "track_pending"), ("0", "ok"))
    assert policy.result(verdicts[0], True) == "0"


def test_a_fault_is_unknown_at_once_whatever_the_track_has_seen(toy, monkeypatch):
    with attach(toy.model, toy.monitor) as classifier:
        crop = next(image for image in toy.images(3)[0] if classifier(image))
        assert [classifier(crop, track=1, stamp=tick / 30) for tick in range(9)][-1].track
        monkeypatch.setattr(classifier._session.backend, "run", lambda *_: 1 / 0)
        failed = classifier(crop, track=1, stamp=0.3)
    assert [policy.result(failed, shadow) for shadow in (False, True)] == ["UNKNOWN", "UNKNOWN"]
    assert policy.reason(failed) == "fault"


@pytest.mark.parametrize(
    ("state", "losses", "level", "words"),
    [
        ("ok", (False, False), policy.OK, "ok: why"),
        ("ok", (True, False), policy.WARN, "overloaded"),
        ("ok", (False, True), policy.WARN, "log is dropping"),
        ("implausible", (False, False), policy.WARN, "implausible"),
        ("fault", (True, False), policy.ERROR, "fault"),
        ("blind", (False, False), policy.ERROR, "blind"),
        ("frozen", (False, False), policy.STALE, "frozen"),
        ("misused", (False, False), policy.WARN, "misused"),
        ("silent", (False, False), policy.STALE, "silent"),
    ],
)
def test_each_condition_has_its_level_and_shadow_mode_raises_none(state, losses, level, words):
    health = Health(state, 0.1, 0, "why")
    found, message = policy.diagnosis(health, *losses, shadow=False)
    assert found == level
    assert words in message
    assert policy.diagnosis(health, *losses, shadow=True) == (policy.OK, message)


@pytest.mark.parametrize(
    ("camera", "verdicts", "problem", "shadow", "withheld", "level"),
    [
        ("rear", 0, None, False, True, policy.ERROR),
        ("rear", 0, None, True, False, policy.ERROR),
        ("rear", 1, None, False, False, policy.ERROR),
        ("front", 0, None, False, False, policy.OK),
        ("front", 1, "the frame is blank", True, True, policy.ERROR),
    ],
)
def test_an_empty_list_is_passed_on_only_from_a_camera_that_sees(camera, verdicts, problem, shadow, withheld, level):
    health, result = Health("blind", None, 0, "why", {"rear": "blind"}), FrameResult([toy_logs.good()[1]] * verdicts)
    result.camera, result.problem, state = camera, problem, health.cameras.get(camera, "ok")
    outcome = Outcome(Capture([], camera=camera), None, result, [], state, None)
    assert policy.withholds(result, outcome, health, shadow) == withheld
    assert policy.frame_status(outcome) == (level, camera, state)


def test_a_full_backlog_drops_the_oldest_and_counts_them():
    backlog = policy.Backlog(3)
    backlog.put([1, 2, 3])
    assert backlog.dropped == 0
    backlog.put([4, 5])
    backlog.end()
    assert (list(backlog), backlog.dropped) == ([3, 4, 5], 2)
