"""Runs the kernel on generated tensors, whose right results a monitor file records."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from .._format.codes import PACKED_RESULT, UNJUDGED
from .._format.probe import SELF_TEST_TOLERANCE, generated
from .._format.tensor import Tensor
from .._jit.bind import headers_are_as_expected
from .contents import CropFile, SelfTest
from .plan import Plan, buffer_for


def _fill(buffers: Sequence[NDArray[Any]], seed: int) -> None:
    for index, buffer in enumerate(buffers):
        buffer[:] = generated(seed + index, len(buffer), buffer.dtype)


def run_self_tests(contents: CropFile, seeds: Sequence[int]) -> tuple[SelfTest, ...]:
    """Judges the tensors of each seed without the classes' offsets, which a calibration may change."""
    buffers = [buffer_for(tensor) for tensor in contents.tensors]
    plan, results = Plan(contents.with_rule(offsets=()), buffers), []
    for seed in seeds:
        _fill(buffers, seed)
        plan.judge()
        reason, _, predicted, _, score, distance = PACKED_RESULT.unpack_from(plan.record)
        results.append(SelfTest(seed, predicted, *((0.0, 0.0) if reason in UNJUDGED else (score, distance))))
    return tuple(results)


def reads_in_place(plan: Plan, buffers: Sequence[NDArray[Any]], tensors: Sequence[Tensor]) -> bool:
    """Whether the kernel makes the same of the caller's own arrays as of copies in the plan's `buffers`."""
    if not headers_are_as_expected():
        return False
    _fill(buffers, 0)
    plan.judge()
    due = plan.record.tobytes()
    arrays = tuple(buffer.reshape(tensor.shape).copy() for buffer, tensor in zip(buffers, tensors, strict=True))
    for buffer in buffers:
        buffer.fill(0)
    plan.judge()  # so that the record no longer holds the result
    return not plan.kernel(plan.address, id(arrays)) or plan.record.tobytes() == due


def passes_self_tests(contents: CropFile) -> bool:
    results = run_self_tests(contents, [test.seed for test in contents.rule.self_tests])
    return all(
        got.predicted == due.predicted
        and math.isclose(got.score, due.score, rel_tol=SELF_TEST_TOLERANCE, abs_tol=SELF_TEST_TOLERANCE)
        and math.isclose(got.distance, due.distance, abs_tol=SELF_TEST_TOLERANCE)
        for got, due in zip(results, contents.rule.self_tests, strict=True)
    )
