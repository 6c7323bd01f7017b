"""Random drives: cameras, ids, stamps, gaps and faults in any order, beside a world that knows the true objects."""

import itertools
import sys
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np
import pytest
import toy_detector
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from toy_logs import monitor
from toy_node import Node, letterbox

from plausi.monitor import Guard, InputError, Monitor, attach

LOOKS = ["red disc", "blue disc", "red bar", "green ring"]  # the last is no class
EPOCHS = {"front": 1.7e9, "rear": 0.0, None: 500.0}  # each camera has a clock of its own
BLACK = np.zeros((9, 9, 3), np.uint8)
cameras = st.sampled_from(list(EPOCHS))


@dataclass
class Thing:
    track: object
    look: str
    accepted: list = field(default_factory=list)
    """The classes that its own crops were accepted as, since the model last failed on it."""
    latest: list = field(default_factory=list)
    """The verdicts of all its crops."""

    def allows(self, track):
        """Whether its own crops are evidence enough for a confirmed track."""
        lately = [verdict.reason for verdict in self.latest[-5:]]
        return self.accepted[-3:] == [track.class_id] * 3 and "ok" in lately and lately[-3:] != ["bad_input"] * 3


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_class_without_its_objects_own_evidence_and_no_ok_beside_a_dead_camera_or_model(toy, monkeypatch):
    random, now, seen = np.random.default_rng(0), [0.0], Counter()
    drawings = {look: itertools.cycle([toy.draw(look, random) for _ in range(11)]) for look in LOOKS}
    for module in [module for name, module in sys.modules.items() if name.startswith("plausi.monitor")]:
        if hasattr(module, "monotonic"):
            monkeypatch.setattr(module, "monotonic", lambda: now[0])

    class Drive(RuleBasedStateMachine):
        @initialize(changing=st.booleans(), first=st.sampled_from(LOOKS))
        def start(self, changing, first):
            self.failing, self.ids = False, itertools.count(1)
            self.classifier = attach(toy.model, monitor(), **({"track_rule": "changing"} if changing else {}))
            self.run = self.classifier._session.backend.run
            self.scenes = {camera: [Thing(0, first)] for camera in EPOCHS}
            self.heard, self.frozen = {}, set()

        def show(self, camera, stamp=0.0, batched=True, crops=None, model_fails=False):
            """`stamp` is added to the true time, so NaN spoils it."""
            now[0] += 1 / 30
            things, stamp = self.scenes[camera], None if stamp is None else EPOCHS[camera] + now[0] + stamp
            crops, frame = crops or [next(drawings[thing.look]) for thing in things], {"stamp": stamp, "camera": camera}
            if batched:
                verdicts = self.classifier.batch(crops, tracks=[thing.track for thing in things], **frame)
            else:
                verdicts = [self.classifier(c, track=t.track, **frame) for c, t in zip(crops, things, strict=True)]
            self.heard[camera] = now[0]
            self.frozen.discard(camera)
            self.failing = model_fails
            for thing, verdict in zip(things, verdicts, strict=True):
                thing.accepted = [] if self.failing else thing.accepted + [verdict.class_id] * verdict.accepted
                if thing.latest and thing.latest[-1].track and not verdict.track:
                    seen[f"ended by {verdict.reason if verdict.reason in ('ok', 'bad_input') else 'rejection'}"] += 1
                thing.latest.append(verdict)
                if verdict.track:
                    seen["confirmed"] += 1
                    assert thing.allows(verdict.track)

        @rule(camera=cameras, count=st.integers(1, 6), batched=st.booleans())
        def frames(self, camera, count, batched):
            for _ in range(count):
                self.show(camera, batched=batched)

        @rule()
        def all_cameras_run(self):
            for camera in [*EPOCHS] * 4:
                self.show(camera)

        @rule(camera=cameras, stamp=st.sampled_from([None, float("nan"), -100, 1e6]))
        def odd_stamp(self, camera, stamp):
            self.show(camera, stamp)

        @rule(camera=cameras, look=st.sampled_from(LOOKS), id=st.sampled_from(["new", "taken", -1, None]))
        def object_appears(self, camera, look, id):
            scene = self.scenes[camera]
            scene.append(Thing(next(self.ids) if id == "new" else scene[0].track if id == "taken" else id, look))
            seen["shared id"] += id == "taken"
            self.show(camera, batched=look != LOOKS[0])

        @rule(camera=cameras)
        def object_leaves(self, camera):
            self.scenes[camera] = self.scenes[camera][1:] or self.scenes[camera]

        @rule(camera=cameras, look=st.sampled_from(LOOKS), count=st.integers(1, 6))
        def object_changes(self, camera, look, count):
            self.frames(camera, 4, batched=True)
            self.scenes[camera][0].look = look
            self.frames(camera, count, batched=True)

        @rule(camera=cameras, count=st.integers(1, 6), crop=st.sampled_from([BLACK, None]))
        def picture_is_lost(self, camera, count, crop):
            for _ in range(count):
                self.show(camera, crops=[crop] * len(self.scenes[camera]))

        @rule(camera=cameras, look=st.sampled_from(LOOKS), stamp=st.sampled_from([0.0, None]))
        def gap_after_which_an_id_is_used_again(self, camera, look, stamp):
            self.show(camera)
            now[0] += 2.1
            self.scenes[camera] = [Thing(self.scenes[camera][0].track, look)]
            self.show(camera, stamp)

        @rule(camera=cameras, raises=st.booleans())
        def model_fails(self, camera, raises):
            backend = self.classifier._session.backend
            backend.run = lambda: 1 / 0 if raises else backend.tensors[0].fill(np.nan)
            self.show(camera, model_fails=True)
            backend.run = self.run

        @rule(camera=cameras)
        def camera_freezes(self, camera):
            crops = [next(drawings[thing.look]) for thing in self.scenes[camera]]
            for _ in range(31):
                self.show(camera, crops=crops)
            self.frozen.add(camera)

        @invariant()
        def health_is_true(self):
            health = self.classifier.health
            dead = {camera for camera, heard in self.heard.items() if now[0] - heard > 2.01}
            seen.update(["ok"] * bool(health) + ["dead"] * bool(dead) + ["failing"] * self.failing)
            assert not (health and (dead or self.frozen or self.failing))
            assert all(f"camera {camera}:" in health.explain() for camera in (dead | self.frozen) - {None})

    run_state_machine_as_test(Drive, settings=settings(max_examples=40, stateful_step_count=25))
    endings = [f"ended by {cause}" for cause in ("ok", "bad_input", "rejection")]
    assert min(seen[event] for event in ("confirmed", "shared id", "ok", "dead", "failing", *endings)) >= 10, seen


