from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from monitors import loading_nothing
from PIL import Image

from plausi.monitor import Frame, InputError, attach


@pytest.fixture(params=["onnx", "tflite"])
def files(request, toy):
    return (toy.model, toy.monitor) if request.param == "onnx" else (toy.tflite, toy.tflite_monitor)


@pytest.fixture
def classifier(files):
    with attach(*files) as attached:
        yield attached


def bare_prediction(model, image):
    if model.suffix == ".onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        return session.run(None, {"image": image.transpose(2, 0, 1)[None].astype(np.float32) / 255})[0].argmax()
    from plausi.monitor._backend.tflite import _import_runtime

    interpreter = _import_runtime(model).Interpreter(str(model))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None])
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).argmax()


def test_predictions_are_the_bare_models(classifier, files, toy):
    images = toy.images(36, seed=1)[0]
    assert [v.class_id for v in classifier.batch(images)] == [bare_prediction(files[0], image) for image in images]


def test_right_predictions_are_accepted_and_unknown_things_are_not(classifier, toy):
    images, labels, _ = toy.images(300, seed=1)
    right = [v.accepted for v, label in zip(classifier.batch(images), labels, strict=True) if v.class_id == label]
    random = np.random.default_rng(0)
    unknown = [classifier(toy.draw(name, random)).accepted for name in ["blue bar", "green ring"] * 30]
    assert np.mean(right) > 0.93
    assert np.mean(unknown) < 0.2


@pytest.mark.parametrize(
    ("crop", "cause"),
    [
        (np.zeros((0, 5, 3), np.uint8), "empty"),
        (np.zeros((5, 0, 3), np.uint8), "empty"),
        (np.zeros((9, 9, 3), np.uint8), "blank"),
        (np.full((9, 9, 3), (1, 2, 3), np.uint8), "blank"),
        (np.arange(9, dtype=np.uint8), "shape (9,)"),
        (np.arange(324, dtype=np.uint8).reshape(9, 9, 4), "shape (9, 9, 4)"),
        (np.full((9, 9, 3), np.nan), "float64"),
        (np.arange(243, dtype=np.int8).reshape(9, 9, 3), "int8"),
        (np.arange(243).reshape(9, 9, 3) > 9, "bool"),
        (np.broadcast_to(np.eye(3, dtype=np.uint8)[0], (8001, 8000, 3)), "more than 64,000,000 pixels"),
        (None, "NoneType"),
        ([[[1, 2, 3]]], "list"),
    ],
)
def test_a_bad_crop_is_rejected_with_its_cause_and_compiles_nothing(classifier, crop, cause):
    with loading_nothing():
        verdict = classifier(crop)
    assert (verdict.reason, verdict.accepted, verdict.class_id, verdict.score) == ("bad_input", False, None, None)
    assert cause in verdict.explain()


def test_a_backend_exception_is_a_fault_and_the_next_frame_is_judged(classifier, toy, monkeypatch):
    def fail():
        raise RuntimeError("device lost")

    image = toy.images(1)[0][0]
    before = classifier(image)
    with monkeypatch.context() as patch:
        patch.setattr(classifier._session.backend, "run", fail)
        verdict = classifier(image)
    assert (verdict.reason, verdict.accepted, verdict.label) == ("fault", False, None)
    assert "device lost" in verdict.explain()
    assert classifier(image) == before


def test_a_batch_may_be_empty_or_mixed(classifier, toy):
    crops = [toy.images(1, side=40)[0][0], None, toy.images(1, side=7)[0][0]]
    assert classifier.batch([]) == []
    assert classifier.batch(crops) == [classifier(crop) for crop in crops]


def test_bgr_frames_give_the_same_verdicts(classifier, files, toy):
    images = toy.images(18, side=20)[0]
    with attach(*files, channels="bgr", threads=2) as opencv:
        assert opencv.batch(images[..., ::-1]) == classifier.batch(images) != opencv.batch(images)


def test_threads_get_the_verdicts_of_one(classifier, toy, switching):
    images = toy.images(300)[0]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(classifier, images)) == classifier.batch(images)


