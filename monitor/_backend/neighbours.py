"""Tests whether the crops of a batch leave each other's tensors alone.

They do not under dynamic quantisation, which takes one range for the whole batch, or where a layer normalises over the
batch. A tensor whose first axis is not the batch fails the test too.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.contents import Floats
from .._format.tensor import Tensor
from .base import Backend

# Each is a share of a tensor's length.
_BESIDE_OTHERS = 1e-5  # in a batch of the same size, only a GPU's order of adding may differ
_ALONE = 0.02  # for another size, the runtime may choose other routines, which round in another way


def _differ(found: Iterable[Floats], due: Iterable[Floats], tolerance: float) -> bool:
    pairs = zip(found, due, strict=True)
    return not all(np.linalg.norm(a - b) <= tolerance * max(float(np.linalg.norm(b)), b.size == 1) for a, b in pairs)


def why_not_together(
    backend: Backend, tensors: Sequence[Tensor], dull: NDArray[Any], vivid: NDArray[Any]
) -> str | None:
    """What speaks against running several crops at once, if anything does.

    `dull` and `vivid` are inputs of low and of high contrast. In any layer, one of them widens the other's range.
    """
    rows = len(backend.inputs)

    def run(count: int, first: NDArray[Any], others: NDArray[Any] | int) -> tuple[list[Floats], list[Floats]]:
        """The tensors of the first crop, and of the last of `count`. A fixed batch runs all its rows."""
        backend.inputs[0], backend.inputs[1:] = first, others
        backend.run(count)
        pairs = list(zip(tensors, backend.batches, strict=True))
        front, back = ([tensor.decode(values[row]) for tensor, values in pairs] for row in (0, count - 1))
        return front, back

    try:
        in_full = run(rows, dull, vivid)
        for count in range(rows - 1, 2, -1) if backend.prepares_each_shape else ():
            backend.run(count)
        mixed, unmixed = run(2, dull, vivid), (run(2, dull, dull)[0], run(2, vivid, vivid)[1])
        alone = run(1, dull, 0)[0], run(1, vivid, 0)[0]
    except Exception as error:  # the runtimes' errors share no other base
        return f"it fails on a batch of {rows} ({' '.join(str(error).split())[:200]})"
    finally:
        backend.inputs[...] = 0
    if _differ(chain(*mixed), chain(*unmixed), _BESIDE_OTHERS) or _differ(chain(*in_full), chain(*alone), _ALONE):
        return "what it computes for a crop depends on the others in the batch, as under dynamic quantisation"
    return None
