"""Starting where the compile cache is missing, read-only or damaged."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import plausi.monitor
from plausi.monitor import _precompile
from plausi.monitor._jit.cache import KernelCache

SOURCE = Path(plausi.monitor.__file__).parent
NO_CACHE = "the compile cache cannot be used"
SMALL = """
import numba
from small import compile, double
kernel = compile.compiled(double.double, numba.int64(numba.int64))
print(kernel(21), sum(kernel.stats.cache_hits.values()))
"""


def python(code, folder, *arguments, warning=""):
    """With no HOME, and a user cache that cannot be made."""
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(folder), "XDG_CACHE_HOME": "/dev/null/cache"}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode, bool(done.stderr)) == (0, bool(warning)), done.stderr
    assert all(warning in line for line in done.stderr.splitlines())
    return done.stdout.split()


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small").mkdir()
    for name in "compile.py", "cache.py":
        shutil.copy(SOURCE / "_jit" / name, tmp_path / "small")
    (tmp_path / "small/double.py").write_text("def double(x):\n    return 2 * x\n")
    return tmp_path


def test_a_damaged_cache_is_never_run_and_heals(small):
    assert python(SMALL, small) == ["42", "0"]
    (code,) = small.glob("small/__pycache__/*.kernel")
    machine_code = code.read_bytes().index(b"ELF")
    with code.open("r+b") as file:  # still a valid pickle
        file.seek(machine_code + 100)
        file.write(bytes(400))
    assert python(SMALL, small) == ["42", "0"]
    assert python(SMALL, small) == ["42", "1"]


@pytest.mark.slow
def test_an_empty_cache_file_is_replaced(small):
    python(SMALL, small)
    (code,) = small.glob("small/__pycache__/*.kernel")
    code.write_bytes(b"")
    assert python(SMALL, small) == ["42", "0"]


def test_a_kernel_compiles_where_nothing_can_be_written_and_says_so(small):
    (small / "small/__pycache__").touch()  # unlike a permission, this stops root too
    assert python(SMALL, small, warning=NO_CACHE) == ["42", "0"]


@pytest.mark.slow
def test_the_monitor_starts_from_a_read_only_install(tmp_path, toy):
    shutil.copytree(SOURCE, tmp_path / "installed", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list((tmp_path / "installed").rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    code = """
import sys, numpy, installed
print(installed.attach(sys.argv[1], sys.argv[2])(numpy.load(sys.argv[3])["images"][0]).reason)
"""
    assert python(code, tmp_path, toy.model, toy.monitor, toy.save(tmp_path / "one.npz", 1), warning=NO_CACHE) == ["ok"]


@pytest.mark.slow
def test_plausi_compile_leaves_nothing_to_compile(tmp_path):
    """The tests that it runs use every variant that there is."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}

    def run(*arguments):
        done = subprocess.run([sys.executable, "-m", *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout, {path.name: path.stat().st_mtime_ns for path in tmp_path.rglob("*.kernel")}

    said, kernels = run("plausi.cli", "compile")
    assert said == f"the kernels are in {tmp_path / 'plausi'}\n"
    assert kernels
    tests, others = Path(__file__).parents[1], "not test_start and not test_guards"
    assert run("pytest", "-q", "-p", "no:cacheprovider", tests, "-k", others)[1] == kernels


@pytest.mark.slow
def test_plausi_compile_fails_where_nothing_can_be_kept(plausi, monkeypatch):
    monkeypatch.setattr(_precompile, "caches", [KernelCache("lost", [])])
    outcome = plausi("compile")
    assert outcome.status == 2
    assert "set NUMBA_CACHE_DIR" in outcome.err


def test_a_start_compiles_only_what_its_monitor_needs(tmp_path, toy):
    code = """
import sys, plausi.monitor
plausi.monitor.Monitor.load(sys.argv[1])
from plausi.monitor._jit.compile import caches
print(*(cache.path.name.partition(".")[0] for cache in caches))
"""
    names = python(code, tmp_path, toy.GOLDEN / "v1-distance.plausi")
    assert sorted(name.split("-")[2] for name in names) == ["_apply", "_point_at", "_read", "judge"]


def test_the_import_loads_no_backend_and_attaching_turns_telemetry_off(tmp_path, toy):
    code = """
import os, sys, plausi.monitor
print(sorted({"onnxruntime", "ai_edge_litert", "onnx", "mcap", "PIL", "plausi.export"} & set(sys.modules)))
class Spy:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.meta_path.insert(0, Spy())
plausi.monitor.attach(*sys.argv[1:])
"""
    assert python(code, tmp_path, toy.model, toy.monitor) == ["[]", "1"]
