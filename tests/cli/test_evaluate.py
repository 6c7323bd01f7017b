import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from plausi.bench import evaluate
from plausi.bench._crops.evaluation import examine
from plausi.bench._evaluation import metrics as _metrics
from plausi.bench._evaluation.examples import accepted_errors, rejections
from plausi.bench._evaluation.page import page
from plausi.bench._evaluation.plots import risk_coverage_plot, roc_plot
from plausi.bench._evaluation.tables import report_lines
from plausi.monitor import Monitor, attach
from plausi.monitor._file import encode


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    monkeypatch.setattr(_metrics, "RESAMPLES", 100)


@pytest.fixture(scope="module")
def contents(toy):
    return Monitor.load(toy.monitor)._contents


@pytest.fixture(scope="module")
def field(toy, tmp_path_factory):
    """Noisy enough for mistakes, and with 10 tracks of unknown signs."""
    random, (images, labels, tracks) = np.random.default_rng(0), toy.images(240, 5)
    images[120:] = (images[120:] + random.normal(0, 55, images[120:].shape)).clip(0, 255)
    images[:30], labels[:30] = [toy.draw("green disc", random) for _ in range(30)], -1
    path = tmp_path_factory.mktemp("field") / "field.npz"
    np.savez(path, images=images, labels=labels, tracks=tracks)
    return path


