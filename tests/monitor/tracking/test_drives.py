"""Random drives: cameras, ids, stamps, gaps and faults in any order, beside a world that knows the true objects."""

import itertools
import sys
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from toy_logs import monitor

from plausi.monitor import attach

LOOKS = ["red disc", "blue disc", "red bar", "green ring"]  # the last is no class
EPOCHS = {"front": 1.7e9, "rear": 0.0, None: 500.0}  # each camera has a clock of its own
cameras = st.sampled_from(list(EPOCHS))


@dataclass
class Thing:
    track: object
    look: str
    accepted: list = field(default_factory=list)
    """The classes that its own crops were accepted as, since the model last failed on it."""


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
            self.changing, self.failing, self.ids = changing, False, itertools.count(1)
            self.classifier = attach(toy.model, monitor(), **({"track_rule": "changing"} if changing else {}))
            self.run = self.classifier._session.backend.run
            self.scenes = {camera: [Thing(0, first)] for camera in EPOCHS}
            self.heard, self.frozen = {}, set()

        def show(self, camera, stamp=0.0, batched=True, crops=None):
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
            self.failing = any(verdict.class_id is None for verdict in verdicts)
            for thing, verdict in zip(things, verdicts, strict=True):
                thing.accepted = [] if self.failing else thing.accepted + [verdict.class_id] * verdict.accepted
                if verdict.track:
                    seen["confirmed"] += 1
                    assert thing.accepted.count(verdict.track.class_id) >= 3
                    assert not self.changing or verdict.track.class_id == thing.accepted[-1]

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

        @rule(camera=cameras, look=st.sampled_from(LOOKS))
        def object_changes(self, camera, look):
            self.scenes[camera][0].look = look
            self.show(camera)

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
            self.show(camera)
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
    assert min(seen[event] for event in ("confirmed", "shared id", "ok", "dead", "failing")) >= 10, seen