def test_a_guard_drops_no_unmonitored_box_and_is_never_ok_without_verify_or_with_ids_from_1(toy):
    monitor, seen, seeds = Monitor.load(toy.GOLDEN / "v1-detector.plausi"), Counter(), itertools.count()
    node = Node(monitor)

    class Drive(RuleBasedStateMachine):
        @initialize(rule=st.sampled_from(["steady", "changing"]), first_class=st.integers(0, 1), checks=st.booleans())
        def start(self, rule, first_class, checks):
            self.guard, self.first_class = Guard(monitor, track_rule=rule), first_class
            self.verified, self.passed, self.objects = False, [], 0
            if checks:
                self.verify(1)

        @rule(scale=st.sampled_from([1, 1, 255]))
        def verify(self, scale):
            with pytest.raises(InputError) if scale != 1 else nullcontext():
                self.guard.verify(lambda frame: scale * letterbox(frame), node.maps)
            self.verified = scale == 1

        @rule(kind=st.sampled_from(["vehicle", "person", "dog", "lamp"]), count=st.integers(1, 8))
        def frames(self, kind, count):
            for seed in itertools.islice(seeds, count):
                boxes, confidences, classes, *maps = node(toy_detector.scene(seed, [kind])[0])
                (box,) = self.guard.boxes(boxes, confidences, classes + self.first_class, *maps, tracks=[1])
                self.passed += [box.label] if box else []
                self.objects += kind != "lamp"
                seen[box.track.state] += 1
                assert (box.reason == "unmonitored") == (box.track.state == "unmonitored")
                assert box.reason != "unmonitored" or (box and box.accepted and box.track.label == "dog")
                assert box.track.state != "confirmed" or self.passed[-3:] == [box.track.label] * 3

        @invariant()
        def health_is_true(self):
            health, misread = self.guard.health, self.first_class and self.objects >= 6
            seen.update([health.state] + ["misread"] * bool(misread and self.verified))
            assert not health or (self.verified and not misread)
            assert self.first_class or health.state != "misused"

    run_state_machine_as_test(Drive, settings=settings(max_examples=40, stateful_step_count=15))
    assert min(seen[event] for event in ("confirmed", "unmonitored", "ok", "unverified", "misread")) >= 10, seen
