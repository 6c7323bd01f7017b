"""What the benchmark needs of either kind of model. For both, a frame is a list of images."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from ...monitor import Monitor, Verdict
from ...monitor._attached import Attached, attach_any
from ...monitor._file import refuse_other_options
from ...monitor._format.contents import Pixels
from ...monitor._format.preprocessing import Function
from ...monitor._task import Decoder
from .timing import Clock, Lane

EXPLAIN = "explain, accepted", "explain, rejected"


def checksum(image: Pixels) -> str:
    return f"{image.shape[0]}x{image.shape[1]}-{zlib.crc32(image.tobytes()):08x}"


def outcome(verdict: Verdict) -> str:
    return "accepted" if verdict else "rejected"


class Rig(ABC):
    first_size: ClassVar[tuple[int, int]]
    """The height and the width of the image that a start is timed with."""

    def __init__(
        self,
        model: Path,
        monitor: Monitor,
        crops: int = 1,
        preprocess: Function | None = None,
        decode: Decoder | None = None,
        **runtime: Any,
    ) -> None:
        """`crops` are those of one frame. `runtime` holds further keywords of `attach`."""
        self._functions = {"preprocess": preprocess, "decode": decode}
        refuse_other_options(monitor._task.kind, {"crops": crops != 1, **self._functions})
        self._model, self._monitor, self.crops, self._runtime = model, monitor, crops, runtime
        self._contents = monitor._task.with_functions(preprocess, decode)
        self.preprocessing = self._contents.model.preprocessing

    @abstractmethod
    def images(self, data: Path | None) -> list[Pixels]: ...

    def open(self, log: str | None = None) -> Attached:
        return attach_any(self._model, self._monitor, log=log, **self._functions, **self._runtime)

    @abstractmethod
    def bare(self) -> Lane: ...

    @abstractmethod
    def monitored(self, attached: Any) -> Lane:
        """Gives the lane with a stamp, and with tracks where there are any, as a node has them."""

    @abstractmethod
    def live(self, attached: Any) -> Lane:
        """Gives the lane that also has a camera and boxes, for the log."""

    @abstractmethod
    def judged(self, attached: Any, images: list[Pixels]) -> Iterator[tuple[str, Verdict]]:
        """Each verdict with a key, which is the same on two machines only for the very same pixels."""

    @abstractmethod
    def stages(self, attached: Any, images: list[Pixels], count: int, clock: Clock) -> dict[str, Sequence[int]]:
        """The stages run in their real order, so each finds the caches as the one before leaves them."""
