"""The manual's links lead somewhere, its commands exist, and its examples run."""

import re
import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import toy_video
from toy_logs import good, messages

from plausi.cli._main import _parser_for
from plausi.monitor import Guard, attach_detector

ROOT = Path(__file__).parents[1]
DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line.partition(" > ")[0], comments=True)[1:] for line in lines if line.startswith("plausi ")]


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")):
        target = PAGES[page].parent / (name or page)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_every_command_is_understood(page):
    for words in commands(page):
        assert callable(_parser_for(words).parse_args(words).run)


def test_the_readme_lists_every_page():
    listed = re.findall(r"docs/([\w-]+\.md)", PAGES["README.md"].read_text(encoding="utf-8"))
    assert set(listed) == {path.name for path in DOCS}


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "python.md", "library.md"])
def test_the_examples_run_in_the_demos_folder(plausi, tmp_path, monkeypatch, capsys, page):
    assert plausi("demo", "--out", tmp_path).status == 0
    monkeypatch.chdir(tmp_path)
    for words in commands(page):
        outcome = plausi(*words)
        assert outcome.status == 0, outcome.err
    [code] = blocks(page, "python")
    exec(code, {})
    assert "speed limit 50" in capsys.readouterr().out


def test_the_readmes_guard_example_runs(toy, plausi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(toy.monitor, "my.plausi")
    assert plausi("tap", toy.model, "my.plausi", "-o", "tapped.onnx").status == 0
    session, outputs = onnxruntime.InferenceSession("tapped.onnx"), Guard("my.plausi").outputs

    def preprocess(bgr):
        return cv2.dnn.blobFromImage(bgr, 1 / 255, (12, 12), swapRB=True)

    crop = np.ascontiguousarray(good()[0][..., ::-1])
    node = {
        "preprocess": preprocess,
        "run": lambda batch: session.run(outputs, {"image": batch}),
        "crop": crop,
        "t": 1.5,
    }
    exec(blocks("README.md", "py")[0], names := {"Guard": Guard, **node})
    names["guard"].close()
    assert (names["verdict"].label, names["verdict"].accepted, names["verdict"].track.state) == (
        "red disc",
        True,
        "pending",
    )
    assert [(record["track"], record["stamp"]) for record in messages(tmp_path / "drive")["verdict"]] == [("17", 1.5)]


def test_the_readmes_detector_example_runs_from_the_export_on(plausi, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    toy_video.write_model("yolox.onnx", coco=True)
    toy_video.video("drive.mp4", range(12))
    [command] = blocks("README.md", "console")
    outcome = plausi(*shlex.split(command)[2:])
    assert outcome.status == 0, outcome.err
    frame = toy_video.scene(70, ["car", "lamp"])[0][..., ::-1]
    exec(blocks("README.md", "py")[1], {"attach_detector": attach_detector, "frame": frame})
    printed = capsys.readouterr().out
    assert sorted(re.findall(r"(?m)^\([\d., ]+\) (car \w+)", printed)) == ["car accepted", "car rejected"]
