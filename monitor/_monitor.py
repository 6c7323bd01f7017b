"""`Monitor`: judges the tensors of a classifier that runs anywhere."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._boxes.contents import DetectorContents
from ._boxes.judge import BoxJudge
from ._crops.plan import Plan, buffer_for
from ._crops.self_test import passes_self_tests, reads_in_place
from ._format.codes import BAD_INPUT
from ._format.contents import Contents
from ._format.errors import InputError
from ._format.files import write_atomically
from ._format.probe import differing_tensor
from ._format.sections import decode_any, of_classifier, read_monitor_bytes
from ._format.tensor import Tensor
from ._image.prepare import probe_input
from ._tracking.rule import TensorProblem
from ._verdict import Verdict, unjudged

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
    if tensor.single:  # judged as two logits, of which the first is 0
        if values.size != 1:
            raise ValueError(f"{tensor.name!r} has the shape {values.shape}, not (1,)")
        values = np.append(values.dtype.type(0 if values.dtype.kind == "f" else tensor.zero_point), values)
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


class _Workspace(Plan):
    """The plan of one check at a time."""

    def __init__(self, contents: Contents) -> None:
        self._tensors = contents.tensors
        self._buffers = [buffer_for(tensor) for tensor in contents.tensors]
        super().__init__(contents, self._buffers)
        self.allow_arrays()
        if not reads_in_place(self, self._buffers, self._tensors):
            logging.getLogger("plausi").warning("arrays have an unknown memory layout here, so each check copies them")
            self.allow_arrays(False)
        self.calls = self.kernel, self.address, self.record.tobytes

    def copy_in(self, arrays: Sequence[Any]) -> None:
        """For arrays of another type, shape or stride, which the kernel cannot read where they lie."""
        for tensor, buffer, given in zip(self._tensors, self._buffers, arrays, strict=True):
            buffer[:] = _conformed(tensor, given)


class Monitor:
    """A loaded monitor file. Any number of threads may use it, and it can be pickled."""

    def __init__(self, data: bytes, name: str, checks: bool = True) -> None:
        """Private: use `Monitor.load`. Without `checks`, what `check` needs is compiled at its first call."""
        self._bytes, self._name = data, name
        self._any = contents = decode_any(data, name)
        self._knowledge = contents.knowledge
        self._boxes = BoxJudge(contents) if isinstance(contents, DetectorContents) else None
        if not (self._boxes.passes_self_tests() if self._boxes else passes_self_tests(self._contents)):
            raise InputError(f"{name} fails its self-test on this machine: export it again, or reinstall numba")
        # A list, because taking and returning an item is atomic.
        self._workspaces = [_Workspace(self._contents)] if checks and not self._boxes else []

    @property
    def _contents(self) -> Contents:
        """For what only a classifier's monitor can do: a detector's raises InputError."""
        return of_classifier(self._any, self._name)

    @property
    def _box_judge(self) -> BoxJudge:
        if self._boxes is None:
            raise InputError(
                f"{self._name} is a classifier's monitor, which judges no boxes: export the detector's own"
            )
        return self._boxes

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Monitor":
        """Reads and checks a monitor file, and compiles the kernel. Raises InputError if it cannot be trusted."""
        return cls(read_monitor_bytes(Path(path)), str(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the monitor file. A reader finds the old file or the whole new one, never a part."""
        write_atomically(Path(path), self._bytes)

    def __reduce__(self) -> tuple[type["Monitor"], tuple[bytes, str]]:
        """A pickle holds the file, so it is checked and self-tested again where it is loaded."""
        return Monitor, (self._bytes, "the pickled monitor")

    @property
    def taps(self) -> tuple[Tap, ...]:
        """The tensors that `check` needs after the logits, or the feature maps that `Guard.boxes` needs, in order."""
        tensors = self._any.tensors[0 if self._boxes else 1 :]
        return tuple(Tap(t.name, t.shape, t.layout, t.dtype, t.scale, t.zero_point) for t in tensors)

    @property
    def threshold(self) -> float:
        """The highest score that is accepted."""
        return self._any.threshold

    def check(self, logits: ArrayLike, *features: ArrayLike) -> Verdict:
        """Judges one frame from the model's raw tensors, with or without a batch axis of 1."""
        try:
            workspace = self._workspaces.pop()
        except IndexError:  # every workspace is in another thread's use
            workspace = _Workspace(self._contents)
        try:
            arrays = (logits,) + features  # noqa: RUF005  # faster than unpacking
            kernel, address, record = workspace.calls
            if not kernel(address, id(arrays)):
                if len(features) != len(self._contents.taps):
                    raise self._miscounted(len(features))
                try:
                    workspace.copy_in(arrays)
                except Exception as error:  # whatever the arrays are, or raise when they are read
                    return unjudged(BAD_INPUT, self._knowledge, TensorProblem(error))
                workspace.judge()
            verdict = _allocate(Verdict)  # its constructor would add a tenth to a check
            verdict._record, verdict._knowledge, verdict._problem = record(), self._knowledge, ""
            return verdict
        finally:
            self._workspaces.append(workspace)

    def probe(self) -> NDArray[Any]:
        """A generated input for the model, already preprocessed, with the model's batch axis."""
        model = self._any.model
        input = model.preprocessing.input
        batch = np.zeros((model.batch, *input.shape), input.dtype)
        batch[0] = probe_input(model.preprocessing)
        return batch

    def verify(self, logits: ArrayLike, *features: ArrayLike) -> None:
        """Raises InputError unless these are what the monitor's own model makes of `probe()`.

        A detector's monitor takes its feature maps alone.
        """
        if self._boxes:
            self._boxes.verify([logits, *features])
            return
        contents = self._contents
        if len(features) != len(contents.taps):
            raise self._miscounted(len(features))
        arrays = [np.asarray(given) for given in (logits, *features)]
        firsts = [array[0] if array.shape[:1] == (contents.model.batch,) else array for array in arrays]
        try:
            raw = [_conformed(tensor, given) for tensor, given in zip(contents.tensors, firsts, strict=True)]
        except ValueError as error:
            raise InputError(f"{error}: pass the logits, then the tensors that `taps` lists") from None
        if tensor := differing_tensor(contents, raw):
            raise InputError(
                f"{tensor.name!r} differs from what the monitor's model makes of the probe: "
                "run that model, and pass its tensors in the order and layout that `taps` lists"
            )

    def _miscounted(self, given: int) -> TypeError:
        names = ", ".join(repr(tap.name) for tap in self.taps)
        return TypeError(f"this monitor takes the logits and {len(self.taps)} more arrays ({names}), not {given}")


def as_monitor(given: str | os.PathLike[str] | Monitor, checks: bool = True) -> Monitor:
    return given if isinstance(given, Monitor) else Monitor(read_monitor_bytes(Path(given)), str(given), checks)
