import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from c_driver import PROGRAMS, WARNINGS, write_runtime
from monitors import file_of, random_contents

from plausi.monitor._format.probe import sketch

GOLDEN = Path(__file__).parents[1] / "golden"
MONITOR = GOLDEN / "v1-fused.plausi"
FILES = {
    *("plausi.c", "plausi.h", "plausi_boxes.h", "plausi_values.h", "plausi_probe.c", "plausi_track.c"),
    *("plausi_file.c", "plausi_file.h", "example.c", "CMakeLists.txt"),
}


def example_of(folder):
    subprocess.run(["cc", "-std=c99", *WARNINGS, *folder.glob("*.c"), "-lm", "-o", folder / "example"], check=True)
    return subprocess.run([folder / "example"], capture_output=True, encoding="utf-8")


def test_the_printed_command_builds_the_example_and_it_passes(plausi, tmp_path):
    folder = tmp_path / "new" / "it's here"
    outcome = plausi("export-c", MONITOR, "-o", folder)
    assert (outcome.status, outcome.err) == (0, "")
    assert {path.name for path in folder.iterdir()} == FILES
    printed = subprocess.check_output(outcome.out.splitlines()[-1], shell=True, cwd=tmp_path, text=True)
    assert printed.startswith("self-test passed\ninput 0: logits")
    assert "seen as" in printed


def test_the_manuals_program_confirms_a_track_and_refuses_another_model(plausi, tmp_path):
    contents = random_contents(score="distance")
    logits, hidden = np.arange(7, dtype=np.float32), np.ones(70, np.float32)
    (tmp_path / "m").write_bytes(file_of(contents, threshold=2, probe=sketch(contents.tensors, [logits, hidden], 1)))
    assert plausi("export-c", tmp_path / "m", "-o", tmp_path).status == 0
    manual = re.search(r"(?s)```c\n(.*?)```", (GOLDEN.parents[1] / "docs/c.md").read_text(encoding="utf-8"))[1]
    (tmp_path / "example.c").write_text((PROGRAMS / "manual.c").read_text().replace("/* MANUAL */", manual))
    assert example_of(tmp_path).stdout == f"-1 -1 {contents.knowledge.ids[contents.rule.order[6]]}\n"
    assert subprocess.run([tmp_path / "example", "another model"]).returncode == 1


def test_the_example_fails_if_the_array_is_damaged(plausi, tmp_path):
    plausi("export-c", GOLDEN / "v1-distance.plausi", "-o", tmp_path)
    array = tmp_path / "plausi_file.c"
    array.write_text(array.read_text().replace("0x00,\n};", "0x01,\n};").replace("\n0x00,", "\n0x01,"))
    ran = example_of(tmp_path)
    assert (ran.returncode, ran.stderr) == (1, "cannot load the monitor: damaged file\n")


def test_any_name_stays_text(plausi, tmp_path):
    name, contents = '*/ #error "Größe 止まれ" ??/\n\\ %n $size', random_contents(dtype="int8")
    taps = tuple(tap._replace(tensor=tap.tensor._replace(name=name)) for tap in contents.rule.taps)
    monitor = tmp_path / '*??=".plausi'
    monitor.write_bytes(file_of(contents, knowledge=replace(contents.knowledge, names=(name,) * 7), taps=taps))
    assert plausi("export-c", monitor, "-o", tmp_path / "c").status == 0
    ran = example_of(tmp_path / "c")
    assert ran.returncode == 0
    assert f"input 2: {name}, 144 values" in ran.stdout
    assert ran.stdout.partition("made-up frame")[2].count(f"): {name} ") == 1


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_the_runtime_refuses_flags_that_remove_its_checks(flag, tmp_path):
    for source in write_runtime(tmp_path):
        built = subprocess.run(["cc", flag, "-fsyntax-only", source], capture_output=True, text=True)
        assert built.returncode != 0
        assert "compile it without -ffast-math" in built.stderr


def test_a_second_export_renews_the_monitor_and_keeps_the_users_files(plausi, tmp_path):
    plausi("export-c", GOLDEN / "v1-distance.plausi", "-o", tmp_path)
    for name in ("CMakeLists.txt", "plausi.h", "notes.txt"):
        (tmp_path / name).write_text("mine")
    runtime = (tmp_path / "plausi.c").stat()
    outcome = plausi("export-c", MONITOR, "-o", tmp_path)
    assert (outcome.status, outcome.err.count("warning: kept")) == (0, 1)
    assert {path.name for path in tmp_path.iterdir() if path.read_text() == "mine"} == {"CMakeLists.txt", "notes.txt"}
    assert f"plausi_file[{MONITOR.stat().st_size}]" in (tmp_path / "plausi_file.c").read_text()
    assert (tmp_path / "plausi.c").stat().st_ino == runtime.st_ino


@pytest.mark.parametrize(
    ("monitor", "output", "cause"),
    [
        ("none.plausi", "out", "cannot read the monitor"),
        (GOLDEN / "toy.onnx", "out", "is not a monitor file"),
        ("cut.plausi", "out", "is damaged"),
        (MONITOR, "cut.plausi", "is a file"),
        (MONITOR, "cut.plausi/out", "Not a directory"),
        ("plausi.c", ".", "would be overwritten"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(plausi, tmp_path, monitor, output, cause):
    files = {"cut.plausi": MONITOR.read_bytes()[:-16], "plausi.c": MONITOR.read_bytes()}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    outcome = plausi("export-c", tmp_path / monitor, "-o", tmp_path / output)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert cause in outcome.err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_it_needs_no_extra(tmp_path):
    hide = "import sys; sys.modules.update(dict.fromkeys(['scipy', 'onnx', 'matplotlib', 'tflite', 'jinja2']))"
    code = f"{hide}; from plausi.cli._main import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", code, "export-c", MONITOR, "-o", tmp_path], check=True)
    assert {path.name for path in tmp_path.iterdir()} == FILES
