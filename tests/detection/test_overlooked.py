"""From an export to a node: the probability, the overlooked boxes, and what happens in an unfamiliar scene."""

import json

import numpy as np
import onnxruntime
import pytest
from made_up_detectors import changed
from mcap.reader import make_reader
from scipy import special
from toy_detector import dusk, letterbox, write_drives

from plausi.export import calibrate
from plausi.monitor import Guard, Monitor, attach_detector
from plausi.monitor._backend.model_file import with_onnx_outputs

KINDS = ["vehicle", "person", "lamp", "bin"]  # the person and the bin are dim


def elsewhere(frame):
    return np.where(frame.max(axis=2, keepdims=True) > 60, frame, np.uint8([120, 140, 254]))


@pytest.fixture(scope="module")
def fitted(road, golden, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dusk")
    train, held_out = (write_drives(folder, *own, scene=dusk) for own in (("a", range(30)), ("b", range(100, 110))))
    return road.export(golden.model, train, calibration=held_out)


@pytest.fixture(scope="module")
def released(golden):
    return Monitor.load(golden.monitor.with_name("v1-probability.plausi"))


def test_a_dim_object_is_overlooked_and_a_dim_phantom_is_not(golden, fitted, detector):
    with attach_detector(golden.model, fitted) as attached:
        for seed in range(300, 320):
            frame, squares = dusk(seed, KINDS)
            result = attached(frame)
            assert [(v.box, v.confidence) for v in result] == [(v.box, v.confidence) for v in detector(frame)]
            by_box = {verdict.box: verdict.probability for verdict in result}
            assert by_box[tuple(squares[0][1])] > 0.8 > 0.2 > by_box[tuple(squares[2][1])]
            [person] = result.overlooked
            assert (person.label, person.box, person.reason) == ("person", tuple(squares[1][1]), "overlooked")
            assert person.confidence < 0.1 < 0.6 < person.probability
            assert person.explain().startswith("person overlooked: the detector is too unsure")


def test_a_guard_finds_the_same_among_all_of_a_nodes_candidates(golden, released):
    frame, guard = dusk(300, KINDS)[0], Guard(released)
    model = with_onnx_outputs(golden.model.read_bytes(), dict.fromkeys(guard.outputs, ""))
    [output], *maps = onnxruntime.InferenceSession(model).run(None, {"image": letterbox(frame)})
    corners = np.c_[output[:2].T - 8, output[:2].T + 8] * 2 - [0, 16, 0, 16]
    candidates = corners, output[4:].max(axis=0), output[4:].argmax(axis=0)
    kept = np.argsort(-candidates[1])[: (candidates[1] >= 0.1).sum()]
    given = *(column[kept] for column in candidates), *maps
    got = guard.boxes(*given, candidates=candidates, frame=frame, box_format="xyxy", box_space="frame")
    with attach_detector(golden.model, released) as attached:
        due = attached(frame)
    assert (got, got.overlooked, got.familiarity) == (due, due.overlooked, due.familiarity)
    assert len(due.overlooked) == 1


def test_in_an_unfamiliar_scene_the_evidence_weighs_less_and_health_says_so(golden, released):
    usual = dusk(300, KINDS)[0]
    other = elsewhere(usual)
    with attach_detector(golden.model, released) as attached:
        before, said = attached(usual, stamp=0.0), attached.health.explain()
        after = [attached(other + np.uint8(step % 2), stamp=step / 10) for step in range(1, 20)][-1]
        assert ("unlike the fit" in said, "unlike the fit" in attached.health.explain()) == (False, True)
    assert (before.familiarity, after.familiarity) == (1, 0)

    def lamp(**changes):
        network = released._contents.rule.probability._replace(**changes)
        with attach_detector(golden.model, changed(released, probability=network)) as attached:
            return attached(other + np.uint8(1))[0]

    network = released._contents.rule.probability
    trusting, plain = lamp(gains=0 * network.gains), lamp(out=0 * network.out)
    assert 0 < after[0].score < trusting.score
    odds = special.logit([trusting.probability, plain.probability])
    assert special.logit(after[0].probability) == pytest.approx(odds.mean(), abs=1e-3) != odds[0]


def test_run_evaluate_and_the_log_tell_of_unfamiliar_frames(golden, plausi, tmp_path):
    def mixed(seed):
        frame, found = dusk(seed, KINDS)
        return elsewhere(frame) if seed[1] == 0 else frame, found

    given = golden.model, golden.monitor.with_name("v1-probability.plausi")
    drives = write_drives(tmp_path, "mixed", range(300, 303), scene=mixed)
    ran = plausi("run", *given, drives, "--json", "--frames", "--log", tmp_path / "log")
    frames = [line for line in map(json.loads, ran.out.splitlines()) if line.get("kind") == "frame"]
    assert [(line["familiarity"], len(line["overlooked"])) for line in frames[1:4]] == [(1, 1)] * 3
    assert "3 frames unlike the fit" in ran.err
    with next((tmp_path / "log").rglob("*.mcap")).open("rb") as log:
        logged = [json.loads(record.data) for *_, record in make_reader(log).iter_messages("/plausi/frame")]
    assert [frame["familiarity"] for frame in logged] == [0, 1, 1, 1] * 3
    assert "25% of the frames are unlike the fit" in " ".join(plausi("evaluate", *given, drives).out.split())


def test_calibrating_on_drives_with_other_labels_moves_the_probability(golden, fitted, tmp_path):
    def half_labelled(seed):
        frame, found = dusk(seed)
        return frame, found if seed[1] % 2 else []

    frame, drives = dusk(300, KINDS)[0], write_drives(tmp_path, "half", range(200, 260), scene=half_labelled)
    with attach_detector(golden.model, calibrate(golden.model, fitted, drives)) as attached:
        assert 0.35 < max(verdict.probability for verdict in attached(frame)) < 0.75


def test_the_golden_monitor_keeps_its_probabilities(golden, released):
    with attach_detector(golden.model, released) as attached:
        result = attached(dusk(300, KINDS)[0])
    got = {v.reason: v.probability for v in (*result, *result.overlooked)}
    assert got == pytest.approx({"background": 0.0619, "ok": 0.96, "overlooked": 0.9079}, abs=1e-3)
    assert [v.score for v in result] == pytest.approx([16.89, -1.59], abs=0.01)
