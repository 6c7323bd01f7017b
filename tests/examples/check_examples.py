"""The example nodes, as programs, beside `attach`. Needs OpenVINO, OpenCV for C++ and CMake; .ci/examples runs it."""

import ast
import contextlib
import difflib
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import toy
import toy_detector
from PIL import Image
from real_frames import some_of_waymo
from recordings import write_video
from toy_detector import scene
from toy_logs import DETECTOR, messages

from plausi.cli._main import main
from plausi.monitor import attach, attach_detector

EXAMPLES = Path(__file__).parents[2] / "examples"
RUNTIMES = ["onnxruntime", "openvino"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The demo's folder, with the tapped model and the C runtime."""
    folder = tmp_path_factory.mktemp("demo")
    model, monitor = folder / "signs.onnx", folder / "signs.plausi"
    for command in (
        ["demo", "--out", folder],
        ["tap", model, monitor, "-o", folder / "signs-tapped.onnx"],
        ["export-c", monitor, "-o", folder / "signs-c"],
    ):
        with contextlib.redirect_stdout(io.StringIO()):
            assert main(list(map(str, command))) == 0
    return folder


@pytest.fixture(scope="module")
def files(folder):
    """The demo's drawings, and real signs of every size and kind where there are any."""
    if data := os.environ.get("PLAUSI_DATA"):
        for number, image in enumerate(np.load(Path(data, "data/field/belgium.npz"))["images"][:300]):
            Image.fromarray(image).save(folder / f"frames/real-{number:03}.png")
    return sorted((folder / "frames").glob("*.png"))


@pytest.fixture(scope="module")
def due(folder, files):
    with attach(folder / "signs.onnx", folder / "signs.plausi") as classifier:
        crops = (np.asarray(Image.open(file).convert("RGB")) for file in files)
        verdicts = [classifier(crop, track=1, stamp=number / 30) for number, crop in enumerate(crops)]
    assert 0.2 < np.mean([verdict.accepted for verdict in verdicts]) < 0.9
    return verdicts


@pytest.fixture
def workplace(folder, tmp_path):
    for file in folder.glob("signs*"):
        (tmp_path / file.name).symlink_to(file)
    return tmp_path


def python_node(script, workplace, files):
    return subprocess.run([sys.executable, script, *files], cwd=workplace, capture_output=True, text=True)


def agreement(got, due):
    return np.mean([word == str(value) for word, value in zip(got.split(), due, strict=True)])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_node_keeps_its_predictions_and_gets_the_tracks_and_the_log_of_attach(runtime, workplace, files, due):
    before, after = (python_node(EXAMPLES / runtime / name, workplace, files) for name in ("before.py", "after.py"))
    assert (before.returncode, after.returncode) == (0, 0), before.stderr + after.stderr
    records = messages(workplace / "drive")["verdict"]
    assert agreement(before.stdout, [record["class_id"] for record in records]) == 1
    # Where a processor has bfloat16, OpenVINO computes in it, which moves a crop near the threshold across it.
    assert agreement(before.stdout, [verdict.class_id for verdict in due]) > 0.97
    assert agreement(after.stdout, [verdict.track.class_id for verdict in due]) > 0.95
    assert np.mean([record["accepted"] == bool(verdict) for record, verdict in zip(records, due, strict=True)]) > 0.97


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        (" / 255", " / 127.5 - 1", "another scale"),
        ("resize(crop,", "resize(crop[: crop.shape[1]],", "another geometry"),
    ],
)
def test_a_node_with_another_preprocessing_does_not_start(runtime, workplace, right, wrong, cause):
    (workplace / "node.py").write_text((EXAMPLES / runtime / "after.py").read_text().replace(right, wrong))
    outcome = python_node("node.py", workplace, [])
    assert outcome.returncode == 1
    assert cause in outcome.stderr


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_python_nodes_gain_four_lines_and_change_three(runtime):
    before, after = ((EXAMPLES / runtime / name).read_text().splitlines() for name in ("before.py", "after.py"))
    marks = [line[0] for line in difflib.ndiff(before, after) if line[2:].strip()]
    assert (marks.count("+"), marks.count("-")) == (7, 3)


def test_the_two_stage_node_keeps_its_tracks_and_names_no_unknown_sign_and_no_covered_lens_a_clear_road(tmp_path):
    names = "finder.onnx", "finder.plausi", "signs.onnx", "signs.plausi"
    for name, file in zip(names, (*DETECTOR, toy.model, toy.monitor), strict=True):
        (tmp_path / name).symlink_to(file)
    frames = [scene(seed, [])[0] for seed in range(8)]
    for frame in frames:
        frame[8:40, 8:40] = toy.draw("red disc", np.random.default_rng(1), 32)
        frame[56:88, 72:104] = toy.draw("green disc", np.random.default_rng(1), 32)  # which is of no class
    video = write_video(tmp_path / "drive.mkv", [*frames, frames[0] * 0])
    nodes = [python_node(EXAMPLES / "two-stage" / name, tmp_path, [video]) for name in ("before.py", "after.py")]
    assert [(node.returncode, node.stderr) for node in nodes] == [(0, "")] * 2
    before, after = ([ast.literal_eval(line) for line in node.stdout.splitlines()] for node in nodes)
    assert [sorted(signs) for signs in before[:-1]] == [sorted(signs) for signs in after[:-1]] == [[]] + [[0, 1]] * 7
    assert sorted(toy.NAMES[class_id] for class_id in before[-2].values()) == ["green bar", "red disc"]
    assert set(after[-2].values()) == {toy.NAMES.index("red disc"), None}
    assert (before[-1], after[-1]) == ({}, None)
    assert len({(r["label"], r["track"]) for r in messages(tmp_path / "log")["verdict"] if r.get("track")}) == 4


