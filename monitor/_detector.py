"""`attach_detector`: plausi runs a detector, and a guard watches its boxes."""

import os
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter_ns
from typing import Any

from ._attached import Attached
from ._backend.loader import Provider
from ._boxes.contents import Decoder
from ._boxes.session import DetectorSession
from ._boxes.verdict import BoxVerdict
from ._guard import Guard, Pixels, attached_guard, is_bgr
from ._image.frame import Frame
from ._log.writer import Log
from ._monitor import Monitor, as_monitor


class Detector(Attached):
    """A detector with its monitor. Threads may share it; their frames take turns."""

    def __init__(self, session: DetectorSession, guard: Guard) -> None:
        """Private: use `attach_detector`."""
        super().__init__(session.backend, guard)
        self._session = session

    def __call__(
        self, frame: Pixels | Frame, *, stamp: float | None = None, camera: str | None = None
    ) -> list[BoxVerdict]:
        """A verdict for every box that the model finds, the most confident first. No frame makes it raise.

        A frame that cannot be judged gets one rejection whose `box` is None. `stamp` is the frame's time in seconds.
        """
        guard = self._guard
        with guard._lock:
            if guard._closed:
                raise ValueError("the detector is closed")
            start = perf_counter_ns()
            verdicts = self._session(frame)
            guard._observe_boxes(verdicts, frame, None, None, stamp, camera, start)
            return verdicts


def attach_detector(
    model: str | os.PathLike[str],
    monitor: str | os.PathLike[str] | Monitor,
    *,
    channels: str = "rgb",
    threads: int = 1,
    log: str | os.PathLike[str] | Log | None = None,
    providers: Sequence[Provider] | None = None,
    delegates: Sequence[object] | None = None,
    decode: Decoder | None = None,
) -> Detector:
    """Loads an ONNX or TFLite detector with its monitor. Raises InputError if either cannot be trusted.

    The keywords are those of `attach`. `decode` is your own decoding function, if the export was given one.
    """
    runtime = {"decode": decode, "threads": threads, "providers": providers, "delegates": delegates}
    return _open(Path(model), monitor, channels, log, True, runtime)


def attach_detector_recorded(
    model: Path, monitor: Path | Monitor, *, threads: int, log: Path | None, decode: Decoder | None = None
) -> Detector:
    """For frames from files: the log may slow them down, and no result depends on how fast they are read."""
    return _open(model, monitor, "rgb", log, False, {"decode": decode, "threads": threads})


def _open(
    model: Path,
    monitor: str | os.PathLike[str] | Monitor,
    channels: str,
    log: str | os.PathLike[str] | Log | None,
    live: bool,
    runtime: dict[str, Any],
) -> Detector:
    bgr, loaded = is_bgr(channels), as_monitor(monitor)
    session = DetectorSession(model, loaded._box_judge.contents, frames_are_bgr=bgr, **runtime)
    return Detector(session, attached_guard(loaded, model, channels, log, "steady", live))
