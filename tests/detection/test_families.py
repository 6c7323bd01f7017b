"""Each family's outputs become the boxes that its own project gives, or the export says why they cannot."""

import json
import logging
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
import toy_tflite_detector
from onnxruntime.quantization import QuantType, quantize_dynamic
from PIL import Image
from toy_detector import scene, write_model
from toy_families import CENTRED, CENTRES, CORNERS, COUNT, HEADS, ONES, bins, on_anchors, write_head

from plausi.export._boxes.classes import numberings, read_classes
from plausi.export._boxes.graph import read_detector_graph
from plausi.export._boxes.layouts import Clues, find_layouts
from plausi.monitor import InputError, Monitor, attach_detector
from plausi.monitor._boxes.decoding import box_finder, candidates
from plausi.monitor._boxes.decoding_check import require_same_boxes
from plausi.monitor._boxes.forms import PLAIN
from plausi.monitor._boxes.layout import Decoding, Nms, Output
from plausi.monitor._boxes.section import TAGS
from plausi.monitor._file import decode
from plausi.monitor._format.fields import join_sections, split_sections
from plausi.monitor._format.tensor import Tensor

GOLDEN = Path(__file__).parents[1] / "golden"
KINDS = ["vehicle", "person", "dog", "lamp"]
FRAME, SQUARES = scene(7, KINDS)


def assert_finds_the_squares(model, monitor, **functions):
    with attach_detector(model, monitor, **functions) as detector:
        verdicts = sorted(detector(FRAME), key=lambda verdict: np.round(verdict.box[1::-1]).tolist())
        assert detector(scene(7, [])[0]) == []
    assert [verdict.label for verdict in verdicts] == ["car", "person", "dog", "car"]
    assert np.array([v.box for v in verdicts]) == pytest.approx(np.array([box for _, box in SQUARES]), abs=0.01)


@pytest.mark.parametrize("name", HEADS)
def test_each_project_s_outputs_are_read_stored_and_generated(road, tmp_path, name):
    family = name.split()[0]
    input = {"bgr": True, "divisor": 1} if family == "yolox" else {}
    model = write_head(tmp_path / "m.onnx", *HEADS[name], **input)
    # The toy's boxes have one size, which is right only in this geometry.
    flags = {"align": "centre", "pad_value": 114, **({"scale": "0-1", "channels": "rgb"} if not input else {})}
    road.export(model, knowledge=None, calibration=None, **flags).save(tmp_path / "m.plausi")
    monitor = Monitor.load(tmp_path / "m.plausi")
    assert_finds_the_squares(model, monitor)
    decoding, view = monitor._contents.rule.decoding, monitor._task.view(FRAME)
    assert decoding.family == family
    assert [grid.stride for grid in decoding.grids][:2] == [8, 16] or not name.endswith("cut")

    def own(*outputs, shift=0):
        rows = candidates(decoding, 64, 64)([values.ravel() for values in outputs])
        return rows[:, :4] + shift, rows[:, 4], rows[:, 5]

    require_same_boxes(monitor._contents, own, PLAIN, view)
    with pytest.raises(InputError, match="your decoding gives"):
        require_same_boxes(monitor._contents, lambda *outputs: own(*outputs, shift=4), PLAIN, view)


@pytest.mark.parametrize(
    ("name", "input", "geometry", "nms"),
    [
        ("rt-detr", {}, ("stretch", "centre"), (1, "class")),
        ("yolox decoded", {"bgr": True, "divisor": 1}, ("letterbox", "top-left"), (0.45, "all")),
        ("yolov8 cut", {}, ("letterbox", "centre"), (0.7, "class")),
    ],
)
def test_with_no_flag_a_family_gets_its_own_geometry_and_nms(road, tmp_path, name, input, geometry, nms):
    contents = road.export(write_head(tmp_path / "m.onnx", *HEADS[name], **input), calibration=None)._contents
    found = contents.model.preprocessing.geometry
    assert ((found.fit, found.align), contents.rule.decoding.nms[:2]) == (geometry, pytest.approx(nms))


