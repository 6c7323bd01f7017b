"""Tests that make sense only in the emulated Python. .ci/arm names this file, and sets $PLAUSI_RECORDED."""

import json
import os
import platform
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_name

from plausi.bench._latency.against import TOLERANCE
from plausi.monitor import Monitor
from plausi.monitor._kernel import rule as _kernel_rule
from plausi.monitor._kernel.compile import compiled
from plausi.monitor._kernel.lanes import LANES

RECORDED = Path(os.environ["PLAUSI_RECORDED"])


def test_this_is_a_cortex_a53():
    assert (platform.machine(), get_host_cpu_name()) == ("aarch64", "cortex-a53")


def test_the_projection_multiplies_and_adds_with_neon(tmp_path):
    """numba shows no assembly for a cached kernel, so this disassembles the object in the cache."""
    cache = Path(compiled(_kernel_rule.judge, _kernel_rule.SIGNATURE).stats.cache_path)
    (cached,) = (path.read_bytes() for path in cache.glob("_kernel_rule.judge-*.nbc"))
    (tmp_path / "judge.o").write_bytes(cached[cached.index(b"\x7fELF") :])
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--no-show-raw-insn", tmp_path / "judge.o"]
    assembly = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    blocks = re.split(r"\t(?:b|b\.\w+|bl|blr|[ct]bn?z|ret)\s", assembly)
    wide = [block for block in blocks if len(set(re.findall(r"fmla\s+(v\d+)\.4s", block))) >= LANES // 4]
    weights = Counter("int8" if "scvtf" in block else "float32" for block in wide)
    print(f"loops that sum {LANES} outputs with fmla, by their weights: {dict(weights)}")
    assert weights.keys() == {"int8", "float32"}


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
