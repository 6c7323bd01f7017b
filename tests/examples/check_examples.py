"""The example nodes, as programs, beside `attach`. Needs OpenVINO, OpenCV for C++ and CMake; .ci/examples runs it."""

import ast
import contextlib
import difflib
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toy
from PIL import Image
from recordings import write_video
from toy_detector import scene
from toy_logs import DETECTOR, messages

from plausi.cli._main import main
from plausi.monitor import attach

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


def test_the_cpp_node_keeps_its_predictions_and_rejects_what_attach_rejects(folder, workplace, files, due):
    build = workplace / "build"
    options = f"-DPLAUSI_FOLDER={folder / 'signs-c'}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror", "-Werror=dev"
    subprocess.run(["cmake", "-S", EXAMPLES / "cpp", "-B", build, *options], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    stream = io.BytesIO()
    for file in files:
        Image.open(file).convert("RGB").save(stream, "PPM")
    before, after = (
        subprocess.check_output([build / name], input=stream.getvalue(), cwd=workplace).decode()
        for name in ("before", "after")
    )
    assert all(guarded in (bare, "-1") for bare, guarded in zip(before.split(), after.split(), strict=True))
    assert agreement(before, [verdict.class_id for verdict in due]) > 0.99
    assert agreement(after, [verdict.class_id if verdict else -1 for verdict in due]) > 0.99
