"""What the ONNX and the TFLite backend have in common."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.errors import InputError
from .._format.tensor import Tensor
from .._jit.arena import aligned


class Backend(ABC):
    """Runs a model on one crop, or on a batch of them. Not thread-safe.

    The arrays keep their addresses until `close`, and stay readable after it. Only a tensor that `varies`
    differs: each run puts a new flat array of all its rows into `tensors`, and its entry in `batches` is empty.
    """

    inputs: NDArray[Any]
    """A row for each crop that one run can take, C-contiguous, for the caller to fill. `run` leaves it as it is."""
    batches: list[NDArray[Any]]
    """The requested tensors' raw values, with a flat row for each row of `inputs`."""
    input: NDArray[Any]
    """The first of `inputs`."""
    tensors: list[NDArray[Any]]
    """The first row of each of `batches`. Here a single logit stands behind a constant 0."""
    prepares_each_shape = False
    """Whether the first run with each number of crops may compile or tune something."""

    @abstractmethod
    def run(self, count: int = 1) -> None:
        """Refreshes at least the first `count` rows. Raises whatever the runtime raises, and after `close`."""

    @abstractmethod
    def close(self) -> None:
        """Lets go of the model. May be called again."""


def buffers_for(tensor: Tensor, batch: int, sample: NDArray[Any], rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """A tensor's entries in `Backend.batches` and in `Backend.tensors`, which share their memory.

    The `sample` of a trial run with `batch` crops has to confirm `tensor`.
    """
    if tensor.varies:
        if sample.size % tensor.size or sample.dtype != tensor.dtype:
            raise InputError(
                f"the tensor {tensor.name!r} holds {sample.size} {sample.dtype} values, not rows of {tensor.size}"
                f" {tensor.dtype}; export the monitor again from this model"
            )
        return np.empty((rows, 0), sample.dtype), sample.flatten()
    own = tensor.size - tensor.single
    if sample.size != batch * own or sample.dtype != tensor.dtype:
        raise InputError(
            f"the tensor {tensor.name!r} holds {sample.size} {sample.dtype} values, not {batch * own}"
            f" {tensor.dtype}; export the monitor again from this model"
        )
    lead = int(tensor.single)
    memory = aligned(rows * own, sample.dtype, lead)
    memory[:lead], memory[lead : lead + sample.size] = tensor.zero_point, sample.ravel()
    return memory[lead:].reshape(rows, own), memory[: tensor.size]


def fed_shape(input: Tensor, batch: int, declared: Sequence[object]) -> tuple[int, ...]:
    """The shape that the runtime takes. An input of three axes lacks its batch, or else is grey and lacks a channel."""
    if len(declared) != 3:
        return (batch, *input.shape)
    return (batch, *input.shape[:2]) if input.layout == "hwc" and input.shape[2] == 1 != declared[2] else input.shape


def import_runtime(module: str) -> Any:
    """None if it is not installed. One that is there but broken must not be installed over: it may be a GPU build."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in (package, module):
            return None
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"{package} is installed, but fails to import ({type(error).__name__}: {cause}); mend that install and do "
            f"not replace it. A vendor's build often needs 'numpy<2', and this is NumPy {np.__version__}"
        ) from error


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
