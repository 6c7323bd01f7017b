"""Nothing reaches the kernel unchecked: neither contents, nor arguments, nor stale machine code."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from monitors import loaded, random_contents, random_frame, with_fields

import plausi.monitor
from plausi.monitor import InputError
from plausi.monitor._crops.plan import Plan, buffer_for
from plausi.monitor._crops.steps import JUDGE_ROWS
from plausi.monitor._format.contents import Linear
from plausi.monitor._jit import stamp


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


@pytest.mark.parametrize("arguments", [(), (0,), (0, 1, 2), ("text", 1), (0, None)])
def test_an_entry_refuses_other_arguments_before_it_reads_any_memory(arguments):
    with pytest.raises(TypeError):
        JUDGE_ROWS.function(*arguments)


def test_a_plan_judges_no_more_rows_than_its_buffers_have():
    contents, random = random_contents(), np.random.default_rng(0)
    frames = [random_frame(contents, random) for _ in range(3)]
    plan = Plan(contents, [np.stack(tensors).reshape(3, -1) for tensors in zip(*frames, strict=True)])
    assert plan.judge_rows(5) == [loaded(contents).check(*frame)._record for frame in frames]


def test_a_check_keeps_no_reference_to_an_array():
    contents = random_contents()
    monitor, frame = loaded(contents), random_frame(contents, np.random.default_rng(0))
    odd = (frame[0].astype(np.float64), frame[1][:-1], frame[2][:, ::-1])
    before = list(map(sys.getrefcount, (*frame, *odd)))
    assert monitor.check(*frame).score is not None
    assert monitor.check(*odd).score is None
    assert list(map(sys.getrefcount, (*frame, *odd))) == before


def test_an_edited_constant_changes_the_stamp(tmp_path, monkeypatch):
    shutil.copytree(Path(plausi.monitor.__file__).parent, tmp_path / "copy", ignore=shutil.ignore_patterns("*.kernel"))
    monkeypatch.setattr(stamp, "__file__", str(tmp_path / "copy/_jit/stamp.py"))
    before = stamp.source_stamp.__wrapped__()
    with (tmp_path / "copy/_format/codes.py").open("a") as codes:
        codes.write("GRID = 5")
    assert before == stamp.source_stamp() != stamp.source_stamp.__wrapped__()
