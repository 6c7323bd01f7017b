"""After a retrain, `export --like` takes the settings of the earlier monitor."""

import json
import shutil
import zipfile

import onnx
import pytest
import toy
from PIL import Image

from plausi.export import adapt, calibrate, export
from plausi.export._model.identity import identity_of
from plausi.export._settings import settings_of
from plausi.monitor import InputError, Monitor, attach

KNOWLEDGE = toy.GOLDEN / "toy.csv"


def data(count=240, seed=0):
    return dict(zip(("images", "labels", "tracks"), toy.images(count, seed), strict=True))


def with_metadata(path, **entries):
    model = onnx.load(toy.model)
    model.producer_version, model.graph.node[0].doc_string = "9", "line 12"
    onnx.helper.set_model_props(model, entries)
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def earlier():
    flags = {"score": "distance", "weights": "float32", "false_reject": 0.2, "resize": "nearest"}
    return export(toy.model, data(), knowledge=KNOWLEDGE, **flags)


def test_the_same_data_gives_the_same_monitor(earlier):
    assert export(toy.model, data(), like=earlier)._bytes == earlier._bytes


def test_a_flag_wins_and_the_others_stay(earlier):
    made = export(toy.model, data(), like=earlier, max_risk=0.3, resize="linear")._task.summary()
    assert (made["score"], made["calibration"]["promise"], made["input"]["resize"]) == (
        "distance",
        "max-risk",
        "linear",
    )


def test_what_calibrate_changed_carries_over_or_is_named(earlier, caplog):
    again = calibrate(toy.model, earlier, data(seed=1), false_reject=0.3)
    assert settings_of(export(toy.model, data(), like=again)._contents)["false_reject"] == 0.3
    export(toy.model, data(), like=calibrate(toy.model, earlier, threshold=0.5))
    assert "calibrated with --threshold, which does not carry over" in caplog.text


def test_a_classifiers_field_and_subjects_carry_over():
    field = data(60, seed=2)
    field["labels"] = ["new:odd" if number < 9 else toy.NAMES[label] for number, label in enumerate(field["labels"])]
    adapted = adapt(toy.model, export(toy.model, data(), knowledge=KNOWLEDGE), field, train=data())
    with pytest.raises(InputError, match="marks, which would be lost"):
        export(toy.model, data(), like=adapted)
    assert export(toy.model, [data(), field], like=adapted)._bytes == adapted._bytes


def folders(root):
    """Only the files' names tell the tracks."""
    for number, (image, label, track) in enumerate(zip(*data().values(), strict=True)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / str(label) / f"sign{track}-{number}.png")
    return root


@pytest.fixture(scope="module")
def by_pattern(tmp_path_factory):
    train = folders(tmp_path_factory.mktemp("train"))
    return train, export(toy.model, train, knowledge=KNOWLEDGE, track_pattern=r"^sign(\d+)")


def test_a_track_pattern_holds_only_for_the_data_that_it_suits(by_pattern, caplog):
    train, earlier = by_pattern
    assert export(toy.model, train, like=earlier)._bytes == earlier._bytes
    assert "is not used" not in caplog.text
    assert export(toy.model, data(), like=earlier)._contents.calibration.by_track
    assert "--track-pattern '^sign(\\d+)' is not used" in caplog.text
    assert export(toy.model, [train, data(60, seed=2)], like=earlier)._contents.rule.fusion.adaptation


def test_a_stray_file_does_not_take_the_pattern_away_but_an_empty_flag_does(by_pattern, tmp_path):
    (file := next(folders(tmp_path).rglob("*.png"))).rename(file.with_name("stray.png"))
    with pytest.raises(InputError, match=r"finds no track in 'stray\.png'"):
        export(toy.model, tmp_path, like=by_pattern[1])
    monitor = export(toy.model, tmp_path, like=by_pattern[1], track_pattern="", score="distance")
    assert "track_pattern" not in settings_of(monitor._contents)


def test_a_model_that_differs_only_in_its_metadata_needs_no_fit(earlier, plausi, tmp_path):
    model, image = with_metadata(tmp_path / "dated.onnx", date="tomorrow"), toy.images(1)[0][0]
    earlier.save(old := tmp_path / "old.plausi")
    with pytest.raises(InputError, match="plausi export --like"):
        attach(model, earlier)
    assert "needs a new fit" in plausi("export", model, "--like", old, "--budget", 9, "-o", tmp_path / "new").err
    assert plausi("export", model, "--like", old, "-o", tmp_path / "new").status == 0
    with attach(model, tmp_path / "new") as new, attach(toy.model, earlier) as before:
        assert new(image).score == before(image).score


def test_other_class_names_are_more_than_metadata(earlier, tmp_path):
    with pytest.raises(InputError, match="graph, weights or classes"):
        export(with_metadata(tmp_path / "named.onnx", names=json.dumps(toy.NAMES[::-1])), [], like=earlier)


def test_a_tflite_models_identity_is_its_graph_and_weights(tmp_path):
    own, path = identity_of(toy.GOLDEN / "toy.tflite", ()), shutil.copy(toy.GOLDEN / "toy.tflite", tmp_path / "m")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("metadata.json", json.dumps({"date": "tomorrow"}))
    assert identity_of(path, ()) == own
    changed = bytearray(path.read_bytes())
    changed[len(changed) // 3] ^= 1
    path.write_bytes(changed)
    assert identity_of(path, ()) != own


def test_a_monitor_with_no_record_or_a_damaged_one_is_refused(earlier):
    with pytest.raises(InputError, match="too old"):
        export(toy.model, data(), like=Monitor.load(toy.GOLDEN / "v1-fused.plausi"))
    contents = earlier._contents
    damaged = type(contents)(**vars(contents) | {"extra": ((b"made", b"\0\0\0\0\4\0\0\0null"),)})
    with pytest.raises(InputError, match="settings is damaged"):
        settings_of(damaged)
