"""What the ONNX and the TFLite backend have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.errors import InputError
from .._format.tensor import Tensor


class Backend(ABC):
    """Runs a model on one frame at a time. Not thread-safe.

    The arrays keep their addresses for as long as the backend lives, also after `close`.
    """

    input: NDArray[Any]
    """One frame, C-contiguous, for the caller to fill. `run` leaves it as it is."""
    tensors: list[NDArray[Any]]
    """The requested tensors' raw values, flat and C-contiguous."""

    @abstractmethod
    def run(self) -> None:
        """Refreshes `tensors` from `input`. Raises whatever the runtime raises, and after `close`."""

    @abstractmethod
    def close(self) -> None:
        """Lets go of the model. May be called again."""


def buffer_for(tensor: Tensor, batch: int, sample: NDArray[Any]) -> NDArray[Any]:
    """A whole batch's buffer in the runtime's own shape, once a trial run's `sample` has confirmed `tensor`."""
    if sample.size != batch * tensor.size or sample.dtype != tensor.dtype:
        raise InputError(
            f"the tensor {tensor.name!r} holds {sample.size} {sample.dtype} values, not {batch * tensor.size}"
            f" {tensor.dtype}; export the monitor again from this model"
        )
    return np.array(sample, order="C")


@contextmanager
def refusing(path: Path, runtime: str) -> Iterator[None]:
    """Turns a failure to load or try a model into one line. The runtimes' errors share no base but `Exception`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")[:400]
        raise InputError(f"{runtime} cannot run {path}: {cause}; check that it runs without plausi") from error
