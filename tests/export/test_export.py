import json
from functools import partial

import numpy as np
import pytest
import toy_models
from PIL import Image

from plausi.export._fitting.linear import auroc
from plausi.monitor import Monitor, attach
from plausi.monitor._crops.batch import log_odds


@pytest.fixture(scope="module")
def weights(toy):
    return toy.weights()


@pytest.fixture
def export(plausi, toy, tmp_path):
    def run(*flags, model=toy.model, data=None, knowledge=toy.knowledge, score="distance"):
        data = data or toy.save(tmp_path / "data.npz", 540)
        return plausi("export", model, data, "-k", knowledge, "-o", run.output, "--score", score, *flags)

    run.output = tmp_path / "out.plausi"
    return run


def accuracy(model, monitor, toy):
    images, labels, _ = toy.images(120, seed=5)
    with attach(model, monitor) as classifier:
        return np.mean([verdict.class_id for verdict in classifier.batch(images)] == labels)


def refused(export, outcome, cause):
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err.splitlines()[-1]
    assert not export.output.exists()


@pytest.mark.parametrize("format", ["model", "tflite"])
def test_the_fused_score_beats_softmax_on_new_images(export, toy, tmp_path, format):
    model = getattr(toy, format)
    assert export(model=model, data=toy.save(tmp_path / "few.npz", 108), score="fused").status == 0
    images, labels, _ = toy.images(600, seed=7)
    with attach(model, export.output) as classifier:
        contents, tensors = classifier._session.task.contents, classifier._session.backend.tensors
        verdicts, logits = zip(*((classifier(i), contents.rule.logits.decode(tensors[1])) for i in images), strict=True)
    predicted = np.array([verdict.class_id for verdict in verdicts])
    ours = auroc(np.array([verdict.score for verdict in verdicts]), predicted != labels)
    assert 1 - ours < 0.5 * (1 - auroc(-log_odds(np.array(logits), predicted), predicted != labels))
    assert len(contents.rule.taps) == 2


def test_the_same_inputs_give_the_same_bytes(export, toy, tmp_path):
    files = []
    for _ in range(2):
        export(data=toy.save(tmp_path / "few.npz", 54), score="fused")
        files.append(export.output.read_bytes())
    assert files[0] == files[1]


ALTERED = {
    "bgr": lambda w: w._replace(conv=w.conv[..., ::-1].copy()),
    "scale 0-255": lambda w: w._replace(conv=w.conv / 255),
    "classes by name": lambda w: w._replace(head=w.head[[3, 4, 5, 2, 0, 1]], head_bias=w.head_bias[[3, 4, 5, 2, 0, 1]]),
}


@pytest.mark.parametrize("convention", ALTERED)
def test_the_models_convention_is_found(export, toy, weights, tmp_path, convention):
    model = toy_models.onnx_classifier(tmp_path / "m.onnx", ALTERED[convention](weights))
    lines = export(model=model).err.splitlines()
    assert any(line.startswith("input:") and convention in line for line in lines)
    assert any(line.startswith("runner-up:") for line in lines)
    assert accuracy(model, export.output, toy) == accuracy(toy.model, toy.monitor, toy)


def test_classes_sorted_as_text_are_found(export, toy, tmp_path):
    ids = np.array([1, 10, 11, 2, 20, 3])
    rows = [f"{id},{name},{name.replace(' ', ',')}" for id, name in zip(ids, toy.NAMES, strict=True)]
    (tmp_path / "k.csv").write_text("\n".join(["class,name,colour,shape", *rows]))
    data = toy.save(tmp_path / "d.npz", 540, labels=ids[toy.images(540)[1]])
    assert "classes by text" in export(data=data, knowledge=tmp_path / "k.csv").err
    with attach(toy.model, export.output) as ours, attach(toy.model, toy.monitor) as plain:
        for image in toy.images(18)[0]:
            assert (ours(image).class_id, ours(image).label) == (ids[plain(image).class_id], plain(image).label)


def test_flags_win_with_a_warning(export, plausi):
    outcome = export("--mean", "0.2,0.1,0", "--std", "0.9", "--resize", "cubic", "--weights", "float32")
    assert "is clearly better than what the flags ask for" in outcome.err
    facts = json.loads(plausi("inspect", export.output, "--json").out)
    assert [facts["input"][key] for key in ("mean", "std", "resize")] == [[0.2, 0.1, 0], [0.9] * 3, "cubic"]
    assert facts["weights"] == "float32"


