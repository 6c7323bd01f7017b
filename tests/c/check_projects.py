"""The exported folder in users' builds. Needs CMake, g++ and clang; .ci/c runs it."""

import subprocess
from pathlib import Path

import pytest
from c_driver import PROGRAMS, RUNTIME, WARNINGS

MONITOR = Path(__file__).parents[2] / "bench/reference/signs.plausi"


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
def test_no_warnings(compiler, tmp_path):
    subprocess.run([*compiler.split(), "-std=c99", *WARNINGS, "-c", RUNTIME / "plausi.c"], cwd=tmp_path, check=True)