def test_a_project_keeps_its_letterbox_where_a_stretch_finds_more(road, tmp_path):
    """In frames twice as wide as tall, only a stretch makes these objects as large as the toy's boxes."""
    data = json.loads(road.train.read_text())
    for image in data["images"]:
        with Image.open(road.train.parent / image["file_name"]) as frame:
            canvas = Image.new("RGB", (128, 128), (30, 30, 30))
            canvas.paste(frame, (0, 16))
        image.update(file_name=f"{image['id']}.png", width=128, height=64)
        canvas.resize((128, 64)).save(tmp_path / image["file_name"])
    for box in data["annotations"]:
        box["bbox"] = [box["bbox"][0], (box["bbox"][1] + 16) / 2, 32, 16]
    (tmp_path / "wide.json").write_text(json.dumps(data))
    for flags, fit in ({}, "letterbox"), ({"fit": "stretch"}, "stretch"):
        monitor = road.export(data=tmp_path / "wide.json", calibration=None, **flags)
        assert monitor._contents.model.preprocessing.geometry.fit == fit


def twins(head):
    """Each dog is also found as a less certain car, in nearly the same place."""
    as_car = head("Mul", head("Gather", head.scores, [2, 0, 0], axis=1), np.array([[[0.9], [0], [0]]]))
    return [head("Concat", head.table(CENTRED, head.scores), head.table(CENTRED + 0.5, as_car), axis=2)]


def test_match_changes_no_box(road, tmp_path):
    model = write_head(tmp_path / "m.onnx", twins)
    for match in "vehicle=car", "vehicle=car,dog":
        with attach_detector(model, road.export(model, match=match, channels="rgb")) as detector:
            assert [verdict.label for verdict in detector(scene(1, ["dog"])[0])] == ["dog", "car"]


def test_a_released_monitor_still_suppresses_within_labels():
    contents = decode((GOLDEN / "v1-detector.plausi").read_bytes(), "")
    assert contents.rule.decoding.nms == Nms(0.5, "label")
    raw = np.zeros((7, COUNT), np.float32)
    raw[:4, :2], raw[4, 0], raw[6, 1] = 20, 0.9, 0.8
    for label_of, count in ({0: 0, 2: 0}, 1), ({0: 0, 2: 1}, 2):
        assert len(box_finder(contents.rule.decoding, 64, 64, label_of)([raw.ravel()], None).boxes) == count


def test_a_monitor_with_stored_steps_keeps_its_boxes_and_verdicts():
    with attach_detector(GOLDEN / "v1-steps.onnx", GOLDEN / "v1-steps.plausi") as detector:
        verdicts = sorted(detector(FRAME), key=lambda verdict: np.round(verdict.box[1::-1]).tolist())
    assert [verdict.reason for verdict in verdicts] == ["ok", "ok", "unmonitored", "background"]
    assert np.array([v.box for v in verdicts]) == pytest.approx(np.array([box for _, box in SQUARES]), abs=0.01)


@pytest.mark.parametrize(
    ("nms", "kept"),
    [
        (Nms(0.45), [0, 1, 2]),
        (Nms(0.45, "all"), [0, 2]),
        (Nms(0.45, inclusive=True), [0, 1]),
        (Nms(0.45, most=2), [0, 1]),
    ],
)
def test_nms_follows_its_settings(nms, kept):
    """The third box has an IoU of 0.43 with the first, or 0.47 with one more pixel of the frame on each side."""
    rows = np.array([[0, 0, 5, 5, 0.9, 0], [0, 0, 5, 5, 0.8, 1], [2, 0, 5, 5, 0.7, 0]], np.float32)
    own = Decoding("custom", (), nms=nms, function=lambda: (rows[:, :4], rows[:, 4], rows[:, 5]))
    view = np.array([64, 64, 0, 0, 64, 64, 128, 128], np.float32)
    assert box_finder(own, 64, 64)([], view).boxes.tolist() == rows[kept].tolist()


def test_a_convolution_on_integers_is_a_convolution(road, tmp_path):
    quantize_dynamic(road.model, tmp_path / "m.onnx", weight_type=QuantType.QUInt8)
    assert "ConvInteger" in {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node}
    assert_finds_the_squares(tmp_path / "m.onnx", road.export(tmp_path / "m.onnx"))


def test_the_user_s_own_decoding_may_get_any_number_of_rows(road, tmp_path):
    def own(output):
        return np.c_[output[0, :, 1:3], output[0, :, 3:5] - output[0, :, 1:3]], output[0, :, 6], output[0, :, 5]

    model = write_head(tmp_path / "m.onnx", *HEADS["end-to-end varying"])
    monitor = road.export(model, decode=own)
    assert monitor._contents.rule.decoding.nms.iou == 1
    assert_finds_the_squares(model, monitor, decode=own)


