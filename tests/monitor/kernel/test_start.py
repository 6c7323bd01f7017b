"""Starting with no numba, and from a cache that is missing, read-only, damaged or foreign."""

import compileall
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toy_detector

import plausi.monitor
from plausi.monitor import InputError
from plausi.monitor._jit import cache, compiler, stamp
from plausi.monitor._jit.steps import Step

SOURCE = Path(plausi.monitor.__file__).parent
NO_CACHE = "the compile cache cannot be used"
NAME = "_image.kernel.levels.look_up-grey-8"
TARGET = cache.own_targets()[0]
# Judges a crop and a frame. With "bare", the packages that a warm start must not need cannot be imported.
NODE = """
import importlib, json, sys
package, golden, pictures, how = sys.argv[1:]
heavy = "numba", "llvmlite", "scipy"
if how == "bare":
    sys.modules.update(dict.fromkeys(heavy))
import numpy
monitor, pictures = importlib.import_module(package), numpy.load(pictures)
crop = monitor.attach(f"{golden}/toy.onnx", f"{golden}/v1-fused.plausi")(pictures["crop"])
boxes = monitor.attach_detector(f"{golden}/v1-steps.onnx", f"{golden}/v1-steps.plausi")(pictures["frame"])
assert not any(map(sys.modules.get, heavy))
print(json.dumps([[verdict.reason, verdict.score] for verdict in (crop, *boxes)]))
"""


def python(code, folder, *arguments, warning="", **environment):
    """With no HOME, and a user cache that cannot be made."""
    path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    environment |= {"PATH": os.environ["PATH"], "PYTHONPATH": path, "XDG_CACHE_HOME": "/dev/null/cache"}
    command = [sys.executable, "-B", "-c", code, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode, bool(done.stderr)) == (0, bool(warning)), done.stderr
    assert all(warning in line for line in done.stderr.splitlines())
    return done.stdout


@pytest.fixture
def node(tmp_path, toy):
    """Gives a function that starts a node, and the verdicts that this process makes."""
    crop, frame = toy.images(1)[0][0], toy_detector.scene(0)[0]
    np.savez(tmp_path / "pictures.npz", crop=crop, frame=frame)
    boxes = plausi.monitor.attach_detector(toy.GOLDEN / "v1-steps.onnx", toy.GOLDEN / "v1-steps.plausi")(frame)
    verdicts = [plausi.monitor.attach(toy.model, toy.GOLDEN / "v1-fused.plausi")(crop), *boxes]
    assert sum(verdict.score is not None for verdict in verdicts) > 1

    def start(package, how, **options):
        return json.loads(python(NODE, tmp_path, package, toy.GOLDEN, tmp_path / "pictures.npz", how, **options))

    return start, [[verdict.reason, pytest.approx(verdict.score, abs=1e-4)] for verdict in verdicts]