def test_another_model_is_refused(files, toy, tmp_path):
    model, monitor = files
    changed = bytearray(model.read_bytes())
    changed[len(changed) // 2] ^= 1
    (tmp_path / model.name).write_bytes(changed)
    for other in (tmp_path / model.name, toy.tflite if model == toy.model else toy.model):
        with pytest.raises(InputError, match="not the model that the monitor was fitted on"):
            attach(other, monitor)


def test_an_unknown_channel_order_is_refused(files):
    with pytest.raises(InputError, match="'rgb' or 'bgr'"):
        attach(*files, channels="yuv")


@pytest.fixture
def scene(toy):
    """A picture, and the boxes and crops of three objects in it."""
    image, crops = np.full((90, 160, 3), 70, np.uint8), toy.images(9, side=20)[0][::3]
    boxes = [(10 + 50 * slot, 30, 20, 20) for slot in range(3)]
    for (x, y, width, height), crop in zip(boxes, crops, strict=True):
        image[y : y + height, x : x + width] = crop
    return image, boxes, crops


def test_frame_judges_the_crops_of_its_boxes_in_any_channel_order(classifier, files, scene):
    image, boxes, crops = scene
    due, bgr = classifier.batch(crops), np.ascontiguousarray(image[..., ::-1])
    assert classifier.frame(image, np.array(boxes, np.float32)) == due
    assert classifier.frame(Frame(bgr.tobytes(), "bgr", 160, 90), boxes) == due
    with attach(*files, channels="bgr") as opencv:
        assert opencv.frame(bgr, boxes) == opencv.frame(Frame(image, "rgb", 160, 90), boxes) == due


def test_frame_tracks_its_boxes_and_rejects_those_without_pixels(classifier, scene):
    image, boxes, _ = scene
    for stamp in range(3):
        inside, *outside = classifier.frame(image, [boxes[0], (500, 0, 9, 9), None], tracks=[1, 2, 3], stamp=stamp)
    assert inside.track.label == "red disc"
    assert [(verdict.reason, verdict.track.state) for verdict in outside] == [("bad_input", "pending")] * 2
    assert classifier.frame(None, boxes[:1])[0].reason == "bad_input"


def test_a_whole_frame_with_a_box_is_rejected_in_place_of_its_crop(classifier, scene):
    image, boxes, _ = scene
    boxes = [*boxes, (150, 80, 16, 16), (30, 5, 90, 80)]
    verdicts = [*(classifier(image, box=box) for box in boxes), *classifier.batch([image] * 5, boxes=np.array(boxes))]
    assert [(verdict.reason, verdict.label) for verdict in verdicts] == [("bad_input", None)] * 10
    assert "160 x 90 array is not the crop of its 20 x 20 box" in verdicts[0].explain()


@pytest.mark.parametrize(
    ("side", "box"),
    [(20, (10, 30, 20, 20)), (20, (0, 0, 20, 20)), (20, (2, 2, 16, 16)), (20, (900, 500, 6, 6)), (12, (1, 1, 5, 5))],
    ids=["as cut", "from the corner", "with a margin", "enlarged", "at the input's size"],
)
def test_a_true_crop_keeps_its_verdict_with_a_box_for_the_log(classifier, toy, side, box):
    crop = toy.images(1, side=side)[0][0]
    assert [classifier(crop, box=box), *classifier.batch([crop] * 2, boxes=[box, "?"])] == [classifier(crop)] * 3


def test_the_users_own_preprocessing_runs_if_it_is_the_monitors(toy):
    def own(crop):
        seen.append(crop)
        return np.asarray(Image.fromarray(crop).resize((12, 12), Image.Resampling.BILINEAR)).transpose(2, 0, 1) / 255

    seen, image = [], toy.images(1)[0][0]
    with attach(toy.model, toy.monitor, preprocess=own) as classifier, attach(toy.model, toy.monitor) as plain:
        assert classifier(image).score == pytest.approx(plain(image).score, abs=1e-4)
    np.testing.assert_array_equal(seen[-1], image)
    with pytest.raises(InputError, match="another scale"):
        attach(toy.model, toy.monitor, preprocess=lambda crop: own(crop) * 255)