def with_shared_scale(head):
    return [head("DequantizeLinear", head("QuantizeLinear", head.table(CENTRED, head.scores), 2.5), 2.5)]


@pytest.mark.parametrize(
    ("outputs", "facts", "cause"),
    [
        (with_shared_scale, {}, "step of 2.5, so nearly every score becomes 0"),
        (lambda h: [h.table(CENTRED, h.scores, ONES)], {"task": "obb"}, "rotated boxes"),
        (lambda h: [h.table(CENTRED, h.scores, CENTRES, CENTRES)], {}, "as boxes of its 3 classes: give your own"),
        (lambda h: [h.rows(h.scores, CORNERS + 2)], {}, "values fit none of the families"),
        (lambda h: on_anchors(h, first=(8, 10.4)), {}, "the model's own anchors"),
    ],
    ids=["coarse scores", "rotated", "further columns", "scores first", "other anchors"],
)
def test_a_refusal_names_what_is_wrong_with_the_model(road, tmp_path, outputs, facts, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        road.export(write_head(tmp_path / "m.onnx", outputs, facts))
    assert "knowledge base" not in str(refusal.value)


def test_inspect_says_that_quantised_scores_are_lost(plausi, tmp_path):
    assert "every score becomes 0" in plausi("inspect", write_head(tmp_path / "m.onnx", with_shared_scale)).err


@pytest.mark.parametrize("layout", ["yolov8", "custom"])
def test_labels_that_cannot_be_read_do_not_make_a_detector_a_bad_classifier(road, tmp_path, layout):
    (labels := tmp_path / "boxes.json").write_text(json.dumps({"frames": []}))
    with pytest.raises(InputError, match=r"boxes\.json"):
        road.export(write_model(tmp_path / "m.onnx", layout), labels)


def test_a_list_may_count_its_classes_from_1(road, tmp_path):
    model = write_head(tmp_path / "m.onnx", lambda h: [h.rows(CORNERS, h.best, h("Add", h.which, 1.0))], names=False)
    assert_finds_the_squares(model, road.export(model))


@pytest.mark.parametrize(
    ("text", "classes", "ids"),
    [
        ("0 car\n1 person\n3 dog", 4, [(0, 1, 3)]),
        ("1 car\n2 person\n4 dog", 4, [(0, 1, 3)]),
        ("1 car\n2 person\n3 dog", 3, [(0, 1, 2)]),
        ("1 car\n2 person\n3 dog", None, [(1, 2, 3), (0, 1, 2)]),
        ("car\nperson\ndog", 4, []),
    ],
)
def test_numbers_with_gaps_or_from_1_become_the_model_s_own(tmp_path, text, classes, ids):
    (tmp_path / "labels.txt").write_text(text)
    assert [own.ids for own in numberings(read_classes(tmp_path, str(tmp_path / "labels.txt")), classes)] == ids


def free_model(path, facts):
    """YOLOv8's cut head, which needs no fixed size."""

    def outputs(head):
        coarse = head("MaxPool", "scores", kernel_shape=[2, 2], strides=[2, 2])
        silent = head("Mul", coarse, 0.0)
        logits = np.tile(20.0 * (np.arange(16) == 1), 4)
        return ["scores", silent, *(head("Conv", own, np.zeros((64, 3, 1, 1)), logits) for own in ("scores", silent))]

    model = onnx.load(write_head(path, outputs, facts))
    for side, name in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], ("height", "width"), strict=True):
        side.dim_param = name
    onnx.save(model, path)
    return path


def test_a_free_input_is_padded_only_to_the_stride(road, tmp_path, caplog):
    with pytest.raises(InputError, match="--size 480x640"):
        road.export(free_model(tmp_path / "m.onnx", {}))
    model = free_model(tmp_path / "m.onnx", {"imgsz": "[64, 64]", "stride": "16"})
    road.export(model).save(tmp_path / "m.plausi")
    assert Monitor.load(tmp_path / "m.plausi")._contents.model.preprocessing.input.shape == (3, 48, 64)
    caplog.clear()
    with caplog.at_level(logging.WARNING, "plausi"):
        assert_finds_the_squares(model, tmp_path / "m.plausi")
        assert not caplog.text
        with attach_detector(model, tmp_path / "m.plausi") as detector:
            detector(FRAME[:60])
    assert "would use an input of 32x64" in caplog.text