def build_cpp(example, c_folder, build):
    options = f"-DPLAUSI_FOLDER={c_folder}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror", "-Werror=dev"
    subprocess.run(["cmake", "-S", EXAMPLES / example, "-B", build, *options], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    return build


def as_ppm(images):
    stream = io.BytesIO()
    for image in images:
        image.convert("RGB").save(stream, "PPM")
    return stream.getvalue()


def assert_refuses_other_weights(command, tapped, place):
    """Reverses the filters of the first convolution, in a copy of the tapped model."""
    model = onnx.load(tapped)
    first = next(node for node in model.graph.node if node.op_type == "Conv")
    [weights] = [tensor for tensor in model.graph.initializer if tensor.name == first.input[1]]
    weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights)[::-1], weights.name))
    place.mkdir()
    onnx.save(model, place / tapped.name)
    ran = subprocess.run(command, input="", cwd=place, capture_output=True, text=True)
    assert ran.returncode != 0
    assert "not the monitor's model" in ran.stderr


def test_the_cpp_node_keeps_its_predictions_and_rejects_what_attach_rejects(folder, workplace, files, due):
    build, images = build_cpp("cpp", folder / "signs-c", workplace / "build"), as_ppm(map(Image.open, files))
    before, after = (
        subprocess.check_output([build / name], input=images, cwd=workplace).decode() for name in ("before", "after")
    )
    assert all(guarded in (bare, "-1") for bare, guarded in zip(before.split(), after.split(), strict=True))
    assert agreement(before, [verdict.class_id for verdict in due]) > 0.99
    assert agreement(after, [verdict.class_id if verdict else -1 for verdict in due]) > 0.99
    assert_refuses_other_weights([build / "after"], folder / "signs-tapped.onnx", workplace / "other")


@pytest.fixture(params=["toy", "yolox-nano"])
def road(request, tmp_path):
    """Writes road.onnx. Gives its input's side, the arguments of its export, and frames that those do not hold."""
    if request.param == "toy":
        model = onnx.load(toy_detector.write_model(tmp_path / "road.onnx", "yolox", bgr=True, divisor=1))
        model.graph.output[0].name = model.graph.node[-1].output[0] = "output"
        sides = {tensor.name: tensor.dims[2:] for tensor in model.graph.initializer}
        for node in model.graph.node:
            if node.op_type == "Conv":  # OpenCV does not infer the kernel's shape
                node.attribute.append(onnx.helper.make_attribute("kernel_shape", sides[node.input[1]]))
        onnx.save(model, tmp_path / "road.onnx")
        (tmp_path / "classes.csv").write_text(toy_detector.KNOWLEDGE)
        data = toy_detector.write_drives(tmp_path, "train", range(20))
        frames = [Image.fromarray(scene([200, number])[0]) for number in range(30)]
        return toy_detector.SIDE, [data, "-k", tmp_path / "classes.csv", "--match", "vehicle=car"], frames
    real = request.getfixturevalue("real")
    shutil.copy(real / "models/detectors/yolox-nano.onnx", tmp_path / "road.onnx")
    data, frames = some_of_waymo(real, tmp_path)
    return 416, [data, "-k", "coco", "--match", "vehicle=car,truck,bus"], frames


def test_the_cpp_detector_keeps_its_boxes_and_drops_what_attach_detector_rejects(plausi, road, tmp_path):
    (side, arguments, frames), model, monitor = road, tmp_path / "road.onnx", tmp_path / "road.plausi"
    for command in (
        ["export", model, *arguments, "-o", monitor],
        ["tap", model, monitor, "-o", tmp_path / "road-tapped.onnx"],
        ["export-c", monitor, "-o", tmp_path / "road-c"],
    ):
        outcome = plausi(*command)
        assert outcome.status == 0, outcome.err
    build = build_cpp("cpp-detector", tmp_path / "road-c", tmp_path / "build")
    before, after = (
        np.loadtxt(io.BytesIO(subprocess.check_output([build / name, str(side)], input=as_ppm(frames), cwd=tmp_path)))
        for name in ("before", "after")
    )
    with attach_detector(model, monitor) as detector:
        due = [(number, verdict) for number, frame in enumerate(frames) for verdict in detector(np.asarray(frame))]
    accepted = [[number, *v.box, v.class_id, v.probability] for number, v in due if v.accepted]
    assert 20 < len(accepted) < len(due) - 5
    assert {tuple(row[:6]) for row in after} < {tuple(row[:6]) for row in before}
    for got, rows in (before, [[number, *v.box, v.class_id, v.confidence] for number, v in due]), (after, accepted):
        same = (abs(got[:, None] - rows) <= (0, 0.5, 0.5, 0.5, 0.5, 0, 0.01)).all(axis=2)
        print(f"{same.any(axis=0).sum()} of Python's {len(rows)} boxes are among the node's {len(got)}")
        assert min(same.any(axis=0).mean(), same.any(axis=1).mean()) > 0.99
    assert_refuses_other_weights([build / "after", str(side)], tmp_path / "road-tapped.onnx", tmp_path / "other")
