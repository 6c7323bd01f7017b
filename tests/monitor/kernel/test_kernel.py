from dataclasses import replace

import numpy as np
import pytest
from monitors import loaded, random_contents, random_frame, twin, with_fields

from plausi.monitor._crops.plan import Plan
from plausi.monitor._crops.steps import ADAPT, DECIDE, FUSE
from plausi.monitor._crops.verdict import CropVerdict
from plausi.monitor._format.contents import Linear
from plausi.monitor._format.knowledge import Knowledge
from plausi.monitor._jit.cache import machine_code
from plausi.monitor._jit.linear import APPLY, READ

SHAPES = [
    {},
    {"int8": False},
    {"dtype": "int8"},
    {"dtype": "uint8"},
    {"dtype": "float16"},
    {"dtype": "int16"},
    {"width": 1, "classes": 2, "sizes": (1, 2)},
    {"width": 64, "classes": 64, "sizes": (60, 4)},
    {"width": 129, "classes": 130, "sizes": (70, 61)},
    {"width": 63, "classes": 49, "sizes": (40, 8)},
    {"width": 65, "classes": 48, "sizes": (40, 9)},
]


@pytest.mark.parametrize("score", ["fused", "distance", "attributes"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_kernel_agrees_with_numpy(score, shape):
    contents, random = random_contents(score=score, **shape), np.random.default_rng(1)
    monitor, knowledge = loaded(contents), contents.knowledge
    frames = [random_frame(contents, random) for _ in range(40)]
    frames = [frame for frame in frames if contents.rule.taps[0].tensor.decode(frame[1]).any()]
    assert len(frames) > 10
    for frame in frames:
        verdict, (row, expected, distance, groups, outputs, _) = monitor.check(*frame), twin(contents, *frame)
        seen = tuple(int(group.argmax()) for group in groups)
        mismatches = sum(np.not_equal(seen, knowledge.choices[row]))
        assert (verdict.class_id, verdict.label) == (knowledge.ids[row], knowledge.names[row])
        assert verdict.score == pytest.approx(mismatches if score == "attributes" else expected, rel=2e-3, abs=2e-3)
        assert verdict.distance == pytest.approx(distance, abs=1e-5)
        assert list(verdict.attributes.values()) == [knowledge.values[g][choice] for g, choice in enumerate(seen)]
        leads = [min(np.diff(np.sort(group))[-1], 1) if len(group) > 1 else 1 for group in groups]
        assert list(verdict.clarity.values()) == pytest.approx(leads, abs=1e-3)
        assert verdict._embedding() == pytest.approx(outputs, rel=1e-3, abs=1e-3)
        assert verdict.consistent == (mismatches == 0)
        assert verdict.accepted == bool(verdict) == (verdict.score <= monitor.threshold)
        why = (
            "low_confidence" if not mismatches else "other_class" if seen in knowledge.choices else "invalid_attributes"
        )
        assert verdict.reason == ("ok" if verdict else why)


def test_probabilities_are_scored_as_their_logits():
    contents = random_contents()
    logits, *features = random_frame(contents, np.random.default_rng(0))
    verdict = loaded(contents, probabilities=True).check(np.exp(logits) / np.exp(logits).sum(), *features)
    assert verdict.score == pytest.approx(loaded(contents).check(logits, *features).score, abs=1e-4)


def judged_with_output(contents, output, frame):
    plan = Plan(contents, [raw.ravel() for raw in frame], output)
    return CropVerdict(plan.judge(), contents.knowledge)


def test_the_output_predicts_and_the_logits_behind_it_score():
    contents = random_contents()
    logits, *features = frame = random_frame(contents, np.random.default_rng(0))
    output, due = np.exp(logits) / np.exp(logits).sum(), loaded(contents).check(*frame)
    verdict = judged_with_output(contents, output, frame)
    assert (verdict.class_id, verdict.score) == (due.class_id, due.score)
    assert judged_with_output(contents, np.roll(output, 1), [logits, *features]).class_id != due.class_id


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_bad_logits_behind_a_sound_output_are_rejected(value):
    contents = random_contents(score="distance")
    frame = random_frame(contents, np.random.default_rng(0))
    output, frame[0][3] = frame[0].copy(), value
    assert judged_with_output(contents, output, frame).reason == "bad_input"


@pytest.mark.parametrize(("features", "weights"), [(1e25, 1e-25), (1e5, 1e20)])
def test_an_overflow_in_the_features_or_in_their_projection_is_rejected(features, weights):
    contents = random_contents(score="distance")
    logits, hidden = random_frame(contents, np.random.default_rng(0))
    scaled = contents.rule.autoencoder._replace(scale=contents.rule.autoencoder.scale * np.float32(weights))
    frame = [logits, hidden * np.float32(features)]
    assert judged_with_output(with_fields(contents, autoencoder=scaled), logits, frame).reason == "bad_input"


def test_softmax_never_saturates():
    contents = random_contents()
    logits, *features = random_frame(contents, np.random.default_rng(0))
    verdict = loaded(contents).check(logits * 1000, *features)
    assert verdict.score == pytest.approx(twin(contents, logits * 1000, *features)[1], rel=1e-4)


@pytest.mark.parametrize("score", ["fused", "distance"])
def test_a_score_on_the_threshold_is_accepted_and_the_next_is_not(score):
    contents = random_contents(score=score)
    frame = random_frame(contents, np.random.default_rng(0))
    edge = np.float32(loaded(contents).check(*frame).score)
    assert loaded(contents, threshold=float(edge)).check(*frame).accepted
    assert not loaded(contents, threshold=float(np.nextafter(edge, np.float32(-np.inf)))).check(*frame).accepted


@pytest.mark.parametrize("step", [DECIDE, FUSE, ADAPT, READ, APPLY])
def test_the_rule_calls_nothing_that_allocates(step):
    for name in step.names.values():
        assert set(machine_code(name).imports) <= {"exp", "expf", "log", "logf", "log1p", "memcpy", "memset"}


SIGNS = Knowledge(
    ids=(9, 41, 50),
    names=("no overtaking", "end of no overtaking", "plain"),
    groups=("colour", "crossed out", "pictogram"),
    values=(("red", "white"), ("no", "yes"), ("cars", "none")),
    choices=((0, 0, 0), (1, 1, 0), (1, 0, 1)),
)


@pytest.mark.parametrize(
    ("predicted", "reading", "reason", "text"),
    [
        (0, [1, 0, 1, 0, 1, 0], "ok", "no overtaking accepted: seen as red, cars"),
        (2, [0, 1, 1, 0, 0, 1], "ok", "plain accepted: seen as white"),
        (0, [1, 0, 0, 1, 1, 0], "invalid_attributes", "seen as red, crossed out, cars; no class has these attributes"),
        (0, [0, 1, 0, 1, 1, 0], "other_class", "white, crossed out, cars; that fits end of no overtaking better"),
        (1, [0, 1, 1, 0, 0, 1], "other_class", "white, not crossed out, no pictogram; that fits plain better"),
        (1, [1, 0, 1, 0, 1, 0], "other_class", "that fits no overtaking better"),
        (0, [1, 0, 1, 0, 1, 0.9], "low_confidence", "red, pictogram unclear; that fits, but the evidence is too weak"),
        (0, [1, 1, 1, 1, 1, 1], "low_confidence", "colour unclear, crossed out unclear, pictogram unclear"),
    ],
)
def test_each_reason_has_its_words(predicted, reading, reason, text):
    contents = replace(random_contents(score="distance", classes=3, sizes=(2, 2, 2), width=6), knowledge=SIGNS)
    identity = Linear(np.eye(6, dtype=np.float32), np.ones(6, np.float32), np.zeros(6, np.float32))
    monitor = loaded(contents, autoencoder=identity, order=(0, 1, 2), threshold=0.0625)
    verdict = monitor.check(np.eye(3)[predicted], reading)
    assert verdict.reason == reason
    assert text in verdict.explain()


def test_features_that_project_to_nothing_are_at_right_angles():
    contents = random_contents(score="distance")
    nothing = Linear(*(0 * part for part in contents.rule.autoencoder))
    verdict = loaded(contents, autoencoder=nothing).check(*random_frame(contents, np.random.default_rng(0)))
    assert (verdict.distance, verdict.accepted) == (1, False)
