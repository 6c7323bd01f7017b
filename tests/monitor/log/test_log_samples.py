"""What the log keeps for grouping and for refitting: embeddings, and samples with their weights."""

import base64
import io
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from toy_logs import messages, monitor

from plausi.monitor import Log, attach
from plausi.monitor._attached import Classifier
from plausi.monitor._log.records import embedding_text

KINDS = ["red disc", "blue ring", "green ring", "blue bar"]  # the last two are no class
FRAMES = 12  # of each track


def record_drive(toy, log):
    random = np.random.default_rng(0)
    with Classifier(toy.model, toy.monitor, log=log, live=False) as classifier:
        for frame in range(40 * FRAMES):
            track = frame // FRAMES
            classifier(toy.draw(KINDS[track % len(KINDS)], random), track=track, stamp=frame / 30)


@pytest.fixture(scope="module", params=[True, False], ids=["crops", "no crops"])
def logged(request, toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drive")
    record_drive(toy, Log(folder, crops=request.param))
    found = messages(folder)
    assert len(found["crop"]) == request.param * sum("sample" in record for record in found["verdict"])
    return found["verdict"]


def test_each_track_has_an_embedding_that_lies_nearest_to_its_own_kind(logged):
    firsts = logged[::FRAMES]
    points = np.array([np.frombuffer(base64.b64decode(r["embedding"]), np.int8) for r in firsts], float)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    nearest = (points @ points.T - 2 * np.eye(len(points))).argmax(axis=1)
    assert np.mean(nearest % len(KINDS) == np.arange(len(points)) % len(KINDS)) > 0.9
    assert all("embedding" in record for record in logged if "sample" in record)
    assert sum("embedding" not in record for record in logged) > len(logged) / 5


def test_accepts_are_sampled_first_near_the_threshold_and_at_random(logged):
    accepts, seen = [record for record in logged if record["accepted"]], set()
    for record in accepts:
        near = record["score"] >= monitor().threshold - 1
        due = "first" if record["track"] not in seen else "near" if near else "random"
        assert record.get("sample") == (None if due == "random" and record["sequence"] % 19 else due)
        seen.add(record["track"])
    assert Counter(record.get("sample") for record in accepts).keys() == {"first", "near", "random", None}


def test_the_weights_count_every_verdict_up_to_the_last_random_sample(logged):
    last = max(record["sequence"] for record in logged if record.get("sample") == "random")
    assert sum(record.get("weight", 0) for record in logged[: last + 1]) == last + 1
    assert {record["weight"] for record in logged if not record["accepted"]} == {1}


def test_the_golden_log_with_samples_is_read_and_its_fields_keep_their_meaning(toy, tmp_path, plausi):
    golden = toy.GOLDEN / "v1-log-samples.mcap"
    assert plausi("review", golden, "-o", tmp_path / "report.html").status == 0
    shutil.copy(golden, tmp_path / "plausi-golden.mcap")
    found = messages(tmp_path)
    records = {record["sequence"]: record for record in found["verdict"]}
    assert {record.get("sample") for record in records.values()} == {"rejected", "first", "near", "random", None}
    assert (found["start"][0]["track_rule"], len(records)) == ("steady", 121)
    modes = set()
    with attach(toy.model, monitor()) as classifier:
        for crop in found["crop"]:
            image, record = Image.open(io.BytesIO(base64.b64decode(crop["data"]))), records[crop["sequence"]]
            now, then = embedding_text(classifier(np.asarray(image))), record["embedding"]
            np.testing.assert_allclose(
                *(np.frombuffer(base64.b64decode(text), np.int8) for text in (now, then)), atol=1
            )
            assert record["weight"] >= 1
            modes.add(image.mode)
    assert modes == {"RGB", "L"}