def top_left(frame):
    """A letterbox at the top left, with a gamma that no flag has."""
    rows, columns = (np.arange(int(side * 64 / max(frame.shape))) * max(frame.shape) // 64 for side in frame.shape[:2])
    padded = np.zeros((3, 64, 64))
    padded[:, : len(rows), : len(columns)] = frame[rows][:, columns].transpose(2, 0, 1)
    return (padded / 255) ** 0.95


def test_a_detector_takes_the_user_s_own_preprocessing(plausi, road, tmp_path):
    road.export(preprocess=top_left).save(monitor := tmp_path / "m.plausi")
    assert_finds_the_squares(road.model, monitor, preprocess=top_left)
    with pytest.raises(InputError, match="give that function again"):
        attach_detector(road.model, monitor)
    with pytest.raises(InputError, match="not the one that the monitor was exported with"):
        attach_detector(road.model, monitor, preprocess=lambda frame: top_left(frame) / 2)
    own = ["--preprocess", f"{__file__}:top_left"]
    for command, *flags in ["run"], ["evaluate"], ["calibrate", "-o", tmp_path / "again.plausi"]:
        assert plausi(command, road.model, monitor, road.test, *own, *flags).status == 0


@pytest.mark.parametrize("change", [np.fliplr, lambda frame: frame[len(frame) // 3 :]], ids=["mirrored", "cut"])
def test_a_preprocessing_that_moves_the_frame_is_refused(road, change):
    with pytest.raises(InputError, match="cannot place the boxes"):
        road.export(preprocess=lambda frame: top_left(change(frame)))


@pytest.mark.parametrize("background", [False, True], ids=["EfficientDet-Lite", "SSD"])
def test_the_detection_operator_says_how_many_classes_there_are(road, tmp_path, background):
    model = toy_tflite_detector.write_model(tmp_path / "m.tflite", background, tf2_order=not background)
    with attach_detector(model, road.export(model)) as detector:
        assert sorted(verdict.label for verdict in detector(FRAME)) == ["car", "car", "dog", "person"]


def test_a_map_with_three_equal_sides_has_the_axes_of_the_other_strides():
    shapes = [(channels, side, side) for side in (80, 40, 20) for channels in (64, 80)]
    outputs = [Output(Tensor(str(shape), (int(np.prod(shape)),), "flat", "float32"), shape) for shape in shapes]
    found = [layout.decoding for layout in find_layouts(Clues(outputs, (640, 640))) if layout.classes == 80]
    assert {tuple(level.scores.step for level in decoding.levels) for decoding in found} == {(6400, 1600, 400)}


@pytest.mark.parametrize(
    ("name", "count", "family"), [("transpose_0.tmp_0", 8, "picodet"), ("/model.23/one2one_cv3", 16, "end-to-end")]
)
def test_the_names_of_tensors_tell_projects_with_equal_outputs_apart(tmp_path, name, count, family):
    def outputs(head):
        head.graph.node.append(onnx.helper.make_node("Identity", [head.rows(head.scores)], [name]))
        return [name, head.rows(bins(count, 1, 1, 1, 1))]

    graph = read_detector_graph(write_head(tmp_path / "m.onnx", outputs))
    assert {layout.family.name for layout in graph.offered if layout.decoding.offset} == {family}


def test_steps_that_reach_outside_the_outputs_are_refused_at_load():
    sections, refused = split_sections((GOLDEN / "v1-steps.plausi").read_bytes(), TAGS), 0
    for word, value in product(range(2, 2 + np.frombuffer(sections[b"BOXS"], "<u4")[1] // 4), (0, 3, 2**31)):
        words = np.frombuffer(sections[b"BOXS"], "<u4").copy()
        words[word] = value
        try:
            decoding = decode(join_sections(sections | {b"BOXS": words.tobytes()}), "").rule.decoding
        except InputError:
            refused += 1
            continue
        raw = [np.zeros(output.tensor.size, np.float32) for output in decoding.outputs]
        for level, priors in zip(decoding.levels, decoding.priors(), strict=True):
            assert level.box.of(raw).size == level.box.length * len(priors)
            assert level.scores.of(raw).size == level.scores.length * len(priors)
    assert refused > 100
