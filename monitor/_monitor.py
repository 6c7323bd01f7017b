"""`Monitor`: a loaded monitor file, which judges the tensors of a classifier that runs anywhere."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._crops.task import CropTask
from ._file import decode, encode, read_monitor_bytes, task_of
from ._format.contents import MonitorFile
from ._format.errors import InputError
from ._format.files import write_atomically
from ._image.prepare import probe_input
from ._task import Task
from ._verdict import Verdict

AnyTask = TypeVar("AnyTask", bound=Task[Any])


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


class Monitor:
    """A loaded monitor file. Any number of threads may use it, and it can be pickled."""

    def __init__(self, data: bytes, name: str, checks: bool = True) -> None:
        """Private: use `Monitor.load`. Without `checks`, what `check` needs is loaded at its first call."""
        self._bytes, self._name = data, name
        self._contents = decode(data, name)
        self._task = task_of(self._contents)
        if not self._task.passes_self_tests():
            raise InputError(f"{name} fails its self-test on this machine: export it again, or reinstall plausi")
        if checks:
            self._task.warm_up()

    def _task_as(self, wanted: type[AnyTask]) -> AnyTask:
        """Its task, for what only one kind of monitor can do. Raises InputError for the other kind."""
        if not isinstance(self._task, wanted):
            raise InputError(
                f"{self._name} is a {self._task.kind}'s monitor, and this needs a {wanted.kind}'s: give one of those"
            )
        return self._task

    @cached_property
    def _crop_task(self) -> CropTask:
        return self._task_as(CropTask)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Monitor":
        """Reads and checks a monitor file, and loads the kernel. Raises InputError if it cannot be trusted."""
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
        return tuple(Tap(t.name, t.shape, t.layout, t.dtype, t.scale, t.zero_point) for t in self._task.taps)

    @property
    def threshold(self) -> float:
        """The highest score that is accepted."""
        return self._contents.threshold

    def check(self, logits: ArrayLike, *features: ArrayLike) -> Verdict:
        """Judges one crop from the model's raw tensors, with or without a batch axis of 1."""
        return self._crop_task.check((logits,) + features)  # noqa: RUF005  # faster than unpacking

    def probe(self) -> NDArray[Any]:
        """A generated input for the model, already preprocessed, with the model's batch axis."""
        model = self._contents.model
        input = model.preprocessing.input
        batch = np.zeros((model.batch, *input.shape), input.dtype)
        batch[0] = probe_input(model.preprocessing)
        return batch

    def verify(self, logits: ArrayLike, *features: ArrayLike) -> None:
        """Raises InputError unless these are what the monitor's own model makes of `probe()`.

        A detector's monitor takes its feature maps alone.
        """
        self._task.verify([logits, *features])


def as_monitor(given: str | os.PathLike[str] | Monitor, checks: bool = True) -> Monitor:
    return given if isinstance(given, Monitor) else Monitor(read_monitor_bytes(Path(given)), str(given), checks)


def new_monitor(contents: MonitorFile[Any]) -> Monitor:
    """Goes through the file's bytes, so that a monitor that was just made is checked as a loaded one is."""
    return Monitor(encode(contents), "the new monitor")
