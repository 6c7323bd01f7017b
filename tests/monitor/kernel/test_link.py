"""The linker's refusals. Every other test runs what it has linked, and .ci/arm does so on ARM."""

import pytest

from plausi.monitor._jit.cache import TARGETS
from plausi.monitor._jit.kernel.compile import code_of, step


@step("int64")
def may_raise(index):
    return (1.0, 2.0, 4.0)[index]


@pytest.mark.parametrize("target", TARGETS[:2])
def test_a_step_that_needs_numbas_own_library_is_refused(target):
    with pytest.raises(ValueError, match=r"the step (has variables|needs numba's)"):
        code_of(may_raise, target)
