"""Runs the kernel on generated tensors, whose right results a monitor file records."""

import math
from collections.abc import Sequence

from .._format.codes import PACKED_RESULT, UNJUDGED
from .._format.probe import SELF_TEST_TOLERANCE, generated
from .contents import CropFile, SelfTest
from .plan import Plan, buffer_for


def run_self_tests(contents: CropFile, seeds: Sequence[int]) -> tuple[SelfTest, ...]:
    """Judges the tensors of each seed without the classes' offsets, which a calibration may change."""
    buffers = [buffer_for(tensor) for tensor in contents.tensors]
    plan, results = Plan(contents.with_rule(offsets=()), buffers), []
    for seed in seeds:
        for index, buffer in enumerate(buffers):
            buffer[:] = generated(seed + index, len(buffer), buffer.dtype)
        reason, _, predicted, _, score, distance = PACKED_RESULT.unpack_from(plan.judge())
        results.append(SelfTest(seed, predicted, *((0.0, 0.0) if reason in UNJUDGED else (score, distance))))
    return tuple(results)


def passes_self_tests(contents: CropFile) -> bool:
    results = run_self_tests(contents, [test.seed for test in contents.rule.self_tests])
    return all(
        got.predicted == due.predicted
        and math.isclose(got.score, due.score, rel_tol=SELF_TEST_TOLERANCE, abs_tol=SELF_TEST_TOLERANCE)
        and math.isclose(got.distance, due.distance, abs_tol=SELF_TEST_TOLERANCE)
        for got, due in zip(results, contents.rule.self_tests, strict=True)
    )
