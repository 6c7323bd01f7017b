"""Tests that make sense only in the emulated Python. .ci/arm names this file, and sets $PLAUSI_RECORDED."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_name

from plausi.bench._latency.against import TOLERANCE
from plausi.monitor import Monitor
from plausi.monitor._jit.cache import folders
from plausi.monitor._jit.lanes import LANES
from plausi.monitor._jit.linear import WEIGHT_TYPES, applier

RECORDED = Path(os.environ["PLAUSI_RECORDED"])


def test_this_is_a_cortex_a53():
    assert (platform.machine(), get_host_cpu_name()) == ("aarch64", "cortex-a53")


@pytest.mark.parametrize("weights", WEIGHT_TYPES)
def test_the_projection_multiplies_and_adds_with_neon(tmp_path, weights):
    """numba shows no assembly for a cached kernel, so this disassembles the object in the cache."""
    applier(weights, LANES)
    (cached,) = (path.read_bytes() for path in folders()[0].glob(f"*-_apply-{weights}-{LANES}.*.kernel"))
    (tmp_path / "apply.o").write_bytes(cached[cached.index(b"\x7fELF") :])
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--no-show-raw-insn", tmp_path / "apply.o"]
    assembly = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    blocks = re.split(r"\t(?:b|b\.\w+|bl|blr|[ct]bn?z|ret)\s", assembly)
    loops = [block for block in blocks if "rbit" in block]  # which finds the next input that is not zero
    wide = [block for block in loops if len(set(re.findall(r"fmla\s+(v\d+)\.4s", block))) >= LANES // 4]
    assert {"int8" if "scvtf" in block else "float32" for block in wide} == {weights}


def test_after_plausi_compile_a_start_from_a_read_only_disk_compiles_nothing(tmp_path, toy):
    """.ci/arm has run that command. Here the compiler itself is broken, and nothing is written."""
    cache = shutil.copytree(RECORDED / "cache", tmp_path / "cache")
    before = {path: path.stat().st_mtime_ns for path in [cache, *cache.rglob("*")]}
    code = """
import sys, numpy, numba.core.compiler
numba.core.compiler.compile_extra = None
from plausi.monitor import attach
print(attach(sys.argv[1], sys.argv[2])(numpy.load(sys.argv[3])["images"][0]).reason)
"""
    command = [sys.executable, "-c", code, toy.model, toy.monitor, toy.save(tmp_path / "one.npz", 1)]

    def start(folder):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    done = start(cache)
    assert (done.stdout, done.stderr) == ("ok\n", "")
    assert {path: path.stat().st_mtime_ns for path in [cache, *cache.rglob("*")]} == before
    assert "not callable" in start(tmp_path / "empty").stderr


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
