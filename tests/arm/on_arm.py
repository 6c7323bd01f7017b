"""Tests that make sense only in the emulated Python. .ci/arm names this file, and sets $PLAUSI_RECORDED."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import kernel_pixels
import numpy as np
import pytest

from plausi.bench._latency.against import TOLERANCE
from plausi.bench._latency.board import describe_board
from plausi.monitor import Monitor, attach_detector
from plausi.monitor._jit.cache import machine_code
from plausi.monitor._jit.linear import APPLY, LANES, WEIGHT_TYPES

RECORDED = Path(os.environ["PLAUSI_RECORDED"])


def test_this_is_a_cortex_a53():
    assert (platform.machine(), describe_board()["cpu"]) == ("aarch64", "Cortex-A53")


@pytest.mark.parametrize("weights", WEIGHT_TYPES)
def test_the_projection_multiplies_and_adds_with_neon(tmp_path, weights):
    (tmp_path / "apply").write_bytes(machine_code(APPLY.names[weights, LANES]).image)
    command = ["aarch64-linux-gnu-objdump", "-D", "-bbinary", "-maarch64", "--no-show-raw-insn", tmp_path / "apply"]
    assembly = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    blocks = re.split(r"\t(?:b|b\.\w+|bl|blr|[ct]bn?z|ret)\s", assembly)
    loops = [block for block in blocks if "rbit" in block]  # which finds the next input that is not zero
    wide = [block for block in loops if len(set(re.findall(r"fmla\s+(v\d+)\.4s", block))) >= LANES // 4]
    assert {"int8" if "scvtf" in block else "float32" for block in wide} == {weights}


def test_a_start_from_the_shipped_machine_code_compiles_nothing(tmp_path, toy):
    """.ci/arm has made that code on x86. Here numba cannot be imported, and nothing is written."""
    kernels = shutil.copytree(RECORDED / "kernels", tmp_path / "kernels")
    before = {path: path.stat().st_mtime_ns for path in [kernels, *kernels.rglob("*")]}
    code = """
import sys
sys.modules.update(numba=None, llvmlite=None)
import numpy
from plausi.monitor import attach
print(attach(sys.argv[1], sys.argv[2])(numpy.load(sys.argv[3])["images"][0]).reason)
"""
    command = [sys.executable, "-c", code, toy.model, toy.monitor, toy.save(tmp_path / "one.npz", 1)]

    def start(folder):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    done = start(kernels)
    assert (done.stdout, done.stderr) == ("ok\n", "")
    assert {path: path.stat().st_mtime_ns for path in [kernels, *kernels.rglob("*")]} == before
    assert "there is no numba to compile it" in start(tmp_path / "empty").stderr


def test_the_image_kernels_give_the_very_values_that_they_give_on_x86():
    np.testing.assert_equal(kernel_pixels.made(), dict(np.load(RECORDED / "pixels.npz")))


def test_the_board_can_compile_a_step_itself(tmp_path, monkeypatch):
    name = APPLY.names["int8", LANES]
    shipped = machine_code(name)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert machine_code(name) == shipped
    assert [path.name for path in tmp_path.rglob("*.kernel")] == [f"{name}.aarch64.kernel"]


@pytest.mark.parametrize("name", [path.stem for path in sorted(RECORDED.glob("detectors/*.npz"))] or ["none recorded"])
def test_a_detectors_verdicts_equal_those_of_x86(name):
    due = np.load(RECORDED / f"detectors/{name}.npz")
    with attach_detector(due["model"].item(), due["monitor"].item()) as detector:
        results = [detector(frame) for frame in due["frames"]]
    verdicts = [verdict for result in results for verdict in result]
    assert {"ok"} < set(due["reason"])
    assert [verdict.reason for verdict in verdicts] == due["reason"].tolist()
    np.testing.assert_allclose(
        [(*v.box, v.score or 0, v.probability) for v in verdicts], due["figures"], atol=TOLERANCE
    )
    np.testing.assert_allclose([result.visibility or 0 for result in results], due["visibility"], atol=TOLERANCE)


@pytest.mark.parametrize("name", [path.name for path in sorted(RECORDED.glob("*.plausi"))] or ["nothing recorded"])
def test_verdicts_on_recorded_features_equal_those_of_x86(name):
    monitor, due = Monitor.load(RECORDED / name), dict(np.load(RECORDED / f"{name}.npz"))
    frames = zip(*(due[f"arr_{index}"] for index in range(1 + len(monitor.taps))), strict=True)
    verdicts = [monitor.check(*tensors) for tensors in frames]
    gaps = abs(due["score"] - [verdict.score for verdict in verdicts])
    changed = due["reason"] != [verdict.reason for verdict in verdicts]
    print(
        f"\n{name}: {len(verdicts)} frames, {sum(not verdict for verdict in verdicts)} rejected, "
        f"{changed.sum()} with another reason, scores differ by up to {gaps.max():.1e}"
    )
    assert {bool(verdict) for verdict in verdicts} == {True, False}
    assert [verdict.class_id for verdict in verdicts] == due["class_id"].tolist()
    assert gaps.max() <= TOLERANCE
    assert (abs(due["score"][changed] - monitor.threshold) <= TOLERANCE).all()


def test_the_benchmark_knows_that_it_is_emulated_and_agrees_with_x86(plausi, toy):
    flags = "--frames", 5, "--against", RECORDED / "bench.json", "--json"
    outcome = plausi("bench", toy.model, toy.monitor, *flags)
    assert outcome.status == 0, outcome
    result = json.loads(outcome.out)
    assert result["board"]["emulated"] is True
    assert result["against"]["verdicts"]["compared"] >= 16
