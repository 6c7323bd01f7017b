"""`Monitor`: judges the tensors of a classifier that runs anywhere."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._format.contents import Contents
from ._format.errors import InputError
from ._format.probe import SKETCH, passes_self_tests, probe_image, sketch
from ._format.sections import decode, read_monitor_bytes
from ._format.tensor import Tensor
from ._kernel.plan import Plan, buffer_for
from ._kernel.rule import BAD_INPUT
from ._verdict import Verdict, unjudged

# Of a tensor's length. Another precision stays well inside it; other weights or another layout do not.
_PROBE_TOLERANCE = 0.15
_allocate = object.__new__


class Tap(NamedTuple):
    """A hidden tensor that a monitor needs. Its real values are `scale * (raw - zero_point)`."""

    name: str
    shape: tuple[int, ...]
    """For one frame, without the batch."""
    layout: str
    """`flat`, `chw` or `hwc`."""
    dtype: str
    scale: float
    zero_point: int


def _conformed(tensor: Tensor, given: Any) -> NDArray[Any]:
    """Whatever a runtime calls one frame's tensor, as flat raw values. Floats count as real values."""
    values = np.asarray(given)
    sides = [side for side in values.shape if side != 1]
    if sides not in ([side for side in tensor.shape if side != 1], [tensor.size]):
        raise ValueError(f"{tensor.name!r} has the shape {values.shape}, not {tensor.shape}")
    quantised = np.dtype(tensor.dtype).kind != "f"
    if values.dtype.kind not in "fiu":
        raise ValueError(f"{tensor.name!r} holds {values.dtype}, not numbers")
    if quantised and values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise ValueError(f"{tensor.name!r} holds NaN or infinity")
        return tensor.encode(values.ravel())
    with np.errstate(over="ignore", invalid="ignore"):  # an overflow makes infinity, which the kernel rejects
        raw = values.astype(tensor.dtype if quantised else np.float32).ravel()
    if quantised and (raw != values.ravel()).any():
        raise ValueError(f"{tensor.name!r} holds values that are not {tensor.dtype}")
    return raw


class _Desk(Plan):
    """The plan of one check at a time."""

    def __init__(self, contents: Contents) -> None:
        self._tensors = contents.tensors
        self._buffers = [buffer_for(tensor) for tensor in contents.tensors]
        super().__init__(contents, self._buffers)
        self.calls = self.kernel, self.address, self.record.tobytes

    def copy_in(self, arrays: Sequence[Any]) -> None:
        """For arrays of another type, shape or stride, which the kernel cannot read where they lie."""
        for tensor, buffer, given in zip(self._tensors, self._buffers, arrays, strict=True):
            buffer[:] = _conformed(tensor, given)


class Monitor:
    """A loaded monitor file. Any number of threads may use it."""

    def __init__(self, data: bytes, name: str) -> None:
        """Private: use `Monitor.load`."""
        self._bytes = data
        self._contents = decode(data, name)
        self._knowledge = self._contents.knowledge
        if not passes_self_tests(self._contents):
            raise InputError(f"{name} fails its self-test on this machine: export it again, or reinstall numba")
        self._desks = [_Desk(self._contents)]  # a list, because taking and returning an item is atomic

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Monitor":
        """Reads and checks a monitor file, and compiles the kernel. Raises InputError if it cannot be trusted."""
        return cls(read_monitor_bytes(Path(path)), str(path))

    @property
    def taps(self) -> tuple[Tap, ...]:
        """The tensors that `check` needs after the logits, in order."""
        return tuple(Tap(t.name, t.shape, t.layout, t.dtype, t.scale, t.zero_point) for t in self._contents.tensors[1:])

    @property
    def threshold(self) -> float:
        """The highest score that is accepted."""
        return self._contents.threshold

    def check(self, logits: ArrayLike, *features: ArrayLike) -> Verdict:
        """Judges one frame from the model's raw tensors, with or without a batch axis of 1."""
        try:
            desk = self._desks.pop()
        except IndexError:  # every desk is in another thread's use
            desk = _Desk(self._contents)
        try:
            arrays = (logits,) + features  # noqa: RUF005  # faster than unpacking
            kernel, address, record = desk.calls
            if not kernel(address, id(arrays)):
                if len(features) != len(self._contents.taps):
                    raise self._miscounted(len(features))
                try:
                    desk.copy_in(arrays)
                except Exception as error:  # whatever the arrays are, or raise when they are read
                    return unjudged(BAD_INPUT, self._knowledge, str(error))
                desk.judge()
            verdict = _allocate(Verdict)  # its constructor would add a tenth to a check
            verdict._record, verdict._knowledge, verdict._problem = record(), self._knowledge, ""
            return verdict
        finally:
            self._desks.append(desk)

    def probe(self) -> NDArray[Any]:
        """A generated input for the model, already preprocessed, with the model's batch axis."""
        model = self._contents.model
        input = model.preprocessing.input
        batch = np.zeros((model.batch, *input.shape), input.dtype)
        model.preprocessing.filler(batch[0])(probe_image(*input.extent[1:]))
        return batch

    def verify(self, logits: ArrayLike, *features: ArrayLike) -> None:
        """Raises InputError unless these are what the monitor's own model makes of `probe()`."""
        contents = self._contents
        if len(features) != len(contents.taps):
            raise self._miscounted(len(features))
        arrays = [np.asarray(given) for given in (logits, *features)]
        firsts = [array[0] if array.shape[:1] == (contents.model.batch,) else array for array in arrays]
        try:
            raw = [_conformed(tensor, given) for tensor, given in zip(contents.tensors, firsts, strict=True)]
        except ValueError as error:
            raise InputError(f"{error}: pass the logits, then the tensors that `taps` lists") from None
        cuts = contents.logits.size + SKETCH * np.arange(len(features))
        parts = np.split(sketch(contents.tensors, raw), cuts), np.split(contents.probe, cuts)
        for tensor, got, due in zip(contents.tensors, *parts, strict=True):
            if not np.linalg.norm(got - due) <= _PROBE_TOLERANCE * np.linalg.norm(due):
                raise InputError(
                    f"{tensor.name!r} differs from what the monitor's model makes of the probe: "
                    "run that model, and pass its tensors in the order and layout that `taps` lists"
                )

    def _miscounted(self, given: int) -> TypeError:
        names = ", ".join(repr(tap.name) for tap in self.taps)
        return TypeError(f"this monitor takes the logits and {len(self.taps)} more arrays ({names}), not {given}")