@pytest.fixture
def run(toy, contents, tmp_path):
    """The report and its text, for some arrays."""

    def evaluated(**arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        report = evaluate(toy.model, toy.monitor, tmp_path / "data.npz")
        text = " ".join(" ".join(report_lines(report)).split())
        assert "nan" not in text.split()
        clean = examine(toy.model, contents, tmp_path / "data.npz").judged
        for plot in (roc_plot, risk_coverage_plot):
            plot(clean.scores, clean.wrong, clean.accepted, "")
        assert b"No decision" in page(report, clean, "", b"", b"")
        return json.loads(json.dumps(report, allow_nan=False)), text

    return evaluated


@pytest.fixture(scope="module")
def easy(toy):
    """For each of the first two classes, an image that is right and accepted."""
    images, labels, _ = toy.images(60)
    with attach(toy.model, toy.monitor) as classifier:
        verdicts = classifier.batch(images)
    return [
        next(i for i, t, v in zip(images, labels, verdicts, strict=True) if v and v.class_id == t == c) for c in (0, 1)
    ]


def test_the_figures_follow_from_the_written_scores(plausi, toy, field, contents, tmp_path):
    names = ("=1+1", r"$\bad{$", "停", *contents.knowledge.names[3:])
    monitor, out = tmp_path / "named.plausi", tmp_path / "new" / "results"
    monitor.write_bytes(encode(replace(contents, knowledge=replace(contents.knowledge, names=names))))
    train = toy.save(tmp_path / "train.npz", 90)
    result = plausi("evaluate", toy.model, monitor, field, "--json", "--out", out, "--train", train, "--degrade", "Fog")
    report = json.loads(result.out)
    assert (result.status, report) == (0, json.loads((out / "evaluation.json").read_text()))
    for name in ("roc.png", "risk-coverage.png", "sheet.png"):
        with Image.open(out / name) as picture:
            assert np.asarray(picture.convert("L")).std() > 10
    with (out / "scores.csv").open(encoding="utf-8", newline="") as file:
        written = list(csv.DictReader(file))
    assert {row["true_label"] for row in written} == {"", "'=1+1", *names[1:]}
    assert len(report["overall"]["scores"]) == 7
    assert report["cost_us"].keys() == {"classifier", *report["overall"]["scores"]}

    for kind, part in {"": report, "fog": report["degraded"]["fog"]}.items():
        rows = [row for row in written if row["degradation"] == kind]
        wrong = np.array([row["true_id"] != row["class_id"] for row in rows])
        unknown = np.array([row["true_id"] == "-1" for row in rows])
        lost = sum(row["correct"] == "1" and row["accepted"] == "0" for row in rows)
        assert (wrong & ~unknown).any()
        for name, thresholds in part["thresholds"].items():
            scores = np.array([float(row[name]) for row in rows])
            for section, among in {"overall": wrong | True, "known": ~unknown, "unknown": unknown | ~wrong}.items():
                got, passed = part[section]["scores"][name], scores <= thresholds["used"]
                assert got["auroc"]["value"] == pytest.approx(roc_auc_score(wrong[among], scores[among]))
                assert got["wrong_accepted"]["count"] == (passed & wrong & among).sum()
                assert name == "attributes" or got["correct_rejected"]["count"] == lost
            assert (scores[~wrong] <= thresholds["keeps_95"]).mean() >= 0.95
            assert (scores[~wrong] < thresholds["keeps_95"]).mean() < 0.95
            assert thresholds["wrong_accepted_at_95"] == (scores[wrong] <= thresholds["keeps_95"]).sum()
    assert report["degraded"]["fog"]["overall"]["wrong"] > report["overall"]["wrong"]


def test_classes_add_up_and_results_repeat(toy, field):
    first, second = (evaluate(toy.model, toy.monitor, field, degrade="noise") for _ in range(2))
    assert first | {"cost_us": None} == second | {"cost_us": None}
    for figure in ("wrong_accepted", "correct_rejected"):
        counts = [entry["scores"]["monitor"][figure]["count"] for entry in first["classes"]]
        assert sum(counts) == first["known"]["scores"]["monitor"][figure]["count"]
    impostors = sum(entry["others_accepted_as"] for entry in first["classes"])
    assert impostors == first["overall"]["scores"]["monitor"]["wrong_accepted"]["count"]


@pytest.mark.parametrize(("name", "monitor"), [("distance", "distance_monitor"), ("attributes", "attributes_monitor")])
def test_a_monitor_with_a_score_of_the_paper_equals_that_baseline(toy, field, name, monitor):
    clean = examine(toy.model, Monitor.load(getattr(toy, monitor))._contents, field).judged
    assert clean.scores["monitor"].tolist() == clean.scores[name].tolist()


def test_the_text_has_each_part(plausi, toy, field):
    text = plausi("evaluate", toy.tflite, toy.tflite_monitor, field, "--degrade", "blur, low_resolution").out
    for part in ("Unknown objects", "logit margin", "AUGRC", "confirmed wrong", "low-resolution", "rejects as many"):
        assert part in text


def test_the_sheet_starts_with_the_least_suspect_error_and_shows_no_track_twice(toy, contents, field):
    clean = examine(toy.model, replace(contents, threshold=5.0), field).judged
    passed, caught = accepted_errors(clean, 12), rejections(clean, clean.wrong, 12)
    assert clean.scores["monitor"][passed[0]] == clean.scores["monitor"][clean.wrong].min()
    for frames, accepted in ((passed, True), (caught, False)):
        assert set(zip(clean.wrong[frames], clean.accepted[frames], strict=True)) == {(True, accepted)}
        assert len(set(clean.tracks[frames])) == len(frames)


def test_one_class_with_no_errors_and_no_tracks(run, easy):
    report, text = run(images=[easy[0]] * 4, labels=[0] * 4)
    assert report["overall"]["scores"]["monitor"]["auroc"]["value"] is None
    assert (report["tracks"], report["unknown"], len(report["classes"])) == (None, None, 1)
    assert "No prediction is wrong" in text
    assert "has no tracks" in text


def test_no_correct_predictions(run, easy):
    report, text = run(images=easy, labels=[-1, -1], tracks=[4, 4])
    accepted = {name: of["wrong_accepted"]["count"] for name, of in report["overall"]["scores"].items()}
    assert (accepted["monitor"], accepted["softmax"]) == (2, None)
    assert set(report["thresholds"]["softmax"].values()) == {None}
    assert "No prediction is correct" in text
    assert "single track" in text


def test_a_blank_crop_is_not_an_error_that_was_caught(run, easy):
    report, text = run(images=[*easy, np.zeros_like(easy[0])], labels=[0, 1, 0])
    assert report["reasons"] == {"ok": 2, "bad_input": 1}
    assert (report["overall"]["frames"], report["overall"]["wrong"], report["tested"]["data"]["images"]) == (2, 0, 2)
    assert "data.npz[2]: the crop is blank" in text


def test_interleaved_tracks_are_each_followed_in_order(run, easy):
    pool, long = np.stack([*easy, np.zeros_like(easy[0])]), 60
    signs = [(0, [2] * 5 + [0] * (long - 5)), (1, [0] * long), (-1, [2] * long), (0, [1] * 20 + [0] * (long - 20))]
    labels, frames = zip(*signs, strict=True)
    report, _ = run(
        images=pool[np.r_[np.ravel(frames, "F"), 2]], labels=[*labels * long, 0], tracks=[*[9, 2, 7, 4] * long, 1]
    )
    tracks = report["tracks"]
    counts = [tracks[name]["count"] for name in ("confirmed_right", "confirmed_wrong", "rejected", "pending")]
    assert counts == [2, 1, 1, 1]
    needed, right = tracks["confirmed_wrong"]["median_frames"], tracks["confirmed_right"]
    assert right["most_frames"] > 20
    assert right["median_frames"] >= (5 + needed + right["most_frames"]) / 2
    assert tracks["ever_confirmed_wrong"] == 2
    assert tracks["first_accepted_frame"] == {"right": 1, "wrong": 2, "none": 2}
    assert (tracks["unknown"]["signs"], tracks["unknown"]["rejected"]["count"]) == (1, 1)


def test_a_manifest_keeps_its_order_and_reports_its_unreadable_image(toy, easy, tmp_path):
    for name, image in zip(("b.png", "a.png"), easy, strict=True):
        Image.fromarray(image).save(tmp_path / name)
    (tmp_path / "c.png").write_text("no image")
    (tmp_path / "frames.csv").write_text("path,label,track\nc.png,0,x\nb.png,0,x\na.png,0,x\n")
    report = evaluate(toy.model, toy.monitor, tmp_path / "frames.csv", degrade="jpeg")
    assert report["tracks"]["first_accepted_frame"]["right"] == 1
    assert (report["reasons"]["bad_input"], report["degraded"]["jpeg"]["overall"]["frames"]) == (1, 2)


def test_bad_usage_gets_one_line(plausi, toy, field, tmp_path):
    blank = toy.save(tmp_path / "blank.npz", 3, images=np.zeros((3, 8, 8, 3), np.uint8))
    (tmp_path / "scores.csv").write_text("path,label\n")
    for arguments, cause in [
        ((field, "--degrade", "rain"), "no kind of degradation"),
        ((field, "--out", field), "is a file"),
        ((field, "--train", field), "its own neighbour"),
        ((field, "--train", blank), "no usable image"),
        ((blank,), "every image"),
        ((toy.save(tmp_path / "bare.npz", 3, labels=None),), "no labels"),
        ((tmp_path / "scores.csv", "--out", tmp_path), "would be overwritten"),
    ]:
        result = plausi("evaluate", toy.model, toy.monitor, *arguments)
        assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
        assert cause in result.err
