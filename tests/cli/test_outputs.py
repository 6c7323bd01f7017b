"""Where a command writes: its files, its streams and the terminal."""

import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from plausi.monitor import Monitor


@pytest.fixture
def images(toy, tmp_path):
    """A folder for each class, and a manifest of the same images."""
    rows = ["path,label"]
    for number, (image, label, _) in enumerate(zip(*toy.images(90), strict=True)):
        path = tmp_path / "images" / toy.NAMES[label] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
        rows.append(f"{path.relative_to(tmp_path)},{label}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    return tmp_path / "images"


def test_a_link_stays_a_link_and_its_target_is_written(toy, tmp_path):
    (tmp_path / "releases").mkdir()
    (link := tmp_path / "current.plausi").symlink_to("releases/7.plausi")
    for source in toy.monitor, toy.distance_monitor:
        Monitor.load(source).save(link)
        assert link.is_symlink()
        assert (tmp_path / "releases/7.plausi").read_bytes() == source.read_bytes()


def test_a_pipe_is_not_replaced(plausi, toy, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (tmp_path / "link").symlink_to(pipe)
    (tmp_path / "loop").symlink_to("loop")
    for output in pipe, tmp_path / "link", tmp_path / "loop":
        outcome = plausi("tap", toy.model, toy.monitor, "-o", output)
        assert (outcome.status, "ordinary file" in outcome.err) == (2, True)
    assert pipe.is_fifo()


@pytest.mark.parametrize("data", ["images", "list.csv"])
@pytest.mark.parametrize("output", ["images/red disc/0.png", "link"])
def test_an_input_image_is_not_overwritten(plausi, toy, tmp_path, images, data, output):
    image = images / "red disc/0.png"
    (tmp_path / "link").symlink_to(image)
    before, data, output = image.read_bytes(), tmp_path / data, tmp_path / output
    for command in (
        ("export", toy.model, data, "-k", toy.knowledge, "-o", output),
        ("calibrate", toy.model, toy.monitor, data, "-o", output),
        ("knowledge", "learn", toy.model, data, "-o", output),
        ("bench", toy.model, toy.monitor, "--data", data, "--plot", image),
    ):
        outcome = plausi(*command)
        assert (outcome.status, "is an input" in outcome.err) == (2, True)
    assert image.read_bytes() == before


def test_a_monitor_may_be_written_again_among_its_images(plausi, toy, images):
    for _ in range(2):
        assert plausi("calibrate", toy.model, toy.monitor, images, "-o", images / "m.plausi").status == 0


def test_control_characters_are_shown_and_not_obeyed(plausi, toy, tmp_path):
    name = "a\x1b[2J\x9b\r\u202eb"
    (folder := tmp_path / name).mkdir()
    Image.fromarray(toy.images(1)[0][0]).save(folder / f"{name}.png")
    (folder / f"broken {name}.png").touch()
    outcomes = [
        plausi("run", toy.model, toy.monitor, folder),
        plausi("bench", toy.model, toy.monitor, "--data", folder, "--against", folder / name),
        plausi("inspect", toy.model, "--size", name),
        plausi("evaluate", toy.model, toy.monitor, folder),
    ]
    for outcome in outcomes:
        shown = outcome.out + outcome.err
        assert r"a\x1b[2J\x9b\r\u202eb" in shown
        assert not set(shown) & set("\x1b\x9b\u202e")
    lines = plausi("run", toy.model, toy.monitor, folder, "--json").out.splitlines()
    assert json.loads(lines[0])["source"] == str(folder / f"{name}.png")


@pytest.mark.parametrize(
    ("redirection", "status", "words"), [(">&-", 2, "stdout is closed"), (">/dev/full", 2, "No space"), ("2>&-", 0, "")]
)
def test_a_closed_or_full_stream_gives_no_traceback(toy, redirection, status, words):
    command = ["sh", "-c", f'"$0" -m plausi.cli inspect "$1" {redirection}', sys.executable, toy.monitor]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, bool(words))
    assert words in done.stderr


def test_an_output_path_need_not_be_utf8(plausi, toy, tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    data, pair = toy.save(folder / "d.npz", 90), (toy.model, toy.monitor)
    for command in (
        ("run", *pair, data, "--log", folder / "log"),
        ("calibrate", *pair, data, "-o", folder / folder.name),
        ("tap", *pair, "-o", folder / "m.onnx"),
        ("export-c", toy.monitor, "-o", folder / "c"),
        ("review", folder / "log", "-o", folder / "report.html"),
        ("log", "table", folder / "log", "-o", folder / "table"),
    ):
        outcome = plausi(*command)
        assert outcome.status == 0, outcome.err