def shipped(folder):
    """Copies the machine code that this process has used so far."""
    for used in filter(Path.is_dir, cache.folders()):
        shutil.copytree(used, folder / "plausi", dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.pyc", ".*"))
    return folder


def installed(folder):
    """A copy of the package, into which nothing can be written. Unlike a permission, a file in the way stops root."""
    shutil.copytree(SOURCE, folder / "installed", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list((folder / "installed").rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    return folder / "installed"


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_warm_start_needs_no_numba_also_from_a_read_only_install_with_only_pyc_files(node, tmp_path):
    (start, due), kernels, package = node, shipped(tmp_path / "kernels"), installed(tmp_path)
    assert start("plausi.monitor", "bare", NUMBA_CACHE_DIR=str(kernels)) == due

    assert compileall.compile_dir(package, legacy=True, optimize=2, quiet=1)
    for source in package.rglob("*.py"):
        source.unlink()
    before = files_in(tmp_path)
    assert start("installed", "bare", NUMBA_CACHE_DIR=str(kernels)) == due
    assert files_in(tmp_path) == before


@pytest.mark.slow
def test_a_first_start_needs_no_c_compiler_and_no_disk_and_ignores_the_nodes_settings_for_numba(node, tmp_path):
    start, due = node
    installed(tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert start("installed", "whole", warning=NO_CACHE, NUMBA_DISABLE_JIT="1", NUMBA_BOUNDSCHECK="1") == due


def test_the_stamp_for_installs_without_source_is_that_of_the_source():
    assert stamp.source_stamp() == stamp.RELEASED, f"set RELEASED in {stamp.__file__} to {stamp.source_stamp()}"


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def of_another_source(code):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "source_stamp", lambda: "another")
        return cache.sealed(NAME, TARGET, code)


SPOILT = {
    "empty": lambda data, code: b"",
    "cut short": lambda data, code: data[:-1],
    "longer": lambda data, code: data + b"\0",
    "zeros": lambda data, code: bytes(len(data)),
    "a bit of the seal": lambda data, code: flipped(data, 0),
    "a bit of the header": lambda data, code: flipped(data, 33),
    "a bit of the code": lambda data, code: flipped(data, len(data) - 40),
    "another step's": lambda data, code: cache.sealed(NAME.replace("8", "16"), TARGET, code),
    "another processor's": lambda data, code: cache.sealed(NAME, max({*cache.TARGETS} - {TARGET}), code),
    "another release's": lambda data, code: of_another_source(code),
}


@pytest.mark.parametrize("damage", SPOILT)
def test_a_damaged_or_foreign_file_is_never_run_and_heals(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code, [file] = cache.machine_code(NAME), tmp_path.rglob("*.kernel")
    sound = file.read_bytes()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "numba", None)
        assert cache.machine_code(NAME) == code
        file.write_bytes(SPOILT[damage](sound, code))
        with pytest.raises(InputError, match=rf"no sound machine code.*plausi compile --for {TARGET} --out"):
            cache.machine_code(NAME)
    assert len(cache.machine_code(NAME).image) == len(code.image)
    monkeypatch.setitem(sys.modules, "numba", None)
    assert cache.machine_code(NAME)


@pytest.mark.parametrize(
    ("machine", "extensions", "targets"),
    [
        ("aarch64", ["ASIMD"], "aarch64"),
        ("x86_64", ["X86_V3", "X86_V4"], "x86-64-v4 x86-64-v3 x86-64"),
        ("x86_64", ["AVX2", "FMA3", "AVX512F", "AVX512_SKX"], "x86-64-v4 x86-64-v3 x86-64"),
        ("x86_64", ["AVX2", "FMA3", "AVX512F"], "x86-64-v3 x86-64"),
        ("x86_64", ["AVX2"], "x86-64"),
    ],
)
def test_a_processor_gets_only_code_that_it_can_run(monkeypatch, machine, extensions, targets):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(["", "", "", "", machine]))
    monkeypatch.setattr(np, "show_config", lambda _: {"SIMD Extensions": {"found": extensions}})
    assert cache.own_targets.__wrapped__() == tuple(targets.split())


def test_a_folder_called_numba_is_no_compiler(tmp_path, monkeypatch):
    assert compiler.has_numba()
    (tmp_path / "numba").mkdir()
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert not compiler.has_numba()


def test_the_compiler_starts_again_after_it_was_ended_and_names_a_failure():
    compiler.compiled(NAME, TARGET)
    compiler._compiler._child.kill()
    assert compiler.compiled(NAME, TARGET)
    with pytest.raises(InputError, match=r"numba cannot compile .*\(AttributeError"):
        compiler.compiled("_image.kernel.levels.missing", TARGET)


@pytest.mark.slow
def test_a_forked_process_has_a_compiler_of_its_own_and_leaves_its_parents_alone(tmp_path):
    code = """
import os, sys, warnings
from plausi.monitor._jit import compiler
warnings.simplefilter("always", ResourceWarning)
def asked():
    compiler.compiled(*sys.argv[1:])
    return compiler._compiler._child.pid
first = asked()
if not os.fork():
    sys.exit(asked() == first)
print(os.wait()[1], asked() == first)
"""
    assert python(code, tmp_path, NAME, TARGET, OPENBLAS_NUM_THREADS="1").split() == ["0", "True"]


@pytest.mark.slow
@pytest.mark.parametrize("target", cache.own_targets())
def test_plausi_compile_leaves_nothing_to_compile_and_each_targets_code_is_right(tmp_path, plausi, target):
    """The tests that it runs use every variant that there is."""
    outcome = plausi("compile", "--for", target, "--out", tmp_path)
    assert (outcome.status, outcome.out) == (0, f"the kernels are in {tmp_path / 'plausi'}\n")
    before, tests = files_in(tmp_path), Path(__file__).parents[2]
    assert len(before) == 1 + sum(len(step.names) for step in Step.every)
    chosen = "monitor/image", "monitor/format", "monitor/kernel/test_kernel.py", "detection/test_rule.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *(tests / name for name in chosen)]
    done = subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert files_in(tmp_path) == before


def test_plausi_compile_fails_where_nothing_can_be_kept(plausi, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "/dev/null/cache")
    outcome = plausi("compile")
    assert outcome.status == 2
    assert "cannot be kept" in outcome.err


def test_a_start_loads_only_what_its_monitor_needs(tmp_path, toy):
    code = """
import sys, plausi.monitor
from plausi.monitor._jit import steps
find = steps.machine_code
steps.machine_code = lambda name: (print(name.split(".")[3]), find(name))[1]
plausi.monitor.Monitor.load(sys.argv[1])
"""
    names = python(code, tmp_path, toy.GOLDEN / "v1-distance.plausi").split()
    assert sorted(name.split("-")[0] for name in names) == ["applier", "decide", "judge_arrays", "judge_rows", "reader"]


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
    assert python(code, tmp_path, toy.model, toy.monitor).split() == ["[]", "1"]
