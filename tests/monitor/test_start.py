"""Starting where numba's cache is missing, read-only or damaged."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import plausi.monitor

SOURCE = Path(plausi.monitor.__file__).parent
SMALL = """
import numba, _compile, _kernel_small
kernel = _compile.compiled(_kernel_small.double, numba.int64(numba.int64))
print(kernel(21), sum(kernel.stats.cache_hits.values()))
"""


def python(code, folder, *arguments):
    """With no HOME, and a user cache that cannot be made."""
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(folder), "XDG_CACHE_HOME": "/dev/null/cache"}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.fixture
def small(tmp_path):
    folder = tmp_path / "_kernel"
    folder.mkdir()
    shutil.copytree(SOURCE / "_image", tmp_path / "_image")
    shutil.copy(SOURCE / "_kernel/compile.py", folder / "_compile.py")
    (folder / "_kernel_small.py").write_text("def double(x):\n    return 2 * x\n")
    return folder


def test_a_damaged_cache_is_never_run_and_heals(small):
    assert python(SMALL, small) == ["42", "0"]
    (code,) = small.glob("__pycache__/*.nbc")
    machine_code = code.read_bytes().index(b"ELF")
    with code.open("r+b") as file:  # still a valid pickle
        file.seek(machine_code + 100)
        file.write(bytes(400))
    assert python(SMALL, small) == ["42", "0"]
    assert python(SMALL, small) == ["42", "1"]


@pytest.mark.slow
def test_an_empty_cache_file_is_replaced(small):
    python(SMALL, small)
    for path in small.glob("__pycache__/*.nb?"):
        path.write_bytes(b"")
    assert python(SMALL, small) == ["42", "0"]


def test_a_kernel_compiles_where_nothing_can_be_written(small):
    (small / "__pycache__").touch()  # unlike a permission, this stops root too
    assert python(SMALL, small) == ["42", "0"]


@pytest.mark.slow
def test_the_monitor_starts_from_a_read_only_install(tmp_path, toy):
    shutil.copytree(SOURCE, tmp_path / "installed", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "installed" / "__pycache__").touch()
    code = """
import sys, numpy, installed
print(installed.attach(sys.argv[1], sys.argv[2])(numpy.load(sys.argv[3])["images"][0]).reason)
"""
    assert python(code, tmp_path, toy.model, toy.monitor, toy.save(tmp_path / "one.npz", 1)) == ["ok"]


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
