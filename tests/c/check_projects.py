"""The exported folder in users' builds. Needs CMake, g++ and clang; .ci/c runs it."""

import shutil
import subprocess
from pathlib import Path

import pytest
from c_driver import PROGRAMS, WARNINGS, write_runtime

MONITOR = Path(__file__).parents[2] / "bench/reference/signs.plausi"
GOLDEN = Path(__file__).parents[1] / "golden"
RELEASED = PROGRAMS / "released"  # what users have kept, and what it printed with its own runtime. Never edit these.


@pytest.fixture
def folder(plausi, tmp_path):
    assert plausi("export-c", MONITOR, "-o", tmp_path / "signs c").status == 0
    return tmp_path / "signs c"


def cmake(source):
    subprocess.run(["cmake", "-S", source, "-B", source / "build", "-Werror=dev"], check=True)
    subprocess.run(["cmake", "--build", source / "build"], check=True)
    return source / "build"


def test_cmake_builds_the_example(folder):
    assert subprocess.check_output([cmake(folder) / "example"]).startswith(b"self-test passed")


@pytest.mark.parametrize(
    ("program", "monitor"), [("classifier", "fused"), ("detector", "detector"), ("two_stages", "probability")]
)
def test_a_released_folder_builds_in_each_way_after_a_new_export(plausi, tmp_path, program, monitor):
    folder, two_files = tmp_path / "c", tmp_path / "copied"
    folder.mkdir()
    for name in ("plausi.c", "plausi.h", "plausi_boxes.h", "plausi_file.c", "plausi_file.h"):
        (folder / name).write_text("#error of the older release")
    shutil.copy(RELEASED / "CMakeLists.txt", folder)
    shutil.copy(RELEASED / f"{program}.c", folder / "example.c")
    assert plausi("export-c", GOLDEN / f"v1-{monitor}.plausi", "-o", folder).status == 0
    assert (folder / "CMakeLists.txt").read_text() == (RELEASED / "CMakeLists.txt").read_text()

    # A build of the user's own knows only the files that its release had.
    new = ["plausi_values.h", "plausi_probe.c", "plausi_track.c"] + ["plausi_boxes.h"] * (program == "classifier")
    shutil.copytree(folder, two_files, ignore=shutil.ignore_patterns(*new))
    for source in folder, two_files:
        subprocess.run(["cc", "-std=c99", "-O2", *source.glob("*.c"), "-lm", "-o", source / "example"], check=True)
    for built in folder, two_files, cmake(folder):
        printed = subprocess.check_output([built / "example"], input=(GOLDEN / "v1-fused.plausi").read_bytes())
        assert printed == (RELEASED / f"{program}.txt").read_bytes()


def test_a_cxx_project_with_fast_math_still_rejects_nan(folder):
    (folder / "example.c").rename(folder.parent / "example.cpp")
    lines = [
        "cmake_minimum_required(VERSION 3.13)",
        "project(node CXX)",
        "add_compile_options(-O2 -ffast-math -Wall -Wextra -Wconversion -Werror)",
        f'add_subdirectory("{folder.name}")',
        f'add_executable(node "{PROGRAMS}/consumer.cpp")',
        "target_link_libraries(node plausi)",
        "add_executable(example example.cpp)",
        "target_link_libraries(example plausi_file)",
    ]
    (folder.parent / "CMakeLists.txt").write_text("\n".join(lines))
    built = cmake(folder.parent)
    assert subprocess.check_output([built / "example"]).startswith(b"self-test passed")
    ones, with_nan = subprocess.check_output([built / "node", MONITOR], text=True).split()
    assert ones not in ("bad_input", "fault")
    assert with_nan == "bad_input"


@pytest.mark.parametrize("compiler", ["gcc -O0", "gcc -O2", "gcc -O2 -mavx512f -mfma", "clang -O2 -mavx512f -mfma"])
@pytest.mark.parametrize("kind", ["classifier", "detector"])
def test_no_warnings(compiler, kind, tmp_path):
    sources = write_runtime(tmp_path, kind)
    subprocess.run([*compiler.split(), "-std=c99", *WARNINGS, "-c", *sources], cwd=tmp_path, check=True)
