"""`Guard` in a node that has its own session and preprocessing, beside `attach`."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageOps
from toy_logs import good, messages

from plausi.cli._main import main
from plausi.monitor import Guard, InputError, Monitor, attach

SIZE = (12, 12)


def stretch(crop):
    return Image.fromarray(crop).resize(SIZE, Image.Resampling.BILINEAR)


def scaled(image):
    return (np.asarray(image, np.float32) / 255).transpose(2, 0, 1)


def preprocess(crop):
    return scaled(stretch(crop))


@pytest.fixture(scope="module")
def monitor(toy):
    return Monitor.load(toy.monitor)


@pytest.fixture(scope="module")
def run(toy, monitor, tmp_path_factory):
    tapped = tmp_path_factory.mktemp("tapped") / "toy.onnx"
    assert main(["tap", str(toy.model), str(toy.monitor), "-o", str(tapped)]) == 0
    session, outputs = onnxruntime.InferenceSession(tapped), Guard(monitor).outputs

    def run(batch):
        rows = [session.run(outputs, {"image": row[None]}) for row in batch]
        return [np.concatenate(tensor) for tensor in zip(*rows, strict=True)]

    return run


def drive(toy):
    """Frames of three tracks: a known object, an unknown one, and one whose crop is sometimes blank."""
    random = np.random.default_rng(0)
    for number in range(40):
        crops = [toy.draw(name, random) for name in ("red disc", "blue bar", "blue ring")]
        if number % 7 == 6:
            crops[2][:] = 9
        boxes = [(50 * slot, 500, 12, 12) for slot in range(3)]
        yield crops, [1, 2, 3], boxes, {"stamp": number / 30, "camera": "front"}


def without_times(folder):
    found, times = messages(folder), ("wall_us", "monotonic_us", "latency_ns", "timestamp")
    return [{name: value for name, value in m.items() if name not in times} for m in found["verdict"] + found["crop"]]


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("channels", ["rgb", "bgr"])
def test_guard_and_attach_give_the_same_verdicts_tracks_health_and_log(
    toy, monitor, run, tmp_path, monkeypatch, batched, channels
):
    monkeypatch.setattr("plausi.monitor._log.writer.monotonic_ns", lambda: 0)  # so that both sample the same crops
    states = set()
    with (
        Guard(monitor, channels=channels, log=tmp_path / "guard") as guard,
        attach(toy.model, monitor, channels=channels, log=tmp_path / "attach") as classifier,
    ):
        guard.verify(lambda crop: preprocess(crop[..., :: -1 if channels == "bgr" else 1].copy()), run)
        for crops, tracks, boxes, frame in drive(toy):
            tensors = run(np.stack([preprocess(crop) for crop in crops]))
            crops = [crop[..., :: -1 if channels == "bgr" else 1] for crop in crops]
            if batched:
                own = guard.batch(*tensors, crops=crops, tracks=tracks, boxes=boxes, **frame)
            else:
                rows = zip(crops, tracks, boxes, *tensors, strict=True)
                own = [guard(*row, crop=crop, track=track, box=box, **frame) for crop, track, box, *row in rows]
            due = classifier.batch(crops, tracks=tracks, boxes=boxes, **frame)
            assert own == due
            assert [verdict.track for verdict in own] == [verdict.track for verdict in due]
            assert guard.health == classifier.health
            states |= {verdict.track.state for verdict in own} | {verdict.reason for verdict in own}
    assert states >= {"pending", "confirmed", "rejected", "ok", "bad_input"}
    assert without_times(tmp_path / "guard") == without_times(tmp_path / "attach")
    assert len(without_times(tmp_path / "guard")) > 120


def test_the_right_pipeline_is_verified_and_an_unverified_one_is_mentioned_once(monitor, run, caplog):
    tensors = run(preprocess(good()[0])[None])
    for channels, function in ("rgb", preprocess), ("bgr", lambda crop: preprocess(crop[..., ::-1].copy())[None]):
        guard = Guard(monitor, channels=channels)
        guard.verify(function, run)
        assert guard(*tensors)
    assert not caplog.text
    guard = Guard(monitor)
    assert guard(*tensors) == guard(*tensors)
    assert caplog.text.count("call verify() at start-up") == 1


def test_health_is_unverified_until_verify_passes_and_after_it_fails(monitor, run):
    guard = Guard(monitor)
    assert guard(*run(preprocess(good()[0])[None]))
    assert (guard.health.state, bool(guard.health)) == ("unverified", False)
    assert "call verify()" in guard.health.explain()
    guard.verify(preprocess, run)
    assert guard.health.state == "ok"
    with pytest.raises(InputError, match="another scale"):
        guard.verify(lambda crop: preprocess(crop) * 255, run)
    assert guard.health.state == "unverified"


def test_unverified_hides_no_other_state(monitor, run):
    guard, tensors = Guard(monitor), run(np.stack([preprocess(good()[0])] * 2))
    states = [guard.health.state]
    with pytest.warns(RuntimeWarning, match="repeats within one frame"):
        guard.batch(*tensors, tracks=[1, 1])
    states.append(guard.health.state)
    for crops in None, [np.zeros((9, 9, 3), np.uint8)] * 2:
        for _ in range(150):
            guard.batch(*tensors, crops=crops)
        states.append(guard.health.state)
    guard.batch(tensors[0] * np.nan, *tensors[1:])
    assert [*states, guard.health.state] == ["silent", "misused", "frozen", "implausible", "fault"]
    assert "call verify()" in guard.health.explain()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda crop: preprocess(crop) * 255, "another scale"),
        (lambda crop: preprocess(crop) * 2 - 1, "another scale"),
        (lambda crop: preprocess(crop) - 0.5, "another scale"),
        (lambda crop: preprocess(crop)[::-1], "another channel order"),
        (lambda crop: scaled(ImageOps.pad(Image.fromarray(crop), SIZE)), "another geometry"),
        (lambda crop: scaled(ImageOps.fit(Image.fromarray(crop), SIZE)), "another geometry"),
        (lambda crop: preprocess(crop).transpose(1, 2, 0), "shape"),
    ],
)
def test_a_wrong_preprocessing_is_refused_with_its_cause(monitor, run, function, cause):
    with pytest.raises(InputError, match=cause):
        Guard(monitor).verify(function, run)


def test_a_model_that_scales_again_or_lacks_the_taps_is_refused(monitor, run):
    with pytest.raises(InputError, match="differs from what the monitor's model makes"):
        Guard(monitor).verify(preprocess, lambda batch: run(batch * 2 - 1))
    with pytest.raises(InputError, match="gives 1 tensors: fetch these"):
        Guard(monitor).verify(preprocess, lambda batch: run(batch)[:1])


@pytest.mark.parametrize("spoil", [lambda logits: logits * np.nan, lambda logits: logits[:, :2], lambda _: None])
def test_tensors_that_cannot_be_judged_end_the_track_and_are_a_fault_in_health(monitor, run, spoil):
    guard, (logits, *features) = Guard(monitor), run(preprocess(good()[0])[None])
    assert [guard(logits, *features, track=1).track for _ in range(9)][-1]
    verdict = guard(spoil(logits), *features, track=1)
    assert (verdict.reason, verdict.track.state, guard.health.state) == ("bad_input", "pending", "fault")


def test_an_empty_batch_says_that_the_camera_is_alive(monitor, run):
    guard, empty = Guard(monitor), [tensor[:0] for tensor in run(preprocess(good()[0])[None])]
    guard.verify(preprocess, run)
    assert guard.health.state == "silent"
    assert guard.batch(camera="front") == guard.batch(*empty, crops=[], tracks=[], camera="front") == []
    assert guard.health


def test_a_programming_error_raises(monitor, run):
    guard, (logits, *features) = Guard(monitor), run(np.stack([preprocess(good()[0])] * 2))
    with pytest.raises(ValueError, match="one row for each crop"):
        guard.batch(logits[:1], *features)
    with pytest.raises(ValueError, match="2 crops and 1 tracks"):
        guard.batch(logits, *features, tracks=[1])
    with pytest.raises(TypeError, match="takes the logits and"):
        guard.batch(logits)
    guard.close()
    with pytest.raises(ValueError, match="closed"):
        guard.batch(logits, *features)
