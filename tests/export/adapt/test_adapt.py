import json
from functools import cache

import numpy as np
import pytest
import toy
from monitors import with_fields
from PIL import Image

from plausi.bench import evaluate
from plausi.export import adapt, calibrate
from plausi.export._adapt import adapt_and_compare
from plausi.monitor import InputError, Monitor, attach
from plausi.monitor._file import encode

TRAIN = dict(zip(["images", "labels", "tracks"], toy.images(108), strict=True))
NEW = ["green disc", "blue bar"]


def abroad(name, random):
    """Paler and brighter than at home."""
    return np.uint8(toy.draw(name, random) * 0.55 + 100)


def field(tracks=120, seed=1, names=(*toy.NAMES, *NEW)):
    random, shown = np.random.default_rng(seed), [names[crop // 2 % len(names)] for crop in range(2 * tracks)]
    labels = [name if name in toy.NAMES else f"new:{name}" for name in shown]
    return {"images": [abroad(name, random) for name in shown], "labels": labels, "tracks": np.arange(2 * tracks) // 2}


def judged(monitor, images):
    with attach(toy.model, monitor) as classifier:
        return [classifier(image) for image in images]


def rates(monitor, data):
    """Of the errors accepted, and of the correct predictions rejected."""
    verdicts = judged(monitor, data["images"])
    names = [toy.NAMES[label] if isinstance(label, np.integer) else label for label in data["labels"]]
    right, accepted = np.array([[v.label == name, v.accepted] for v, name in zip(verdicts, names, strict=True)]).T
    return accepted[~right].sum() / max((~right).sum(), 1), 1 - accepted[right].mean()


def compared(data, monitor=toy.monitor, **options):
    monitor = monitor if isinstance(monitor, Monitor) else Monitor.load(monitor)
    return adapt_and_compare(toy.model, monitor, data, TRAIN, options)


@cache
def adapted():
    return compared(field())


def test_it_learns_the_new_place_and_reports_what_other_crops_show():
    fresh = field(200, seed=2)
    (errors_before, rejects_before), (errors, rejects) = rates(toy.monitor, fresh), rates(adapted().monitor, fresh)
    assert rejects_before > 0.2
    assert rejects < rejects_before / 2
    assert errors <= min(errors_before, 0.02)
    before, after = adapted().effects["field"].values()
    assert before.false_rejects.share == pytest.approx(rates(toy.monitor, field())[1], abs=0.01)
    assert after.false_rejects.share == pytest.approx(rejects, abs=0.05)
    assert not adapted().cautious


def chosen(data, accepted):
    """The tracks of which the exported monitor accepts every crop, or none."""
    verdicts = np.array([verdict.accepted == accepted for verdict in judged(toy.monitor, data["images"])])
    rows = np.flatnonzero(~np.isin(data["tracks"], data["tracks"][~verdicts]))
    return {name: [column[row] for row in rows] for name, column in data.items()}


@cache
def on_rejections():
    return compared(chosen(field(60), accepted=False))


def test_a_few_rejected_tracks_never_let_pass_what_the_exported_monitor_rejects():
    images = [*field(100, seed=2)["images"], *(image[..., ::-1] for image in TRAIN["images"]), *TRAIN["images"]]
    old, new = judged(toy.monitor, images), judged(on_rejections().monitor, images)
    assert not any(after.accepted and not before.accepted for before, after in zip(old, new, strict=True))
    assert 0.2 < np.mean([verdict.accepted for verdict in new]) < 0.8
    assert "still rejects all that the exported one does" in on_rejections().cautions[0]


@pytest.mark.parametrize("result", [adapted, on_rejections])
def test_the_fields_crops_teach_health_nothing_and_give_no_guarantee(result):
    old, new = Monitor.load(toy.monitor), result().monitor
    before, after = old._contents.calibration, new._contents.calibration
    assert (after.reject_rate, after.track_deviation) == (before.reject_rate, before.track_deviation)
    assert after.guarantee == "none"
    assert new.threshold <= old.threshold


def test_a_requested_rate_says_what_it_costs_and_records_no_guarantee():
    result = compared(field(40), false_reject=0.2)
    made, (before, after) = result.monitor._contents.calibration, result.effects["field"].values()
    assert (made.guarantee, made.reject_rate) == ("none", Monitor.load(toy.monitor)._contents.calibration.reject_rate)
    assert after.false_rejects.share <= 0.2
    assert f"{after.errors_accepted.crops} instead of {before.errors_accepted.crops} in the field" in result.cautions[0]


@pytest.mark.parametrize("data", [field(), TRAIN], ids=["field", "train"])
def test_the_images_that_adapted_a_monitor_cannot_calibrate_it(data):
    with pytest.raises(InputError, match=r"the monitor was (adapted|fitted) on about"):
        calibrate(toy.model, adapted().monitor, data)


def test_an_older_monitor_is_not_evaluated_on_the_images_that_adapted_it():
    with pytest.raises(InputError, match="the monitor was adapted on about"):
        evaluate(toy.model, adapted().monitor, TRAIN)


def test_a_monitor_that_has_lost_its_exported_threshold_is_not_adapted_again():
    contents = adapted().monitor._contents
    released = contents.calibration._replace(guarantee="false-reject", bound=0.1, confidence=0.95)
    by_hand = calibrate(toy.model, adapted().monitor, threshold=5)
    for monitor in by_hand, Monitor(encode(with_fields(contents, calibration=released)), ""):
        with pytest.raises(InputError, match="adapt the exported monitor"):
            compared(field(8), monitor)


def test_a_second_adaptation_that_would_forget_a_subject_is_refused():
    with pytest.raises(InputError, match="'blue bar' would be forgotten"):
        compared(field(14, names=(*toy.NAMES, NEW[0])), adapted().monitor)


def test_frames_of_a_few_objects_without_tracks_count_as_no_evidence(caplog):
    data, random = field(24), np.random.default_rng(0)
    frames = np.repeat(data["images"][::2], 10, axis=0)
    images = np.uint8(np.clip(frames + random.normal(0, 1, frames.shape), 0, 255))
    result = compared({"images": images, "labels": np.repeat(data["labels"][::2], 10)})
    assert (result.cautious, "field" in result.effects, "give tracks" in caplog.text) == (True, False, True)


@pytest.mark.slow
def test_calibration_data_alone_gives_a_guarantee_and_no_more_errors():
    result = compared(chosen(field(60), accepted=False), calibration=field(200, seed=5))
    made, (before, after) = result.monitor._contents.calibration, result.effects["calibration"].values()
    assert after.errors_accepted.crops <= before.errors_accepted.crops
    assert (made.guarantee, result.monitor.threshold) == ("false-reject", Monitor.load(toy.monitor).threshold)
    assert after.false_rejects.share < made.bound < after.false_rejects.share + 0.15


def test_a_new_subject_is_named_and_the_prediction_stays_the_models():
    images = [abroad("green disc", np.random.default_rng(seed)) for seed in range(40)]
    old, new = judged(toy.monitor, images), judged(adapted().monitor, images)
    assert [v.label for v in new] == [v.label for v in old]
    assert {v.subject for v in old} == {None}
    named = [v for v in new if v.subject == "green disc"]
    assert len(named) >= 38
    assert {(v.reason, v.accepted, v._fields()["subject"]) for v in named} == {("unknown_subject", False, "green disc")}
    assert named[0].explain() == f"{named[0].label} rejected: this is 'green disc', which the model does not know"


def test_home_gets_no_more_false_rejects():
    home = dict(zip(["images", "labels"], toy.images(300, seed=3), strict=False))
    assert rates(adapted().monitor, home)[1] <= rates(toy.monitor, home)[1] + 0.01


@cache
def mislabelled():
    """Tracks 1 and 2 are a red ring and a red bar, which the model gets right."""
    data = field()
    data["labels"][2:6] = ["new:dented ring", "new:dented ring", "blue ring", "blue ring"]
    return data, compared(data)


def test_labels_that_disagree_with_their_look_alikes_are_listed():
    doubts = [(d.source[-3:], *d[1:]) for d in mislabelled()[1].doubtful]
    assert doubts == [("[2]", "new:dented ring", "red ring", False), ("[4]", "blue ring", "red bar", True)]
    assert not adapted().doubtful


def test_a_marked_error_stays_rejected_though_its_look_alikes_pass():
    data, result = mislabelled()
    verdicts = judged(result.monitor, data["images"])
    assert not any(v.accepted for v, label in zip(verdicts, data["labels"], strict=True) if v.label != label)
    assert [v.score for v in verdicts[4:6]] == [1000, 1000]
    assert rates(result.monitor, field(40, seed=4, names=toy.NAMES[1:3]))[1] < 0.15


@pytest.mark.slow
def test_the_threshold_allows_for_how_the_log_sampled():
    """The log kept every hard crop, and one in 30 of the others."""
    data = field(300, names=toy.NAMES)
    hard, random = data["tracks"] % 5 == 0, np.random.default_rng(0)
    noisy = [np.uint8(np.clip(image + random.normal(0, 40, image.shape), 0, 255)) for image in data["images"]]
    data["images"] = np.where(hard[:, None, None, None], noisy, data["images"])
    even, weighted = (compared(data | more, false_reject=0.1) for more in ({}, {"weight": np.where(hard, 1, 30)}))
    assert weighted.monitor.threshold < even.monitor.threshold
    assert weighted.effects["field"]["after"].false_rejects.share <= 0.1


@pytest.mark.slow
def test_calibration_data_gives_an_exact_guarantee_that_calibrate_can_change():
    other = field(200, seed=5)
    result = compared(field(40), calibration=other, false_reject=0.1)
    made = result.monitor._contents.calibration
    assert (made.guarantee, made.cross_validated, made.tracks) == ("false-reject", False, 200)
    rejects = rates(result.monitor, other)[1]
    assert result.effects["calibration"]["after"].false_rejects.share == pytest.approx(rejects)
    assert rejects < 0.1
    stricter = calibrate(toy.model, result.monitor, threshold=-30)
    assert judged(stricter, [abroad("blue bar", np.random.default_rng(0))])[0].subject == "blue bar"


@pytest.mark.slow
def test_a_second_adaptation_replaces_the_first_and_keeps_offsets_and_unknown_sections():
    kept = {"offsets": (0, 0, 0, 0, 0, 0.5), "extra": ((b"note", bytes(16)),)}
    first, plain = (
        Monitor(encode(with_fields(m._contents, **kept)), "") for m in (adapted().monitor, Monitor.load(toy.monitor))
    )
    data = field(16)
    second = adapt(toy.model, first, data, train=TRAIN)
    assert {"offsets": second._contents.rule.offsets, "extra": second._contents.extra[:1]} == kept
    direct = adapt(toy.model, plain, data, train=TRAIN)
    scores = [[v.score for v in judged(monitor, TRAIN["images"][:30])] for monitor in (second, direct)]
    assert scores[0] == pytest.approx(scores[1], abs=0.02, rel=0.01)


def test_a_few_tracks_of_one_subject_are_enough_to_name_it(caplog):
    random = np.random.default_rng(6)
    images = [toy.draw("green ring", random) for _ in range(39)]
    data = {"images": images[:9], "labels": ["NEW: Green  ring"] * 9, "tracks": np.arange(9) // 3}
    monitor = adapt(toy.model, toy.monitor, data, train=TRAIN)
    assert "still rejects all that the exported one does" in caplog.text
    assert (monitor.threshold, monitor._contents.calibration.guarantee) == (Monitor.load(toy.monitor).threshold, "none")
    assert sum(v.subject == "Green ring" for v in judged(monitor, images[9:])) >= 27
    assert rates(monitor, TRAIN)[1] <= rates(toy.monitor, TRAIN)[1] + 0.02


def test_the_command_reads_a_manifest_and_gives_subjects_their_attributes(plausi, tmp_path):
    data, rows = field(24), ["path;label;track;weight"]
    for number, (image, label, track) in enumerate(zip(*data.values(), strict=True)):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
        rows.append(f"{number}.png;{label};{track};2,5")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    (tmp_path / "k.csv").write_text("Class,Name,Shape,Size\n0,red disc,disc,\n,Green disc,blob,big\n,pink bar,bar,\n")
    train, output = toy.save(tmp_path / "train.npz", 108), tmp_path / "adapted.plausi"
    command = "adapt", toy.model, toy.monitor, tmp_path / "labels.csv", "--train", train, "-o", output
    status, out, err = plausi(*command, "-k", tmp_path / "k.csv", "--json")
    assert (status, json.loads(out)["subjects"]) == (0, ["blue bar", "green disc"])
    assert json.loads(out)["effects"].keys() == {"field", "home", "home_degraded"}
    assert "no attribute group called 'size'" in err
    assert "describes 'pink bar'" in err
    assert "gives no attributes for 'blue bar'" in err
    (verdict,) = judged(output, [abroad("green disc", np.random.default_rng(0))])
    assert verdict.explain().endswith("this is 'green disc', which the model does not know (blob)")
    assert verdict.attributes["shape"] == "blob"
    text = plausi(*command).out
    assert all(words in text for words in ("none: the data", "in the field", "at home", "before"))


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"labels": ["new:"] * 16}, {}, "the name after 'new:' is empty"),
        ({"labels": ["new:Red_disc"] * 16}, {}, "the model has that class"),
        ({"labels": ["new:a\x1bb"] * 16}, {}, "control character"),
        ({"labels": ["green disc"] * 16}, {}, "not in the knowledge base"),
        ({"weight": np.zeros(16)}, {}, "give a number above 0"),
        ({"weight": np.full(16, -1)}, {}, "give a number above 0"),
        ({}, {"false_reject": 0.01}, "needs about 299"),
        ({}, {"calibration": field(8)}, "was adapted on about 100%"),
        (
            {},
            {"calibration": field(8, seed=7) | {"accepted": np.zeros(16, int), "weight": np.ones(16)}},
            "reviewer chose",
        ),
        ({}, {"monitor": toy.distance_monitor}, "only a classifier's fused score"),
        ({}, {"monitor": toy.tflite_monitor}, "is not the model"),
    ],
)
def test_bad_input_is_refused_by_its_cause(change, options, words):
    with pytest.raises(InputError, match=words):
        compared(field(8) | change, **options)
