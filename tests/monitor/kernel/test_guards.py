"""Nothing reaches the kernel unchecked: neither contents, nor array headers, nor stale machine code."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from monitors import loaded, random_contents, random_frame, with_fields

import plausi.monitor
from plausi.monitor import InputError
from plausi.monitor._crops.plan import Plan, buffer_for
from plausi.monitor._format.contents import Linear
from plausi.monitor._jit import bind


def linear(inputs, outputs, dtype=np.float32):
    return Linear(np.zeros((inputs, outputs), dtype), np.ones(outputs, np.float32), np.zeros(outputs, np.float32))


def fusion_with(contents, **changes):
    return {"fusion": contents.rule.fusion._replace(**changes)}


def head_with(contents, **changes):
    return fusion_with(
        contents, heads=(contents.rule.fusion.heads[0]._replace(**changes), contents.rule.fusion.heads[1])
    )


def tap_with(contents, **changes):
    return {"taps": (contents.rule.taps[0], contents.rule.taps[1]._replace(**changes))}


FAULTS = {
    "900 outputs for 9 values": lambda c: {"autoencoder": linear(70, 900)},
    "too many inputs": lambda c: {"autoencoder": linear(700, 9)},
    "a short bias": lambda c: {"autoencoder": c.rule.autoencoder._replace(bias=c.rule.autoencoder.bias[:3])},
    "unsigned weights": lambda c: {"autoencoder": linear(70, 9, np.uint8)},
    "a class that does not exist": lambda c: {"order": (*c.rule.order[:-1], 7)},
    "a value that does not exist": lambda c: {"knowledge": replace(c.knowledge, choices=((9, 0, 0),) * 7)},
    "a cell past its tap": lambda c: tap_with(c, corners=c.rule.taps[1].corners + 100),
    "a cell before its tap": lambda c: tap_with(c, corners=c.rule.taps[1].corners.astype(int) - 100),
    "no fusion": lambda c: {"fusion": None},
    "a head too few": lambda c: fusion_with(c, heads=c.rule.fusion.heads[:1]),
    "few coefficients": lambda c: fusion_with(c, coefficients=c.rule.fusion.coefficients[:, :5]),
    "a wide decoder": lambda c: fusion_with(c, decoder=linear(16, 900)),
    "wide directions": lambda c: head_with(c, directions=linear(8, 900)),
    "wide templates": lambda c: head_with(c, templates=linear(0, 900)),
    "a narrow projection": lambda c: head_with(c, projection=linear(70, 2)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_plan_refuses_contents_that_would_lead_the_kernel_out_of_bounds(fault):
    contents = random_contents()
    buffers = [buffer_for(tensor) for tensor in contents.tensors]
    Plan(contents, buffers)
    with pytest.raises(InputError, match="is damaged"):
        Plan(with_fields(contents, **FAULTS[fault](contents)), buffers)


@pytest.mark.parametrize(("name", "shift"), [("_TYPE_AT", -8), ("_ITEMS_AT", -8), ("_LENGTH_AT", 8), ("_PLAIN", 1)])
def test_arrays_are_copied_where_their_headers_are_not_as_expected(monkeypatch, caplog, name, shift):
    contents = random_contents()
    frame, usual = random_frame(contents, np.random.default_rng(0)), loaded(contents)
    assert not caplog.text

    monkeypatch.setattr(bind, name, getattr(bind, name) + shift)
    monitor = loaded(contents)
    assert "each check copies" in caplog.text
    assert monitor.check(*frame) == usual.check(*frame)
    np.testing.assert_array_equal(monitor._task._workspaces[0]._buffers[1], frame[1])


def test_an_edited_part_in_another_folder_is_compiled_again(tmp_path):
    for folder in "package/kernels", "package/shared":
        (tmp_path / folder).mkdir(parents=True)
    for name in "compile.py", "cache.py":
        shutil.copy(Path(plausi.monitor.__file__).parent / "_jit" / name, tmp_path / "package/kernels")
    (tmp_path / "package/kernels/entry.py").write_text(
        "from . import (\n    step,\n)\ndef run(x):\n    return step.scaled(x)"
    )
    (tmp_path / "package/kernels/step.py").write_text(
        "from ..shared.codes import FACTOR\nfrom .compile import part\n@part\ndef scaled(x):\n    return FACTOR * x"
    )
    code = """
import numba
from package.kernels import compile, entry
kernel = compile.compiled(entry.run, numba.int64(numba.int64))
print(kernel(7), sum(kernel.stats.cache_hits.values()))
"""

    def result_and_hits(factor):
        (tmp_path / "package/shared/codes.py").write_text(f"FACTOR = {factor}")
        environment = {"PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True).split()

    assert [result_and_hits(factor) for factor in (2, 2, 3)] == [["14", "0"], ["14", "1"], ["21", "0"]]