def test_accuracy_near_chance_stops_the_export(export, toy, tmp_path):
    labels = np.random.default_rng(0).integers(0, 6, 540)
    refused(export, export(data=toy.save(tmp_path / "d.npz", 540, labels=labels)), "little better than chance")


@pytest.mark.parametrize(
    ("flags", "settings", "cause"),
    [
        ([], {"knowledge": "gtsrb"}, "has 6 classes and the knowledge base has 43"),
        (["--tap", "hiden"], {}, "use one of: 'hidden', 'pool'"),
        (["--tap", "hidden", "--tap", "pool"], {}, "at most 1 --tap"),
        (["--false-reject", "0.1"], {"score": "attributes"}, "has no threshold"),
        (["--false-reject", "0.01"], {}, "needs about 299 correctly classified tracks"),
        (["--max-risk", "0.001"], {}, "tracks for calibration"),
        (["--false-reject", "5"], {}, "not between 0 and 1"),
        (["--false-reject", "0.1", "--max-risk", "0.1"], {}, "not allowed with"),
        (["--std", "0"], {}, "above 0"),
        (["--budget", "0"], {}, "largest size in KiB"),
        (["--budget", "nan"], {}, "largest size in KiB"),
        (["--budget", "5%"], {}, "invalid kib value"),
        (["--budget", "1"], {}, "takes at least 2 KiB"),
    ],
)
def test_a_request_that_cannot_be_met_writes_nothing(export, flags, settings, cause):
    refused(export, export(*flags, **settings), cause)


def test_a_named_tap_replaces_the_last_hidden_layer(export):
    export("--tap", "pool")
    assert [tap.name for tap in Monitor.load(export.output).taps] == ["pool"]


def test_a_small_data_set_gets_the_guarantee_that_it_can_keep(export, toy, tmp_path):
    assert "guarantees only" in export(data=toy.save(tmp_path / "d.npz", 90)).err
    made = Monitor.load(export.output)._contents.calibration
    assert (made.guarantee, made.tracks) == ("false-reject", 12)
    assert 0.15 < made.bound < 0.5


def test_tracks_are_ignored_where_only_unknown_things_have_several(export, toy, tmp_path):
    labels = toy.images(540)[1].copy()
    labels[-30:] = -1
    tracks = np.where(labels < 0, 100 + np.arange(540) // 3, labels)
    outcome = export(data=toy.save(tmp_path / "d.npz", 540, labels=labels, tracks=tracks))
    assert outcome.status == 0
    assert "no guarantee, because each class has a single track" in outcome.err


def test_data_without_tracks_is_warned_about_and_recorded(export, plausi, toy, tmp_path):
    assert "assumed independent" in export(data=toy.save(tmp_path / "d.npz", 540, tracks=None)).err
    assert json.loads(plausi("inspect", export.output, "--json").out)["calibration"]["frames_assumed_independent"]


def test_a_class_without_images_and_an_unreadable_image_are_named(export, toy, tmp_path):
    images, labels, _ = toy.images(72)
    for number in np.flatnonzero(labels != 5):
        (folder := tmp_path / "data" / toy.NAMES[labels[number]]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[number]).save(folder / f"{number}.png")
    (folder / "broken.png").write_text("not an image")
    outcome = export(data=tmp_path / "data", score="fused")
    assert outcome.status == 0
    assert "no images to fit of 'green bar'" in outcome.err
    assert outcome.err.count("skipped an image") == 1


def test_calibrate_changes_only_the_threshold_and_keeps_its_guarantee(plausi, toy, tmp_path):
    calibrate = partial(plausi, "calibrate", toy.model, toy.monitor, toy.save(tmp_path / "field.npz", 1500, seed=8))
    assert calibrate("--false-reject", "20%", "-o", tmp_path / "a.plausi").status == 0
    assert "at most 2% of accepted" in calibrate("--max-risk", "0.02", "-o", tmp_path / "b.plausi").out
    images, labels, _ = toy.images(1500, seed=9)
    old, strict, safe = (attach(toy.model, m).batch(images) for m in (toy.monitor, *sorted(tmp_path.glob("?.plausi"))))
    assert [verdict.score for verdict in strict] == [verdict.score for verdict in old]
    right = np.array([verdict.class_id for verdict in old]) == labels
    assert 0.12 < np.mean([not verdict for verdict in strict], where=right) < 0.2
    assert np.mean(~right, where=list(map(bool, safe))) < 0.02


def test_an_input_is_never_overwritten(plausi, toy, tmp_path):
    data = toy.save(tmp_path / "d.npz", 18)
    assert "would be overwritten" in plausi("export", toy.model, data, "-k", toy.knowledge, "-o", data).err
