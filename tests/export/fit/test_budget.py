"""Trading taps against the monitor's size."""

import json
import logging

import numpy as np
import pytest
from monitors import random_contents

from plausi.export import export
from plausi.export._crops.fit.budget import file_size, within
from plausi.export._crops.fit.candidates import Candidates
from plausi.export._crops.fit.features import pooled
from plausi.export._crops.fit.gram import Gram
from plausi.export._crops.fit.table import SampleTable
from plausi.export._fitting.linear import auroc
from plausi.monitor import InputError, attach
from plausi.monitor._crops.batch import unit_length
from plausi.monitor._crops.section import TAGS
from plausi.monitor._format.fields import split_sections
from plausi.monitor._format.tensor import Tensor


@pytest.fixture
def run(plausi, toy, tmp_path):
    data, output = toy.save(tmp_path / "data.npz", 72), tmp_path / "out.plausi"

    def exported(*flags):
        outcome = plausi("export", toy.model, data, "-k", toy.knowledge, "-o", output, *flags)
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out) if "--json" in flags else outcome.out, output.read_bytes()

    return exported


@pytest.mark.parametrize("weights", ["int8", "float32"])
def test_the_table_gives_the_file_s_size_and_a_budget_of_that_size_changes_nothing(run, weights):
    facts, free = run("--json", "--weights", weights)
    first, second = facts["tradeoff"]["steps"]
    assert [(step["tap"], step["taken"]) for step in (first, second)] == [("hidden", True), ("pool", True)]
    assert second["missed_area"] < first["missed_area"]
    assert (facts["bytes"], facts["budget"], facts["tradeoff"]["narrowed"]) == (len(free), None, None)
    assert second["bytes"] == len(free)
    exact, known = run("--weights", weights, "--budget", len(free) / 1024)[1], (*TAGS, b"used")
    assert len(exact) == len(free)
    assert split_sections(exact, known) | {b"made": None} == split_sections(free, known) | {b"made": None}
    assert len(run("--weights", weights, "--budget", (len(free) - 1) / 1024)[1]) < len(free)


def test_a_budget_takes_features_away_and_the_monitor_still_works(run, toy, tmp_path):
    facts, data = run("--json", "--budget", "5KiB")
    assert facts["budget"] == 5
    assert 4.5 * 1024 < len(data) == facts["tradeoff"]["narrowed"]["bytes"] <= 5 * 1024
    assert sum(tap["features"] for tap in facts["taps"]) == facts["tradeoff"]["narrowed"]["features"]
    images, labels, _ = toy.images(600, seed=7)
    with attach(toy.model, tmp_path / "out.plausi") as classifier:
        verdicts = classifier.batch(images)
    assert auroc(np.array([v.score for v in verdicts]), np.array([v.class_id for v in verdicts]) != labels) > 0.9


def test_a_tight_budget_drops_a_tap_but_never_a_named_one(run, toy):
    text, _ = run("--budget", "3")
    assert [(line[0], line.split()[-1]) for line in text.splitlines()[-2:]] == [("*", "hidden"), (" ", "pool")]
    data = dict(zip(["images", "labels", "tracks"], toy.images(72), strict=True))
    with pytest.raises(InputError, match="give fewer --tap"):
        export(toy.model, data, knowledge=toy.knowledge, tap=["hidden", "pool"], budget=3)


def test_the_library_logs_the_table(toy, caplog):
    data = dict(zip(["images", "labels", "tracks"], toy.images(72), strict=True))
    with caplog.at_level(logging.INFO, "plausi"):
        export(toy.model, data, knowledge=toy.knowledge, budget=5)
    assert "what each further tap buys" in caplog.text
    assert "with fewer features for the budget" in caplog.text


@pytest.mark.parametrize("alive", [0.5, 0.02])
def test_a_sparse_tap_is_not_narrowed_until_correct_crops_leave_it_blank(alive):
    random, like = np.random.default_rng(0), random_contents()
    labels, raw = random.integers(0, 7, 2000), np.float32(random.random((2000, 400)) < alive)
    lengths = np.linalg.norm(raw, axis=1)[:, None]
    table = SampleTable(
        labels, np.arange(2000) % 4, labels * (np.arange(2000) > 99), np.zeros(2000), [unit_length(raw)], lengths
    )
    gram, taps = Gram(400, 7), [pooled(Tensor("sparse", (400,), "flat", "float32"))]
    gram.add(raw, labels)
    found = Candidates.fitted(taps, table, gram, like.knowledge.prototypes())
    smaller = within(file_size(like, taps, found.heads) // 2, [found], gram, like)
    if alive < 0.1:
        with pytest.raises(InputError, match="all 0 for some images"):
            next(smaller)
    else:
        assert next(smaller).taps[0].width < 200
